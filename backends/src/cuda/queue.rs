//! One lane's buffers, kernels and transfers.

use super::compiler::Compiler;
use super::device::{Device, Place};
use super::driver::call;
use super::heap::{Block, Heap};
use super::kernel::{Function, Module};
use super::launch::Launch;
use super::pinned::{Pinned, Registered};
use super::stream::Stream;
use crate::compiles::User;
use crate::lane::{Binding, Memory, Program, Programs, VariableCopy, Way, no_half};
use crate::offload::{BOARD_LEN, GROUP, Helper, MARK_AT, Queue, RECORD_LEN};
use crate::test_kernel::{self, PARTS, TestKernel};
use crate::worker::ExportHandle;
use crate::{Code, Image, StagingArea};
use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tercet_core::{Failure, Limits, Range};

/// Bytes that one transfer moves.
const STAGING_LEN: usize = 1 << 20;

/// Always the same, so that a graph can be replayed as it is. The host wipes it between uses.
const MARK: u32 = 0x7e5c_e7d0;

const BOARD: Memory = Memory(0);
const TEST_KERNEL: Program = Program(0);

pub(super) struct CudaQueue {
    device: Device,
    compiler: Arc<Compiler>,
    /// On the lane's half of the device if `on_half`, and else on its own part.
    stream: Stream,
    /// The other of the two, if it has a half. It is idle.
    other_stream: Option<Stream>,
    on_half: bool,
    heap: Heap,
    buffers: BTreeMap<usize, Block>,
    /// Each with whether it is launched cooperatively.
    kernels: BTreeMap<usize, (Module, Function, bool)>,
    /// The number of the last buffer or kernel. None is used twice.
    last_name: usize,
    reset: Function,
    seal: Function,
    compare: Function,
    board: Pinned,
    staging: Pinned,
    /// A queued copy may still read the staging memory.
    staging_busy: bool,
    staging_area: Option<Registered>,
    /// It knows blocks by their addresses, since names change hands.
    export_handle: Option<ExportHandle>,
}

fn no_kernel() -> Failure {
    Failure::invalid("the lane has no such kernel")
}

impl CudaQueue {
    pub fn new(
        device: Device,
        place: Place,
        half: Option<Place>,
        compiler: Arc<Compiler>,
        helper_image: &[u8],
        spin: bool,
    ) -> Result<Self, Failure> {
        let other_stream = half.map(|half| Stream::new(half, spin)).transpose()?;
        let stream = Stream::new(place, spin)?;
        let helpers = Module::load(helper_image)?;
        let test = helpers.function(test_kernel::SYMBOL)?;
        let board = Pinned::new(BOARD_LEN)?;
        Ok(Self {
            device,
            compiler,
            stream,
            other_stream,
            on_half: false,
            heap: Heap::new(device),
            buffers: BTreeMap::from([(BOARD.0, board.block)]),
            last_name: BOARD.0,
            reset: helpers.function(Helper::Reset.symbol())?,
            compare: helpers.function(Helper::Compare.symbol())?,
            seal: helpers.function(Helper::Seal.symbol())?,
            kernels: BTreeMap::from([(TEST_KERNEL.0, (helpers, test, false))]),
            board,
            staging: Pinned::new(STAGING_LEN)?,
            staging_busy: false,
            staging_area: None,
            export_handle: None,
        })
    }

    fn block(&self, memory: Memory) -> Result<&Block, Failure> {
        self.buffers.get(&memory.0).ok_or_else(|| Failure::invalid("the lane has no such buffer"))
    }

    fn name(&mut self, block: Block) -> Memory {
        self.last_name += 1;
        self.buffers.insert(self.last_name, block);
        Memory(self.last_name)
    }

    fn reaches(&self, bytes: &[u8]) -> bool {
        self.staging_area.as_ref().is_some_and(|staging| staging.holds(bytes))
    }

