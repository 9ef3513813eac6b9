//! A GPU as the calling process uses it: to copy and hash the caller's own arrays where they lie.
//!
//! Work on an array goes on the caller's stream, after whatever made the array, and every wait for
//! that work has a limit. A slab's download has a stream of its own, and no limit.

use super::compiler::HELPERS_PTX;
use super::context::LaneContext;
use super::device::Device;
use super::driver::{Error, Handle, call, fetch};
use super::heap::{Block, Heap};
use super::kernel::{Function, Module};
use super::launch::Launch;
use super::pinned::Pinned;
use super::stream::{is_ready, poll};
use crate::caller::device::{CallerDevice, DeviceArray, Origin, SlabMemory};
use crate::lane::{GUARD_LEN, Hashing};
use crate::offload::{GROUP, Helper, InspectPlan, InspectTask, MAX_TASKS, RESULTS_LEN};
use crate::sync::lock;
use cudarc::driver::sys;
use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

/// The GPUs in use, by CUDA's numbers. They last as long as the process, as its own context does.
static OPENED: Mutex<BTreeMap<i32, Arc<Gpu>>> = Mutex::new(BTreeMap::new());

/// How often a wait asks whether it is interrupted.
const INTERRUPT_POLL: Duration = Duration::from_millis(50);

type HeldSlab = Option<Arc<dyn Send + Sync>>;

struct Gpu {
    id: String,
    device: Device,
    /// The primary context, with a stream that waits for none of the caller's.
    context: LaneContext,
    inspect: Function,
    /// Those that nothing is using.
    hashers: Mutex<Vec<Hasher>>,
    /// Those whose calls gave up on their work, each with the slab that the work uses.
    abandoned: Mutex<Vec<(Hasher, HeldSlab)>>,
}

/// What hashing one array needs.
struct Hasher {
    results: Pinned,
    heap: Heap,
    scratch: Block,
    done: Event,
    tag: u32,
}

/// Makes a context current until it is dropped. The caller's own is then current again.
struct Entered;

impl Entered {
    fn new(context: sys::CUcontext) -> Result<Self, Error> {
        // SAFETY: the context is never destroyed.
        unsafe { call!(cuCtxPushCurrent_v2(context)) }.map(|()| Self)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: the call only writes its result.
        let _ = unsafe { fetch!(cuCtxPopCurrent_v2()) };
    }
}

struct Event(Handle<sys::CUevent_st>);

impl Event {
    fn new() -> Result<Self, Error> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the call takes a plain number.
        Ok(Self(Handle(unsafe { fetch!(cuEventCreate(flags)) }?)))
    }

    fn is_done(&self) -> Result<bool, Error> {
        // SAFETY: the event is live.
        is_ready(unsafe { call!(cuEventQuery(self.0.0)) })
    }

    /// Waits for all that is on the stream now.
    fn wait_for(
        &self,
        stream: sys::CUstream,
        by: Instant,
        is_interrupted: Option<fn() -> bool>,
    ) -> Result<(), Failure> {
        // SAFETY: the event and the stream are live.
        unsafe { call!(cuEventRecord(self.0.0, stream)) }?;
        let (mut outcome, mut next_check) = (Ok(()), INTERRUPT_POLL);
        poll::<Error>(true, |waited| {
            if self.is_done()? {
                return Ok(true);
            }
            if Instant::now() >= by {
                let late = "the work on the caller's CUDA stream was not done by the deadline";
                outcome = Err(Failure::new(ErrorKind::Timeout, Blame::Caller, late));
            } else if waited >= next_check {
                next_check += INTERRUPT_POLL;
                if is_interrupted.is_some_and(|ask| ask()) {
                    let message = "the call was cancelled";
                    outcome = Err(Failure::new(ErrorKind::Cancelled, Blame::Caller, message));
                }
            }
            Ok(outcome.is_err())
        })?;
        outcome
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is not used again, and the driver lets one that is pending complete.
        let _ = unsafe { call!(cuEventDestroy_v2(self.0.0)) };
    }
}

pub(crate) fn open(ordinal: i32) -> Result<Arc<dyn CallerDevice>, Failure> {
    if let Some(gpu) = lock(&OPENED).get(&ordinal) {
        return Ok(Arc::clone(gpu) as _);
    }
    let device = Device::all()?.into_iter().find(|device| device.ordinal == ordinal);
    let device = device.ok_or_else(|| Failure::invalid(format!("there is no GPU {ordinal}")))?;
    // SAFETY: the call takes a plain number.
    let _entered = Entered::new(unsafe { fetch!(cuDevicePrimaryCtxRetain(ordinal)) }?)?;
    let context = device.contexts(1, false)?.pop();
    let context = context.ok_or_else(|| Failure::unsupported("the GPU has no context"))?;
    let inspect = Module::load(HELPERS_PTX.as_ref())?.function(Helper::Inspect.symbol())?;
    let gpu = Gpu {
        id: device.id()?,
        device,
        context,
        inspect,
        hashers: Mutex::default(),
        abandoned: Mutex::default(),
    };
    Ok(Arc::clone(lock(&OPENED).entry(ordinal).or_insert(Arc::new(gpu))) as _)
}

impl Hasher {
    fn new(device: Device) -> Result<Self, Error> {
        let mut heap = Heap::new(device);
        let done = Event::new()?;
        let scratch = heap.allocate(GUARD_LEN as u64)?;
        Ok(Self { results: Pinned::new(RESULTS_LEN)?, heap, scratch, done, tag: 0 })
    }

