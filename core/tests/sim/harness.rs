//! The real engine, joined to simulated lanes as the driver joins it to real ones. The harness
//! decides nothing: the simulator, the model checker or a test says what happens next.

use crate::fault::Fault;
use crate::kernel::{self, Behaviour, ROUNDING, digest};
use crate::ledger;
use crate::oracle::Oracle;
use crate::sim_lane::{Outcome, SimLane, fatal};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;
use tercet_core::{
    Arg, BufferId, Call, Command, Done, Element, EligibleLanes, Engine, Event, KernelId, LaneId,
    MOST_SALVAGED, Numerics, QueueId, Reply, Sequence, SharedDevice, Task, Ticket, Topology, Unit,
    ValueId, Version, WorkerId,
};
use tercet_policies::{ErrorKind, Policy, Priority};
use tercet_voter::Tolerance;

/// Passes in a row that may do nothing and still ask for another at once.
const MOST_IDLE_PASSES: u32 = 600;

/// Work that the host does on other threads.
#[derive(Debug)]
pub enum HostTask {
    Hash(Version, Option<QueueId>, Rc<Cell<u64>>),
    Review(Ticket),
}

pub struct Harness {
    pub engine: Engine,
    pub oracle: Oracle,
    /// What happens to each sequence after its caller has made it.
    pub damage: Option<fn(&mut Sequence)>,
    pub now: Duration,
    /// The open queues of the workers that are running.
    pub sim_lanes: BTreeMap<QueueId, SimLane>,
    pub host: BTreeMap<ValueId, Rc<Cell<u64>>>,
    /// Those of the host's copies that lie on a device.
    pub on_device: BTreeMap<ValueId, SharedDevice>,
    pub kernels: BTreeSet<KernelId>,
    pub host_tasks: Vec<HostTask>,
    /// Host copies are hashed on another thread, as large ones are.
    pub hashes_later: bool,
    /// What each lane's last worker left on the device, where memory outlives workers.
    pub exported: Option<BTreeMap<LaneId, Vec<u64>>>,
    /// The engine has news that it has not acted on.
    pub has_news: bool,
    /// The lanes that have replied since the last pump.
    answered: Vec<QueueId>,
    pub trace: bool,
    pub commands: u64,
    pub passes: u64,
    idle_passes: u32,
}

impl Harness {
    pub fn new(policy: Policy, topology: Topology) -> Self {
        Self {
            oracle: Oracle::new(policy.clone(), topology.lanes.clone()),
            engine: Engine::new(policy, topology),
            now: Duration::ZERO,
            sim_lanes: BTreeMap::new(),
            host: BTreeMap::new(),
            on_device: BTreeMap::new(),
            kernels: BTreeSet::new(),
            host_tasks: Vec::new(),
            hashes_later: false,
            exported: None,
            damage: None,
            has_news: true,
            answered: Vec::new(),
            trace: false,
            commands: 0,
            passes: 0,
            idle_passes: 0,
        }
    }

    /// A runtime that opens the same ledger, `pause` after this one has stopped dead.
    pub fn restart(mut self, pause: Duration) -> Self {
        self.pump();
        let Oracle { policy, mut ledger, quarantined, faulty, coverage, .. } = self.oracle;
        assert_eq!(
            ledger.quarantined().collect::<BTreeSet<_>>(),
            quarantined,
            "ledger: out of step"
        );
        let mut next = Self::new(policy, self.engine.topology().clone());
        (next.now, next.trace, next.hashes_later) =
            (self.now + pause, self.trace, self.hashes_later);
        next.exported = self.exported.map(|_| BTreeMap::new());
        next.note(format_args!("restart"));
        let events = ledger.reopen(next.now);
        (next.oracle.ledger, next.oracle.faulty, next.oracle.coverage) = (ledger, faulty, coverage);
        events.into_iter().for_each(|event| next.handle(event));
        next
    }

    /// An operator quarantines or releases a unit.
    pub fn operator_quarantine(&mut self, unit: Unit, quarantined: bool) {
        let evidence = ledger::operator_evidence(unit, quarantined);
        self.oracle.ledger.write(evidence.clone(), self.now);
        self.handle(Event::Inherited { evidence, age: Duration::ZERO });
    }

