//! The state that the engine's small machines share, and the bookkeeping of tasks and replies.

use crate::health::Health;
use crate::kernels::{Build, Kernel};
use crate::lanes::{Claim, LaneTable, Pending, Purpose};
use crate::replacement::Replacement;
use crate::store::{Holding, Store};
use crate::{
    Command, Evidence, Failure, KernelId, Lane, LaneId, MOST_SALVAGED, Notice, Reply, Task,
    Topology, Unit, WorkerId,
};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{Blame, ErrorKind, Finding, Policy};

/// Tasks other than runs get at least this long, however short the policy's attempts are.
pub(crate) const LEAST_CHORE_TIME: Duration = Duration::from_secs(1);
/// A lane that moves or hashes fewer bytes a second than this counts as hung.
const SLOWEST_RATE: u64 = 20_000_000;

#[derive(Debug)]
pub(crate) struct Site {
    pub policy: Policy,
    pub topology: Topology,
    pub store: Store,
    pub lanes: LaneTable,
    pub kernels: BTreeMap<KernelId, Kernel>,
    pub health: Health,
    pub out: VecDeque<Command>,
    /// One for each `Close` in `out`. Inside it, they would make every command slow to move.
    pub records: VecDeque<crate::Record>,
    /// Never more than were once in use together.
    pub spare_work: Vec<Arc<crate::Work>>,
    /// What records call the status word.
    pub status_name: Arc<str>,
    pub now: Duration,
    /// The earliest moment at which some machine wants to look again.
    pub wake: Duration,
    /// Findings that no launch asked for. They go into the record of an open one.
    pub incidents: Vec<(Lane, Finding)>,
    pub replacements: Vec<Replacement>,
    /// The least time that any of the latest launches and reads was allowed. Waits fit into it.
    pub time_allowed: Duration,
    /// When the latest of them was made.
    pub last_call: Duration,
    /// Why lost values cannot be rebuilt at the moment.
    pub replay_stalled: Option<Failure>,
    /// Set when an internal check fails; never cleared.
    pub latched: Option<String>,
    #[cfg(feature = "inject")]
    pub voter_sabotaged: bool,
}

/// How long `bytes` take at `rate` bytes a second.
pub(crate) fn time_for(bytes: u64, rate: u64) -> Duration {
    Duration::from_micros(bytes / (rate / 1_000_000).max(1))
}

impl Site {
    pub fn new(policy: Policy, topology: Topology) -> Self {
        Self {
            lanes: LaneTable::new(&topology),
            replacements: Vec::new(),
            last_call: Duration::ZERO,
            time_allowed: policy.rules.deadline.limit(),
            policy,
            topology,
            store: Store::default(),
            kernels: BTreeMap::new(),
            health: Health::default(),
            out: VecDeque::new(),
            records: VecDeque::new(),
            spare_work: Vec::new(),
            status_name: "status".into(),
            now: Duration::ZERO,
            wake: Duration::MAX,
            incidents: Vec::new(),
            replay_stalled: None,
            latched: None,
            #[cfg(feature = "inject")]
            voter_sabotaged: false,
        }
    }

    /// Whether `moment` has come. If not, the engine will be woken then.
    pub fn reached(&mut self, moment: Duration) -> bool {
        if self.now < moment {
            self.wake = self.wake.min(moment);
        }
        self.now >= moment
    }

    pub fn after(&self, delay: Duration) -> Duration {
        self.now.saturating_add(delay)
    }

    pub fn notify(&mut self, notice: Notice) {
        self.out.push_back(Command::Notify(notice));
    }

    pub fn record(&mut self, evidence: Evidence) {
        self.out.push_back(Command::Record(evidence.into()));
    }

    pub fn latch(&mut self, why: String) {
        if self.latched.is_none() {
            self.notify(Notice::Latched(why.clone()));
            self.latched = Some(why);
        }
    }

    /// Whether every lane is idle and in no test, but for the lost ones and those that are `late`.
    pub fn is_settled(&self, late: &[LaneId]) -> bool {
        self.health.retests.is_empty()
            && self.replacements.is_empty()
            && self.lanes.is_settled(late)
    }

