//! Decides which requests are spoiled. The same seed gives the same faults, whatever the timing.

use super::{Fault, FaultKind, Injection, Recurrence, Target, Victim, random};
use crate::link::Request;
use std::collections::BTreeMap;
use std::time::Duration;
use tercet_core::{DeviceId, Lane, LaneId, Task, Topology};
use tercet_policies::Reading;
use tercet_voter::Digest;

/// How long `slow` and `late_ballot` last, unless they say.
const USUAL_DELAY: Duration = Duration::from_millis(100);
/// What a hot device reports, and gives as its limit.
const HOT: (i32, i32) = (125, 90);

/// What one fault has done so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Strikes {
    /// How often it has fired.
    pub count: u64,
    /// When it first did.
    pub first: Option<Duration>,
    /// On which lanes.
    pub lanes: Vec<Lane>,
}

/// A fault that has been added, with its counts.
#[derive(Debug)]
struct ActiveFault {
    id: u64,
    fault: Fault,
    /// The first launch in which it may fire.
    first_launch: u64,
    /// For each lane, how often it could have fired there.
    chances: BTreeMap<LaneId, u64>,
    /// The same count for known-answer tests. Those run on a timer, so they are counted apart.
    tests: BTreeMap<LaneId, u64>,
    strikes: Strikes,
}

/// The faults of one runtime.
#[derive(Debug, Default)]
pub struct Injector {
    /// Damage to a transfer goes unseen, as in a program that checks no digests.
    pub unchecked: bool,
    faults: Vec<ActiveFault>,
    /// The first launch's lanes in their order, then each other lane as it is first placed.
    positions: Vec<LaneId>,
    /// The runtime's number for the launch that faults call 0. `None` until it is placed.
    origin: Option<u64>,
    /// How many launches have been placed.
    launches: u64,
    /// A hash of the data of the latest run or upload.
    data: u64,
    /// Devices that are lost, and until when.
    lost: BTreeMap<DeviceId, Duration>,
    /// What devices' sensors have yet to report.
    readings: Vec<(DeviceId, Reading)>,
    added: u64,
}

impl Injector {
    /// Adds a fault.
    pub fn add(&mut self, fault: Fault) {
        let first_launch = fault.launch.unwrap_or(self.launches);
        let (chances, tests, strikes) = Default::default();
        self.faults.push(ActiveFault {
            id: self.added,
            fault,
            first_launch,
            chances,
            tests,
            strikes,
        });
        self.added += 1;
    }

    /// Removes every fault, and brings lost devices back.
    pub fn clear(&mut self) {
        self.faults.clear();
        self.lost.clear();
    }

    /// Removes every fault, and counts launches and positions anew, as in a new runtime.
    pub fn rewind(&mut self) {
        *self = Self { unchecked: self.unchecked, added: self.added, ..Self::default() };
    }

    /// What each fault has done, in the order in which they were added.
    pub fn strikes(&self) -> impl Iterator<Item = &Strikes> {
        self.faults.iter().map(|active| &active.strikes)
    }

    /// Notes that an injection found nothing to damage, and so did not fire.
    pub fn spared(&mut self, injection: Injection) {
        for active in self.faults.iter_mut().filter(|active| Some(active.id) == injection.fault) {
            active.strikes.count = active.strikes.count.saturating_sub(1);
        }
    }

    /// The next reading that a fault has made up.
    pub fn take_reading(&mut self) -> Option<(DeviceId, Reading)> {
        self.readings.pop()
    }

    /// Notes a placement. True if the voter is to be sabotaged now.
    pub fn placed(&mut self, launch: u64, lanes: &[LaneId], now: Duration) -> bool {
        let launch = launch.saturating_sub(*self.origin.get_or_insert(launch));
        self.launches = self.launches.max(launch + 1);
        for lane in lanes {
            if !self.positions.contains(lane) {
                self.positions.push(*lane);
            }
        }
        let mut sabotaged = false;
        for active in self.faults.iter_mut().filter(|active| active.fault.kind == FaultKind::Voter)
        {
            sabotaged |=
                active.covers(launch) && active.fire(None, false, self.data, now).is_some();
        }
        sabotaged
    }

