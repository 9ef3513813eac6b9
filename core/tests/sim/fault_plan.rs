//! The faults of one seed. Each seed has only a few kinds, so that each kind gets far.

use crate::fault::{Damage, Fault};
use crate::harness::Harness;
use crate::kernel::mix;
use crate::scenario::{Machine, ms, one_in, pick};
use fastrand::Rng;
use std::ops::Range;
use std::time::Duration;
use tercet_core::{Call, DeviceId, Event, KernelId, Lane, LaneId, QueueId, Reply, Task, Unit};
use tercet_policies::{Action, Advice, Assessment, Concern, ErrorKind, Rules};

/// A fault that keeps coming to some lanes.
#[derive(Debug)]
struct RecurringFault {
    lanes: Range<u32>,
    /// `None` makes the lane slow.
    fault: Option<Fault>,
    /// The fault strikes one task in this many.
    rarity: u32,
    /// The calls during which the fault lasts, by their tickets.
    calls: Range<u64>,
    /// Whether the fault strikes depends on the work, and known answers do not show it.
    data_dependent: bool,
    /// The fault damages every lane in the same way, so that they can agree on a wrong answer.
    common: bool,
}

/// Something that happens between tasks.
#[derive(Clone, Copy, Debug)]
enum Disturbance {
    CorruptLaneCopy,
    CorruptHostCopy,
    CorruptWorker,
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
pub struct FaultPlan {
    recurring_faults: Vec<RecurringFault>,
    disturbances: Vec<Disturbance>,
    /// A disturbance follows one step in this many.
    rarity: u32,
    /// The lanes that disturbances fall on.
    exposed: Range<u32>,
    unplugged: Option<(DeviceId, Duration)>,
    /// A device that cannot build the second kernel.
    lacking: Option<DeviceId>,
}

impl FaultPlan {
    pub fn new(rng: &mut Rng, machine: Machine, harness: &mut Harness, calls: u64) -> Self {
        let (policy, all) = (&harness.oracle.policy, 0..harness.oracle.lanes.len() as u32);
        let budget = policy.all_rules().map(|rules| rules.redundancy.quorum() - 1).min().unwrap();
        // Only these may agree on a wrong answer. Any lane may give one of its own.
        let within_budget: Vec<_> =
            (0..budget).map(|_| machine.member(rng.u32(all.clone()))).collect();
        let mut fault_plan = Self { rarity: pick(rng, &[8, 30, 100]), ..Self::default() };
        fault_plan.exposed = if one_in(rng, 3) { all.clone() } else { within_budget[0].clone() };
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
            harness.oracle.may_lose |= everywhere && fault.is_some_and(lies);
            if fault == Some(Fault::Unsupported) {
                // A device that lacks a feature always does, on all its lanes.
                fault_plan.lacking =
                    Some(harness.oracle.lanes[within_budget[0].start as usize].device);
                continue;
            }
            for lanes in if everywhere { vec![all.clone()] } else { within_budget.clone() } {
                let (calls, common) = (from..from + lasts, !everywhere);
                fault_plan.recurring_faults.push(RecurringFault {
                    lanes,
                    fault,
                    rarity,
                    calls,
                    data_dependent,
                    common,
                });
            }
        }
        let disturbances = [
            (Disturbance::CorruptLaneCopy, 4),
            (Disturbance::CorruptHostCopy, 10),
            (Disturbance::CorruptWorker, 4),
            (Disturbance::Crash, 4),
            (Disturbance::CrashAll, 4),
            (Disturbance::Unplug, 8),
            (Disturbance::StaleReply, 10),
            (Disturbance::Operator, 12),
            (Disturbance::Sensors, 10),
            #[cfg(feature = "inject")]
            (Disturbance::Sabotage, 60),
        ];
        fault_plan
            .disturbances
            .extend(disturbances.iter().filter(|(_, odds)| one_in(rng, *odds)).map(|b| b.0));
        fault_plan
    }

