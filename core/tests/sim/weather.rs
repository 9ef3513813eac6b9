//! The faults of one seed. Each seed has only a few kinds, so that each kind gets far.

use crate::kernel::mix;
use crate::rig::Rig;
use crate::scenario::{Machine, ms, one_in, pick};
use crate::station::{Damage, Fault};
use fastrand::Rng;
use std::ops::Range;
use std::time::Duration;
use tercet_core::{Call, DeviceId, Event, KernelId, Lane, LaneId, Reply, Task, Unit};
use tercet_policies::{Action, Advice, Assessment, Concern, ErrorKind, Rules};

/// A fault that keeps coming to some lanes.
#[derive(Debug)]
struct Ailment {
    lanes: Range<u32>,
    /// `None` makes the lane slow.
    fault: Option<Fault>,
    /// It strikes one task in this many.
    rarity: u32,
    /// The calls during which it lasts, by their tickets.
    calls: Range<u64>,
    /// Whether it strikes depends on the work, and known answers do not show it.
    data_dependent: bool,
    /// It damages every lane in the same way, so that they can agree on a wrong answer.
    common: bool,
}

/// Something that happens between tasks.
#[derive(Clone, Copy, Debug)]
enum Blow {
    Rot,
    HostRot,
    WorkerFlip,
    Crash,
    CrashAll,
    Unplug,
    StaleReply,
    Operator,
    Sensors,
    #[cfg(feature = "inject")]
    Sabotage,
}

#[derive(Debug, Default)]
pub struct Weather {
    ailments: Vec<Ailment>,
    blows: Vec<Blow>,
    /// A blow follows one step in this many.
    rarity: u32,
    /// The lanes that blows fall on.
    exposed: Range<u32>,
    unplugged: Option<(DeviceId, Duration)>,
    /// It cannot build the second kernel.
    lacking: Option<DeviceId>,
}

impl Weather {
    pub fn new(rng: &mut Rng, machine: Machine, rig: &mut Rig, calls: u64) -> Self {
        let (policy, all) = (&rig.oracle.policy, 0..rig.oracle.lanes.len() as u32);
        let budget = policy.all_rules().map(|rules| rules.redundancy.quorum() - 1).min().unwrap();
        // Only these may agree on a wrong answer. Any lane may give one of its own.
        let culprits: Vec<_> = (0..budget).map(|_| machine.member(rng.u32(all.clone()))).collect();
        let mut weather = Self { rarity: pick(rng, &[8, 30, 100]), ..Self::default() };
        weather.exposed = if one_in(rng, 3) { all.clone() } else { culprits[0].clone() };
        for _ in 0..rng.u32(..4) {
            let faults = [
                Fault::Wrong(0),
                Fault::Wrong(0),
                Fault::Wrong(1),
                Fault::Wrong(1),
                Fault::LyingHasher(0),
                Fault::StuckHasher(0),
                Fault::Upload,
                Fault::ReadBack,
                Fault::OutOfMemory,
                Fault::Unsupported,
                Fault::Trap,
                Fault::Crash,
                Fault::Hang,
                Fault::DeviceLost,
                Fault::LostReply,
                Fault::DoubledReply,
                Fault::Garbled(0),
            ];
            let fault = (!one_in(rng, 8)).then(|| pick(rng, &faults));
            let (from, everywhere) = (rng.u64(..calls), one_in(rng, 5));
            let lasts = pick(rng, &[1, 5, calls]);
            let (rarity, data_dependent) = (pick(rng, &[1, 1, 3, 12]), one_in(rng, 4));
            let lies = |fault| {
                matches!(fault, Fault::Wrong(_) | Fault::StuckHasher(_) | Fault::LyingHasher(_))
            };
            // No lane is left that could repeat a logged launch.
            rig.oracle.may_lose |= everywhere && fault.is_some_and(lies);
            if fault == Some(Fault::Unsupported) {
                // A device that lacks a feature always does, on all its lanes.
                weather.lacking = Some(rig.oracle.lanes[culprits[0].start as usize].device);
                continue;
            }
            for lanes in if everywhere { vec![all.clone()] } else { culprits.clone() } {
                let (calls, common) = (from..from + lasts, !everywhere);
                weather.ailments.push(Ailment {
                    lanes,
                    fault,
                    rarity,
                    calls,
                    data_dependent,
                    common,
                });
            }
        }
        let blows = [
            (Blow::Rot, 4),
            (Blow::HostRot, 10),
            (Blow::WorkerFlip, 4),
            (Blow::Crash, 4),
            (Blow::CrashAll, 4),
            (Blow::Unplug, 8),
            (Blow::StaleReply, 10),
            (Blow::Operator, 12),
            (Blow::Sensors, 10),
            #[cfg(feature = "inject")]
            (Blow::Sabotage, 60),
        ];
        weather.blows.extend(blows.iter().filter(|(_, odds)| one_in(rng, *odds)).map(|b| b.0));
        weather
    }

