//! Owned OpenCL objects, on the raw calls that opencl3 re-exports. Its own wrappers panic when a
//! release fails, and after a fault every release may.

use super::errors::Error;
use crate::cpu;
use bytemuck::Pod;
use opencl3::context::context;
use opencl3::error_codes::CL_INVALID_BINARY;
use opencl3::platform::platform;
use opencl3::{device, kernel, memory, program};
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use tercet_core::Failure;

type Release = unsafe fn(*mut c_void) -> Result<(), i32>;

/// One reference to an object of the driver's.
pub(super) struct Owned {
    raw: *mut c_void,
    release: Release,
}

// SAFETY: every OpenCL call is thread-safe but clSetKernelArg, for which `Kernel` asks `&mut`.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}

impl Owned {
    /// # Safety
    /// The caller gives up a reference to `raw`, and `release` is the call for its type.
    pub unsafe fn new(raw: *mut c_void, release: Release) -> Self {
        Self { raw, release }
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the one reference that `new` was given. A release fails only after some
        // other call has, and that first failure is the one to report.
        let _ = unsafe { (self.release)(self.raw) };
    }
}

/// The answer to a query.
pub(super) struct Info(Vec<u8>);

impl Info {
    pub fn new(call: &'static str, answer: Result<Vec<u8>, i32>) -> Result<Self, Error> {
        answer.map(Self).map_err(Error::of(call))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').trim().into()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Zeros if the driver's answer is too short.
    pub fn value<T: Pod>(&self) -> T {
        self.0.get(..size_of::<T>()).map_or(T::zeroed(), bytemuck::pod_read_unaligned)
    }
}

/// A platform, which lives as long as the process.
#[derive(Clone, Copy)]
pub(super) struct Platform(*mut c_void);

impl Platform {
    pub fn all() -> Result<Vec<Self>, i32> {
        Ok(platform::get_platform_ids()?.into_iter().map(Self).collect())
    }

    pub fn info(self, name: u32) -> Result<Info, Error> {
        Info::new("clGetPlatformInfo", platform::get_platform_data(self.0, name))
    }

    pub fn devices(self) -> Result<Vec<Device>, Error> {
        let ids = device::get_device_ids(self.0, device::CL_DEVICE_TYPE_ALL);
        Ok(ids.map_err(Error::of("clGetDeviceIDs"))?.into_iter().map(Device).collect())
    }
}

/// A root device, which lives as long as the process.
#[derive(Clone, Copy)]
pub(super) struct Device(*mut c_void);

// SAFETY: the pointer is only a name to give to the driver, whose calls on devices are thread-safe.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Device {
    pub fn info(self, name: u32) -> Result<Info, Error> {
        Info::new("clGetDeviceInfo", device::get_device_data(self.0, name))
    }

    pub fn raw(self) -> *mut c_void {
        self.0
    }
}

/// A context with one device.
pub(super) struct Context {
    pub object: Owned,
    pub device: Device,
}

impl Context {
    pub fn new(device: Device) -> Result<Self, Error> {
        let raw = context::create_context(&[device.0], null(), None, null_mut());
        let raw = raw.map_err(Error::of("clCreateContext"))?;
        // SAFETY: the context is new.
        Ok(Self { object: unsafe { Owned::new(raw, context::release_context) }, device })
    }

    pub fn buffer(&self, len: usize) -> Result<Buffer, Failure> {
        // SAFETY: there is no host pointer.
        unsafe { self.create_buffer(0, len, null_mut()) }
    }

    /// A buffer that uses `memory`, padding included.
    pub fn host_buffer(&self, memory: cpu::Buffer) -> Result<Buffer, Failure> {
        let (start, len) = (memory.address(true).cast(), memory.padded_len());
        // SAFETY: the result keeps the memory, and releases its object first.
        let buffer = unsafe { self.create_buffer(memory::CL_MEM_USE_HOST_PTR, len, start) }?;
        Ok(Buffer { host: Some(memory), ..buffer })
    }

    /// A buffer that starts `margin` bytes into another, and has as many more after `len`.
    pub fn padded_buffer(&self, len: usize, margin: usize) -> Result<Buffer, Failure> {
        let whole = self.buffer(len.saturating_add(2 * margin))?;
        let (region, kind) = ([margin, len + margin], memory::CL_BUFFER_CREATE_TYPE_REGION);
        // SAFETY: a region is an origin and a size, and the sub-buffer is new.
        let object = unsafe {
            let raw = memory::create_sub_buffer(whole.object.raw, 0, kind, region.as_ptr().cast());
            Owned::new(raw.map_err(Error::of("clCreateSubBuffer"))?, memory::release_mem_object)
        };
        Ok(Buffer { object, len: len + margin, parent: Some(Box::new(whole)), host: None })
    }

    /// # Safety
    /// `host` must suit `flags`, and outlive the buffer.
    unsafe fn create_buffer(
        &self,
        flags: u64,
        len: usize,
        host: *mut c_void,
    ) -> Result<Buffer, Failure> {
        // SAFETY: as required, and the buffer is new.
        let object = unsafe {
            let raw = memory::create_buffer(
                self.object.raw,
                memory::CL_MEM_READ_WRITE | flags,
                len,
                host,
            );
            Owned::new(raw.map_err(|code| self.refusal(len, code))?, memory::release_mem_object)
        };
        Ok(Buffer { object, len, parent: None, host: None })
    }