    /// Ends all but the faults that are within the budget, and makes those last.
    pub fn keep_tolerated(&mut self, machine: Machine) {
        let own_worker = !matches!(machine, Machine::OneWorker | Machine::TwoPools);
        self.recurring_faults.retain_mut(|recurring| {
            recurring.calls = 0..u64::MAX;
            let stays_on_its_lane = match recurring.fault {
                Some(Fault::Wrong(_) | Fault::LyingHasher(_) | Fault::Upload | Fault::ReadBack) => {
                    true
                }
                // The host, too, runs out of memory.
                Some(Fault::OutOfMemory) => false,
                Some(Fault::DeviceLost) => own_worker && machine != Machine::WorkerPerLane,
                _ => own_worker,
            };
            recurring.common && stays_on_its_lane
        });
        (self.disturbances, self.unplugged) = (Vec::new(), None);
    }

    fn active(&self, lane: LaneId, call: u64) -> impl Iterator<Item = &RecurringFault> {
        self.recurring_faults
            .iter()
            .filter(move |a| a.lanes.contains(&lane.0) && a.calls.contains(&call))
    }

    /// How much longer than usual the lane takes over its next task.
    pub fn delay(&self, rng: &mut Rng, lane: LaneId, call: u64) -> Option<Duration> {
        let slow = self.active(lane, call).any(|a| a.fault.is_none() && one_in(rng, a.rarity));
        slow.then(|| pick(rng, &[ms(2), ms(15), ms(200), ms(1200)]))
    }