    pub fn note(&self, what: std::fmt::Arguments<'_>) {
        if self.trace {
            println!("{:>12?} {what}", self.now);
        }
    }

    pub fn add_kernel(&mut self, name: &str, behaviour: Behaviour) -> KernelId {
        let source = kernel::source(KernelId::nth(self.oracle.behaviours.len() as u64));
        let ranked = (0..self.oracle.lanes.len() as u32).map(LaneId).collect();
        let eligible = EligibleLanes { ranked, unfit: Vec::new() };
        let id = self.engine.add_kernel(name.into(), source, eligible);
        self.note(format_args!("{id:?} is {name}, {behaviour:?}"));
        self.oracle.add_kernel(name, behaviour);
        let is_tolerant = matches!(behaviour, Behaviour::Rounds | Behaviour::NeedsNoTolerance);
        let tolerance = is_tolerant.then_some(Tolerance::Ulp(ROUNDING as u32));
        self.engine.set_numerics(id, Numerics { tolerance, ..Numerics::default() });
        if kernel::is_function(id, &self.oracle.behaviours) {
            self.engine.set_function(id);
        } else {
            self.engine.set_all_source(id);
        }
        self.kernels.insert(id);
        id
    }

    pub fn add_buffer(&mut self, len: u64) -> BufferId {
        self.oracle.add_buffer(len);
        self.engine.add_buffer(None, Element::F32, len)
    }

    pub fn add_scratch(&mut self) -> BufferId {
        let buffer = self.add_buffer(8);
        self.engine.describe_buffer(buffer, |about| about.scratch = true);
        *self.oracle.scratch.insert(buffer)
    }

    pub fn submit(&mut self, call: Call, allowed: Duration) -> Ticket {
        self.submit_as(None, call, allowed)
    }

    /// Makes the value for one write of a transaction.
    pub fn add_value(&mut self, buffer: BufferId, data: u64) -> ValueId {
        self.add_value_on(None, buffer, data)
    }

    fn add_value_on(
        &mut self,
        device: Option<SharedDevice>,
        buffer: BufferId,
        data: u64,
    ) -> ValueId {
        let on = device.map(|device| (device, self.now));
        let value = self.engine.add_value(self.oracle.len(buffer), digest(data), on);
        self.on_device.extend(device.map(|device| (value, device)));
        self.host.insert(value, Rc::new(Cell::new(data)));
        self.oracle.written.insert(value, data & !ROUNDING);
        value
    }

    pub fn write(&mut self, buffer: BufferId, data: u64, eager: bool, allowed: Duration) -> Ticket {
        self.write_from(None, buffer, data, eager, allowed)
    }

    pub fn write_from(
        &mut self,
        device: Option<SharedDevice>,
        buffer: BufferId,
        data: u64,
        eager: bool,
        allowed: Duration,
    ) -> Ticket {
        let version =
            Version { value: self.add_value_on(device, buffer, data), digest: digest(data) };
        self.submit(Call::Write { buffer, version, eager }, allowed)
    }

    pub fn submit_as(
        &mut self,
        priority: Option<Priority>,
        mut call: Call,
        allowed: Duration,
    ) -> Ticket {
        if let Call::Launch(sequence) = &mut call {
            *sequence = self.as_a_caller_makes(sequence);
        }
        let ticket = self.engine.submit(call.clone(), priority, self.now, self.now + allowed);
        self.note(format_args!("{ticket:?} within {allowed:?}, {priority:?}: {call:?}"));
        self.oracle.submitted(ticket, call, self.now + allowed);
        self.has_news = true;
        ticket
    }

    /// The same sequence, with its checksum.
    fn as_a_caller_makes(&self, plain: &Sequence) -> Sequence {
        let mut sequence = Sequence::default();
        for request in &plain.requests {
            let is_function = kernel::is_function(request.kernel, &self.oracle.behaviours);
            let mut launch = Sequence::default();
            launch.begin(request.kernel, request.shape.filter(|_| !is_function));
            for arg in &request.args {
                let Arg::Buffer { operand, access } = *arg else {
                    panic!("only buffers are listed")
                };
                launch.push_buffer(plain.buffers[operand as usize], access);
            }
            sequence.append(launch);
        }
        sequence.set_iterations(plain.iterations.clone());
        if plain.review {
            sequence.require_review();
        }
        for (at, &(buffer, value)) in plain.transfers.writes.iter().enumerate() {
            sequence.expect_write(at, buffer, digest(self.host[&value].get()));
            sequence.transfers.writes.push((buffer, value));
        }
        plain.transfers.reads.iter().for_each(|&buffer| sequence.add_read(buffer));
        self.damage.into_iter().for_each(|damage| damage(&mut sequence));
        sequence
    }

