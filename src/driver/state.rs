//! What the lock guards. A pump takes in what the lanes have sent, lets the scheduler act on it, and
//! carries out the scheduler's commands.

use super::Observer;
use super::calls::{CallResult, Given, OpenCalls, RecordCell, Submission};
use super::connections::{Connections, Delivery};
use super::copies::HostCopies;
use super::kernels::{KernelCode, Kernels};
use super::ledger_view::LedgerView;
use super::lock::Driven;
use super::observer::{Observe, SensorReport};
use super::order::{Order, Orders};
use super::port::{Port, Received, TransportPort};
use super::scheduler::{PANICKED, Scheduler};
use crate::devices::LaneLayout;
use crate::memory::{self, CopyPool, Hashed, QUICK_TO_HASH};
use crate::telemetry::{Event, Telemetry};
use crate::transport::Transports;
use crossbeam::queue::SegQueue;
use smallvec::SmallVec;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use tercet_backends::CallerSlab;
use tercet_core::{
    self as core, BufferId, Call, Command, Done, EligibleLanes, Engine, Failure, KernelId, LaneId,
    Numerics, Reply, Task, Ticket, Version, WorkerId,
};
use tercet_worker::{Request, Response, Wakeup};

/// The most messages taken from one lane in one pump.
const MOST_MESSAGES: usize = 64;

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

    pub fn worker_pids(&self) -> Vec<u32> {
        self.connections.pids()
    }

    /// `eligible` was worked out for the layout `ranked_in`, which may have grown since.
    pub fn add_kernel(
        &mut self,
        name: Arc<str>,
        code: KernelCode,
        numerics: Numerics,
        eligible: EligibleLanes,
        ranked_in: &LaneLayout,
    ) -> KernelId {
        let engine = self.scheduler.engine_mut();
        let id = engine.add_kernel(name, code.digest(), eligible);
        engine.set_numerics(id, numerics);
        if code.is_function() {
            engine.set_function(id);
        }
        self.kernels.insert(id, code);
        self.offer_lanes_beyond(ranked_in);
        id
    }

    /// Queues a call. A launch also gets the cell that its record will go into.
    pub fn submit(
        &mut self,
        submission: Submission,
        called: Duration,
        deadline: Duration,
    ) -> (Ticket, Option<Arc<RecordCell>>) {
        let engine = self.scheduler.engine_mut();
        let write = |buffer, value, digest, eager| {
            (Call::Write { buffer, version: Version { value, digest }, eager }, None, None)
        };
        let (call, check, slab) = match submission {
            Submission::Call(call, check) => (call, check, None),
            Submission::Share(buffer, on, slab) => (Call::Share(buffer, on), None, Some(slab)),
            Submission::WriteShared { buffer, slab, len, digest, on } => {
                let value = engine.add_value(len, digest, Some((on, called)));
                self.copies.add_on_device(value, slab, len);
                write(buffer, value, digest, true)
            }
            Submission::Write { buffer, bytes, digest, eager } => {
                let value = engine.add_value(bytes.len() as u64, digest, None);
                self.copies.add_written(value, bytes);
                write(buffer, value, digest, eager)
            }
        };
        let is_launch = matches!(call, Call::Launch(_));
        let ticket = engine.submit(call, called, deadline);
        (ticket, self.calls.open(ticket, check, slab, is_launch))
    }

    /// The call's result if it has one. If not, `waker` is woken when it does.
    pub fn poll_result(&mut self, ticket: Ticket, waker: Option<&Waker>) -> Option<CallResult> {
        self.calls.poll_result(ticket, waker).inspect(|_| self.forget(ticket))
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.scheduler.tell(|engine| engine.cancel(ticket));
    }

    /// Notes that nobody waits for the call any more.
    pub fn forget(&mut self, ticket: Ticket) {
        // The check is the caller's code, and so is whatever dropping it runs.
        if let Some(check) = self.calls.remove(ticket) {
            self.orders.send(Order::Discard(Box::new(check)));
        }
    }

    /// Has `waker` woken when any call ends or record closes, and at `until` if none does.
    pub fn add_waiter(&mut self, waker: Option<&Waker>, until: Duration) {
        waker.into_iter().for_each(|waker| self.calls.add_waiter(waker, until));
    }
}

