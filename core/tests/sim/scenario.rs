//! Machines and policies to simulate.

use fastrand::Rng;
use std::time::Duration;
use tercet_core::{Device, DeviceId, Lane, LaneId, QueueId, Share, Topology, WorkerId};
use tercet_policies::{Action, ErrorKind, Policy, Priority, Recovery, Rules};
use tercet_voter::Separation;

/// The name of the kernels that have rules of their own.
pub const SPECIAL: &str = "special";
const BACKENDS: [&str; 3] = ["a", "b", "c"];

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The first queue of the lane with this number.
pub fn first(lane: u32) -> QueueId {
    LaneId(lane).into()
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn one_in(rng: &mut Rng, count: u32) -> bool {
    rng.u32(..count) == 0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// Partitions of one device in one worker, as on a GPU.
    OneWorker,
    /// One device and a worker for each lane, as on a CPU.
    WorkerPerLane,
    /// Two such GPUs, of which a vote uses one.
    TwoPools,
    Devices,
    /// Two devices on each host, and no two of one model.
    Hosts,
    /// Devices with a backend and a compiler each. One backend has one queue on each lane.
    Mixed,
}

impl Machine {
    pub const ALL: [Self; 6] = [
        Self::OneWorker,
        Self::WorkerPerLane,
        Self::TwoPools,
        Self::Devices,
        Self::Hosts,
        Self::Mixed,
    ];

    /// A topology in which `members` can vote.
    pub fn topology(self, members: u32) -> Topology {
        let count =
            if matches!(self, Self::TwoPools | Self::Hosts) { 2 * members } else { members };
        let lane = |at: u32| {
            let (worker, device, share) = match self {
                Self::OneWorker => (0, 0, Share::Partition),
                Self::WorkerPerLane => (at, 0, Share::Shared),
                Self::TwoPools => (at / members, at / members, Share::Partition),
                Self::Devices | Self::Hosts | Self::Mixed => (at, at, Share::Whole),
            };
            let backend = if self == Self::Mixed { at % 3 } else { 0 };
            Lane {
                id: LaneId(at),
                worker: WorkerId(worker),
                device: DeviceId(device),
                instance: DeviceId(device),
                host: if self == Self::Hosts { at / 2 } else { 0 },
                backend,
                share,
                compiler: backend,
                model: if self == Self::Hosts { at } else { 0 },
                queues: if backend == 1 { 1 } else { QueueId::PER_LANE },
            }
        };
        let lanes: Vec<Lane> = (0..count).map(lane).collect();
        let device = |at| Device { name: format!("device{at}"), memory: 1 << 30 };
        Topology {
            devices: (0..=lane(count - 1).device.0).map(device).collect(),
            backends: BACKENDS.map(String::from).into(),
            lane_names: (0..count).map(|at| format!("lane{at}")).collect(),
            halves: (lanes.chunks(members as usize))
                .filter(|pool| pool[0].share == Share::Partition)
                .map(|pool| [pool[0].id, pool[1].id])
                .collect(),
            lanes,
            exclusions: String::new(),
        }
    }

    /// The lanes of the one member that `lane` belongs to.
    pub fn member(self, lane: u32) -> std::ops::Range<u32> {
        if self == Self::Hosts { lane & !1..(lane & !1) + 2 } else { lane..lane + 1 }
    }
}

/// A valid policy, and how many members the machine has for it.
pub fn policy(rng: &mut Rng, machine: Machine) -> (Policy, u32) {
    let mut policy = Policy { rules: rules(rng, machine), ..Policy::default() };
    if one_in(rng, 4) {
        policy.kernels.insert(SPECIAL.into(), rules(rng, machine));
    }
    policy.checkpoint.enabled = !one_in(rng, 8);
    policy.checkpoint.replay_time = pick(rng, &[ms(1), ms(5), ms(4000), ms(4000)]);
    policy.checkpoint.log_memory = pick(rng, &[1, 6000, 20_000, 64 << 20, 64 << 20]);
    policy.scrub.buffers = pick(rng, &[None, None, Some(ms(700)), Some(ms(60_000))]);
    policy.scrub.hasher = pick(rng, &[None, None, Some(ms(500)), Some(ms(10_000))]);
    policy.queue.depth = pick(rng, &[1, 2, 4, 256]);
    policy.queue.overlap = !one_in(rng, 8);
    policy.workers.start = pick(rng, &[ms(50), ms(500)]);
    let wanted = policy.all_rules().map(|rules| rules.redundancy.lanes_wanted()).max().unwrap();
    (policy, wanted as u32 + pick(rng, &[0, 0, 1, 2]))
}

fn rules(rng: &mut Rng, machine: Machine) -> Rules {
    let mut rules = Rules::default();
    let redundancy = &mut rules.redundancy;
    redundancy.replicas = pick(rng, &[2, 2, 3, 3, 3, 3, 4, 5]);
    redundancy.quorum = one_in(rng, 8).then_some(redundancy.replicas);
    redundancy.max_replicas = pick(rng, &[None, None, Some(redundancy.replicas), Some(7)]);
    if machine == Machine::Mixed && redundancy.replicas <= 3 && rng.bool() {
        let names = BACKENDS.iter().take(redundancy.replicas);
        redundancy.backends.extend(names.map(|&name| name.try_into().unwrap()));
    }
    if matches!(machine, Machine::Devices | Machine::Hosts) && rng.bool() {
        redundancy.separation = Some(Separation::Device);
    }
    rules.deadline.attempt = pick(rng, &[ms(5), ms(20), ms(300), ms(1500)]);
    rules.deadline.launch = rules.deadline.attempt * pick(rng, &[3, 10, 10]);
    rules.deadline.build = pick(rng, &[ms(100), ms(1000)]);
    rules.recovery.backoff = pick(rng, &[Duration::ZERO, Duration::from_micros(100), ms(2)]);
    for &kind in ErrorKind::ALL.iter().filter(|&&kind| Recovery::is_recoverable(kind)) {
        if one_in(rng, 5) {
            let choices = [Action::Retry, Action::Failover, Action::Quarantine, Action::Wait];
            rules.recovery.set(kind, (0..rng.u32(..4)).map(|_| pick(rng, &choices)).collect());
        }
    }
    rules.schedule.priority = if one_in(rng, 4) { Priority::Urgent } else { Priority::Normal };
    let quarantine = &mut rules.quarantine;
    quarantine.strikes = pick(rng, &[1, 2, 3, 3]);
    quarantine.window = pick(rng, &[ms(50), ms(2000), ms(8000)]);
    quarantine.probation_after = pick(rng, &[None, Some(ms(2)), Some(ms(20)), Some(ms(1000))]);
    quarantine.shadow_runs = pick(rng, &[0, 1, 3]);
    quarantine.limit = pick(rng, &[1, 3, 3, 32]);
    rules
}