    /// Calls the engine as a handle's `drop` does.
    pub fn tell(&mut self, what: std::fmt::Arguments<'_>, call: impl FnOnce(&mut Engine)) {
        self.note(what);
        call(&mut self.engine);
        self.has_news = true;
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.oracle.cancelled(ticket);
        self.tell(format_args!("cancel {ticket:?}"), |engine| engine.cancel(ticket));
    }

    pub fn handle(&mut self, event: Event) {
        self.note(format_args!("  <- {event:?}"));
        self.oracle.saw(&event);
        self.engine.handle(event, self.now);
        self.has_news = true;
    }

    /// The queue does its next task.
    pub fn serve(&mut self, queue: impl Into<QueueId>, fault: Option<Fault>) {
        let queue = queue.into();
        fault.iter().for_each(|fault| self.note(format_args!("!! {fault:?} on {queue:?}")));
        let lent = match self.sim_lanes[&queue].next_task() {
            Some(&Task::CopyFrom(version, _, index)) => {
                let other = &self.sim_lanes[&QueueId { index, ..queue }];
                other.values.get(&version.value).map(|copy| copy.contents)
            }
            _ => None,
        };
        let sim_lane = self.sim_lanes.get_mut(&queue).unwrap();
        let (worker, generation) = (sim_lane.lane.worker, sim_lane.generation);
        match sim_lane.serve(&self.oracle.behaviours, lent, fault) {
            Outcome::Silence => {}
            Outcome::Death => self.crash(worker),
            Outcome::Reply(reply, bytes) => {
                let again = (fault == Some(Fault::DoubledReply)).then(|| (reply.clone(), 0));
                for (reply, bytes) in [(reply, bytes)].into_iter().chain(again) {
                    let sim_lane = self.sim_lanes.get_mut(&queue).unwrap();
                    let arrival = sim_lane.expected_replies.pop_front().flatten();
                    let arrival = arrival.filter(|_| reply == Reply::Fetched);
                    sim_lane.started = true;
                    self.answered.push(queue);
                    self.handle(Event::Replied { queue, generation, reply });
                    if let Some(version) = arrival {
                        self.hash(version, Some(queue), Rc::new(Cell::new(bytes)));
                    }
                }
            }
        }
    }

    pub fn crash(&mut self, worker: WorkerId) {
        let mut generation = None;
        for sim_lane in self.sim_lanes.values_mut().filter(|s| s.lane.worker == worker) {
            (sim_lane.stuck, generation) = (true, Some(sim_lane.generation));
        }
        if let Some(generation) = generation {
            let failure = fatal(ErrorKind::WorkerLost);
            self.handle(Event::WorkerEnded { worker, generation, failure });
        }
    }

    fn hash(&mut self, version: Version, from: Option<QueueId>, bytes: Rc<Cell<u64>>) {
        self.host_tasks.push(HostTask::Hash(version, from, bytes));
        if !self.hashes_later {
            self.run_host_task(self.host_tasks.len() - 1, true);
        }
    }

    /// Finishes an errand. A review passes if `approve`.
    pub fn run_host_task(&mut self, at: usize, approve: bool) {
        match self.host_tasks.remove(at) {
            HostTask::Hash(Version { value, digest: right }, from, bytes) => {
                let intact = digest(bytes.get()) == right;
                self.on_device.remove(&value);
                self.handle(Event::HostHashed { value, from, intact });
                match (from, intact) {
                    (Some(_), true) => drop(self.host.insert(value, bytes)),
                    (None, false)
                        if self.host.get(&value).is_some_and(|it| Rc::ptr_eq(it, &bytes)) =>
                    {
                        self.host.remove(&value);
                    }
                    _ => {}
                }
            }
            HostTask::Review(ticket) => {
                let verdict = if approve { Ok(()) } else { Err("implausible".into()) };
                self.handle(Event::Reviewed { ticket, verdict });
            }
        }
    }