    fn push(&mut self, mut launch: Launch, args: &[Binding<'_>]) -> Result<(), Failure> {
        for arg in args {
            match *arg {
                Binding::Buffer { memory, writable, .. } => {
                    let block = self.block(memory)?;
                    launch.push_buffer(if writable { block.writable } else { block.readable });
                }
                Binding::Scalar(scalar) => launch.push_value(scalar.bytes()),
                Binding::Struct(bytes) => launch.push_value(bytes),
                Binding::Local(len) => launch.shared = launch.shared.saturating_add(len),
            }
        }
        Ok(self.stream.push(launch)?)
    }
}

impl Programs for CudaQueue {
    fn compile(&mut self, code: &Code, user: User<'_>) -> Result<Image, Failure> {
        self.compiler.compile(code, user)
    }

    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure> {
        self.stream.place.enter()?;
        let module = Module::load(&image.bytes)?;
        // The limits must hold on both streams.
        let own = self.other_stream.as_ref().filter(|_| self.on_half).unwrap_or(&self.stream);
        let (function, multiprocessors) = (module.entry(image), own.place.multiprocessors);
        match function
            .and_then(|function| Ok((function, function.prepare(self.device, multiprocessors)?)))
        {
            Ok((function, limits)) => {
                self.last_name += 1;
                self.kernels.insert(self.last_name, (module, function, image.cooperative));
                Ok((Program(self.last_name), Limits { cooperative: image.cooperative, ..limits }))
            }
            Err(failure) => {
                // SAFETY: nothing has seen its functions.
                unsafe { module.unload() };
                Err(failure)
            }
        }
    }

    fn unload(&mut self, program: Program) {
        if let Some((module, ..)) = self.kernels.remove(&program.0)
            && self.stream.try_drain()
        {
            self.stream.forget_graphs();
            self.other_stream.iter_mut().for_each(Stream::forget_graphs);
            // SAFETY: the streams are idle, no graph is left, and the function's name is gone.
            unsafe { module.unload() };
        }
    }

    fn test_kernels(&self) -> Vec<TestKernel> {
        vec![TestKernel::for_units(TEST_KERNEL, PARTS, self.stream.place.multiprocessors)]
    }

    fn copy_variable(&mut self, copy: VariableCopy<'_>) -> Result<(), Failure> {
        self.stream.submit()?;
        let (module, ..) = self.kernels.get(&copy.program.0).ok_or_else(no_kernel)?;
        let (variable, buffer) =
            (module.address(copy.variable)?, self.block(copy.memory)?.writable);
        let (to, from) = match copy.way {
            Way::ToVariable => (variable, buffer),
            Way::ToBuffer => (buffer, variable),
        };
        let (len, stream) = (copy.variable.size as usize, self.stream.place.stream.0);
        // SAFETY: the variable and the buffer were both checked to have that many bytes.
        Ok(unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, len, stream)) }?)
    }

    fn run_on_half(&mut self, on_half: bool) -> Result<(), Failure> {
        if on_half != self.on_half {
            let other = self.other_stream.as_mut().ok_or_else(no_half)?;
            self.stream.drain()?;
            std::mem::swap(&mut self.stream, other);
            self.on_half = on_half;
        }
        Ok(())
    }
}

impl Queue for CudaQueue {
    fn programs(&mut self) -> &mut dyn Programs {
        self
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        self.stream.place.enter()?;
        Ok(self.heap.allocate(len).map(|block| self.name(block))?)
    }

    fn allocate_apart(&mut self, len: u64) -> Result<Memory, Failure> {
        self.stream.place.enter()?;
        Ok(self.heap.allocate_apart(len).map(|block| self.name(block))?)
    }

