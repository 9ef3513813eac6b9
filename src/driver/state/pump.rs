//! One pump: takes in what the lanes have sent, lets the scheduler act on it, and carries out the
//! scheduler's commands.

use super::{Driver, Handle};
use crate::devices::Outage;
use crate::driver::calls::Given;
use crate::driver::connections::Delivery;
use crate::driver::lock::Driven;
use crate::driver::observer::Observe;
use crate::driver::order::Order;
use crate::driver::port::{Port, Received};
use crate::driver::scheduler::PANICKED;
use crate::memory::{self, QUICK_TO_HASH};
use crate::telemetry::Event;
use smallvec::SmallVec;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use tercet_backends::CallerSlab;
use tercet_core::{self as core, Command, Done, QueueId, Reply, Task};
use tercet_policies::ErrorKind;
use tercet_worker::{Request, Response, Wakeup};

/// The most messages taken from one queue in one pump.
const MOST_MESSAGES: usize = 64;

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
        for Outage { id, since, reason, next, .. } in
            self.ledger.new_outages(self.scheduler.engine())
        {
            self.announce(Event::Degraded { id, since, reason, next });
        }
        self.connections.flush();
        self.calls.wake_overdue_waiters(now);
    }

    pub(super) fn receive(&mut self, now: Duration) {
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

    fn take(&mut self, Delivery { lane, queue, generation, received }: Delivery, now: Duration) {
        let replied = |reply| core::Event::Replied { queue, generation, reply };
        match received {
            Ok(Received::Response(Response::Reply(reply))) => {
                self.builds += u64::from(matches!(reply, Reply::Built(_)));
                // A lane that finds a function's file damaged may have been sent it so.
                if matches!(&reply, Reply::Failed(it) if it.kind == ErrorKind::Mismatch) {
                    self.orders.send(Order::CheckFiles(self.kernels.files()));
                }
                self.scheduler.handle(replied(reply), now);
            }
            Ok(Received::Response(Response::Compiled(kernel, image))) => {
                self.kernels.keep_image(kernel, lane.id, image);
            }
            Ok(Received::Response(Response::Linked(kernel, libraries))) => {
                if let Err(failure) = self.kernels.note_libraries(kernel, libraries) {
                    self.scheduler.handle(replied(Reply::Failed(failure)), now);
                }
            }
            // The rest are for probes and monitors.
            Ok(Received::Response(_)) => {}
            Ok(Received::Staged(transfer)) => self.orders.send(Order::Transfer(transfer)),
            Ok(Received::Value(version, copy)) => {
                self.scheduler.handle(replied(Reply::Fetched), now);
                self.copy_hashed(version, Some(queue), Some(copy), now);
            }
            Ok(Received::LargeValue(version, copy)) => {
                self.scheduler.handle(replied(Reply::Fetched), now);
                self.orders.send(Order::AwaitCopy(version, queue, copy));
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
            Command::Send(queue, Task::Open) => self.connections.open(queue, now),
            Command::Send(queue, task) => self.send(queue, task, now),
            Command::Share(queue, task, ticket) => match self.calls.take_slab(ticket) {
                Some(slab) => self.send_with_slab(queue, task, slab, now),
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
            Command::Admitted(ticket) => self.calls.admitted(ticket),
            Command::Deliver(ticket, version) => match self.copies.bytes(version) {
                Some(bytes) => self.calls.deliver(ticket, bytes),
                None => self.scheduler.latch("a value was to be read that the host does not hold"),
            },
            Command::Finish(ticket, result) => {
                self.telemetry.finish(ticket, result.as_ref().err().map(Box::as_ref), &self.layout);
                if result.is_ok() && self.calls.is_unfinished_launch(ticket) {
                    self.last_result = Some(now);
                }
                let result = result.map(|done| match done {
                    Done::Read(version, buffer) => {
                        // No later launch on the buffer can have ended yet.
                        let shape = self.engine().resized_shape(buffer);
                        let bytes = self.copies.bytes(version);
                        bytes.map_or(Given::Nothing, |it| Given::Bytes(it.with_shape(shape)))
                    }
                    Done::Shared(version) => Given::Shared(version.digest),
                    Done::Finished => Given::Nothing,
                });
                if self.calls.finish(ticket, result) {
                    self.discard_result(ticket);
                }
            }
            Command::Close(ticket) => {
                let Some(record) = self.scheduler.take_record() else {
                    return self.scheduler.latch("a launch was closed that has no record");
                };
                let is_over = !self.calls.is_unfinished_launch(ticket);
                self.telemetry.launch(ticket, &record, is_over, &self.layout);
                self.observer.record(&record, self.scheduler.engine());
                self.calls.close_record(ticket, record);
            }
            Command::ForgetCode(lane) => self.kernels.forget_images(|other| other == lane),
            Command::Persist(evidence) => self.ledger.record(*evidence, &mut self.scheduler, now),
            Command::Notify(notice) => self.announce(Event::new(notice, &self.layout.topology)),
        }
    }

    fn send_with_slab(&mut self, queue: QueueId, task: Task, slab: Arc<CallerSlab>, now: Duration) {
        if let Some(port) = self.connections.port(queue) {
            port.use_slab(slab);
            port.send(&Request::Task(task), None, now);
        }
    }

    fn send(&mut self, queue: QueueId, task: Task, now: Duration) {
        let Some(port) = self.connections.port(queue) else { return };
        let mut upload = None;
        match task {
            Task::Build(kernel) => {
                if !self.kernels.check(kernel, queue.lane) {
                    return self.latch_damaged("a kernel's code has changed");
                }
                let Some(source) = self.kernels.source(kernel, queue.lane, &self.layout) else {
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
                return self.send_with_slab(queue, task, slab, now);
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

    fn has_calls(&self) -> bool {
        !self.is_closed() && self.engine().has_calls()
    }

    fn is_closed(&self) -> bool {
        self.refusal().is_some()
    }

    fn take_wakers(&mut self) -> SmallVec<[Waker; 8]> {
        self.calls.take_wakers()
    }
}
