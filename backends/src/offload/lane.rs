//! A lane made of a device's queue and the helper kernels.

use super::blocks::{Blocks, is_lack_of_room, misuse};
use super::helpers::{bind, queue_reset};
use super::plan::{Fill, JOBS, Job, MOST_LEN, Plan};
use super::spares::Spares;
use super::{GROUP, Helper, Queue};
use crate::lane::{
    Binding, GUARD_LEN, Hashing, Lane, Memory, Program, Programs, Seal, VariableCopy, Way,
};
use crate::worker::ExportHandle;
use crate::{StagingArea, WorkerSpec};
use smallvec::{SmallVec, smallvec};
use std::os::fd::BorrowedFd;
use tercet_core::{Failure, Range};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Float, Tolerance};

/// Enough to fill any device. Each work-item of a comparison then takes several numbers.
const MOST_COMPARING_GROUPS: u64 = 1 << 14;

/// All lanes' spares together take at most this fraction of the device's memory.
const SPARES_DIVISOR: u64 = 20;
/// The same for their slots.
const SLOTS_DIVISOR: u64 = 50;

/// A job, its buffer, and the spare that it fills.
type Sealing = (Job, Memory, Option<Memory>);

/// The lane that a [`Queue`] becomes.
pub(crate) struct Offload<Q> {
    queue: Q,
    blocks: Blocks,
    /// Nodes of the tree between passes. It grows with the buffers, so sealing never allocates.
    scratch: Memory,
    scratch_len: u64,
    spares: Spares,
}

impl<Q: Queue> Offload<Q> {
    pub fn new(mut queue: Q, spec: &WorkerSpec) -> Result<Self, Failure> {
        let scratch_len = GUARD_LEN as u64;
        let scratch = queue.allocate(scratch_len)?;
        let share = spec.offer.memory / u64::from(spec.lanes.max(1));
        let (spares, blocks) =
            (Spares::new(share / SPARES_DIVISOR), Blocks::new(share / SLOTS_DIVISOR));
        Ok(Self { queue, blocks, scratch, scratch_len, spares })
    }

    /// Makes a buffer, and the scratch memory that hashing it needs.
    fn make(&mut self, len: u64) -> Result<Memory, Failure> {
        let scratch_len = Job::scratch_len(len);
        if scratch_len > self.scratch_len {
            let larger = self.queue.allocate(scratch_len)?;
            self.queue.free(std::mem::replace(&mut self.scratch, larger));
            self.scratch_len = scratch_len;
        }
        self.blocks.allocate(&mut self.queue, len)
    }

    fn will_change(&mut self, memory: Memory) -> Result<(), Failure> {
        self.len(memory).map(|len| self.spares.changed(memory, len))
    }

    /// The spare to fill while `seal`'s buffer is hashed, and with what.
    fn spare_for(&mut self, seal: &Seal, len: u64) -> Result<Option<(Memory, Fill)>, Failure> {
        if seal.hashing == Hashing::Skip {
            return Ok(None);
        }
        let Some(fill) = self.spares.hashing(seal.memory, len) else { return Ok(None) };
        let spare =
            self.spares.get_or_make(len, || match self.blocks.allocate(&mut self.queue, len) {
                Err(failure) if is_lack_of_room(&failure) => Ok(None),
                made => made.map(Some),
            })?;
        Ok(spare.map(|spare| (spare, fill)))
    }

    fn len(&self, memory: Memory) -> Result<u64, Failure> {
        Ok(self.blocks.get(memory)?.len)
    }

    fn check_span(&self, memory: Memory, offset: u64, len: usize) -> Result<(), Failure> {
        let fits = offset.saturating_add(len as u64) <= self.len(memory)?;
        fits.then_some(()).ok_or_else(|| misuse("a transfer goes past the buffer's end"))
    }

    fn queue_jobs(&mut self, jobs: &[Sealing], mark: u32) -> Result<Plan, Failure> {
        let plan = Plan::new(jobs.iter().map(|(job, ..)| *job).collect());
        let words = plan.words(mark);
        let mut args = [bind(self.scratch, true); 3 + 2 * JOBS];
        let [board, _, layout, buffers @ ..] = &mut args;
        *board = bind(self.queue.board(), true);
        *layout = Binding::Struct(bytemuck::cast_slice(&words));
        for (args, &(_, memory, spare)) in buffers.as_chunks_mut().0.iter_mut().zip(jobs) {
            *args = [bind(memory, false), bind(spare.unwrap_or(self.scratch), true)];
        }
        self.queue.help(Helper::Seal, plan.groups, &args)?;
        Ok(plan)
    }

