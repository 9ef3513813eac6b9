//! Joins the engine to workers, clocks and the ledger.
//!
//! Whoever holds the lock drives. A blocking caller does so itself, which keeps every other thread
//! off a launch's path; the supervisor does when no caller is there.

mod chores;
mod clerk;
#[cfg(feature = "inject")]
mod faults;
mod growth;
mod haul;
mod latch;
mod ledger_view;
mod line;
mod operation;
mod port;
mod shared;
mod supervisor;
#[cfg(feature = "nats")]
mod welcome;

pub(crate) use clerk::Clerk;
#[cfg(feature = "inject")]
pub(crate) use faults::Witness;
#[cfg(feature = "nats")]
pub(crate) use line::Line;
pub(crate) use line::{Errand, Lines, Remote, boxed};
pub(crate) use operation::{Operation, Outcome, Submission};
pub(crate) use shared::{Handle, Owner, Setup, Shared};
pub(crate) use supervisor::MOST_UNDEAD;
#[cfg(feature = "nats")]
pub(crate) use supervisor::{death_of, ending_of};

use crate::event::{Event, Herald};
use crate::host::{self, Bytes, Hashed, HostBytes, QUICK};
use crate::launch::{Check, Outputs};
use crate::layout::Layout;
use crate::monitoring::Metrics;
use crate::receipt::RecordCell;
use crate::spares::Spares;
use crossbeam::channel::Sender;
use port::{Cargo, Port};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use supervisor::Order;
use tercet_backends::{Closure, Form, Image};
use tercet_core::{
    self as core, Command, Done, Engine, Failure, KernelId, Lane, LaneId, Table, Task, Ticket,
    ValueId, Version, WorkerId,
};
use tercet_voter::Digest;
use tercet_worker::{KernelSource, Request};
use tokio::sync::mpsc::UnboundedSender;

/// How many closed records are watched for reuse.
const REUSED_RECORDS: usize = 8;

/// A kernel's forms, and what each lane compiled them to.
pub(crate) struct KernelCode {
    pub digest: Digest,
    pub forms: Vec<Form>,
    /// Held so that it stays registered.
    pub _closure: Option<Closure>,
    pub images: BTreeMap<LaneId, Arc<Image>>,
}

/// A call whose caller has not yet taken its result.
#[derive(Default)]
struct Slot {
    result: Option<Result<Option<Bytes>, Box<core::Error>>>,
    waker: Option<Waker>,
    check: Option<Check>,
}

pub(crate) struct Driver {
    pub engine: Engine,
    pub kernels: BTreeMap<KernelId, KernelCode>,
    /// What this runtime has quarantined and not released.
    pub quarantined: Vec<String>,
    pub metrics: Metrics,
    #[cfg(feature = "inject")]
    pub injector: tercet_worker::inject::Injector,
    #[cfg(feature = "inject")]
    pub witness: Option<Witness>,
    layout: Arc<Layout>,
    pub ledger: ledger_view::LedgerView,
    ports: Vec<Port>,
    /// The generation of each worker that should be running, and its process once it is.
    posts: BTreeMap<WorkerId, (u32, Option<u32>)>,
    host: Table<ValueId, Arc<HostBytes>>,
    slots: Table<Ticket, Slot>,
    records: Table<Ticket, Arc<RecordCell>>,
    /// The latest records, whose places are used again once their receipts are dropped.
    closed_records: VecDeque<Arc<RecordCell>>,
    spares: Arc<Spares>,
    /// Those who wait for room in the queue or for a record, and until when.
    onlookers: Vec<(Waker, Duration)>,
    /// Wakers are foreign code, so they are called only once the lock is released.
    to_wake: Vec<Waker>,
    /// The engine has news that it has not acted on.
    stale: bool,
    orders: UnboundedSender<Order>,
    herald: Herald,
    clerk: Option<Sender<clerk::Errand>>,
    /// Why every call is refused, once that is so.
    closed: Option<core::Error>,
    watch: shared::Watch,
}

impl Driver {
    pub fn handle(&mut self, event: core::Event, now: Duration) {
        self.tell(|engine| engine.handle(event, now));
    }

    /// Whether [`pump`](Self::pump) would do anything.
    fn is_stirring(&self, now: Duration) -> bool {
        self.stale
            || now >= self.next_wake()
            || self.ports.iter().any(|port| port.link.is_stirring())
    }

    fn next_wake(&self) -> Duration {
        let waits = self.onlookers.iter().map(|(_, until)| *until);
        if self.closed.is_some() {
            Duration::MAX
        } else {
            waits.fold(self.engine.next_wake(), Duration::min)
        }
    }

