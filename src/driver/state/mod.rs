//! What the lock guards, and what callers and background threads ask of it. `pump` moves it on.

mod pump;

use super::Observer;
use super::calls::{CallResult, OpenCalls, RecordCell, Submission};
use super::connections::Connections;
use super::copies::HostCopies;
use super::kernels::{KernelCode, Kernels};
use super::ledger_view::LedgerView;
use super::lock::Driven;
use super::observer::{Observe, SensorReport};
use super::order::{Order, Orders};
use super::port::TransportPort;
use super::scheduler::Scheduler;
use crate::devices::{LaneLayout, Outage};
use crate::journal::Body;
use crate::memory::{Bytes, CopyPool, Hashed};
use crate::telemetry::{Event, Item, Telemetry};
use crate::transport::Transports;
use crossbeam::queue::SegQueue;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use tercet_core::{
    self as core, BufferId, Call, EligibleLanes, Engine, Failure, KernelId, Numerics, QueueId,
    Ticket, ValueId, Version, WorkerId,
};
use tercet_policies::Priority;

/// A buffer or a kernel that its caller has dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Handle {
    Buffer(BufferId),
    Kernel(KernelId),
}

/// Each part keeps its own invariants. This type only passes things between them, and never blocks.
pub(crate) struct Driver {
    scheduler: Scheduler,
    calls: OpenCalls,
    connections: Connections<<Observer as Observe>::Port>,
    copies: HostCopies,
    kernels: Kernels,
    builds: u64,
    /// When a launch last succeeded.
    last_result: Option<Duration>,
    ledger: LedgerView,
    telemetry: Telemetry,
    observer: Observer,
    layout: Arc<LaneLayout>,
    orders: Orders,
    /// A drop never waits for the lock, since it may happen under it.
    dropped: Arc<SegQueue<Handle>>,
}

// Setting up and ending.
impl Driver {
    pub(super) fn new(
        engine: Engine,
        layout: Arc<LaneLayout>,
        pool: Arc<CopyPool>,
        telemetry: Telemetry,
        orders: Orders,
        dropped: Arc<SegQueue<Handle>>,
    ) -> Self {
        Self {
            scheduler: Scheduler::new(engine),
            calls: OpenCalls::default(),
            connections: Connections::new(),
            copies: HostCopies::new(pool, orders.clone()),
            kernels: Kernels::default(),
            builds: 0,
            last_result: None,
            ledger: LedgerView::new(Arc::clone(&layout)),
            telemetry,
            observer: Observer::default(),
            layout,
            orders,
            dropped,
        }
    }

    /// Takes a layout that has more lanes, or other offers for those of a `host` that is back.
    pub(super) fn grow(&mut self, layout: &Arc<LaneLayout>, host: &str, now: Duration) {
        let old = std::mem::replace(&mut self.layout, Arc::clone(layout));
        // The host may have come back with another driver, or as another machine.
        self.kernels.forget_images(|lane| old.offer(lane) != layout.offer(lane));
        self.offer_lanes_beyond(&old);
        self.ledger.grow(Arc::clone(layout), &mut self.scheduler, now);
        for lane in layout.topology.lanes.iter().filter(|it| layout.host_of(it).name == host) {
            self.scheduler.engine_mut().restart_soon(lane.worker);
        }
        self.announce(Event::AgentJoined { name: host.into() });
    }

    /// Offers each kernel the lanes that `old` did not have.
    fn offer_lanes_beyond(&mut self, old: &LaneLayout) {
        let (Self { scheduler, kernels, layout, .. }, known) = (self, old.topology.lanes.len());
        if layout.topology.lanes.len() > known {
            let suits = |kernel, lane: &_| kernels.suits(kernel, lane, layout);
            scheduler.engine_mut().grow(layout.topology.clone(), known, suits);
        }
    }

