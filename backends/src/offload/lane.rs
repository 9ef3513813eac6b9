//! A lane made of a device's queue and the helper kernels.

use super::compare;
use super::helpers::{Helper, bind};
use super::placement::Placements;
use super::plan::{Fill, InspectPlan, InspectTask, MAX_BUFFER_LEN, MAX_TASKS};
use super::queue::{Queue, misuse, queue_reset};
use super::spares::Spares;
use crate::function::CallSite;
use crate::lane::ExportHandle;
use crate::lane::{
    Binding, CopyDirection, GUARD_LEN, Hashing, Inspection, Lane, Memory, Program, Programs,
    QueueOpener, SharedSlab, VariableCopy,
};
use crate::{StagingMemory, WorkerSpec};
use smallvec::{SmallVec, smallvec};
use std::os::fd::BorrowedFd;
use tercet_core::{Failure, Range};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Float, Tolerance};

/// All lanes' spares together take at most the device's memory divided by this.
const SPARES_DIVISOR: u64 = 20;
/// The same for all lanes' slots.
const SLOTS_DIVISOR: u64 = 50;

/// A task, its buffer, and the spare that the task fills.
type BoundTask = (InspectTask, Memory, Option<Memory>);

/// The lane that a [`Queue`] becomes.
pub(crate) struct Offload<Q> {
    queue: Q,
    placements: Placements,
    /// Holds the hash tree's nodes between passes. It grows when a buffer is allocated, so
    /// inspecting never has to grow it.
    scratch: Memory,
    scratch_len: u64,
    spares: Spares,
}

impl<Q: Queue> Offload<Q> {
    pub fn new(mut queue: Q, spec: &WorkerSpec) -> Result<Self, Failure> {
        let scratch_len = GUARD_LEN as u64;
        let scratch = queue.allocate(scratch_len)?;
        let share = spec.offer.memory / u64::from(spec.lanes.max(1));
        let (spares, placements) =
            (Spares::new(share / SPARES_DIVISOR), Placements::new(share / SLOTS_DIVISOR));
        Ok(Self { queue, placements, scratch, scratch_len, spares })
    }

    /// Allocates a buffer, and the scratch memory that hashing it needs.
    fn allocate_with_scratch(&mut self, len: u64) -> Result<Memory, Failure> {
        let scratch_len = InspectTask::scratch_len(len);
        if scratch_len > self.scratch_len {
            let larger = self.queue.allocate(scratch_len)?;
            self.queue.free(std::mem::replace(&mut self.scratch, larger));
            self.scratch_len = scratch_len;
        }
        self.placements.allocate(&mut self.queue, len)
    }

    /// Isolates a buffer for the code that is about to get it.
    fn bind(&mut self, arg: &Binding<'_>) -> Result<(), Failure> {
        let Binding::Buffer { memory, writable, padding, .. } = *arg else { return Ok(()) };
        self.placements.isolate(&mut self.queue, memory, padding)?;
        if writable || !self.queue.protects_inputs() {
            self.will_change(memory)?;
        }
        Ok(())
    }

    /// Must precede every write to a buffer, since a spare may hold a copy of the buffer.
    fn will_change(&mut self, memory: Memory) -> Result<(), Failure> {
        self.len(memory).map(|len| self.spares.changed(memory, len))
    }

    /// The spare to fill while `inspection`'s buffer is hashed, and with what.
    fn spare_for(
        &mut self,
        inspection: &Inspection,
        len: u64,
    ) -> Result<Option<(Memory, Fill)>, Failure> {
        if inspection.hashing == Hashing::Skip {
            return Ok(None);
        }
        let Some(fill) = self.spares.hashing(inspection.memory, len) else { return Ok(None) };
        let spare = self.spares.get_or_make(len, || {
            match self.placements.allocate(&mut self.queue, len) {
                Err(failure) if failure.is_out_of_memory() => Ok(None),
                made => made.map(Some),
            }
        })?;
        Ok(spare.map(|spare| (spare, fill)))
    }

    fn len(&self, memory: Memory) -> Result<u64, Failure> {
        Ok(self.placements.get(memory)?.len)
    }