    /// Takes in what the lanes have sent, and does what follows from it. The work is bounded, so
    /// a large transfer takes many pumps and delays no deadline.
    fn pump(&mut self, now: Duration) {
        self.listen(now);
        self.stale |= now >= self.engine.next_wake();
        while std::mem::take(&mut self.stale) {
            if self.closed.is_none() {
                self.engine.advance(now);
            }
            while let Some(command) = self.engine.poll_command() {
                self.execute(command, now);
            }
        }
        self.ports.iter_mut().for_each(|port| port.link.flush());
        self.to_wake.extend(
            self.onlookers.extract_if(.., |(_, until)| *until <= now).map(|(waker, _)| waker),
        );
    }

    fn execute(&mut self, command: Command, now: Duration) {
        match command {
            Command::Start { worker, generation } => {
                self.posts.insert(worker, (generation, None));
                self.order(Order::Start(worker, generation));
            }
            Command::Kill(worker) => {
                self.posts.remove(&worker);
                let ports: Vec<Port> =
                    self.ports.extract_if(.., |port| port.lane.worker == worker).collect();
                self.order(Order::Kill(worker, ports));
            }
            #[cfg(feature = "inject")]
            Command::Placed(launch, lanes) => {
                if self.injector.placed(launch, &lanes, now) {
                    self.engine.sabotage_voter();
                }
            }
            #[cfg(not(feature = "inject"))]
            Command::Placed(..) => {}
            Command::Send(lane, task) => self.send(lane, task, now),
            Command::CheckHost(version) => self.check_host(version, now),
            Command::ReleaseHost(value) => {
                let copy = self.host.remove(&value);
                self.retire(copy);
            }
            Command::ReleaseKernel(kernel) => {
                let code = self.kernels.remove(&kernel);
                self.order(Order::Discard(Box::new(code)));
            }
            Command::Review(ticket, outputs) => {
                let outputs = Outputs(
                    outputs.into_iter().filter_map(|(b, v)| Some((b, self.bytes(v)?))).collect(),
                );
                if let Some(check) = self.slots.get_mut(&ticket).and_then(|slot| slot.check.take())
                {
                    self.order(Order::Review(ticket, check, outputs));
                }
            }
            Command::Finish(ticket, result) => self.finish(ticket, result),
            Command::Close(ticket) => {
                let Some(record) = self.engine.take_record() else {
                    return self.give_up("a launch was closed that has no record");
                };
                self.metrics.launch(&record, &self.layout.topology);
                #[cfg(feature = "inject")]
                self.testify(|witness, now| witness.record(&record, now));
                if let Some(cell) = self.records.remove(&ticket) {
                    let _ = cell.set(record);
                    self.closed_records.truncate(REUSED_RECORDS - 1);
                    self.closed_records.push_front(cell);
                }
                self.wake_onlookers();
            }
            Command::ForgetCode(lane) => {
                self.kernels.values_mut().for_each(|code| drop(code.images.remove(&lane)));
            }
            Command::Record(evidence) => self.record(*evidence, now),
            Command::Notify(notice) => self.announce(Event::new(notice, &self.layout.topology)),
        }
    }

    fn order(&self, order: Order) {
        // It fails only after shutdown, when there is nothing left to order.
        let _ = self.orders.send(order);
    }

    fn retire(&self, copy: Option<Arc<HostBytes>>) {
        if let Some(surplus) = copy.and_then(|copy| self.spares.keep(copy)) {
            self.order(Order::Discard(surplus));
        }
    }

    fn blank_record(&mut self) -> Arc<RecordCell> {
        let free = self.closed_records.iter().position(|cell| Arc::strong_count(cell) == 1);
        let mut cell = free.and_then(|at| self.closed_records.remove(at)).unwrap_or_default();
        Arc::make_mut(&mut cell).take();
        cell
    }

    fn bytes(&self, version: Version) -> Option<Bytes> {
        Some(Bytes { bytes: Arc::clone(self.host.get(&version.value)?), digest: version.digest })
    }

    fn finish(&mut self, ticket: Ticket, result: Result<Done, Box<core::Error>>) {
        if let Err(error) = &result {
            self.metrics.error(error);
            #[cfg(feature = "inject")]
            self.testify(|witness, now| witness.error(error, now));
            self.records.remove(&ticket);
        }
        let result = result
            .map(|done| if let Done::Read(version) = done { self.bytes(version) } else { None });
        if let Some(slot) = self.slots.get_mut(&ticket) {
            slot.result = Some(result);
            self.to_wake.extend(slot.waker.take());
        }
        self.wake_onlookers();
    }

    fn wake_onlookers(&mut self) {
        self.to_wake.extend(self.onlookers.drain(..).map(|(waker, _)| waker));
    }

    /// Has `waker` woken when a call ends or a record closes, and at `until` if neither does.
    pub fn look_on(&mut self, waker: Option<&Waker>, until: Duration) {
        let is_new = |waker: &&Waker| {
            !self.onlookers.iter().any(|(other, at)| other.will_wake(waker) && *at == until)
        };
        if let Some(waker) = waker.filter(is_new) {
            self.onlookers.push((waker.clone(), until));
        }
    }