    /// Seals as many of `seals` as one launch can, and says how many that is.
    fn seal_some(&mut self, seals: &mut [Seal]) -> Result<usize, Failure> {
        let mut jobs: SmallVec<[_; JOBS]> = smallvec![];
        let mut scratch_taken = false;
        for seal in seals.iter().take(JOBS) {
            let block = self.blocks.get(seal.memory)?;
            let len = block.len;
            let needs_scratch = seal.hashing != Hashing::Skip && Job::scratch_len(len) > 0;
            if needs_scratch && std::mem::replace(&mut scratch_taken, true) {
                break;
            }
            let (spare, fill) = self.spare_for(seal, len)?.unzip();
            let (passes, mut last) = Job::plan(len, seal.hashing, fill);
            last.padding = block.padding;
            last.guarded_before = block.has_padding_before() && self.queue.can_read_before();
            for pass in passes {
                self.queue_jobs(&[(pass, seal.memory, spare)], 0)?;
            }
            jobs.push((last, seal.memory, spare));
        }
        let sealed = jobs.len();
        if jobs.is_empty() {
            // With nothing to seal there is still queued work to wait for.
            jobs.push((Job::plan(0, Hashing::Skip, None).1, self.scratch, None));
        }
        let mark = self.queue.fresh_mark();
        let plan = self.queue_jobs(&jobs, mark)?;
        let found = plan.read(self.queue.collect(plan.groups, plan.board_len)?, mark);
        let found = found.ok_or_else(|| {
            let message = "the device reported success, but did not finish hashing";
            Failure::fatal(ErrorKind::DeviceLost, Blame::Unknown, message)
        })?;
        for (seal, (digest, guard_intact)) in seals.iter_mut().zip(found) {
            seal.guard_intact = guard_intact;
            if seal.hashing != Hashing::Skip {
                seal.digest = digest;
            }
        }
        for (_, memory, _) in jobs.iter().filter(|(.., spare)| spare.is_some()) {
            self.spares.filled(self.len(*memory)?);
        }
        Ok(sealed)
    }
}

impl<Q: Queue> Lane for Offload<Q> {
    fn programs(&mut self) -> &mut dyn Programs {
        self.queue.programs()
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        if len > MOST_LEN {
            return Err(Failure::resources(format!("no device holds a buffer of {len} bytes")));
        }
        let memory = match self.make(len) {
            Err(failure) if is_lack_of_room(&failure) => {
                self.spares.take_all().for_each(|spare| self.blocks.free(&mut self.queue, spare));
                self.blocks.free_vacant_slots(&mut self.queue);
                self.make(len)
            }
            made => made,
        }?;
        self.spares.allocated(len);
        Ok(memory)
    }

    fn free(&mut self, memory: Memory) {
        if let Ok(len) = self.len(memory) {
            let unwanted = self.spares.freed(memory, len).into_iter().chain([memory]);
            unwanted.for_each(|memory| self.blocks.free(&mut self.queue, memory));
        }
    }

    fn export_to(&mut self, export_handle: ExportHandle) {
        self.queue.export_to(export_handle);
    }

    fn mark(&mut self, memory: Memory, holds_value: bool) {
        self.len(memory).into_iter().for_each(|len| self.queue.mark(memory, len, holds_value));
    }

    fn import(&mut self, memory: Memory, from: BorrowedFd<'_>) -> Result<(), Failure> {
        self.will_change(memory)?;
        self.queue.import(memory, self.len(memory)?, from)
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

    fn pin(&mut self, staging: StagingArea) {
        self.queue.pin(staging);
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        let (len, source) = (self.len(memory)?, from.unwrap_or(self.scratch));
        if from.is_some() && self.len(source)? != len {
            return Err(misuse("a copy between buffers of different lengths"));
        }
        if let Some(spare) = self.spares.reset(memory, from, len) {
            return self.blocks.exchange(&mut self.queue, [memory, spare]);
        }
        queue_reset(&mut self.queue, memory, bind(source, false), len, from.is_some())
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        self.blocks.begin_launch();
        for arg in args {
            let Binding::Buffer { memory, writable, padding, .. } = *arg else { continue };
            self.blocks.set_apart(&mut self.queue, memory, padding)?;
            if writable || !self.queue.protects_inputs() {
                self.will_change(memory)?;
            }
        }
        self.queue.launch(program, range, args)
    }

    fn copy_variable(&mut self, copy: VariableCopy<'_>) -> Result<(), Failure> {
        if self.len(copy.memory)? != copy.variable.size {
            return Err(misuse("a copy between a variable and a buffer of another length"));
        }
        if copy.way == Way::ToBuffer {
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
        // Tightened, so that rounding on the device never accepts what the host would refuse.
        let bits = |bound: f64| match float {
            Float::F64 => (bound * 0.999_999).to_bits(),
            _ => ((bound * 0.999_999) as f32).next_down().max(0.0).to_bits().into(),
        };
        let (ulp, rel, abs) = match (float, tolerance) {
            (_, Tolerance::Ulp(count)) => (count, 0, 0),
            (Float::F16, _) => return Ok(false),
            (_, Tolerance::Within { rel, abs }) => (0, bits(rel), bits(abs)),
        };
        let count = len / float.size() as u64;
        let groups = count.div_ceil(GROUP.into()).clamp(1, MOST_COMPARING_GROUPS) as u32;
        let numbers = [
            count.into(),
            rel.into(),
            abs.into(),
            ulp.into(),
            (float.size() as u32).into(),
            groups.into(),
        ];
        let buffers = [bind(self.scratch, true), bind(a, false), bind(b, false)];
        let args: SmallVec<[_; 9]> =
            buffers.into_iter().chain(numbers.map(Binding::Scalar)).collect();
        let mut doubt = [0; 4];
        self.queue.write(self.scratch, 0, &doubt)?;
        self.queue.help(Helper::Compare, groups, &args)?;
        self.queue.read(self.scratch, 0, &mut doubt)?;
        Ok(doubt == [0; 4])
    }

    fn protects_inputs(&self) -> bool {
        self.queue.protects_inputs()
    }

    fn seal(&mut self, mut seals: &mut [Seal]) -> Result<(), Failure> {
        loop {
            let sealed = self.seal_some(seals)?;
            seals = seals.get_mut(sealed..).unwrap_or_default();
            if seals.is_empty() {
                return Ok(());
            }
        }
    }
}
