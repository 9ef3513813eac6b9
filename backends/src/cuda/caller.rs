//! A GPU as the calling process uses it: to copy and hash the caller's own arrays where they lie.
//!
//! All work goes on the caller's stream, after whatever made the array. Every wait has a limit.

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
use cudarc::driver::sys;
use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

/// By CUDA's numbers. They last as long as the process, and so does the caller's own context.
static OPENED: Mutex<BTreeMap<i32, Arc<Gpu>>> = Mutex::new(BTreeMap::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Gpu {
    id: String,
    device: Device,
    /// The primary context, with a stream that waits for none of the caller's.
    context: LaneContext,
    inspect: Function,
    /// Those that no call is using.
    hashers: Mutex<Vec<Hasher>>,
}

/// What hashing one array needs.
struct Hasher {
    results: Pinned,
    heap: Heap,
    scratch: Block,
    done: Handle<sys::CUevent_st>,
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
    let gpu = Gpu { id: device.id()?, device, context, inspect, hashers: Mutex::default() };
    Ok(Arc::clone(lock(&OPENED).entry(ordinal).or_insert(Arc::new(gpu))) as _)
}

impl Hasher {
    fn new(device: Device) -> Result<Self, Error> {
        let mut heap = Heap::new(device);
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the call takes a plain number.
        let done = Handle(unsafe { fetch!(cuEventCreate(flags)) }?);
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

    fn wait(&self, on: &LaneContext, by: Instant) -> Result<(), Failure> {
        let mut is_done = false;
        // SAFETY: the event and the stream are live.
        unsafe {
            call!(cuEventRecord(self.done.0, on.stream.0))?;
            poll(true, |_| {
                is_done = is_ready(call!(cuEventQuery(self.done.0)))?;
                Ok(is_done || Instant::now() >= by)
            })?;
        }
        let late = "the work on the caller's CUDA stream was not done by the deadline";
        is_done.then_some(()).ok_or_else(|| Failure::new(ErrorKind::Timeout, Blame::Caller, late))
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
        // SAFETY: a slab that unfinished work may use is never dropped.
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

    unsafe fn copy_and_hash(
        &self,
        to: u64,
        from: Origin<'_>,
        array: &DeviceArray,
        by: Instant,
    ) -> Result<Digest, Failure> {
        let _entered = Entered::new(self.context.handle.0)?;
        let stream = Handle(std::ptr::with_exposed_provenance_mut(array.stream));
        let on = LaneContext { handle: Handle(self.context.handle.0), stream, ..self.context };
        // After a failure the device may still write to the hasher, so it is not used again.
        let idle = lock(&self.hashers).pop();
        let mut hasher = idle.map_or_else(|| Hasher::new(self.device), Ok)?;
        hasher.make_room(array.len())?;
        let from = match from {
            Origin::Device(address) => address,
            // The driver would wait for the stream without a limit.
            Origin::Host(bytes) => hasher.wait(&on, by).map(|()| bytes.as_ptr() as u64)?,
        };
        // SAFETY: the caller's promise. The driver has taken the host's bytes when it returns.
        unsafe { call!(cuMemcpyAsync(to, from, array.len() as usize, on.stream.0)) }?;
        let plan = hasher.start(self, &on, to, array.len())?;
        hasher.wait(&on, by)?;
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
        // SAFETY: both have `len` bytes, and the copy is over when the stream is idle.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, len, stream))?;
            Ok(call!(cuStreamSynchronize(stream))?)
        }
    }
}