    pub fn lane_name(&self, lane: &Lane) -> &str {
        self.topology.name(Unit::Lane(lane.id))
    }

    /// Sends a task that is not a run. With a claim, the sender collects its reply.
    pub fn send_chore(&mut self, lane: LaneId, task: Task, claim: Option<Claim>) {
        let (purpose, value) = match task {
            Task::Load(version, _) => (Purpose::Load(version.value), Some(version.value)),
            Task::Fetch(version, _) => (Purpose::Fetch(version.value), Some(version.value)),
            Task::Hash(value) => (Purpose::Hash(value), Some(value)),
            Task::Compare(value, ..) => (Purpose::Compare, Some(value)),
            _ => (Purpose::SelfTest, None),
        };
        let bytes = value.and_then(|value| self.store.get(value)).map_or(0, |value| value.len);
        let base = self.policy.rules.deadline.attempt.max(LEAST_CHORE_TIME);
        let limit = base.saturating_add(time_for(bytes, SLOWEST_RATE));
        self.send(lane, task, Pending { purpose, claim, limit });
    }

    /// Sends a chore and gives the claim to its reply.
    pub fn ask(&mut self, lane: LaneId, task: Task) -> Claim {
        let claim = self.lanes.new_claim();
        self.send_chore(lane, task, Some(claim));
        claim
    }

    pub fn send(&mut self, lane: LaneId, task: Task, pending: Pending) {
        self.lanes.push(lane, pending, self.now);
        self.out.push_back(Command::Send(lane, task));
    }

    pub fn start_worker(&mut self, id: WorkerId) {
        let Some(worker) = self.lanes.worker_mut(id).filter(|worker| !worker.running) else {
            return;
        };
        (worker.running, worker.untried_since) = (true, Some(self.now));
        worker.generation = worker.generation.wrapping_add(1);
        self.out.push_back(Command::Start { worker: id, generation: worker.generation });
        let start =
            Pending { purpose: Purpose::Start, claim: None, limit: self.policy.workers.start };
        for lane in worker.lanes.clone() {
            self.lanes.push(lane, start, self.now);
        }
    }

    /// Kills workers whose tasks ran out of time, and starts those that are due.
    pub fn supervise(&mut self) {
        while let Some((at, lane, task)) = self.lanes.next_expiry() {
            if !self.reached(at) {
                break;
            }
            let doing = match task.purpose {
                Purpose::Start => "start",
                Purpose::Build(_) => "build the kernel",
                Purpose::Run => "finish the kernel",
                _ => "answer",
            };
            let message =
                format!("{} did not {doing} within {:?}", self.lane_name(&lane), task.limit);
            self.end_worker(
                lane.worker,
                Failure::fatal(ErrorKind::Timeout, Blame::Unknown, message),
            );
        }
        for (worker, at) in core::mem::take(&mut self.lanes.restarts) {
            match self.reached(at) {
                true => self.start_worker(worker),
                false => self.lanes.restarts.push((worker, at)),
            }
        }
    }

    /// Takes a worker out: its lanes lose what they held, and each of their tasks ends.
    pub fn end_worker(&mut self, id: WorkerId, failure: Failure) {
        if !self.stop_worker(id, Some(&failure)) {
            return;
        }
        self.notify(Notice::WorkerLost(id, failure.clone()));
        let lane = self.topology.lanes.iter().find(|lane| lane.worker == id).copied();
        if let Some(lane) = lane.filter(|_| failure.kind == ErrorKind::DeviceLost) {
            for sibling in self.workers_beside(&lane) {
                if let Some(worker) = self.lanes.worker_mut(sibling) {
                    worker.lost = Some(failure.clone());
                }
                self.end_worker(sibling, failure.clone());
            }
        }
    }