    fn check_span(&self, memory: Memory, offset: u64, len: usize) -> Result<(), Failure> {
        let fits = offset.saturating_add(len as u64) <= self.len(memory)?;
        fits.then_some(()).ok_or_else(|| misuse("a transfer goes past the buffer's end"))
    }

    /// Queues one launch of the inspect kernel. A `tag` of 0 makes it an early pass, with no
    /// records.
    fn queue_tasks(&mut self, tasks: &[BoundTask], tag: u32) -> Result<InspectPlan, Failure> {
        let plan = InspectPlan::new(tasks.iter().map(|(task, ..)| *task).collect());
        let words = plan.words(tag);
        let mut args = [bind(self.scratch, true); 3 + 2 * MAX_TASKS];
        let [results, _, layout, buffers @ ..] = &mut args;
        *results = bind(self.queue.result_buffer(), true);
        *layout = Binding::Struct(bytemuck::cast_slice(&words));
        for (args, &(_, memory, spare)) in buffers.as_chunks_mut().0.iter_mut().zip(tasks) {
            *args = [bind(memory, false), bind(spare.unwrap_or(self.scratch), true)];
        }
        self.queue.launch_helper(Helper::Inspect, plan.groups, &args)?;
        Ok(plan)
    }

    /// Inspects as many of `inspections` as one launch can, and returns how many that is.
    fn inspect_some(&mut self, inspections: &mut [Inspection]) -> Result<usize, Failure> {
        let mut tasks: SmallVec<[_; MAX_TASKS]> = smallvec![];
        let mut scratch_taken = false;
        for inspection in inspections.iter().take(MAX_TASKS) {
            let placement = self.placements.get(inspection.memory)?;
            let len = placement.len;
            let needs_scratch =
                inspection.hashing != Hashing::Skip && InspectTask::scratch_len(len) > 0;
            if needs_scratch && std::mem::replace(&mut scratch_taken, true) {
                break;
            }
            let (spare, fill) = self.spare_for(inspection, len)?.unzip();
            let (passes, mut last) = InspectTask::plan(len, inspection.hashing, fill);
            last.padding = placement.padding;
            last.guarded_before = placement.has_padding_before() && self.queue.can_read_before();
            for pass in passes {
                self.queue_tasks(&[(pass, inspection.memory, spare)], 0)?;
            }
            tasks.push((last, inspection.memory, spare));
        }
        let inspected = tasks.len();
        if tasks.is_empty() {
            // With nothing to inspect there is still queued work to wait for.
            tasks.push((InspectTask::plan(0, Hashing::Skip, None).1, self.scratch, None));
        }
        let tag = self.queue.next_tag();
        let plan = self.queue_tasks(&tasks, tag)?;
        let found = plan.read(self.queue.wait_for_results(plan.groups, plan.results_len)?, tag);
        let found = found.ok_or_else(|| {
            let message = "the device reported success, but did not finish hashing";
            Failure::fatal(ErrorKind::DeviceLost, Blame::Unknown, message)
        })?;
        for (inspection, (digest, guard_intact)) in inspections.iter_mut().zip(found) {
            inspection.guard_intact = guard_intact;
            if inspection.hashing != Hashing::Skip {
                inspection.digest = digest;
            }
        }
        for (_, memory, _) in tasks.iter().filter(|(.., spare)| spare.is_some()) {
            self.spares.filled(self.len(*memory)?);
        }
        Ok(inspected)
    }
}

impl<Q: Queue> Lane for Offload<Q> {
    fn programs(&mut self) -> &mut dyn Programs {
        self.queue.programs()
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        if len > MAX_BUFFER_LEN {
            return Err(Failure::resources(format!("no device holds a buffer of {len} bytes")));
        }
        let memory = match self.allocate_with_scratch(len) {
            Err(failure) if failure.is_out_of_memory() => {
                self.spares
                    .take_all()
                    .for_each(|spare| self.placements.free(&mut self.queue, spare));
                self.placements.free_vacant_slots(&mut self.queue);
                self.allocate_with_scratch(len)
            }
            made => made,
        }?;
        self.spares.allocated(len);
        Ok(memory)
    }

