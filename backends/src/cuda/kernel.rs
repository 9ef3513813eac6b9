//! Machine code that is loaded on a lane.

use super::device::Device;
use super::driver::{Error, Handle, INVALID_VALUE, NOT_FOUND, call, fetch};
use super::modules::{CodeId, Modules};
use super::occupancy;
use crate::capability::Unsupported;
use crate::kernel::checks::KernelChecks;
use crate::{Format, Image};
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUfunction_attribute::*};
use std::ffi::CString;
use std::sync::Arc;
use tercet_core::{Failure, Limits, ParamKind, Type, Variable};
use tercet_lang::launch::LOCAL_ALIGNMENT;
use tercet_voter::Digest;

pub(super) struct Module(Handle<sys::CUmod_st>);

/// A kernel in a loaded module, as the address that the driver knows it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Function(usize);

/// An image on one of a lane's queues.
pub(super) struct LoadedKernel {
    pub code: CodeId,
    pub module: Arc<Module>,
    pub function: Function,
    /// A portable kernel's variant for the launches that pass its proof.
    pub proved: Option<Function>,
    pub checks: Option<KernelChecks>,
    pub cooperative: bool,
}

impl LoadedKernel {
    pub fn plain(code: CodeId, module: Arc<Module>, function: Function) -> Self {
        Self { code, module, function, proved: None, checks: None, cooperative: false }
    }

    /// Loads an image beside the queue's `others`, and gives its limits on this many
    /// multiprocessors.
    pub fn load<'a>(
        image: &Image,
        (modules, mut others): (&Modules, impl Iterator<Item = &'a Self>),
        device: Device,
        multiprocessors: u32,
    ) -> Result<(Self, Limits), Failure> {
        let code = (Digest::of(&image.bytes), image.symbol.clone());
        // Each queue needs its own variables. One that loads its code again suspects that copy.
        let variables = image.signature.as_ref().and_then(|it| it.variables.as_ref());
        let may_share = variables.is_some_and(Vec::is_empty) && !others.any(|it| it.code == code);
        let (module, ((function, limits), (proved, of_proved))) =
            modules.load((&code, &image.bytes), may_share, |module| {
                let variant = |symbol: &str| {
                    let function = module.entry(image, symbol)?;
                    Ok::<_, Failure>((function, function.prepare(device, multiprocessors)?))
                };
                let checked = variant(&image.symbol)?;
                Ok((checked, image.proved_symbol().as_deref().map(variant).transpose()?.unzip()))
            })?;
        let (cooperative, required_group) = (image.cooperative, image.launch.required_group);
        let limits = of_proved.iter().fold(limits, Limits::narrowed_to);
        let kernel =
            Self { code, module, function, proved, checks: KernelChecks::of(image), cooperative };
        // A portable kernel's `__local` arguments are each aligned, within one block of memory.
        let params = image.signature.iter().flat_map(|signature| &signature.params);
        let locals = params.filter(|it| it.kind == ParamKind::Local && kernel.checks.is_some());
        let gaps = locals.skip(1).count() as u64 * u64::from(LOCAL_ALIGNMENT);
        let local_memory = limits.local_memory.saturating_sub(gaps);
        Ok((kernel, Limits { cooperative, required_group, local_memory, ..limits }))
    }
}

impl Module {
    /// Loads a cubin or PTX.
    pub fn load(image: &[u8]) -> Result<Self, Failure> {
        // The driver takes no length, so the image is first checked to be complete.
        let ptx = match [Format::Cubin, Format::Ptx].map(|it| it.architecture_of(image).is_ok()) {
            [true, _] => None,
            [_, true] => Some([image, &[0]].concat()),
            _ => {
                return Err(
                    Unsupported::Refused("it is neither a whole cubin nor PTX".into()).into()
                );
            }
        };
        let start = ptx.as_deref().unwrap_or(image).as_ptr();
        // SAFETY: the cubin has every part that its header lists, and the PTX ends in a NUL.
        Ok(Self(Handle(unsafe { fetch!(cuModuleLoadData(start.cast())) }?)))
    }

    /// Finds a variant of an image's kernel, and checks its signature.
    fn entry(&self, image: &Image, symbol: &str) -> Result<Function, Failure> {
        let function = self.function(symbol).map_err(|error| match error.code {
            NOT_FOUND => image.lacks_its_symbol(),
            _ => error.into(),
        })?;
        if let Some(sizes) = function.parameter_sizes() {
            image.confirm_signature(false, sizes.len(), |at, declared| {
                let expected = match declared {
                    ParamKind::Value(Type::Number(element)) => element.size(),
                    ParamKind::Value(Type::Record(size) | Type::Vector { size, .. }) => size,
                    _ => size_of::<sys::CUdeviceptr>() as u32,
                };
                let size = sizes.get(at).filter(|size| **size != expected as usize)?;
                Some(format!("{size} bytes long"))
            })?;
        }
        Ok(function)
    }

    /// Finds a kernel, which also puts its code on the device.
    pub fn function(&self, symbol: &str) -> Result<Function, Error> {
        let symbol = CString::new(symbol).unwrap_or_default();
        // SAFETY: the module is loaded, and the name ends in a NUL.
        let function = unsafe { fetch!(cuModuleGetFunction(self.0.0, symbol.as_ptr())) }?;
        Ok(Function(function.expose_provenance()))
    }

    /// Where a variable is, if the module has it with that size.
    pub fn address(&self, variable: &Variable) -> Result<sys::CUdeviceptr, Failure> {
        let symbol = CString::new(&*variable.symbol).unwrap_or_default();
        let (mut address, mut size) = (0, 0);
        // SAFETY: the module is loaded, the name ends in a NUL, and the call writes two numbers.
        let found = unsafe {
            call!(cuModuleGetGlobal_v2(&raw mut address, &raw mut size, self.0.0, symbol.as_ptr()))
        };
        let Variable { param, size: expected, .. } = variable;
        match found {
            Err(error) if error.code != NOT_FOUND => Err(error.into()),
            Ok(()) if size as u64 == *expected => Ok(address),
            _ => Err(Failure::invalid(format!("the code has no {param} of {expected} bytes"))),
        }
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

    /// `None` before CUDA 12.4, whose driver cannot be asked.
    fn parameter_sizes(self) -> Option<Vec<usize>> {
        let mut sizes = Vec::new();
        loop {
            let (at, mut offset, mut size) = (sizes.len(), 0, 0);
            // SAFETY: the function is loaded, and the call writes two numbers.
            match unsafe {
                call!(cuFuncGetParamInfo(self.raw(), at, &raw mut offset, &raw mut size))
            } {
                Ok(()) => sizes.push(size),
                Err(error) => return (error.code == INVALID_VALUE).then_some(sizes),
            }
        }
    }

    /// Raises the kernel's shared memory and stack to what launches may need, and returns its
    /// limits on this many multiprocessors.
    pub fn prepare(self, device: Device, multiprocessors: u32) -> Result<Limits, Failure> {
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
        let group_size = own(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as u32;
        let warp = device.attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
        let limits = Limits {
            group_size,
            sub_group_size: warp,
            sub_groups: group_size.div_ceil(warp.max(1)),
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
            ..Limits::NONE
        };
        // SAFETY: the function is loaded.
        let ceilings = unsafe { occupancy::ceilings(self.raw(), &limits, multiprocessors) }?;
        Ok(Limits { ceilings, ..limits })
    }
}
