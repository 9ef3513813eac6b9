//! Decides which requests are spoiled. The same seed gives the same faults, whatever the timing.

use super::{Fault, FaultKind, Sabotage, Target};
use crate::Request;
use std::collections::BTreeMap;
use std::time::Duration;
use tercet_core::{DeviceId, Lane, LaneId, Topology, Unit};

#[derive(Debug)]
struct Armed {
    fault: Fault,
    /// The first launch in which it may fire.
    first_launch: u64,
    /// For each lane, how often it could have fired there.
    chances: BTreeMap<LaneId, u64>,
    fired: u64,
}

/// The faults of one runtime.
#[derive(Debug, Default)]
pub struct Injector {
    faults: Vec<Armed>,
    /// The first launch's lanes in their order, then each other lane as it is first placed.
    positions: Vec<LaneId>,
    /// How many launches have been placed.
    launches: u64,
    /// Devices that are away, and until when.
    lost: BTreeMap<DeviceId, Duration>,
    was_used: bool,
}

impl Injector {
    /// Adds a fault.
    pub fn add(&mut self, fault: Fault) {
        self.was_used = true;
        let first_launch = fault.launch.unwrap_or(self.launches);
        self.faults.push(Armed { fault, first_launch, chances: BTreeMap::new(), fired: 0 });
    }

    /// Whether a fault was ever added.
    pub fn was_used(&self) -> bool {
        self.was_used
    }

    /// Removes every fault, and brings lost devices back.
    pub fn clear(&mut self) {
        self.faults.clear();
        self.lost.clear();
    }

    /// How often each fault has fired, in the order in which they were added.
    pub fn fired(&self) -> Vec<u64> {
        self.faults.iter().map(|armed| armed.fired).collect()
    }

    /// Notes a placement. True if the voter is to be sabotaged now.
    pub fn seated(&mut self, launch: u64, lanes: &[LaneId]) -> bool {
        self.launches = self.launches.max(launch + 1);
        for lane in lanes {
            if !self.positions.contains(lane) {
                self.positions.push(*lane);
            }
        }
        let due = |armed: &&mut Armed| {
            armed.fault.kind == FaultKind::Voter && armed.first_launch == launch
        };
        self.faults.iter_mut().filter(due).map(|armed| armed.fired += 1).count() > 0
    }

    /// What is to go wrong with the lane's next request.
    pub fn strike(
        &mut self,
        topology: &Topology,
        lane: &Lane,
        request: &Request,
        now: Duration,
    ) -> Vec<Sabotage> {
        if self.faults.is_empty() || !request.has_reply() {
            return Vec::new();
        }
        if self.lost.get(&lane.device).is_some_and(|&until| now < until) {
            return vec![Sabotage { kind: FaultKind::Lost, bit: 0, duration: Duration::ZERO }];
        }
        let mut sabotage = Vec::new();
        let position = self.positions.iter().position(|&placed| placed == lane.id);
        for armed in &mut self.faults {
            let targeted = match &armed.fault.target {
                Some(Target::All) => true,
                Some(Target::Lane(wanted)) => position == Some(*wanted),
                Some(Target::Device(id)) => topology.name(Unit::Device(lane.device)) == id,
                None if armed.fault.kind == FaultKind::Readback => {
                    armed.chances.keys().all(|&l| l == lane.id)
                }
                None => position == Some(0),
            };
            if targeted && armed.is_due(request, self.launches) {
                sabotage.extend(armed.draw(lane.id));
            }
        }
        if let Some(lost) = sabotage.iter().find(|sabotage| sabotage.kind == FaultKind::Lost) {
            self.lost.insert(lane.device, now.saturating_add(lost.duration));
        }
        sabotage
    }
}

impl Armed {
    fn is_due(&self, request: &Request, launches: u64) -> bool {
        let Fault { kind, rate, launch: only, .. } = &self.fault;
        let begun = launches > self.first_launch;
        match (kind, request) {
            (FaultKind::Upload, Request::Load(..)) | (FaultKind::Readback, Request::Fetch(_)) => {
                begun
            }
            (FaultKind::Hasher, Request::SelfTest) => begun && rate.is_some(),
            (FaultKind::Upload | FaultKind::Readback | FaultKind::Voter, _) => false,
            (_, Request::Run(run)) => match (rate, only) {
                (Some(_), None) => begun,
                (Some(_), Some(_)) => run.launch == self.first_launch,
                (None, _) => run.launch == self.first_launch && run.attempt > 0,
            },
            _ => false,
        }
    }

    fn draw(&mut self, lane: LaneId) -> Option<Sabotage> {
        let Fault { kind, rate, seed, common, duration, .. } = self.fault;
        let chance = self.chances.entry(lane).or_default();
        let turn = std::mem::replace(chance, *chance + 1);
        let own = if common { 0 } else { u64::from(lane.0) + 1 };
        let fires = match rate {
            Some(rate) => {
                (random([seed, turn, own, 0]) >> 11) as f64 / ((1u64 << 53) as f64) < rate
            }
            None => turn == 0,
        };
        self.fired += u64::from(fires);
        // Neighbouring bits, so that no two lanes get the same damage by chance and then agree.
        let bit = (random([seed, turn, 0, 1]) >> 1) + own;
        let lasts =
            if kind == FaultKind::Slow { Duration::from_millis(100) } else { Duration::MAX };
        fires.then_some(Sabotage { kind, bit, duration: duration.unwrap_or(lasts) })
    }
}

fn random(words: [u64; 4]) -> u64 {
    let hash = blake3::hash(words.map(u64::to_le_bytes).as_flattened());
    hash.as_bytes().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}