    /// What is to go wrong with the lane's next request.
    pub fn strike(
        &mut self,
        topology: &Topology,
        lane: &Lane,
        request: &Request,
        now: Duration,
    ) -> Vec<Injection> {
        if self.faults.is_empty() || !request.has_reply() {
            return Vec::new();
        }
        if self.lost.get(&lane.device).is_some_and(|&until| now < until) {
            return vec![self.injection(None, &Fault::new(FaultKind::Lost), 0, request)];
        }
        self.data = data_of(request).unwrap_or(self.data);
        let launch = match request {
            Request::Task(Task::Run(run)) => {
                self.origin.and_then(|origin| run.launch.checked_sub(origin))
            }
            _ => self.launches.checked_sub(1),
        };
        let position = self.positions.iter().position(|&placed| placed == lane.id);
        let mut fired = Vec::new();
        for active in &mut self.faults {
            let targeted = match &active.fault.target {
                Some(Target::All) => true,
                Some(Target::Lanes(wanted)) => position.is_some_and(|at| wanted.contains(&at)),
                Some(Target::Device(id)) => topology.unit(id).is_some_and(|it| it.covers(lane)),
                None if active.fault.kind == FaultKind::Readback => {
                    let is_fetch = matches!(request, Request::Task(Task::Fetch(..)));
                    active.strikes.lanes.first().map_or(is_fetch, |first| first == lane)
                }
                None => position == Some(0),
            };
            if targeted && launch.is_some_and(|launch| active.is_due(request, launch)) {
                let in_test = matches!(request, Request::Task(Task::SelfTest));
                let draw = active.fire(Some(lane), in_test, self.data, now);
                fired.extend(draw.map(|draw| (active.id, active.fault.clone(), draw)));
            }
        }
        let mut injections = Vec::new();
        for (id, fault, draw) in fired {
            if let Some(reading) = reading_of(&fault) {
                self.readings.push((lane.device, reading));
                continue;
            }
            let one = self.injection(Some(id), &fault, draw, request);
            if one.kind == FaultKind::Lost {
                self.lost.insert(lane.device, now.saturating_add(one.duration));
            }
            injections.push(one);
        }
        injections
    }

    fn injection(&self, id: Option<u64>, fault: &Fault, draw: u64, request: &Request) -> Injection {
        let Fault { kind, duration, .. } = *fault;
        let steps = match request {
            Request::Task(Task::Run(run)) => run.work.launches(),
            _ => 0,
        };
        // Nothing has been written before the first step.
        let first = u64::from(kind == FaultKind::Intermediate);
        let drawn = || first + draw.checked_rem(steps.saturating_sub(first)).unwrap_or(0);
        let step = match fault.step.and_then(|step| step.checked_rem(steps)) {
            Some(step) => step,
            None if kind.victim() == Victim::Output => u64::MAX,
            None => drawn(),
        };
        let is_delay = matches!(kind, FaultKind::Slow | FaultKind::LateBallot);
        Injection {
            fault: id,
            kind,
            draw,
            step,
            duration: duration.unwrap_or(if is_delay { USUAL_DELAY } else { Duration::MAX }),
            unchecked: self.unchecked && kind == FaultKind::Upload,
        }
    }
}

/// A hash of the contents of a request's buffers.
fn data_of(request: &Request) -> Option<u64> {
    let absorb = |data, Digest(bytes): Digest| {
        random([data, bytes.first_chunk().map_or(0, |head| u64::from_le_bytes(*head)), 0, 0])
    };
    match request {
        Request::Task(Task::Run(run)) => {
            Some(run.work.inputs().map(|input| input.digest).fold(0, absorb))
        }
        Request::Task(Task::Load(version, _)) => Some(absorb(0, version.digest)),
        _ => None,
    }
}