    /// With no failure, nothing is held against the worker. False if it was not running.
    pub fn stop_worker(&mut self, id: WorkerId, failure: Option<&Failure>) -> bool {
        let Some(worker) = self.lanes.worker(id).filter(|it| it.running) else { return false };
        let lanes: Vec<Lane> =
            worker.lanes.iter().filter_map(|&l| self.topology.lane(l)).copied().collect();
        let never_ready = !lanes.iter().all(|lane| self.lanes.is_ready(lane.id));
        let in_run = |lane: &Lane| self.lanes.current(lane.id) == Some(Purpose::Run);
        if lanes.iter().any(in_run) {
            self.lanes.note_run(id);
        }
        let at_work = lanes.iter().filter(|lane| self.lanes.current(lane.id).is_some()).count();
        self.lanes.worker_mut(id).into_iter().for_each(|w| w.ended_crowded = at_work > 1);
        self.lanes.schedule_restart(id, failure, never_ready, self.now);
        self.out.push_back(Command::Kill(id));
        for lane in &lanes {
            // Only the first task had begun. The others may simply be sent again.
            let mut reply = failure.cloned().map_or(Reply::Missing, Reply::Failed);
            while let Some(task) = self.lanes.pop(lane.id, self.now) {
                self.settle(lane, task, core::mem::replace(&mut reply, Reply::Missing));
            }
            if let Some(state) = self.lanes.get_mut(lane.id) {
                (state.ready, state.setback) = (false, None);
            }
            self.store.forget_lane(lane.id);
            self.reload_code(lane.id);
        }
        if !never_ready && failure.is_some_and(|it| !it.is_host_limit()) {
            self.health.note_loss(id, self.after(self.policy.rules.quarantine.window));
        }
        true
    }

    fn workers_beside(&self, lane: &Lane) -> Vec<WorkerId> {
        let same_device = self.topology.lanes.iter().filter(|other| other.device == lane.device);
        same_device.map(|other| other.worker).collect()
    }

    pub fn handle_reply(&mut self, lane: LaneId, generation: u32, reply: Reply) {
        let Some(&lane) = self.topology.lane(lane) else { return };
        if !self.lanes.worker(lane.worker).is_some_and(|w| w.running && w.generation == generation)
        {
            return;
        }
        let fatal = match (self.lanes.current(lane.id), &reply) {
            (_, Reply::Failed(failure)) if failure.fatal => Some(failure.clone()),
            (Some(Purpose::Start), Reply::Failed(failure))
                if failure.kind != ErrorKind::Mismatch =>
            {
                Some(failure.clone())
            }
            (Some(Purpose::Start), Reply::Salvaged(found)) if found.len() <= MOST_SALVAGED => None,
            (Some(purpose), reply) if answers(purpose, reply) => None,
            _ => Some(self.nonsense(&lane, "a reply that fits no task")),
        };
        if let Some(failure) = fatal {
            self.end_worker(lane.worker, failure);
        } else if let Some(task) = self.lanes.pop(lane.id, self.now) {
            self.settle(&lane, task, reply);
        }
    }

    pub fn nonsense(&self, lane: &Lane, what: &str) -> Failure {
        let message = format!("{} sent {what}", self.lane_name(lane));
        Failure::fatal(ErrorKind::WorkerLost, Blame::Unknown, message)
    }

    /// Does the bookkeeping for a task's end, and hands the reply to whoever claims it.
    fn settle(&mut self, lane: &Lane, task: Pending, reply: Reply) {
        let wrong_answers =
            matches!(&reply, Reply::Failed(f) if f.kind == ErrorKind::Mismatch && !f.fatal);
        match (task.purpose, &reply) {
            (Purpose::Start, _) if wrong_answers => self.incident(lane, Finding::PERSISTENT),
            (Purpose::SelfTest, _) if wrong_answers && task.claim.is_none() => {
                self.retest(lane, true);
            }
            (Purpose::Start, Reply::Salvaged(digests)) => self.take_salvage(lane.id, digests),
            (Purpose::Run, Reply::Ran(_)) => self.lanes.note_run(lane.worker),
            (Purpose::Build(kernel), _) => self.built(lane, kernel, &reply),
            (Purpose::Load(value), Reply::Loaded(_)) => {
                self.store.promote(value, lane.id, Holding::Loading);
            }
            (Purpose::Load(value), _) => self.load_failed(lane, value, &reply),
            (Purpose::Fetch(_), Reply::Fetched) => {}
            (Purpose::Fetch(value), _) => self.fetch_failed(lane, value, &reply),
            (Purpose::Hash(value), _) => {
                // A copy that is no longer trusted was found out by an earlier hash.
                let holding = self.store.get(value).and_then(|value| value.holding(lane.id));
                let damaged = self.judge_copy(lane, value, &reply);
                if damaged && task.claim.is_none() && holding == Some(Holding::Verified) {
                    self.charge_for_copy(lane, value);
                }
            }
            _ => {}
        }
        let passed = matches!(reply, Reply::Passed | Reply::Salvaged(_));
        if task.purpose == Purpose::Start && (wrong_answers || passed) {
            self.lane_started(lane);
        }
        if let Some(claim) = task.claim {
            self.lanes.deliver(claim, reply);
        }
    }

