//! Drives a harness by hand, for tests of one fixed course of events.

use crate::client::in_place;
use crate::fault::Fault;
use crate::harness::Harness;
use crate::kernel::Behaviour;
use crate::scenario::{Machine, ms};
use std::time::Duration;
use tercet_core::{BufferId, Call, Error, KernelId, QueueId, Task, Ticket, Topology};
use tercet_policies::{Policy, Priority};

pub const AMPLE: Duration = ms(20_000);

/// Says what goes wrong with a lane's task.
pub trait Faults: Fn(u32, &Task) -> Option<Fault> {}
impl<F: Fn(u32, &Task) -> Option<Fault>> Faults for F {}

pub fn no_faults(_: u32, _: &Task) -> Option<Fault> {
    None
}

/// A harness with one good kernel loaded and one buffer written.
pub struct Script {
    pub harness: Harness,
    pub kernel: KernelId,
    pub buffer: BufferId,
    other_buffers: Vec<BufferId>,
}

impl Script {
    pub fn new(machine: Machine, members: u32, edit: impl FnOnce(&mut Policy)) -> Self {
        Self::load(machine.topology(members), edit, no_faults).unwrap()
    }

    /// As `new`, with faults while the kernel loads.
    pub fn load(
        topology: Topology,
        edit: impl FnOnce(&mut Policy),
        faults: impl Faults,
    ) -> Result<Self, Box<Error>> {
        let mut policy = Policy::default();
        (policy.scrub.buffers, policy.scrub.hasher) = (None, None);
        edit(&mut policy);
        let mut harness = Harness::new(policy, topology);
        let (kernel, buffer) =
            (harness.add_kernel("plain", Behaviour::Good), harness.add_buffer(8));
        harness.write(buffer, 1, false, AMPLE);
        let mut script = Self { harness, kernel, buffer, other_buffers: Vec::new() };
        script.call(Call::Load(kernel), faults).map(|()| script)
    }

    /// One more buffer, with contents.
    pub fn add_buffer(&mut self) -> BufferId {
        self.add_buffer_of(8)
    }

    pub fn add_buffer_of(&mut self, len: u64) -> BufferId {
        let buffer = self.harness.add_buffer(len);
        self.harness.write(buffer, 1 + (buffer.number() << 20), false, AMPLE);
        *self.other_buffers.push_mut(buffer)
    }

    /// Has the kernel run in place, and does not wait.
    pub fn submit(&mut self, buffer: BufferId, priority: Priority) -> Ticket {
        self.harness.submit_as(Some(priority), Call::Launch(in_place(self.kernel, buffer)), AMPLE)
    }

    /// One task for each lane that has one, or else the wait for the engine's next timer.
    pub fn step(&mut self, faults: &impl Faults) {
        let harness = &mut self.harness;
        harness.pump();
        let busy = harness.sim_lanes.values().filter_map(|s| Some((s.queue, s.next_task()?)));
        let busy: Vec<(QueueId, _)> =
            busy.map(|(id, task)| (id, faults(id.lane.0, task))).collect();
        if !harness.host_tasks.is_empty() {
            harness.run_host_task(0, true);
        } else if busy.is_empty() && !harness.oracle.pending.is_empty() {
            harness.check_if_asleep();
            harness.now = harness.now.max(harness.engine.next_wake());
        }
        for (queue, fault) in busy {
            harness.now += Duration::from_micros(10);
            if harness.sim_lanes[&queue].next_task().is_some() {
                harness.oracle.faulty.extend(fault.map(|_| queue.lane));
                harness.serve(queue, fault);
            }
        }
    }

    pub fn wait(&mut self, ticket: Ticket, faults: impl Faults) -> Result<(), Box<Error>> {
        let began = self.harness.passes;
        while self.harness.oracle.pending.contains_key(&ticket) {
            assert!(self.harness.passes - began < 10_000, "busy: the call never ends");
            self.step(&faults);
        }
        self.harness.oracle.results[&ticket].clone().map(drop)
    }

    pub fn call(&mut self, call: Call, faults: impl Faults) -> Result<(), Box<Error>> {
        let ticket = self.harness.submit(call, AMPLE);
        self.wait(ticket, faults)
    }

    /// Runs the kernel in place, and then waits for all that follows from it.
    pub fn launch(&mut self, faults: impl Faults) -> Result<(), Box<Error>> {
        let result = self.call(Call::Launch(in_place(self.kernel, self.buffer)), &faults);
        self.call(Call::Settle, &faults).unwrap();
        result
    }

    pub fn read(&mut self, faults: impl Faults) -> Result<(), Box<Error>> {
        self.call(Call::Read(self.buffer), faults)
    }

    /// Drops the kernel and the buffers, and says what is left.
    pub fn drop_everything(&mut self) -> Option<String> {
        for buffer in self.other_buffers.drain(..).chain([self.buffer]) {
            self.harness.engine.drop_buffer(buffer);
        }
        self.harness.engine.drop_kernel(self.kernel);
        self.call(Call::Settle, no_faults).unwrap();
        self.harness.pump();
        self.harness.leftovers()
    }

    pub fn crash_all(&mut self) {
        self.harness.oracle.lanes.clone().iter().for_each(|lane| self.harness.crash(lane.worker));
    }
}