    /// Ends all but the faults that are within the budget, and makes those last.
    pub fn ease(&mut self, machine: Machine) {
        let own_worker = !matches!(machine, Machine::OneWorker | Machine::TwoPools);
        self.ailments.retain_mut(|ailment| {
            ailment.calls = 0..u64::MAX;
            let stays_on_its_lane = match ailment.fault {
                Some(Fault::Wrong(_) | Fault::LyingHasher(_) | Fault::Upload | Fault::ReadBack) => {
                    true
                }
                // The host, too, runs out of memory.
                Some(Fault::OutOfMemory) => false,
                Some(Fault::DeviceLost) => own_worker && machine != Machine::WorkerPerLane,
                _ => own_worker,
            };
            ailment.common && stays_on_its_lane
        });
        (self.blows, self.unplugged) = (Vec::new(), None);
    }

    fn active(&self, lane: LaneId, call: u64) -> impl Iterator<Item = &Ailment> {
        self.ailments.iter().filter(move |a| a.lanes.contains(&lane.0) && a.calls.contains(&call))
    }

    /// How much longer than usual the lane takes over its next task.
    pub fn delay(&self, rng: &mut Rng, lane: LaneId, call: u64) -> Option<Duration> {
        let slow = self.active(lane, call).any(|a| a.fault.is_none() && one_in(rng, a.rarity));
        slow.then(|| pick(rng, &[ms(2), ms(15), ms(200), ms(1200)]))
    }

    /// What goes wrong with the task that the lane does now.
    pub fn fault(&self, rng: &mut Rng, rig: &Rig, lane: &Lane, call: u64) -> Option<Fault> {
        if self.unplugged.is_some_and(|(device, until)| device == lane.device && rig.now < until) {
            return Some(Fault::DeviceLost);
        }
        let task = rig.stations[&lane.id].next_task()?;
        if self.lacking == Some(lane.device) && *task == Task::Build(KernelId(1)) {
            return Some(Fault::Unsupported);
        }
        self.active(lane.id, call).find_map(|ailment| {
            let strikes = match (ailment.data_dependent, task) {
                (true, Task::Run(run)) => mix(run.launch, 1).is_multiple_of(2),
                (true, _) => false,
                (false, _) => one_in(rng, ailment.rarity),
            };
            let salt = if ailment.common { 0 } else { u64::from(lane.id.0) + 1 };
            Some(match (ailment.fault.filter(|_| strikes)?, task) {
                (Fault::Wrong(_), Task::SelfTest) => Fault::KnownAnswers,
                (Fault::Wrong(0), _) => Fault::Wrong(salt),
                (Fault::Wrong(_), _) => Fault::Wrong(rng.u64(..)),
                (Fault::LyingHasher(_), _) => Fault::LyingHasher(salt),
                (Fault::StuckHasher(_), _) => Fault::StuckHasher(salt),
                (Fault::Garbled(_), _) => Fault::Garbled(rng.u64(..)),
                (fault, _) => fault,
            })
        })
    }