    fn lane_started(&mut self, lane: &Lane) {
        self.lanes.note_start(lane, self.now);
        for sibling in self.workers_beside(lane) {
            let back = self.lanes.worker_mut(sibling).filter(|worker| {
                let device_lost =
                    worker.lost.as_ref().is_some_and(|f| f.kind == ErrorKind::DeviceLost);
                sibling == lane.worker || device_lost
            });
            if let Some(worker) = back {
                worker.lost = None;
            }
        }
        let due = self.kernels.iter().filter(|(_, k)| k.builds.get(&lane.id) == Some(&Build::Due));
        for kernel in due.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.build(lane, kernel);
        }
    }

    pub fn build(&mut self, lane: &Lane, id: KernelId) {
        let Some(kernel) = self.kernels.get_mut(&id) else { return };
        kernel.builds.insert(lane.id, Build::Running);
        let limit = self.policy.rules_for(&kernel.name).deadline.build;
        self.send(
            lane.id,
            Task::Build(id),
            Pending { purpose: Purpose::Build(id), claim: None, limit },
        );
    }

    fn built(&mut self, lane: &Lane, id: KernelId, reply: &Reply) {
        let Some(kernel) = self.kernels.get_mut(&id) else { return };
        match reply {
            Reply::Built(built) => kernel.learn(lane.id, built.clone()),
            Reply::Failed(failure) if failure.kind == ErrorKind::Unsupported => {
                let failure = Failure::unsupported(self.topology.refusal(lane, &failure.message));
                self.bar_alike(lane, id, &failure);
            }
            Reply::Failed(failure) => {
                drop(kernel.builds.insert(lane.id, Build::Failed(failure.clone())))
            }
            _ => drop(kernel.builds.insert(lane.id, Build::Due)),
        }
    }

    pub fn retain_kernels(&mut self, kernels: &[KernelId]) {
        for id in kernels {
            self.kernels.entry(*id).and_modify(|kernel| kernel.users += 1);
        }
    }

    pub fn release_kernels(&mut self, kernels: &[KernelId]) {
        for &id in kernels {
            let Some(kernel) = self.kernels.get_mut(&id) else { continue };
            kernel.users = kernel.users.saturating_sub(1);
            if kernel.users == 0 {
                let loaded = kernel.builds.keys().filter(|&&lane| self.lanes.is_ready(lane));
                self.out.extend(loaded.map(|&lane| Command::Send(lane, Task::Unload(id))));
                self.out.push_back(Command::ReleaseKernel(id));
                self.kernels.remove(&id);
            }
        }
    }
}

fn answers(purpose: Purpose, reply: &Reply) -> bool {
    matches!(
        (purpose, reply),
        (_, Reply::Failed(_))
            | (Purpose::Start | Purpose::SelfTest, Reply::Passed)
            | (Purpose::Build(_), Reply::Built(_))
            | (Purpose::Load(_), Reply::Loaded(_) | Reply::Damaged)
            | (Purpose::Fetch(_), Reply::Fetched | Reply::Missing)
            | (Purpose::Run, Reply::Ran(_) | Reply::Altered(_) | Reply::Missing)
            | (Purpose::Hash(_), Reply::Hashed(_) | Reply::Missing)
            | (Purpose::Compare, Reply::Compared(_) | Reply::Missing)
    )
}
