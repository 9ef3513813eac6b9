//! Machine code that is loaded on a lane.

use super::device::Device;
use super::driver::{Handle, call, fetch};
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUfunction_attribute::*};
use std::ffi::CString;
use tercet_core::{Failure, Limits};

pub(super) struct Module(Handle<sys::CUmod_st>);

/// A kernel in a loaded module, as the address that the driver knows it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Function(usize);

impl Module {
    pub fn load(cubin: &[u8]) -> Result<Self, Failure> {
        // The driver takes no length, so it must not be left to read other formats.
        if !cubin.starts_with(b"\x7fELF") {
            return Err(Failure::unsupported("the image is not a cubin"));
        }
        // SAFETY: the image is NVRTC's own output, whose header gives its length.
        Ok(Self(Handle(unsafe { fetch!(cuModuleLoadData(cubin.as_ptr().cast())) }?)))
    }

    /// Finds a kernel, which also puts its code on the device.
    pub fn function(&self, symbol: &str) -> Result<Function, Failure> {
        let symbol = CString::new(symbol).map_err(|_| Failure::invalid("a symbol holds a NUL"))?;
        // SAFETY: the module is loaded, and the name ends in a NUL.
        let function = unsafe { fetch!(cuModuleGetFunction(self.0.0, symbol.as_ptr())) }?;
        Ok(Function(function.expose_provenance()))
    }

    /// # Safety
    /// Its functions may not be queued, in a graph, or used again.
    pub unsafe fn unload(self) {
        // SAFETY: the caller's promise. After a fault this fails, and the process's exit unloads.
        let _ = unsafe { call!(cuModuleUnload(self.0.0)) };
    }
}

impl Function {
    pub fn raw(self) -> sys::CUfunction {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    /// Lets launches use all that the device has, and says how much that is.
    pub fn prepare(self, device: Device) -> Result<Limits, Failure> {
        // SAFETY: the function is loaded, and the calls take and give plain numbers.
        let own = |attribute| unsafe { fetch!(cuFuncGetAttribute(attribute, self.raw())) };
        let shared = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let shared = shared.max(device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?);
        let dynamic = shared.saturating_sub(own(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)? as u32);
        let stack = own(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)? as usize;
        // SAFETY: as above.
        unsafe {
            let most_dynamic = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            call!(cuFuncSetAttribute(self.raw(), most_dynamic, dynamic as i32))?;
            // Otherwise the first launch grows the stacks, and waits for every lane to do so.
            if stack > fetch!(cuCtxGetLimit(sys::CUlimit::CU_LIMIT_STACK_SIZE))? {
                call!(cuCtxSetLimit(sys::CUlimit::CU_LIMIT_STACK_SIZE, stack))?;
            }
        }
        let three = |[x, y, z]: [_; 3]| {
            Ok::<_, Failure>([device.attribute(x)?, device.attribute(y)?, device.attribute(z)?])
        };
        Ok(Limits {
            group_size: own(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as u32,
            group_dims: three([
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            ])?,
            required_group: None,
            groups: three([
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
            ])?
            .map(u64::from),
            local_memory: dynamic.into(),
        })
    }
}