    fn free(&mut self, memory: Memory) {
        if let Ok(len) = self.len(memory) {
            let unwanted = self.spares.freed(memory, len).into_iter().chain([memory]);
            unwanted.for_each(|memory| self.placements.free(&mut self.queue, memory));
        }
    }

    fn queue_opener(&self) -> Option<QueueOpener> {
        self.queue.queue_opener()
    }

    fn copy_from_queue(&mut self, memory: Memory, index: u8, from: Memory) -> Result<(), Failure> {
        self.will_change(memory)?;
        self.queue.copy_from_queue(memory, self.len(memory)?, index, from)
    }

    fn export_to(&mut self, exports: ExportHandle) {
        self.queue.export_to(exports);
    }

    fn mark(&mut self, memory: Memory, holds_value: bool) {
        self.len(memory).into_iter().for_each(|len| self.queue.mark(memory, len, holds_value));
    }

    fn import(&mut self, memory: Memory, from: BorrowedFd<'_>) -> Result<(), Failure> {
        self.will_change(memory)?;
        self.queue.import(memory, self.len(memory)?, from)
    }

    fn copy_shared(&mut self, memory: Memory, slab: SharedSlab<'_>) -> Result<(), Failure> {
        let len = self.len(memory)?;
        if len > slab.0.len {
            return Err(misuse("a value is longer than its slab"));
        }
        if !slab.0.is_outbound {
            self.will_change(memory)?;
        }
        self.queue.copy_shared(memory, len, slab)
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.check_span(memory, offset, bytes.len())?;
        self.will_change(memory)?;
        if bytes.is_empty() { Ok(()) } else { self.queue.write(memory, offset, bytes) }
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.check_span(memory, offset, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.queue.read(memory, offset, bytes) }
    }

    fn pin(&mut self, staging: StagingMemory) {
        self.queue.pin(staging);
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        let (len, source) = (self.len(memory)?, from.unwrap_or(self.scratch));
        if from.is_some() && self.len(source)? != len {
            return Err(misuse("a copy between buffers of different lengths"));
        }
        if let Some(spare) = self.spares.reset(memory, from, len) {
            return self.placements.swap(&mut self.queue, [memory, spare]);
        }
        queue_reset(&mut self.queue, memory, bind(source, false), len, from.is_some())
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        self.placements.begin_launch();
        for arg in args {
            self.bind(arg)?;
        }
        self.queue.launch(program, range, args, &|memory| Ok(self.placements.get(memory)?.len))
    }

    fn begin_call(&mut self, _: &[Binding<'_>]) -> Result<CallSite, Failure> {
        self.placements.begin_launch();
        self.queue.begin_call()
    }

    fn address(&mut self, buffer: &Binding<'_>) -> Result<*mut u8, Failure> {
        self.bind(buffer)?;
        self.queue.address(buffer)
    }

    fn end_call(&mut self) -> Result<(), Failure> {
        self.queue.end_call()
    }

    fn copy_variable(&mut self, copy: VariableCopy<'_>) -> Result<(), Failure> {
        if self.len(copy.memory)? != copy.variable.size {
            return Err(misuse("a copy between a variable and a buffer of another length"));
        }
        if copy.way == CopyDirection::ToBuffer {
            self.will_change(copy.memory)?;
        }
        self.queue.programs().copy_variable(copy)
    }

    fn is_surely_close(
        &mut self,
        [a, b]: [Memory; 2],
        float: Float,
        tolerance: Tolerance,
    ) -> Result<bool, Failure> {
        let len = self.len(a)?;
        if self.len(b)? != len {
            return Err(misuse("a comparison of buffers of different lengths"));
        }
        compare::is_surely_close(&mut self.queue, self.scratch, [a, b], len, float, tolerance)
    }

    fn protects_inputs(&self) -> bool {
        self.queue.protects_inputs()
    }

    fn inspect(&mut self, mut inspections: &mut [Inspection]) -> Result<(), Failure> {
        loop {
            let inspected = self.inspect_some(inspections)?;
            inspections = inspections.get_mut(inspected..).unwrap_or_default();
            if inspections.is_empty() {
                return self.queue.judge_checks();
            }
        }
    }
}