    pub fn announce(&mut self, event: Event) {
        self.metrics.event(&event);
        #[cfg(feature = "inject")]
        self.testify(|witness, now| witness.event(&event, now));
        match &event {
            Event::Quarantined { id, .. } if !self.quarantined.contains(id) => {
                self.quarantined.push(id.clone())
            }
            Event::Released { id } => self.quarantined.retain(|other| other != id),
            _ => {}
        }
        self.herald.announce(event);
    }

    /// Hashes a host copy again: here if that is quick, else on another thread.
    fn check_host(&mut self, version: Version, now: Duration) {
        match self.host.get(&version.value).cloned() {
            Some(bytes) if (*bytes).as_ref().len() > QUICK => {
                self.order(Order::Hash(version, bytes))
            }
            copy => self.judge(version, None, copy.map(host::hashed), now),
        }
    }

    /// Keeps a private copy only if it has its value's digest. It has just come `from` a lane, or
    /// else has lain on the host.
    fn judge(
        &mut self,
        Version { value, digest }: Version,
        from: Option<LaneId>,
        copy: Option<Hashed>,
        now: Duration,
    ) {
        let intact = copy.as_ref().is_some_and(|(_, found)| *found == digest);
        #[cfg(feature = "inject")]
        let intact = intact || (self.injector.unchecked && copy.is_some());
        self.handle(core::Event::HostHashed { value, from, intact }, now);
        let surplus = match (from, copy) {
            (Some(_), Some((bytes, _))) if intact => self.host.insert(value, bytes),
            (Some(_), Some((bytes, _))) => Some(bytes),
            (None, _) if !intact => self.host.remove(&value),
            _ => None,
        };
        self.retire(surplus);
    }

    /// Connects a worker that has just been started. False if it is no longer wanted.
    fn attach(
        &mut self,
        worker: WorkerId,
        generation: u32,
        pid: Option<u32>,
        links: Lines,
        now: Duration,
    ) -> bool {
        let Some(post) = self.posts.get_mut(&worker).filter(|post| post.0 == generation) else {
            return false;
        };
        post.1 = pid;
        let lanes: Vec<Lane> = self
            .layout
            .topology
            .lanes
            .iter()
            .copied()
            .filter(|lane| lane.worker == worker)
            .collect();
        for (lane, link) in lanes.into_iter().zip(links) {
            self.ports.push(Port::new(lane, generation, link));
            self.request(lane.id, &Request::Begin(generation), now);
        }
        true
    }

    fn worker_ended(&mut self, worker: WorkerId, generation: u32, failure: Failure, now: Duration) {
        // Closing hangs up on the workers, which then end by themselves.
        if self.is_closed() {
            return;
        }
        // Its last words come first: they may be a ballot, or the true cause.
        self.listen(now);
        self.handle(core::Event::WorkerEnded { worker, generation, failure }, now);
    }

    fn send(&mut self, lane: LaneId, task: Task, now: Duration) {
        let cargo = match task {
            Task::Build(kernel) => {
                let Some(source) = self.source_for(lane, kernel) else {
                    return self.give_up("a lane was asked to build a kernel that it cannot");
                };
                self.request(lane, &Request::Source(source.into()), now);
                Cargo::None
            }
            Task::Load(version, _) => match self.host.get(&version.value) {
                Some(bytes) => Cargo::Outgoing(Arc::clone(bytes)),
                None => return self.give_up("a value was to be sent that the host does not hold"),
            },
            Task::Fetch(version, len) => Cargo::Awaited(version, len),
            _ => Cargo::None,
        };
        let request = Request::Task(task);
        if let Some(port) = self.request(lane, &request, now) {
            port.expect(&request, cargo);
        }
    }

    fn source_for(&self, lane: LaneId, kernel: KernelId) -> Option<KernelSource> {
        let (lane, code) = (self.layout.topology.lane(lane)?, self.kernels.get(&kernel)?);
        let offer = &self.layout.workers.get(lane.worker.0 as usize)?.offer;
        let forms = Form::suiting(&code.forms, offer).ok()?;
        let image = code.images.get(&lane.id).cloned();
        let lane = self.layout.topology.name(core::Unit::Lane(lane.id)).into();
        Some(KernelSource { digest: code.digest, forms, lane, image })
    }

    #[cfg_attr(not(feature = "inject"), expect(unused_variables))]
    fn request(&mut self, lane: LaneId, request: &Request, now: Duration) -> Option<&mut Port> {
        #[cfg(feature = "inject")]
        self.sabotage(lane, request, now);
        let port = self.ports.iter_mut().find(|port| port.lane.id == lane)?;
        port.link.send(request);
        Some(port)
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_some()
    }

    /// Whether it takes launches.
    pub fn is_sound(&self, now: Duration) -> bool {
        !self.is_closed() && self.engine.is_sound(now)
    }

    /// The process ids of the workers that are running.
    pub fn worker_pids(&self) -> Vec<u32> {
        self.posts.values().filter_map(|(_, pid)| *pid).collect()
    }
}