    /// What goes wrong with the task that the lane does now.
    pub fn fault(
        &self,
        rng: &mut Rng,
        harness: &Harness,
        queue: QueueId,
        call: u64,
    ) -> Option<Fault> {
        let lane = harness.sim_lanes[&queue].lane;
        if self
            .unplugged
            .is_some_and(|(device, until)| device == lane.device && harness.now < until)
        {
            return Some(Fault::DeviceLost);
        }
        let task = harness.sim_lanes[&queue].next_task()?;
        if self.lacking == Some(lane.device) && *task == Task::Build(KernelId::nth(1)) {
            return Some(Fault::Unsupported);
        }
        self.active(lane.id, call).find_map(|recurring| {
            let strikes = match (recurring.data_dependent, task) {
                (true, Task::Run(run)) => mix(run.launch, 1).is_multiple_of(2),
                (true, _) => false,
                (false, _) => one_in(rng, recurring.rarity),
            };
            let salt = if recurring.common { 0 } else { u64::from(lane.id.0) + 1 };
            Some(match (recurring.fault.filter(|_| strikes)?, task) {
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
    pub fn disturb(&mut self, rng: &mut Rng, harness: &mut Harness) {
        if self.disturbances.is_empty() || !one_in(rng, self.rarity) {
            return;
        }
        let disturbance = pick(rng, &self.disturbances);
        let lane = harness.oracle.lanes[rng.u32(self.exposed.clone()) as usize];
        let open = lane.all_queues().filter(|queue| harness.sim_lanes.contains_key(queue));
        let queue = rng.choice(open.collect::<Vec<_>>()).unwrap_or(lane.id.into());
        harness.note(format_args!("!! {disturbance:?} at {queue:?}"));
        match disturbance {
            Disturbance::CorruptLaneCopy => {
                let values = harness.sim_lanes.get_mut(&queue).map(|sim_lane| &mut sim_lane.values);
                if let Some(copy) = values.and_then(|values| rng.choice(values.values_mut())) {
                    copy.contents = rng.u64(..);
                    harness.oracle.faulty.insert(lane.id);
                }
            }
            Disturbance::CorruptHostCopy => {
                // Damage after the last hash and before the hand-over is beyond any check.
                let handing_over =
                    harness.oracle.pending.values().any(|pending| match &pending.call {
                        Call::Launch(sequence) => {
                            sequence.review || !sequence.transfers.reads.is_empty()
                        }
                        call => matches!(call, Call::Read(_)),
                    });
                if let Some(bytes) = rng.choice(harness.host.values()).filter(|_| !handing_over) {
                    bytes.set(rng.u64(..));
                    harness.oracle.may_lose = true;
                }
            }
            Disturbance::CorruptWorker => {
                // The lane is blameless only once, and if a fresh worker is sure to be tried in
                // time.
                self.disturbances
                    .retain(|disturbance| !matches!(disturbance, Disturbance::CorruptWorker));
                let is_harsh = |rules: &Rules| {
                    let mut actions =
                        ErrorKind::ALL.iter().flat_map(|&it| rules.recovery.actions(it));
                    rules.quarantine.strikes < 3 || actions.any(|it| *it == Action::Quarantine)
                };
                let is_shared =
                    harness.oracle.lanes.iter().any(|it| it.worker == lane.worker && *it != lane);
                // This may be the fresh worker in which the lane is being tried.
                let sim_lane = harness.sim_lanes.get(&queue);
                let is_fresh = sim_lane.is_some_and(|it| it.generation > 1 && it.runs == 0);
                if is_shared || is_fresh || harness.oracle.policy.all_rules().any(is_harsh) {
                    harness.oracle.faulty.insert(lane.id);
                }
                if let Some(sim_lane) = harness.sim_lanes.get_mut(&queue).filter(|it| it.started) {
                    sim_lane.damage = Some(pick(rng, &[Damage::KernelCode, Damage::Heap]));
                }
            }
            Disturbance::Crash => {
                mark_faulty(harness, |other| other.worker == lane.worker);
                harness.crash(lane.worker);
            }
            Disturbance::CrashAll => {
                let quarantines = |kind| {
                    let mut all = harness.oracle.policy.all_rules();
                    all.any(|rules| rules.recovery.actions(kind).contains(&Action::Quarantine))
                };
                // Such a policy takes out whichever lanes had not yet answered.
                if ErrorKind::ALL.iter().copied().any(quarantines) {
                    mark_faulty(harness, |_| true);
                }
                let mut workers: Vec<_> =
                    harness.sim_lanes.values().map(|s| s.lane.worker).collect();
                workers.dedup();
                if let [only] = workers[..] {
                    mark_faulty(harness, |other| other.worker == only);
                }
                workers.into_iter().for_each(|worker| harness.crash(worker));
            }
            Disturbance::Unplug => {
                self.unplugged =
                    Some((lane.device, harness.now + pick(rng, &[ms(1), ms(30), ms(900)])));
            }
            Disturbance::StaleReply => {
                if let Some(sim_lane) = harness.sim_lanes.get(&queue) {
                    let (generation, reply) = (sim_lane.generation - 1, Reply::Passed);
                    harness.handle(Event::Replied { queue, generation, reply });
                }
            }
            // The oracle must first have heard of earlier releases.
            Disturbance::Operator if harness.has_news => {}
            Disturbance::Operator => {
                let unit = pick(rng, &[Unit::Lane(lane.id), Unit::Device(lane.device)]);
                harness.operator_quarantine(unit, one_in(rng, 3));
            }
            Disturbance::Sensors => {
                use Advice::{Remove, Restart, Use, Wait};
                let advice = pick(rng, &[Use, Use, Use, Wait, Wait, Restart, Remove]);
                if matches!(advice, Restart | Remove) {
                    mark_faulty(harness, |other| other.device == lane.device);
                }
                assess(harness, lane.device, advice);
            }
            #[cfg(feature = "inject")]
            Disturbance::Sabotage => {
                harness.oracle.sabotaged = true;
                harness.tell(format_args!("sabotage"), tercet_core::Engine::sabotage_voter);
            }
        }
    }
}

pub fn assess(harness: &mut Harness, device: DeviceId, advice: Advice) {
    let concern = (advice != Advice::Use).then_some(Concern::Lost);
    let assessment = Assessment { advice, concern, ..Assessment::UNKNOWN };
    harness.handle(Event::Assessed { device, assessment });
}

/// Notes that the chosen lanes have had a fault, so that blaming them is fair.
pub fn mark_faulty(harness: &mut Harness, chosen: impl Fn(&Lane) -> bool) {
    let oracle = &mut harness.oracle;
    oracle.faulty.extend(oracle.lanes.iter().filter(|lane| chosen(lane)).map(|lane| lane.id));
}
