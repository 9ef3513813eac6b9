//! The [`Queue`] of one CUDA lane: its buffers, and the work that it queues.
//!
//! `opening` makes a lane's queues, and `programs` loads their kernels.

mod opening;
mod programs;

use super::compiler::Compiler;
use super::device::Device;
use super::driver::call;
use super::heap::{Block, Heap};
use super::kernel::{Function, LoadedKernel};
use super::launch::Launch;
use super::modules::Modules;
use super::pinned::Pinned;
use super::stream::Stream;
use super::transfers::{SMALL, Transfers};
use crate::kernel::checks::{QueuedChecks, Record};
use crate::lane::{
    Binding, Directory, ExportHandle, Memory, Program, Programs, QueueOpener, SharedSlab,
    no_sharing,
};
use crate::offload::{GROUP, Helper, LenOf, Queue, RECORD_LEN, TAG_AT, bind, queue_reset};
use crate::{AddressSpace, CallSite, StagingMemory, WorkerSpec};
use std::collections::btree_map::{BTreeMap, Entry};
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tercet_core::{Failure, Range};
use tercet_lang::launch::LOCAL_ALIGNMENT;

/// The completion tag. It never changes, so that a graph can be replayed as it is; instead the host
/// clears the records' tags before each launch.
const TAG: u32 = 0x7e5c_e7d0;

const RESULTS: Memory = Memory(0);
const BOUNCE: Memory = Memory(1);
const TEST_KERNEL: Program = Program(0);

/// What all the queues of a worker have in common.
pub(super) struct WorkerResources {
    pub device: Device,
    pub compiler: Arc<Compiler>,
    /// The image of the helper kernels.
    pub helpers: Vec<u8>,
    pub spec: WorkerSpec,
}

pub(super) struct CudaQueue {
    worker: Arc<WorkerResources>,
    /// Lists the same blocks as `buffers`.
    directory: Directory<Block>,
    modules: Arc<Modules>,
    /// On the lane's half of the device if `on_half`, and else on its own partition.
    stream: Stream,
    /// The idle one of those two streams, if the lane has a half.
    other_stream: Option<Stream>,
    on_half: bool,
    heap: Heap,
    buffers: BTreeMap<usize, Block>,
    kernels: BTreeMap<usize, LoadedKernel>,
    /// Where a portable kernel reports a check that fails.
    record: Pinned,
    queued_checks: QueuedChecks,
    /// The last handle given to a buffer or a kernel. None is used twice.
    last_handle: usize,
    reset: Function,
    inspect: Function,
    compare: Function,
    results: Pinned,
    transfers: Transfers,
    /// Knows blocks by their addresses, since a swap changes their handles.
    exports: Option<ExportHandle>,
    /// The caller's slabs that this lane has mapped, by their ids.
    slabs: BTreeMap<u8, Block>,
}

fn no_kernel() -> Failure {
    Failure::invalid("the lane has no such kernel")
}