    fn pad(&mut self, memory: Memory, len: u64, padding: u8) -> Result<(), Failure> {
        let Block { writable, len: room, lead, .. } = *self.block(memory)?;
        self.stream.submit()?;
        for (start, len) in [(writable - lead, lead), (writable + len, room - len)] {
            if len > 0 {
                // SAFETY: the range is the block's own.
                unsafe {
                    call!(cuMemsetD8Async(start, padding, len as usize, self.stream.place.stream.0))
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
        // Within a slab, the stream's order keeps the next owner from queued work.
        if let Some(slab) = self.heap.free(block)
            && self.stream.try_drain()
        {
            self.export_handle
                .iter()
                .for_each(|export_handle| export_handle.withdraw(block.writable));
            // SAFETY: the slab is empty and the stream is idle.
            unsafe { self.heap.release(slab) };
        }
    }

    fn exchange(&mut self, [a, b]: [Memory; 2]) -> Result<(), Failure> {
        let exchanged = [(a.0, *self.block(b)?), (b.0, *self.block(a)?)];
        self.buffers.extend(exchanged);
        Ok(())
    }

    fn export_to(&mut self, export_handle: ExportHandle) {
        self.export_handle = Some(export_handle);
    }

    fn mark(&mut self, memory: Memory, len: u64, holds_value: bool) {
        if let (Some(export_handle), Ok(&block)) = (&self.export_handle, self.block(memory)) {
            export_handle.mark(block.writable, len, holds_value, || self.heap.export(block));
        }
    }

    fn import(&mut self, memory: Memory, len: u64, from: BorrowedFd<'_>) -> Result<(), Failure> {
        let to = *self.block(memory)?;
        self.stream.submit()?;
        // Whatever the driver calls a descriptor that it cannot use, this worker is unharmed.
        let from = self.heap.import(from, to).ok_or_else(|| Failure::unsupported("it is gone"))?;
        let (len, stream) = (len as usize, self.stream.place.stream.0);
        // SAFETY: both slabs hold `len` bytes, and the imported one goes once the stream is idle.
        unsafe {
            let copied =
                call!(cuMemcpyDtoDAsync_v2(to.writable, from.readable + to.lead, len, stream));
            self.stream.drain()?;
            self.heap.release(from);
            Ok(copied?)
        }
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        let start = self.block(memory)?.writable + offset;
        if self.reaches(bytes) {
            self.stream.submit()?;
            let (from, stream) = (bytes.as_ptr().cast(), self.stream.place.stream.0);
            // SAFETY: the range is inside the buffer, and the copy is over before `bytes` is released.
            unsafe { call!(cuMemcpyHtoDAsync_v2(start, from, bytes.len(), stream)) }?;
            return Ok(self.stream.drain()?);
        }
        for (to, piece) in (start..).step_by(STAGING_LEN).zip(bytes.chunks(STAGING_LEN)) {
            if self.staging_busy { self.stream.drain() } else { self.stream.submit() }?;
            self.staging_busy = true;
            let (from, stream) = (self.staging.host.0.cast_const(), self.stream.place.stream.0);
            // SAFETY: no copy is using the staging memory, and the range is inside the buffer.
            unsafe {
                self.staging.bytes(piece.len()).copy_from_slice(piece);
                call!(cuMemcpyHtoDAsync_v2(to, from, piece.len(), stream))?;
            }
        }
        Ok(())
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        let start = self.block(memory)?.writable + offset;
        self.stream.submit()?;
        if self.reaches(bytes) {
            let (to, stream) = (bytes.as_mut_ptr().cast(), self.stream.place.stream.0);
            // SAFETY: as in `write`.
            unsafe { call!(cuMemcpyDtoHAsync_v2(to, start, bytes.len(), stream)) }?;
            return Ok(self.stream.drain()?);
        }
        for (from, piece) in (start..).step_by(STAGING_LEN).zip(bytes.chunks_mut(STAGING_LEN)) {
            let (to, stream) = (self.staging.host.0, self.stream.place.stream.0);
            self.staging_busy = true;
            // SAFETY: the range is inside the buffer, and the stream is idle before the host reads.
            unsafe {
                call!(cuMemcpyDtoHAsync_v2(to, from, piece.len(), stream))?;
                self.stream.drain()?;
                piece.copy_from_slice(self.staging.bytes(piece.len()));
            }
            self.staging_busy = false;
        }
        Ok(())
    }

    fn pin(&mut self, staging: StagingArea) {
        if self.staging_area.is_none() && self.stream.place.enter().is_ok() {
            self.staging_area = Some(Registered::new(staging));
        }
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        let &(_, function, cooperative) = self.kernels.get(&program.0).ok_or_else(no_kernel)?;
        // Too many groups stay too many, so the driver refuses them.
        let grid = range.groups().map(|groups| groups.try_into().unwrap_or(u32::MAX));
        let mut launch = Launch::new(function, grid, range.local);
        launch.cooperative = cooperative;
        self.push(launch, args)
    }

    fn protects_inputs(&self) -> bool {
        self.heap.maps_read_only()
    }

    fn help(&mut self, helper: Helper, groups: u32, args: &[Binding<'_>]) -> Result<(), Failure> {
        let function = match helper {
            Helper::Reset => self.reset,
            Helper::Seal => self.seal,
            Helper::Compare => self.compare,
        };
        self.push(Launch::new(function, [groups, 1, 1], [GROUP, 1, 1]), args)
    }

    fn board(&self) -> Memory {
        BOARD
    }

    fn fresh_mark(&mut self) -> u32 {
        MARK
    }

    fn collect(&mut self, records: u32, len: usize) -> Result<&[u8], Failure> {
        // The helper that writes the marks has not been submitted yet.
        let words = self.board.words();
        let marks =
            || words.iter().skip(MARK_AT / 4).step_by(RECORD_LEN / 4).take(records as usize);
        marks().for_each(|mark| mark.store(0, Ordering::Release));
        let mut awaited = marks().peekable();
        self.stream.watch(|| {
            while awaited.next_if(|mark| mark.load(Ordering::Acquire) == MARK).is_some() {}
            awaited.peek().is_none()
        })?;
        self.staging_busy = false;
        // SAFETY: each work-group has written all that it will, or the stream is idle.
        Ok(unsafe { self.board.bytes(len) })
    }
}