fn reading_of(fault: &Fault) -> Option<Reading> {
    let (temperature_c, temperature_limit_c) = (Some(HOT.0), Some(HOT.1));
    match fault.kind {
        FaultKind::Xid => Some(Reading { xids: Some([fault.code].into()), ..Reading::default() }),
        FaultKind::Hot => {
            Some(Reading { temperature_c, temperature_limit_c, ..Reading::default() })
        }
        _ => None,
    }
}

impl ActiveFault {
    /// Whether it may strike the launch with this number.
    fn covers(&self, launch: u64) -> bool {
        match self.fault.recurrence {
            Recurrence::Persistent => launch >= self.first_launch,
            Recurrence::Transient => launch == self.first_launch,
            _ => self.fault.launch.map_or(launch >= self.first_launch, |only| launch == only),
        }
    }

    /// `launch` is the one that a run belongs to, and for any other request the latest.
    fn is_due(&self, request: &Request, launch: u64) -> bool {
        let Fault { kind, recurrence, .. } = self.fault;
        let (begun, persistent) =
            (launch >= self.first_launch, recurrence == Recurrence::Persistent);
        let intermittent = matches!(recurrence, Recurrence::Intermittent(_));
        match (kind.victim(), request) {
            (Victim::Transfer, Request::Task(Task::Load(..))) => begun && kind == FaultKind::Upload,
            (Victim::Transfer, Request::Task(Task::Fetch(..))) => {
                begun && kind == FaultKind::Readback
            }
            (Victim::Hasher, Request::Task(Task::Load(..)) | Request::Task(Task::Hash(_))) => {
                begun && persistent
            }
            (Victim::Hasher, Request::Task(Task::SelfTest)) => {
                begun && (persistent || intermittent)
            }
            // An intermittent fault that names a launch keeps to that launch.
            (_, Request::Task(Task::SelfTest)) if kind.damages_data() => {
                begun && (persistent || intermittent && self.fault.launch.is_none())
            }
            (Victim::Transfer | Victim::Voter, _) => false,
            (_, Request::Task(Task::Run(run))) => {
                self.covers(launch) && (run.attempt > 0 || recurrence != Recurrence::Transient)
            }
            _ => false,
        }
    }

    /// Counts one chance to fire. If the fault fires, gives the number that chooses the damage.
    fn fire(
        &mut self,
        lane: Option<&Lane>,
        in_test: bool,
        data: u64,
        now: Duration,
    ) -> Option<u64> {
        let Fault { kind, recurrence, after, seed, common, ref target, .. } = self.fault;
        // A read-back with no lane of its own counts the reads of them all.
        let is_on_any_lane = kind == FaultKind::Readback && target.is_none();
        let id = lane.filter(|_| !is_on_any_lane).map_or(LaneId(0), |lane| lane.id);
        let chance = self.chances.entry(id).or_default();
        let mut turn =
            std::mem::replace(chance, *chance + u64::from(!in_test)).checked_sub(after)?;
        if in_test {
            let tests = self.tests.entry(id).or_default();
            turn = u64::MAX - std::mem::replace(tests, *tests + 1);
        }
        let lane_offset = if common { 0 } else { u64::from(id.0) + 1 };
        let falls_within = |share: f64, occasion| {
            (random([seed, occasion, lane_offset, 0]) >> 11) as f64 / ((1u64 << 53) as f64) < share
        };
        let occasion = match recurrence {
            Recurrence::Transient => (turn == 0).then_some(0),
            Recurrence::Intermittent(rate) => falls_within(rate, turn).then_some(turn),
            Recurrence::Persistent => Some(0),
            Recurrence::DataDependent(share) => falls_within(share, data).then_some(data),
        }?;
        let Strikes { count, first, lanes } = &mut self.strikes;
        *count += 1;
        first.get_or_insert(now);
        lanes.extend(lane.filter(|lane| !lanes.contains(lane)));
        // Neighbouring places, so that no two lanes get the same damage by chance and then agree.
        Some((random([seed, occasion, 0, 1]) >> 1) + lane_offset)
    }
}