    /// Now and then, does some damage.
    pub fn blow(&mut self, rng: &mut Rng, rig: &mut Rig) {
        if self.blows.is_empty() || !one_in(rng, self.rarity) {
            return;
        }
        let blow = pick(rng, &self.blows);
        let lane = rig.oracle.lanes[rng.u32(self.exposed.clone()) as usize];
        rig.note(format_args!("!! {blow:?} at {:?}", lane.id));
        match blow {
            Blow::Rot => {
                let shelf = rig.stations.get_mut(&lane.id).map(|station| &mut station.shelf);
                if let Some(held) = shelf.and_then(|shelf| rng.choice(shelf.values_mut())) {
                    held.contents = rng.u64(..);
                    rig.oracle.tainted.insert(lane.id);
                }
            }
            Blow::HostRot => {
                // Damage after the last hash and before the hand-over is beyond any check.
                let handing_over = rig.oracle.pending.values().any(|pending| match &pending.call {
                    Call::Launch(sequence) => sequence.review,
                    call => matches!(call, Call::Read(_)),
                });
                if let Some(bytes) = rng.choice(rig.host.values()).filter(|_| !handing_over) {
                    bytes.set(rng.u64(..));
                    rig.oracle.may_lose = true;
                }
            }
            Blow::WorkerFlip => {
                // It is blameless only once, and if a fresh worker is sure to be tried in time.
                self.blows.retain(|blow| !matches!(blow, Blow::WorkerFlip));
                let is_harsh = |rules: &Rules| {
                    let mut actions =
                        ErrorKind::ALL.iter().flat_map(|&it| rules.recovery.actions(it));
                    rules.quarantine.strikes < 3 || actions.any(|it| *it == Action::Quarantine)
                };
                let is_shared =
                    rig.oracle.lanes.iter().any(|it| it.worker == lane.worker && *it != lane);
                if is_shared || rig.oracle.policy.all_rules().any(is_harsh) {
                    rig.oracle.tainted.insert(lane.id);
                }
                if let Some(station) = rig.stations.get_mut(&lane.id).filter(|it| it.started) {
                    station.damage = Some(pick(rng, &[Damage::KernelCode, Damage::Heap]));
                }
            }
            Blow::Crash => {
                taint(rig, |other| other.worker == lane.worker);
                rig.crash(lane.worker);
            }
            Blow::CrashAll => {
                let quarantines = |kind| {
                    let mut all = rig.oracle.policy.all_rules();
                    all.any(|rules| rules.recovery.actions(kind).contains(&Action::Quarantine))
                };
                // Such a policy takes out whichever lanes had not yet answered.
                if ErrorKind::ALL.iter().copied().any(quarantines) {
                    taint(rig, |_| true);
                }
                let mut workers: Vec<_> = rig.stations.values().map(|s| s.lane.worker).collect();
                workers.dedup();
                if let [only] = workers[..] {
                    taint(rig, |other| other.worker == only);
                }
                workers.into_iter().for_each(|worker| rig.crash(worker));
            }
            Blow::Unplug => {
                self.unplugged =
                    Some((lane.device, rig.now + pick(rng, &[ms(1), ms(30), ms(900)])));
            }
            Blow::StaleReply => {
                if let Some(station) = rig.stations.get(&lane.id) {
                    let (generation, reply) = (station.generation - 1, Reply::Passed);
                    rig.handle(Event::Replied { lane: lane.id, generation, reply });
                }
            }
            // The oracle must first have heard of earlier releases.
            Blow::Operator if rig.stale => {}
            Blow::Operator => {
                let unit = pick(rng, &[Unit::Lane(lane.id), Unit::Device(lane.device)]);
                rig.rule(unit, one_in(rng, 3));
            }
            Blow::Sensors => {
                use Advice::{Remove, Restart, Use, Wait};
                let advice = pick(rng, &[Use, Use, Use, Wait, Wait, Restart, Remove]);
                if matches!(advice, Restart | Remove) {
                    taint(rig, |other| other.device == lane.device);
                }
                assess(rig, lane.device, advice);
            }
            #[cfg(feature = "inject")]
            Blow::Sabotage => {
                rig.oracle.sabotaged = true;
                rig.tell(format_args!("sabotage"), tercet_core::Engine::sabotage_voter);
            }
        }
    }
}

pub fn assess(rig: &mut Rig, device: DeviceId, advice: Advice) {
    let concern = (advice != Advice::Use).then_some(Concern::Lost);
    let assessment = Assessment { advice, concern, ..Assessment::UNKNOWN };
    rig.handle(Event::Assessed { device, assessment });
}

/// Notes that the chosen lanes have had a fault, so that blaming them is fair.
pub fn taint(rig: &mut Rig, chosen: impl Fn(&Lane) -> bool) {
    let oracle = &mut rig.oracle;
    oracle.tainted.extend(oracle.lanes.iter().filter(|lane| chosen(lane)).map(|lane| lane.id));
}