/// The bytes of dynamic shared memory that hold the `__local` arguments, each at a multiple of
/// `alignment`.
fn shared_len(args: &[Binding<'_>], alignment: u32) -> u32 {
    args.iter().fold(0, |end: u32, arg| match *arg {
        Binding::Local(len) => end
            .checked_next_multiple_of(alignment)
            .map_or(u32::MAX, |start| start.saturating_add(len)),
        _ => end,
    })
}

impl CudaQueue {
    fn block(&self, memory: Memory) -> Result<&Block, Failure> {
        self.buffers.get(&memory.0).ok_or_else(|| Failure::invalid("the lane has no such buffer"))
    }

    fn add_buffer(&mut self, block: Block) -> Memory {
        self.last_handle += 1;
        self.buffers.insert(self.last_handle, block);
        self.directory.insert(Memory(self.last_handle), block);
        Memory(self.last_handle)
    }

    fn with_args(&self, mut launch: Launch, args: &[Binding<'_>]) -> Result<Launch, Failure> {
        for arg in args {
            match *arg {
                Binding::Buffer { memory, writable, .. } => {
                    let block = self.block(memory)?;
                    launch.push_buffer(if writable { block.writable } else { block.readable });
                }
                Binding::Scalar(scalar) => launch.push_value(scalar.bytes()),
                Binding::Struct(bytes) => launch.push_value(bytes),
                // It is no parameter in CUDA; see `shared_len`.
                Binding::Local(_) => {}
            }
        }
        Ok(launch)
    }
}

impl Queue for CudaQueue {
    fn programs(&mut self) -> &mut dyn Programs {
        self
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        self.stream.context.make_current()?;
        Ok(self.heap.allocate(len).map(|block| self.add_buffer(block))?)
    }

    fn allocate_isolated(&mut self, len: u64) -> Result<Memory, Failure> {
        self.stream.context.make_current()?;
        Ok(self.heap.allocate_isolated(len).map(|block| self.add_buffer(block))?)
    }

    fn pad(&mut self, memory: Memory, len: u64, padding: u8) -> Result<(), Failure> {
        let Block { writable, len: room, padding_before, .. } = *self.block(memory)?;
        self.stream.submit()?;
        for (start, len) in
            [(writable - padding_before, padding_before), (writable + len, room - len)]
        {
            if len > 0 {
                // SAFETY: the range is the block's own.
                unsafe {
                    call!(cuMemsetD8Async(
                        start,
                        padding,
                        len as usize,
                        self.stream.context.stream.0
                    ))
                }?;
            }
        }
        Ok(())
    }

    fn can_read_before(&self) -> bool {
        true
    }

    fn free(&mut self, memory: Memory) {
        let Some(block) = self.buffers.remove(&memory.0) else { return };
        self.directory.remove(memory);
        // Only releasing a slab needs a wait. A block's next owner queues its work later.
        if let Some(slab) = self.heap.free(block)
            && self.stream.try_drain()
        {
            if let Some(exports) = &self.exports {
                exports.withdraw(block.writable);
            }
            self.directory.await_copies();
            // SAFETY: the slab is empty, the stream is idle, and no other queue copies from it.
            unsafe { self.heap.release(slab) };
        }
    }

    fn swap(&mut self, [a, b]: [Memory; 2]) -> Result<(), Failure> {
        let swapped = [(a.0, *self.block(b)?), (b.0, *self.block(a)?)];
        self.buffers.extend(swapped);
        swapped.into_iter().for_each(|(at, block)| self.directory.insert(Memory(at), block));
        Ok(())
    }

    fn queue_opener(&self) -> Option<QueueOpener> {
        Some(self.opener())
    }

    fn copy_from_queue(
        &mut self,
        memory: Memory,
        len: u64,
        index: u8,
        from: Memory,
    ) -> Result<(), Failure> {
        let to = self.block(memory)?.writable;
        self.stream.submit()?;
        self.directory.copy_from(index, from, |from| {
            let len = len.min(from.len);
            // SAFETY: both hold `len` bytes, and the directory keeps the other block mapped until
            // the stream is idle.
            unsafe { self.stream.context.copy(to, from.readable, len) }?;
            Ok(self.stream.wait_until_idle()?)
        })
    }

    fn export_to(&mut self, exports: ExportHandle) {
        self.exports = Some(exports);
    }

    fn mark(&mut self, memory: Memory, len: u64, holds_value: bool) {
        if let (Some(exports), Ok(&block)) = (&self.exports, self.block(memory)) {
            exports.mark(block.writable, len, holds_value, &|| self.heap.export(block));
        }
    }

    fn import(&mut self, memory: Memory, len: u64, from: BorrowedFd<'_>) -> Result<(), Failure> {
        let to = *self.block(memory)?;
        self.stream.submit()?;
        // A descriptor that the driver cannot use does this worker no harm, whatever the error.
        let from = self.heap.import(from, to.padding_before + to.len, false);
        let from = from.ok_or_else(|| Failure::unsupported("it is gone"))?;
        // SAFETY: both slabs hold `len` bytes, and the imported one goes once the stream is idle.
        unsafe {
            let copied =
                self.stream.context.copy(to.writable, from.readable + to.padding_before, len);
            self.stream.drain()?;
            self.heap.release(from);
            Ok(copied?)
        }
    }

    fn copy_shared(
        &mut self,
        memory: Memory,
        len: u64,
        slab: SharedSlab<'_>,
    ) -> Result<(), Failure> {
        let ((slab, descriptor), own) = (slab, *self.block(memory)?);
        self.stream.submit()?;
        let shared = match self.slabs.entry(slab.id) {
            Entry::Occupied(mapped) => *mapped.get(),
            Entry::Vacant(place) => {
                let mapped = self.heap.import(descriptor, slab.len, slab.is_outbound);
                *place.insert(mapped.ok_or_else(no_sharing)?)
            }
        };
        let (to, from) = if slab.is_outbound { (shared, own) } else { (own, shared) };
        let len = len.min(shared.len);
        // SAFETY: both hold `len` bytes, and the slab stays mapped.
        unsafe { self.stream.context.copy(to.writable, from.readable, len) }?;
        Ok(if slab.is_outbound { self.stream.drain() } else { Ok(()) }?)
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        if offset == 0 && bytes.len() <= SMALL {
            self.transfers.fill_bounce(&mut self.stream, bytes)?;
            return queue_reset(self, memory, bind(BOUNCE, false), bytes.len() as u64, true);
        }
        let start = self.block(memory)?.writable + offset;
        // SAFETY: the lane has checked that the range is inside the buffer.
        Ok(unsafe { self.transfers.write(&mut self.stream, start, bytes) }?)
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        if offset == 0 && bytes.len() <= SMALL {
            queue_reset(self, BOUNCE, bind(memory, false), bytes.len() as u64, true)?;
            return Ok(self.transfers.empty_bounce(&mut self.stream, bytes)?);
        }
        let start = self.block(memory)?.writable + offset;
        // SAFETY: as in `write`.
        Ok(unsafe { self.transfers.read(&mut self.stream, start, bytes) }?)
    }

    fn pin(&mut self, staging: StagingMemory) {
        self.transfers.pin(&self.stream, staging);
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
        len_of: LenOf<'_>,
    ) -> Result<(), Failure> {
        let kernel = self.kernels.get_mut(&program.0).ok_or_else(no_kernel)?;
        let (mut function, cooperative, mut checked) = (kernel.function, kernel.cooperative, None);
        if let Some(checks) = &mut kernel.checks {
            let plan = checks.plan(range, args, len_of)?;
            function = kernel.proved.filter(|_| plan.is_proved).unwrap_or(function);
            checked = Some((self.queued_checks.add(checks, &plan, args), plan.sizes));
        }
        // Too many groups stay too many, so the driver refuses them.
        let grid = range.groups().map(|groups| groups.try_into().unwrap_or(u32::MAX));
        let mut launch = self.with_args(Launch::new(function, grid, range.local), args)?;
        launch.cooperative = cooperative;
        // Only a portable kernel with checks is told the sizes, and aligns each part itself.
        launch.shared = shared_len(args, if checked.is_some() { LOCAL_ALIGNMENT } else { 1 });
        if let Some((number, sizes)) = checked {
            sizes.iter().for_each(|size| launch.push_value(&size.to_ne_bytes()));
            launch.push_value(&number.to_ne_bytes());
            launch.push_buffer(self.record.block.writable);
        }
        Ok(self.stream.push(launch)?)
    }

    fn judge_checks(&mut self) -> Result<(), Failure> {
        if !self.queued_checks.can_fault() {
            return Ok(());
        }
        let mut record = [0_u32; size_of::<Record>() / 4];
        for (copy, word) in record.iter_mut().zip(self.record.words()) {
            *copy = word.swap(0, Ordering::AcqRel);
        }
        // The threads that did not fault ran on, so they may have written to an input.
        let fatal = !self.protects_inputs();
        self.queued_checks
            .judge(bytemuck::cast(record))
            .map_err(|failure| Failure { fatal, ..failure })
    }

    fn protects_inputs(&self) -> bool {
        self.heap.maps_read_only()
    }

    fn begin_call(&mut self) -> Result<CallSite, Failure> {
        self.stream.context.make_current()?;
        let stream = self.stream.context.stream.0.cast();
        Ok(CallSite {
            space: AddressSpace::Cuda,
            stream,
            threads: 1,
            device: self.worker.device.ordinal,
        })
    }

    fn address(&mut self, buffer: &Binding<'_>) -> Result<*mut u8, Failure> {
        let &Binding::Buffer { memory, writable, .. } = buffer else { return Ok(ptr::null_mut()) };
        // A function may use other streams than the lane's, and those would not wait for it.
        self.stream.drain()?;
        let block = self.block(memory)?;
        let address = if writable { block.writable } else { block.readable };
        Ok(ptr::without_provenance_mut(address as usize))
    }

    fn end_call(&mut self) -> Result<(), Failure> {
        // Work on another stream would otherwise be hashed unfinished, and alike on every lane.
        self.stream.wait_until_idle()?;
        Ok(self.stream.context.synchronize()?)
    }

    fn launch_helper(
        &mut self,
        helper: Helper,
        groups: u32,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        let function = match helper {
            Helper::Reset => self.reset,
            Helper::Inspect => self.inspect,
            Helper::Compare => self.compare,
        };
        let launch = self.with_args(Launch::new(function, [groups, 1, 1], [GROUP, 1, 1]), args)?;
        Ok(self.stream.push(launch)?)
    }

    fn result_buffer(&self) -> Memory {
        RESULTS
    }

    fn next_tag(&mut self) -> u32 {
        TAG
    }

    fn wait_for_results(&mut self, records: u32, len: usize) -> Result<&[u8], Failure> {
        // The helper that writes the tags has not been submitted yet.
        let words = self.results.words();
        let tags = || words.iter().skip(TAG_AT / 4).step_by(RECORD_LEN / 4).take(records as usize);
        tags().for_each(|tag| tag.store(0, Ordering::Release));
        let mut awaited = tags().peekable();
        self.stream.watch(|| {
            while awaited.next_if(|tag| tag.load(Ordering::Acquire) == TAG).is_some() {}
            awaited.peek().is_none()
        })?;
        self.transfers.all_done();
        // SAFETY: each work-group has written all that it will, or the stream is idle.
        Ok(unsafe { self.results.bytes(len) })
    }
}