    /// Why there is no buffer of `len` bytes. NVIDIA's driver grants more than its stated largest
    /// allocation, so that limit is not checked beforehand.
    fn refusal(&self, len: usize, code: i32) -> Failure {
        let failure = Failure::from(Error::of("clCreateBuffer")(code));
        let largest = self.device.info(device::CL_DEVICE_MAX_MEM_ALLOC_SIZE);
        match largest.map(|info| info.value::<u64>()) {
            Ok(largest) if len as u64 > largest && !failure.fatal => Failure::resources(format!(
                "a buffer of {len} bytes, with its padding, exceeds the OpenCL driver's largest \
                 allocation of {largest} bytes (CL_DEVICE_MAX_MEM_ALLOC_SIZE); split the array, or \
                 use another backend"
            )),
            _ => failure,
        }
    }

    pub fn source(&self, text: &str) -> Result<Program, Error> {
        let raw = program::create_program_with_source(self.object.raw, &[text]);
        Ok(self.program(raw.map_err(Error::of("clCreateProgramWithSource"))?))
    }

    pub fn binary(&self, bytes: &[u8]) -> Result<Program, Error> {
        // SAFETY: the device is the context's, and the driver copies the bytes.
        let raw = unsafe {
            program::create_program_with_binary(self.object.raw, &[self.device.0], &[bytes])
        };
        Ok(self.program(raw.map_err(Error::of("clCreateProgramWithBinary"))?))
    }

    pub fn il(&self, bytes: &[u8]) -> Result<Program, Error> {
        let raw = program::create_program_with_il(self.object.raw, bytes);
        Ok(self.program(raw.map_err(Error::of("clCreateProgramWithIL"))?))
    }

    fn program(&self, raw: *mut c_void) -> Program {
        // SAFETY: every caller has just made the program.
        let object = unsafe { Owned::new(raw, program::release_program) };
        Program { object, device: self.device }
    }
}

pub(super) struct Buffer {
    pub object: Owned,
    pub len: usize,
    /// For a padded buffer, the whole allocation, of which this is the end.
    pub parent: Option<Box<Buffer>>,
    /// The memory, if Tercet supplied it. No queued command may use it when it is dropped.
    pub host: Option<cpu::Buffer>,
}

pub(super) struct Program {
    object: Owned,
    device: Device,
}

impl Program {
    pub fn build(&self, options: &CStr) -> Result<(), Error> {
        program::build_program(self.object.raw, &[self.device.0], options, None, null_mut())
            .map_err(Error::of("clBuildProgram"))
    }

    pub fn log(&self) -> Result<String, Error> {
        let name = program::CL_PROGRAM_BUILD_LOG;
        let log = program::get_program_build_data(self.object.raw, self.device.0, name);
        Ok(Info::new("clGetProgramBuildInfo", log)?.text())
    }

    pub fn kernel_names(&self) -> Result<String, Error> {
        let names = program::get_program_data(self.object.raw, program::CL_PROGRAM_KERNEL_NAMES);
        Ok(Info::new("clGetProgramInfo", names)?.text())
    }

    pub fn binary(&self) -> Result<Vec<u8>, Error> {
        program::get_program_info(self.object.raw, program::CL_PROGRAM_BINARIES)
            .and_then(|info| Vec::<Vec<u8>>::from(info).pop().ok_or(CL_INVALID_BINARY))
            .map_err(Error::of("clGetProgramInfo"))
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        let name = std::ffi::CString::new(name).unwrap_or_default();
        let raw = kernel::create_kernel(self.object.raw, &name);
        let raw = raw.map_err(Error::of("clCreateKernel"))?;
        // SAFETY: the kernel is new. It keeps its program alive.
        let object = unsafe { Owned::new(raw, kernel::release_kernel) };
        Ok(Kernel { object, device: self.device, local_sizes: 0 })
    }
}

/// One argument, as the driver takes it.
pub(super) enum Argument<'a> {
    Buffer(&'a Buffer),
    Value(&'a [u8]),
    Local(usize),
}

pub(super) struct Kernel {
    pub object: Owned,
    device: Device,
    /// How many parameters follow the user's own: none, or the size of each `__local` one.
    pub local_sizes: u32,
}

impl Kernel {
    pub fn param_count(&self) -> Result<u32, Error> {
        let count = kernel::get_kernel_data(self.object.raw, kernel::CL_KERNEL_NUM_ARGS);
        Ok(Info::new("clGetKernelInfo", count)?.value())
    }

    pub fn param_info(&self, at: u32, name: u32) -> Result<Info, Error> {
        Info::new("clGetKernelArgInfo", kernel::get_kernel_arg_data(self.object.raw, at, name))
    }

    pub fn group_info(&self, name: u32) -> Result<Info, Error> {
        let answer = kernel::get_kernel_work_group_data(self.object.raw, self.device.0, name);
        Info::new("clGetKernelWorkGroupInfo", answer)
    }

    /// Asks about sub-groups, for a work-group of `size` in one dimension.
    pub fn sub_group_info(&self, name: u32, size: usize) -> Option<usize> {
        let (len, size) = (size_of::<usize>(), (&raw const size).cast());
        match kernel::get_kernel_sub_group_info(self.object.raw, self.device.0, name, len, size) {
            Ok(answer) => Some(answer.into()),
            Err(_) => None,
        }
    }

    /// `argument` must be of the parameter's kind.
    pub fn set(&mut self, at: u32, argument: Argument<'_>) -> Result<(), Error> {
        let (size, value) = match argument {
            Argument::Buffer(buffer) => {
                (size_of::<*mut c_void>(), (&raw const buffer.object.raw).cast())
            }
            Argument::Value(bytes) => (bytes.len(), bytes.as_ptr().cast()),
            // The driver refuses a size of 0.
            Argument::Local(len) => (len.max(1), null()),
        };
        // SAFETY: the driver copies `size` bytes at once. It would take a value for a handle if
        // the parameter were a buffer, but arguments are checked against the signature before.
        unsafe { kernel::set_kernel_arg(self.object.raw, at, size, value) }
            .map_err(Error::of("clSetKernelArg"))
    }
}
