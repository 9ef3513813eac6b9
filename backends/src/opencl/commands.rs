//! An in-order command queue that notices when a command ends abnormally.

use super::errors::Error;
use super::objects::{Argument, Buffer, Context, Info, Kernel, Owned};
use opencl3::error_codes::CL_INVALID_VALUE;
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use opencl3::{command_queue as cl, event, memory};
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::slice::from_raw_parts;
use tercet_core::{Failure, Range};

/// Commands that may be queued before the host waits for them.
const MAX_PENDING: usize = 512;

pub(super) struct Commands {
    /// An event per command, since clFinish may succeed though a command has failed.
    pending: Vec<Owned>,
    queue: Owned,
}

impl Commands {
    pub fn new(context: &Context) -> Result<Self, Error> {
        // SAFETY: the device is the context's, and the queue is new.
        let queue = unsafe {
            let raw = cl::create_command_queue(context.object.raw(), context.device.raw(), 0);
            Owned::new(raw.map_err(Error::of("clCreateCommandQueue"))?, cl::release_command_queue)
        };
        Ok(Self { pending: Vec::new(), queue })
    }

    /// Waits for every command, and checks how each ended.
    pub fn wait(&mut self) -> Result<(), Error> {
        cl::finish(self.queue.raw()).map_err(Error::late("clFinish"))?;
        self.pending.drain(..).try_for_each(|event| {
            let name = event::CL_EVENT_COMMAND_EXECUTION_STATUS;
            let status = Info::new("clGetEventInfo", event::get_event_data(event.raw(), name));
            match status.map_err(|error| Error { late: true, ..error })?.value() {
                code @ ..0 => Err(Error::late("a queued command")(code)),
                _ => Ok(()),
            }
        })
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    /// Takes over the event that `call` returned.
    fn queued(&mut self, call: &'static str, event: Result<*mut c_void, i32>) -> Result<(), Error> {
        let event = event.map_err(Error::of(call))?;
        // SAFETY: every caller passes the result of an enqueue, which is a new event.
        self.pending.push(unsafe { Owned::new(event, event::release_event) });
        if self.pending.len() < MAX_PENDING { Ok(()) } else { self.wait() }
    }

    pub fn write(&mut self, to: &Buffer, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        let (queue, to, len, from) =
            (self.queue.raw(), to.object.raw(), bytes.len(), bytes.as_ptr());
        // SAFETY: the call blocks until it is done with `bytes`, and the driver checks the span.
        let event = unsafe {
            cl::enqueue_write_buffer(queue, to, CL_BLOCKING, offset, len, from.cast(), 0, null())
        };
        self.queued("clEnqueueWriteBuffer", event)
    }

    pub fn read(&mut self, from: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let (queue, from) = (self.queue.raw(), from.object.raw());
        let (len, to) = (bytes.len(), bytes.as_mut_ptr());
        // SAFETY: the call blocks until it is done with `bytes`, and the driver checks the span.
        let event = unsafe {
            cl::enqueue_read_buffer(queue, from, CL_BLOCKING, offset, len, to.cast(), 0, null())
        };
        self.queued("clEnqueueReadBuffer", event)?;
        self.wait()
    }

    /// Sets the bytes in `span`, which is not empty.
    pub fn fill(
        &mut self,
        buffer: &Buffer,
        span: std::ops::Range<usize>,
        byte: u8,
    ) -> Result<(), Error> {
        let (queue, buffer, byte) =
            (self.queue.raw(), buffer.object.raw(), (&raw const byte).cast());
        // SAFETY: the driver copies the pattern before it returns, and checks the span.
        let event = unsafe {
            cl::enqueue_fill_buffer(queue, buffer, byte, 1, span.start, span.len(), 0, null())
        };
        self.queued("clEnqueueFillBuffer", event)
    }

    /// Copies the first `len` bytes, of which there is at least one.
    pub fn copy(&mut self, to: &Buffer, from: &Buffer, len: usize) -> Result<(), Error> {
        let (queue, to, from) = (self.queue.raw(), to.object.raw(), from.object.raw());
        // SAFETY: both buffers are live, and the driver checks the spans.
        let event = unsafe { cl::enqueue_copy_buffer(queue, from, to, 0, 0, len, 0, null()) };
        self.queued("clEnqueueCopyBuffer", event)
    }

    /// Queues `kernel` with the arguments that it has been given.
    pub fn launch(&mut self, kernel: &Kernel, range: &Range) -> Result<(), Error> {
        let (queue, kernel, dims) = (self.queue.raw(), kernel.object.raw(), range.dims.min(3));
        let global = range.global.map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let local = range.local.map(|size| size as usize);
        let (global, local) = (global.as_ptr(), local.as_ptr());
        // SAFETY: both arrays have three sizes. What the kernel itself does cannot be checked,
        // which is why this backend runs only in a worker process.
        let event = unsafe {
            cl::enqueue_nd_range_kernel(
                queue,
                kernel,
                dims.into(),
                null(),
                global,
                local,
                0,
                null(),
            )
        };
        self.queued("clEnqueueNDRangeKernel", event)
    }

    /// Shows `visit` the bytes of each buffer once all queued work is done. On a CPU nothing is
    /// copied.
    pub fn map(
        &mut self,
        buffers: &[&Buffer],
        visit: impl FnOnce(Vec<&[u8]>),
    ) -> Result<(), Error> {
        let queue = self.queue.raw();
        let mut maps: Vec<(*mut c_void, *mut c_void, usize)> = Vec::with_capacity(buffers.len());
        let mapped = buffers.iter().try_for_each(|&&Buffer { ref object, len, .. }| {
            let (raw, mut at) = (object.raw(), null_mut());
            let event = if maps.iter().any(|map| map.0 == raw) {
                Err(CL_INVALID_VALUE)
            } else {
                // SAFETY: the span is the whole buffer.
                unsafe {
                    cl::enqueue_map_buffer(
                        queue,
                        raw,
                        CL_NON_BLOCKING,
                        memory::CL_MAP_READ,
                        0,
                        len,
                        &mut at,
                        0,
                        null(),
                    )
                }
            };
            maps.extend(event.is_ok().then_some((raw, at, len)));
            self.queued("clEnqueueMapBuffer", event)
        });
        let visited = mapped.and_then(|()| self.wait()).map(|()| {
            // SAFETY: the maps are complete and of distinct buffers, so these bytes are the host's
            // until they are unmapped. No other queue uses the buffers, and this one is idle.
            let bytes =
                |&(_, at, len): &(_, *mut c_void, _)| unsafe { from_raw_parts(at.cast(), len) };
            visit(maps.iter().map(bytes).collect());
        });
        visited.and(maps.into_iter().try_for_each(|(raw, at, _)| {
            // SAFETY: `at` came from mapping this buffer, and the slices are gone.
            let event = unsafe { cl::enqueue_unmap_mem_object(queue, raw, at, 0, null()) };
            self.queued("clEnqueueUnmapMemObject", event)
        }))
    }
}

/// Runs one work-item of `kernel` on a queue of its own. Its one argument is a buffer, which is
/// then read into `answers`.
pub(super) fn run_once(
    context: &Context,
    mut kernel: Kernel,
    answers: &mut [u8],
) -> Result<(), Failure> {
    let (mut commands, buffer) = (Commands::new(context)?, context.buffer(answers.len())?);
    kernel.set(0, Argument::Buffer(&buffer))?;
    commands.launch(&kernel, &Range { dims: 1, global: [1; 3], local: [1; 3] })?;
    Ok(commands.read(&buffer, 0, answers)?)
}