    /// Fails every call with `error`, closes the open records, and ends the workers.
    pub fn shut_down(&mut self, error: &core::Error, now: Duration) {
        if !self.is_closed() {
            self.scheduler.engine_mut().abandon(error);
            self.calls.refuse_new(error);
            self.pump(now);
        }
        self.close(error);
    }

    /// The same without the scheduler, which cannot be relied on after a panic.
    pub(super) fn close(&mut self, error: &core::Error) {
        self.calls.refuse_all(error);
        self.connections = Connections::new();
        self.orders.send(Order::Shutdown);
    }

    /// Gives up all that is large or has a thread, for the caller to drop off the lock.
    pub fn take_resources(&mut self) -> impl Sized + use<> {
        (self.copies.take_all(), std::mem::take(&mut self.kernels), self.ledger.disconnect())
    }
}

// What callers ask.
impl Driver {
    pub fn engine(&self) -> &Engine {
        self.scheduler.engine()
    }

    pub fn engine_mut(&mut self) -> &mut Engine {
        self.scheduler.engine_mut()
    }

    pub fn telemetry(&self) -> &Telemetry {
        &self.telemetry
    }

    pub fn telemetry_mut(&mut self) -> &mut Telemetry {
        &mut self.telemetry
    }

    pub fn outages(&self) -> Vec<Outage> {
        self.ledger.outages(self.engine())
    }

    pub fn last_result(&self) -> Option<Duration> {
        self.last_result
    }

    pub fn ledger(&self) -> &LedgerView {
        &self.ledger
    }

    /// The ledger's view, and the scheduler that must hear of changes to it.
    pub fn ledger_mut(&mut self) -> (&mut LedgerView, &mut Scheduler) {
        (&mut self.ledger, &mut self.scheduler)
    }

    /// Why every call is refused, once that is so.
    pub fn refusal(&self) -> Option<&core::Error> {
        self.calls.refusal()
    }

    /// Whether the runtime takes launches.
    pub fn is_sound(&self, now: Duration) -> bool {
        !self.is_closed() && self.engine().is_sound(now)
    }

    /// How many kernels the lanes have built, in all their workers.
    pub fn builds(&self) -> u64 {
        self.builds
    }

    pub fn libraries(&self, kernel: KernelId) -> &[tercet_worker::LinkedLibrary] {
        self.kernels.libraries(kernel)
    }

    pub fn worker_pids(&self) -> Vec<u32> {
        self.connections.pids()
    }

    /// `eligible` was worked out for the layout `ranked_in`, which may have grown since.
    pub fn add_kernel(
        &mut self,
        code: KernelCode,
        numerics: Numerics,
        eligible: EligibleLanes,
        ranked_in: &LaneLayout,
    ) -> KernelId {
        let engine = self.scheduler.engine_mut();
        let id = engine.add_kernel(Arc::clone(&code.name), code.digest(), eligible);
        engine.set_numerics(id, numerics);
        if code.is_function() {
            engine.set_function(id);
        }
        if code.is_all_source() {
            engine.set_all_source(id);
        }
        if let Some(journal) = &mut self.telemetry.journal {
            let (name, digest, forms) = (code.name.to_string(), code.digest(), code.digests());
            journal.push(Item::Ready(Body::Kernel { name, digest, forms }));
        }
        self.kernels.insert(id, code);
        self.offer_lanes_beyond(ranked_in);
        id
    }

    /// Keeps the bytes of a write, whose call must be submitted next.
    pub fn add_written(&mut self, (bytes, digest): Hashed) -> ValueId {
        let value = self.scheduler.engine_mut().add_value(bytes.len() as u64, digest, None);
        self.copies.add_written(value, bytes);
        value
    }