    /// Advances the engine and carries out its commands, until it has no more news.
    pub fn pump(&mut self) {
        let before = self.commands;
        self.idle_passes *= u32::from(!self.has_news);
        loop {
            (self.has_news, self.passes) = (false, self.passes + 1);
            self.engine.advance(self.now);
            while let Some(command) = self.engine.poll_command() {
                self.note(format_args!("  -> {command:?}"));
                self.commands += 1;
                assert!(self.commands - before < 100_000, "busy: one pump never ends");
                self.execute(command);
            }
            if !self.has_news {
                break;
            }
        }
        self.answered.clear();
        let spins = self.commands == before && self.engine.next_wake() <= self.now;
        self.idle_passes = if spins { self.idle_passes + 1 } else { 0 };
        assert!(self.idle_passes < MOST_IDLE_PASSES, "busy: the engine asks to be woken at once");
        self.oracle.after_pump(self.now, self.engine.next_wake(), self.engine.usage());
    }

    /// If the engine has not asked to be advanced, doing so must change nothing.
    pub fn check_if_asleep(&mut self) {
        let wake = self.engine.next_wake();
        if self.has_news || wake <= self.now {
            return;
        }
        self.engine.advance(self.now);
        let command = self.engine.poll_command();
        assert!(command.is_none(), "asleep: the engine could have sent {command:?}");
        let sooner = self.engine.next_wake();
        assert!(sooner >= wake, "asleep: the engine asked for {wake:?}, and needs {sooner:?}");
    }

    fn execute(&mut self, command: Command) {
        match command {
            Command::Start { worker, generation } => {
                for &lane in self.oracle.lanes.iter().filter(|lane| lane.worker == worker) {
                    let mut sim_lane = SimLane::new(lane, lane.id.into(), generation);
                    let left =
                        self.exported.as_mut().and_then(|exported| exported.remove(&lane.id));
                    sim_lane.salvageable = left.unwrap_or_default();
                    let old = self.sim_lanes.insert(sim_lane.queue, sim_lane);
                    assert!(old.is_none(), "impossible: a running worker is started");
                }
            }
            Command::Kill(worker) => {
                for (queue, sim_lane) in
                    self.sim_lanes.extract_if(.., |_, s| s.lane.worker == worker)
                {
                    let left =
                        sim_lane.values.values().map(|copy| copy.contents).take(MOST_SALVAGED);
                    let exported = self.exported.as_mut().filter(|_| queue.index == 0);
                    exported.map(|exported| exported.insert(queue.lane, left.collect()));
                }
            }
            Command::Placed(..) => {}
            Command::Send(queue, Task::Open) => {
                let SimLane { lane, generation, started, .. } = self.sim_lanes[&queue.lane.into()];
                assert!(started && queue.index < lane.queues, "impossible: no such queue to open");
                let old = self.sim_lanes.insert(queue, SimLane::new(lane, queue, generation));
                assert!(old.is_none(), "impossible: a queue is opened twice");
                self.oracle.coverage.hit("task", "open");
            }
            Command::Send(queue, task) => self.send(queue, task),
            Command::Admitted(_) => self.oracle.coverage.hit("call", "waited for room"),
            Command::Deliver(ticket, version) => self.oracle.delivered(ticket, self.read(version)),
            Command::Share(queue, task, ticket) => {
                let Call::Share(_, device) = self.oracle.pending[&ticket].call else {
                    panic!("impossible: a value is shared for another call")
                };
                assert!(
                    device.has(&self.oracle.lanes[queue.lane.0 as usize]),
                    "impossible: out of reach"
                );
                self.send(queue, task);
                // The caller verifies what arrives, and the host gets no copy.
                *self.sim_lanes.get_mut(&queue).unwrap().expected_replies.back_mut().unwrap() =
                    None;
            }
            Command::CheckHost(version) => match self.host.get(&version.value) {
                Some(bytes) => self.hash(version, None, Rc::clone(bytes)),
                None => panic!("impossible: the host is to check a value that it does not hold"),
            },
            Command::ReleaseHost(value) => drop(self.host.remove(&value)),
            Command::ReleaseKernel(kernel) => {
                assert!(self.kernels.remove(&kernel), "impossible: a kernel is released twice");
            }
            Command::Review(ticket, outputs) => {
                let shown = outputs.iter().map(|&(buffer, version)| (buffer, self.read(version)));
                self.oracle.review(ticket, &shown.collect::<Vec<_>>());
                self.host_tasks.push(HostTask::Review(ticket));
            }
            Command::Finish(ticket, result) => {
                let read =
                    if let Ok(Done::Read(v, _)) = result { Some(self.read(v)) } else { None };
                if let Ok(Done::Shared(version)) = result {
                    self.oracle.shared(ticket, version.digest);
                }
                self.oracle.finished(ticket, result.map(|_| read), self.now);
            }
            Command::Close(ticket) => {
                self.oracle.closed(ticket, self.engine.take_record().unwrap())
            }
            Command::ForgetCode(_) => {}
            Command::Persist(evidence) => self.oracle.recorded(*evidence, self.now),
            Command::Notify(notice) => self.oracle.notified(&notice),
        }
    }