// What the supervisor and the other background threads report.
impl Driver {
    pub fn announce(&mut self, event: Event) {
        self.observer.event(&event, self.scheduler.engine());
        self.telemetry.event(event);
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
        let lanes = self.layout.topology.lanes.iter().filter(|lane| lane.worker == worker);
        let ports = lanes.zip(transports).map(|(&lane, transport)| {
            let mut port = self.observer.wrap(TransportPort::new(transport), lane, &self.layout);
            port.send(&Request::Begin(generation), None, now);
            (lane, port)
        });
        self.connections.attach(worker, generation, pid, ports)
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
        from: Option<LaneId>,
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

// One pump.
impl Driver {
    /// The work is bounded, so a large transfer takes many pumps and delays no deadline.
    fn pump_unguarded(&mut self, now: Duration) {
        while let Some(handle) = self.dropped.pop() {
            self.scheduler.tell(|engine| match handle {
                Handle::Buffer(buffer) => engine.drop_buffer(buffer),
                Handle::Kernel(kernel) => engine.drop_kernel(kernel),
            });
        }
        self.receive(now);
        self.scheduler.check_timers(now);
        while self.scheduler.advance(now, self.is_closed()) {
            while let Some(command) = self.scheduler.poll_command() {
                self.observer.command(&command, &mut self.scheduler, now);
                self.execute(command, now);
            }
            while let Some(report) = self.observer.take_report(self.scheduler.engine(), now) {
                self.report_sensors(report, now);
            }
        }
        self.connections.flush();
        self.calls.wake_overdue_waiters(now);
    }

    fn receive(&mut self, now: Duration) {
        for at in 0..self.connections.count() {
            for _ in 0..MOST_MESSAGES {
                let Some(delivery) = self.connections.receive(at, self.copies.pool()) else {
                    break;
                };
                let is_broken = delivery.received.is_err();
                self.take(delivery, now);
                if is_broken {
                    break;
                }
            }
        }
    }

    fn take(&mut self, Delivery { lane, generation, received }: Delivery, now: Duration) {
        let replied = |reply| core::Event::Replied { lane: lane.id, generation, reply };
        match received {
            Ok(Received::Response(Response::Reply(reply))) => {
                self.scheduler.handle(replied(reply), now);
            }
            Ok(Received::Response(Response::Compiled(kernel, image))) => {
                self.kernels.keep_image(kernel, lane.id, image);
            }
            // The rest are for probes and monitors.
            Ok(Received::Response(_)) => {}
            Ok(Received::Staged(transfer)) => self.orders.send(Order::Transfer(transfer)),
            Ok(Received::Value(version, copy)) => {
                self.scheduler.handle(replied(Reply::Fetched), now);
                self.copy_hashed(version, Some(lane.id), Some(copy), now);
            }
            Ok(Received::LargeValue(version, copy)) => {
                self.scheduler.handle(replied(Reply::Fetched), now);
                self.orders.send(Order::AwaitCopy(version, lane.id, copy));
            }
            Err(failure) => {
                let worker = lane.worker;
                self.scheduler
                    .handle(core::Event::WorkerEnded { worker, generation, failure }, now);
            }
        }
    }

    fn execute(&mut self, command: Command, now: Duration) {
        match command {
            Command::Start { worker, generation } => {
                self.orders.send(self.connections.start(worker, generation));
            }
            Command::Kill(worker) => self.orders.send(self.connections.kill(worker)),
            Command::Placed(..) => {}
            Command::Send(lane, task) => self.send(lane, task, now),
            Command::Share(lane, task, ticket) => match self.calls.take_slab(ticket) {
                Some(slab) => self.send_with_slab(lane, task, slab, now),
                None => self.scheduler.latch("a value was to be shared for a call with no slab"),
            },
            Command::CheckHost(version) if self.download(version) => {}
            Command::CheckHost(version) => match self.copies.get(version.value) {
                Some(bytes) if bytes.len() > QUICK_TO_HASH => {
                    self.orders.send(Order::Hash(version, bytes));
                }
                copy => self.copy_hashed(version, None, copy.map(memory::hashed), now),
            },
            Command::ReleaseHost(value) => self.copies.remove(value),
            Command::ReleaseKernel(kernel) => {
                self.orders.send(Order::Discard(Box::new(self.kernels.remove(kernel))));
            }
            Command::Review(ticket, outputs) => {
                let bytes = |(buffer, version)| Some((buffer, self.copies.bytes(version)?));
                let written = outputs.into_iter().filter_map(bytes).collect();
                if let Some(check) = self.calls.take_check(ticket) {
                    self.orders.send(Order::Review(ticket, check, written));
                }
            }
            Command::Finish(ticket, result) => {
                let result = result.inspect_err(|error| self.telemetry.error(error));
                let result = result.map(|done| match done {
                    Done::Read(version) => {
                        self.copies.bytes(version).map_or(Given::Nothing, Given::Bytes)
                    }
                    Done::Shared(version) => Given::Shared(version.digest),
                    Done::Finished => Given::Nothing,
                });
                self.calls.finish(ticket, result);
            }
            Command::Close(ticket) => {
                let Some(record) = self.scheduler.take_record() else {
                    return self.scheduler.latch("a launch was closed that has no record");
                };
                self.telemetry.launch(&record, &self.layout.topology);
                self.observer.record(&record, self.scheduler.engine());
                self.calls.close_record(ticket, record);
            }
            Command::ForgetCode(lane) => self.kernels.forget_images(|other| other == lane),
            Command::Persist(evidence) => self.ledger.record(*evidence, &mut self.scheduler, now),
            Command::Notify(notice) => self.announce(Event::new(notice, &self.layout.topology)),
        }
    }

    fn send_with_slab(&mut self, lane: LaneId, task: Task, slab: Arc<CallerSlab>, now: Duration) {
        if let Some(port) = self.connections.port(lane) {
            port.use_slab(slab);
            port.send(&Request::Task(task), None, now);
        }
    }

    fn send(&mut self, lane: LaneId, task: Task, now: Duration) {
        let Some(port) = self.connections.port(lane) else { return };
        let mut upload = None;
        match task {
            Task::Build(kernel) => {
                let Some(source) = self.kernels.source(kernel, lane, &self.layout) else {
                    return self
                        .scheduler
                        .latch("a lane was asked to build a kernel that it cannot");
                };
                source.files().for_each(|file| port.send_file(Arc::clone(&file.bytes)));
                port.send(&Request::Source(source.into()), None, now);
            }
            Task::Load(version, _)
                if let Some((slab, _)) = self.copies.on_device(version.value) =>
            {
                return self.send_with_slab(lane, task, slab, now);
            }
            Task::Load(version, _) => {
                upload = self.copies.get(version.value);
                if upload.is_none() {
                    return self
                        .scheduler
                        .latch("a value was to be sent that the host does not hold");
                }
            }
            _ => {}
        }
        port.send(&Request::Task(task), upload, now);
    }
}

impl Driven for Driver {
    fn has_work(&self, now: Duration) -> bool {
        self.scheduler.has_news()
            || now >= self.next_wake()
            || self.connections.has_work()
            || !self.dropped.is_empty()
    }

    /// A panic stops the runtime for good, and the caller lives on.
    fn pump(&mut self, now: Duration) {
        if catch_unwind(AssertUnwindSafe(|| self.pump_unguarded(now))).is_err() {
            if !self.is_closed() {
                self.announce(Event::Latched { reason: PANICKED.into() });
            }
            let why = format!("the runtime has stopped for good: {PANICKED}");
            self.close(&core::Error::internal(why));
        }
    }

    fn arm(&self, wakeup: Wakeup) {
        self.connections.arm(wakeup);
    }

    fn next_wake(&self) -> Duration {
        match self.is_closed() {
            true => Duration::MAX,
            false => self.calls.next_wake().min(self.engine().next_wake()),
        }
    }

    fn is_urgent(&self) -> bool {
        self.calls.is_awaited() || self.engine().is_recovering()
    }

    fn is_closed(&self) -> bool {
        self.refusal().is_some()
    }

    fn take_wakers(&mut self) -> SmallVec<[Waker; 8]> {
        self.calls.take_wakers()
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
        self.telemetry.forget_quarantines();
    }
}