    /// Queues a call. A launch also gets the cell that its record will go into.
    pub fn submit(
        &mut self,
        submission: Submission,
        priority: Option<Priority>,
        called: Duration,
        deadline: Duration,
    ) -> (Ticket, Option<Arc<RecordCell>>) {
        let write = |buffer, value, digest, eager| {
            (Call::Write { buffer, version: Version { value, digest }, eager }, None, None)
        };
        let (call, check, slab) = match submission {
            Submission::Call(call, check) => (call, check, None),
            Submission::Share(buffer, on, slab) => (Call::Share(buffer, on), None, Some(slab)),
            Submission::WriteShared { buffer, slab, len, digest, on } => {
                let value = self.engine_mut().add_value(len, digest, Some((on, called)));
                self.copies.add_on_device(value, slab, len);
                write(buffer, value, digest, true)
            }
            Submission::Write { buffer, bytes, digest, eager } => {
                write(buffer, self.add_written((bytes, digest)), digest, eager)
            }
        };
        let is_launch = matches!(call, Call::Launch(_));
        let ticket = self.engine_mut().submit(call, priority, called, deadline);
        (ticket, self.calls.open(ticket, check, slab, is_launch, (called, deadline)))
    }

    /// Whether the call still waits for room in the queue. If so, `waker` is woken when it has some.
    pub fn awaits_room(&mut self, ticket: Ticket, waker: Option<&Waker>) -> bool {
        let waits = !self.calls.has_result(ticket) && self.engine().waits_for_room(ticket);
        self.calls.await_room(ticket, waker.filter(|_| waits));
        waits
    }

    pub fn has_result(&self, ticket: Ticket) -> bool {
        self.calls.has_result(ticket)
    }

    /// What a transaction has read, in its order. Take it before the result.
    pub fn take_reads(&mut self, ticket: Ticket) -> impl Iterator<Item = Bytes> {
        self.calls.take_reads(ticket)
    }

    /// The call's result if it has one. If not, `waker` is woken when it does.
    pub fn poll_result(&mut self, ticket: Ticket, waker: Option<&Waker>) -> Option<CallResult> {
        self.calls.poll_result(ticket, waker).inspect(|_| self.forget(ticket))
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.scheduler.tell(|engine| engine.cancel(ticket));
    }

    /// Lets a call go on with nobody to take its result.
    pub fn detach(&mut self, ticket: Ticket) {
        match self.calls.has_result(ticket) {
            true => self.discard_result(ticket),
            false => self.calls.detach(ticket),
        }
    }

    /// Forgets a call whose result nobody will take, and tells of its failure.
    fn discard_result(&mut self, ticket: Ticket) {
        if let Some(core::Error { kind, message, .. }) = self.calls.keep_unclaimed_error(ticket) {
            self.announce(Event::UnclaimedError { kind, message });
        }
        self.forget(ticket);
    }

    /// The first error that nobody has waited for, since this was last called.
    pub fn take_unclaimed_error(&mut self) -> Option<core::Error> {
        self.calls.take_unclaimed_error()
    }

    /// Notes that nobody waits for the call any more.
    pub fn forget(&mut self, ticket: Ticket) {
        // The check is the caller's code, and so is whatever dropping it runs.
        if let Some(check) = self.calls.remove(ticket) {
            self.orders.send(Order::Discard(Box::new(check)));
        }
    }

    /// Has `waker` woken when the launch's record closes, and at `until` if it does not.
    pub fn add_waiter(&mut self, ticket: Ticket, waker: Option<&Waker>, until: Duration) {
        waker.into_iter().for_each(|waker| self.calls.add_waiter(ticket, waker, until));
    }
}

// What the supervisor and the other background threads report.
impl Driver {
    pub fn announce(&mut self, event: Event) {
        self.observer.event(&event, self.scheduler.engine());
        self.telemetry.event(event);
    }

    pub fn set_journal_failure(&mut self, failure: Option<String>) {
        let before = std::mem::replace(&mut self.telemetry.journal_failure, failure.clone());
        if let (None, Some(message)) = (before, failure) {
            self.announce(Event::JournalFailed { message });
        }
    }