    fn make_room(&mut self, len: u64) -> Result<(), Error> {
        let needed = InspectTask::scratch_len(len);
        if needed > self.scratch.len {
            let old = std::mem::replace(&mut self.scratch, self.heap.allocate(needed)?);
            // SAFETY: the slab is empty, and this hasher's work is done.
            self.heap.free(old).into_iter().for_each(|slab| unsafe { self.heap.release(slab) });
        }
        Ok(())
    }

    /// Queues the passes, and gives the plan of the last.
    fn start(
        &mut self,
        gpu: &Gpu,
        on: &LaneContext,
        at: u64,
        len: u64,
    ) -> Result<InspectPlan, Error> {
        self.tag = self.tag % u32::MAX + 1;
        let start = |task, tag| {
            let plan = InspectPlan::new([task].into_iter().collect());
            let mut launch = Launch::new(gpu.inspect, [plan.groups, 1, 1], [GROUP, 1, 1]);
            launch.push_buffer(self.results.block.writable);
            launch.push_buffer(self.scratch.writable);
            launch.push_value(bytemuck::cast_slice(&plan.words(tag)));
            let buffers = [[at, self.scratch.writable]; MAX_TASKS];
            buffers.into_iter().flatten().for_each(|address| launch.push_buffer(address));
            launch.start(on).map(|()| plan)
        };
        let (passes, last) = InspectTask::plan(len, Hashing::AsIs, None);
        passes.into_iter().try_for_each(|pass| start(pass, 0).map(drop))?;
        start(last, self.tag)
    }
}

struct ExportedSlab {
    heap: Heap,
    block: Block,
    descriptor: OwnedFd,
    context: Handle<sys::CUctx_st>,
}

impl SlabMemory for ExportedSlab {
    fn span(&self) -> (u64, u64) {
        (self.block.writable, self.block.len)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for ExportedSlab {
    fn drop(&mut self) {
        let _entered = Entered::new(self.context.0);
        // SAFETY: work that uses the slab holds it.
        unsafe { self.heap.release(self.block) };
    }
}

impl CallerDevice for Gpu {
    fn id(&self) -> &str {
        &self.id
    }

    fn allocate(&self, len: u64) -> Option<Box<dyn SlabMemory>> {
        let context = Handle(self.context.handle.0);
        let (_entered, heap) = (Entered::new(context.0).ok()?, Heap::new(self.device));
        let (block, descriptor) = heap.allocate_exported(len)?;
        Some(Box::new(ExportedSlab { heap, block, descriptor, context }))
    }

    fn wait_for(
        &self,
        array: &DeviceArray,
        by: Instant,
        is_interrupted: Option<fn() -> bool>,
    ) -> Result<(), Failure> {
        let _entered = Entered::new(self.context.handle.0)?;
        let is_done = |(hasher, _): &mut (Hasher, _)| hasher.done.is_done() == Ok(true);
        let done: Vec<_> = lock(&self.abandoned).extract_if(.., is_done).collect();
        done.into_iter().for_each(|(hasher, _)| lock(&self.hashers).push(hasher));
        let stream = std::ptr::with_exposed_provenance_mut(array.stream);
        // SAFETY: the stream is live.
        match is_ready(unsafe { call!(cuStreamQuery(stream)) })? {
            true => Ok(()),
            false => Event::new()?.wait_for(stream, by, is_interrupted),
        }
    }

    unsafe fn copy_and_hash(
        &self,
        to: u64,
        from: Origin<'_>,
        array: &DeviceArray,
        slab: HeldSlab,
        by: Instant,
    ) -> Result<Digest, Failure> {
        let _entered = Entered::new(self.context.handle.0)?;
        let stream = Handle(std::ptr::with_exposed_provenance_mut(array.stream));
        let on = LaneContext { handle: Handle(self.context.handle.0), stream, ..self.context };
        let idle = lock(&self.hashers).pop();
        let mut hasher = idle.map_or_else(|| Hasher::new(self.device), Ok)?;
        hasher.make_room(array.len())?;
        let from = match from {
            Origin::Device(address) => address,
            Origin::Host(bytes) => bytes.as_ptr() as u64,
        };
        // SAFETY: the caller's promise. The driver has taken the host's bytes when it returns.
        let copied = unsafe { call!(cuMemcpyAsync(to, from, array.len() as usize, on.stream.0)) };
        let plan = copied.and_then(|()| hasher.start(self, &on, to, array.len()));
        let plan = match hasher.done.wait_for(on.stream.0, by, None).and_then(|()| Ok(plan?)) {
            Ok(plan) => plan,
            Err(failure) => {
                lock(&self.abandoned).push((hasher, slab));
                return Err(failure);
            }
        };
        // SAFETY: the hasher's work is done.
        let found = plan.read(unsafe { hasher.results.bytes(plan.results_len) }, hasher.tag);
        lock(&self.hashers).push(hasher);
        let unfinished = "the GPU reported success, but did not finish hashing";
        let digest = found.and_then(|found| Some(found.first()?.0));
        digest.ok_or_else(|| Failure::new(ErrorKind::DeviceLost, Blame::Unknown, unfinished))
    }

    fn download(&self, slab: &dyn SlabMemory, to: &mut [u8]) -> Result<(), Failure> {
        let _entered = Entered::new(self.context.handle.0)?;
        let ((from, len), stream) = (slab.span(), self.context.stream.0);
        let len = to.len().min(len as usize);
        // Else this thread's wait would fail, and spoil a graph that the caller is capturing.
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: both have `len` bytes, and the copy is over when the stream is idle.
        unsafe {
            call!(cuThreadExchangeStreamCaptureMode(&raw mut mode))?;
            call!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, len, stream))?;
            Ok(call!(cuStreamSynchronize(stream))?)
        }
    }
}