    fn read(&self, version: Version) -> u64 {
        assert!(!self.on_device.contains_key(&version.value), "impossible: it lies on a device");
        self.host.get(&version.value).expect("impossible: the host does not hold the value").get()
    }

    fn send(&mut self, queue: QueueId, task: Task) {
        self.oracle.sent(queue, &task);
        let upload = |version: Version| {
            let device = self.on_device.get(&version.value);
            let is_in_reach =
                device.is_none_or(|it| it.has(&self.oracle.lanes[queue.lane.0 as usize]));
            assert!(is_in_reach, "impossible: a lane is to load from another device");
            self.host[&version.value].get()
        };
        let payload = if let Task::Load(version, _) = task { Some(upload(version)) } else { None };
        let has_reply = !matches!(task, Task::Drop(_) | Task::Unload(_) | Task::Rename(..));
        let Some(sim_lane) = self.sim_lanes.get_mut(&queue).filter(|sim_lane| sim_lane.started)
        else {
            return assert!(!has_reply, "impossible: a task for a lane that is not up");
        };
        if let Task::Build(kernel) = &task {
            assert!(self.kernels.contains(kernel), "impossible: a released kernel is built");
        }
        // Later hashes would catch such a copy, but the engine knows better than to use it.
        if sim_lane.inbox.is_empty() && !sim_lane.garbled && !sim_lane.stuck {
            let is_outvoted = |v: Version| {
                sim_lane.values.get(&v.value).is_some_and(|copy| copy.digest != v.digest)
            };
            let uses_one = match &task {
                // A replay has its turn before late ballots are collected. The lane refuses it.
                Task::Run(run)
                    if run.attempt == 0 && run.keep && self.answered.contains(&queue) =>
                {
                    false
                }
                Task::Run(run) => run.work.inputs().any(is_outvoted),
                Task::Fetch(version, _) => is_outvoted(*version),
                _ => false,
            };
            assert!(!uses_one, "unproven: a copy is used that its lane gave another digest for");
        }
        let fetched = if let Task::Fetch(version, _) = task { Some(version) } else { None };
        sim_lane.expected_replies.extend(has_reply.then_some(fetched));
        sim_lane.payloads.extend(payload);
        sim_lane.inbox.push_back(task);
        sim_lane.do_tasks_without_reply();
    }

    pub fn is_quiet(&self) -> bool {
        !self.has_news
            && self.engine.next_wake() > self.now
            && self.host_tasks.is_empty()
            && self.sim_lanes.values().all(|sim_lane| sim_lane.expected_replies.is_empty())
    }

    /// What is still held, on the lanes, on the host or in the engine.
    pub fn leftovers(&self) -> Option<String> {
        let usage = self.engine.usage();
        let honest = self.sim_lanes.values().filter(|sim_lane| !sim_lane.garbled);
        let on_lanes = honest.map(|s| s.values.len() + s.kernels.len());
        let counts = [
            ("values", usage.values),
            ("logged launches", usage.logged_launches),
            ("bytes of log", usage.log_memory as usize),
            ("replies", usage.replies),
            ("host copies", self.host.len()),
            ("kernels", self.kernels.len()),
            ("things on lanes", on_lanes.sum()),
            ("records", self.oracle.unclosed_records()),
        ];
        counts.iter().find(|(_, count)| *count > 0).map(|(what, count)| format!("{what}: {count}"))
    }
}