    /// Stops for good.
    pub fn latch(&mut self, why: &str) {
        self.scheduler.latch(why);
    }

    /// The same, since something in this process's memory has changed.
    pub(super) fn latch_damaged(&mut self, what: &str) {
        self.scheduler.latch(&core::Error::damaged(what).message);
    }

    pub(super) fn check_memory(&mut self, now: Duration) {
        self.scheduler.tell(Engine::check_settings);
        self.pump(now);
        // A sound scheduler has now ended every call whose time is up.
        if self.calls.has_overdue(now) {
            let what = "the scheduler has lost a call";
            self.latch_damaged(what);
            self.pump(now);
            self.calls.refuse_all(&core::Error::damaged(what));
        }
    }

    pub fn report_sensors(&mut self, report: SensorReport, now: Duration) {
        let SensorReport { device, assessment, events } = report;
        events.into_iter().for_each(|event| self.announce(event));
        self.scheduler.handle(core::Event::Assessed { device, assessment }, now);
    }

    /// Connects a worker that has just been started. False if it is no longer wanted.
    pub(super) fn attach(
        &mut self,
        worker: WorkerId,
        generation: u32,
        pid: Option<u32>,
        transports: Transports,
        now: Duration,
    ) -> bool {
        let ports =
            self.layout.queues_of(worker).zip(transports).map(|((lane, queue), transport)| {
                (lane, queue, self.observer.wrap(TransportPort::new(transport), lane, &self.layout))
            });
        self.connections.attach(worker, generation, pid, ports, now)
    }

    pub(super) fn worker_ended(
        &mut self,
        worker: WorkerId,
        generation: u32,
        failure: Failure,
        now: Duration,
    ) {
        // Closing hangs up on the workers, which then end by themselves.
        if !self.is_closed() {
            // The worker's last messages come first: they may be a ballot, or the true cause.
            self.receive(now);
            self.scheduler.handle(core::Event::WorkerEnded { worker, generation, failure }, now);
        }
    }

    /// Takes the digest of a copy that has just come `from` a lane, or else has lain on the host.
    pub(super) fn copy_hashed(
        &mut self,
        version: Version,
        from: Option<QueueId>,
        copy: Option<Hashed>,
        now: Duration,
    ) {
        let intact = match from {
            Some(_) => self.copies.add_fetched(version, copy),
            None => self.copies.confirm(version, copy),
        };
        self.scheduler.handle(core::Event::HostHashed { value: version.value, from, intact }, now);
    }

    /// Orders a copy that lies on a device to be brought to the host. False if there is no such copy.
    pub(super) fn download(&self, version: Version) -> bool {
        let found = self.copies.on_device(version.value);
        found.map(|(slab, len)| self.orders.send(Order::Download(version, slab, len))).is_some()
    }

    pub(super) fn reviewed(&mut self, ticket: Ticket, verdict: Result<(), String>, now: Duration) {
        self.scheduler.handle(core::Event::Reviewed { ticket, verdict }, now);
    }
}

// What campaigns and `Runtime::inject` need.
#[cfg(feature = "inject")]
impl Driver {
    pub fn inject(&mut self, fault: tercet_worker::inject::Fault) {
        self.observer.inject(fault);
        self.ledger.note_injection();
    }

    pub fn observer(&mut self) -> &mut Observer {
        &mut self.observer
    }

    /// Whether the scheduler has acted on all that it was told, and has nothing under way.
    pub fn is_at_rest(&self) -> bool {
        !self.scheduler.has_news() && self.engine().is_at_rest()
    }

    /// Removes the faults, and all that the runtime holds against its lanes.
    pub fn reset(&mut self) {
        self.observer.injector().rewind();
        self.observer.observe(Default::default());
        self.engine_mut().reset_health();
    }

    pub fn kernels(&self) -> impl Iterator<Item = &KernelCode> {
        self.kernels.iter()
    }
}
