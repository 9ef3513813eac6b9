//! What every OpenCL lane has: a queue, buffers and kernels, in a context that its worker shares.

use super::commands::Commands;
use super::compiler::{Compiler, PORTABLE_SYMBOL};
use super::errors::Error;
use super::objects::{self, Argument, Buffer, Context, Kernel};
use crate::compiles::User;
use crate::cpu::{self, available_host_memory, segfault};
use crate::lane::{Binding, Memory, Program, Programs, VariableCopy};
use crate::test_kernel::TestKernel;
use crate::{Code, Feature, Image, Offer};
use opencl3::device::{CL_DEVICE_LOCAL_MEM_SIZE, CL_DEVICE_MAX_WORK_ITEM_SIZES};
use opencl3::error_codes::{CL_INVALID_KERNEL, CL_INVALID_KERNEL_NAME, CL_INVALID_MEM_OBJECT};
use opencl3::kernel::*;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use tercet_core::{Failure, Limits, ParamKind, Range};

/// Drivers may align each work-group argument to the widest type, `long16`.
const LOCAL_ALIGNMENT: u64 = 128;

/// From this length on, a buffer is worth asking the system how much memory is left.
const LARGE: u64 = 1 << 20;

/// What the lanes of one worker share.
pub(super) struct Shared {
    pub compiler: Compiler,
    pub context: Context,
    pub offer: Offer,
    /// The first fatal failure. It ends the context, so every later call repeats it.
    pub fault: OnceLock<Failure>,
}

/// A lane's buffers.
#[derive(Default)]
pub(super) struct Buffers(HashMap<Memory, Buffer>);

impl Buffers {
    pub fn get(&self, memory: Memory) -> Result<&Buffer, Error> {
        self.0.get(&memory).ok_or(Error::of("finding a buffer")(CL_INVALID_MEM_OBJECT))
    }
}

pub(super) struct Stream {
    commands: Commands,
    buffers: Buffers,
    /// Each with its program, which the other lanes can share for as long as one holds it.
    kernels: HashMap<Program, (Kernel, Arc<objects::Program>)>,
    pub test_kernels: Vec<TestKernel>,
    names_given: usize,
    shared: Arc<Shared>,
}

impl Programs for Stream {
    fn compile(&mut self, code: &Code, user: User<'_>) -> Result<Image, Failure> {
        self.attempt(|this| this.shared.compiler.compile(&this.shared.context, code, user))
    }

    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure> {
        self.attempt(|this| {
            let program = this.shared.compiler.load(&this.shared.context, image)?;
            let mut kernel = program.kernel(&image.symbol).map_err(|error| match error.code {
                CL_INVALID_KERNEL_NAME => image.lacks_its_symbol(),
                _ => error.into(),
            })?;
            if let Some(signature) =
                image.signature.as_ref().filter(|_| image.symbol == PORTABLE_SYMBOL)
            {
                kernel.local_sizes =
                    kernel.param_count()?.saturating_sub(signature.params.len() as u32);
            }
            super::signature::confirm(&kernel, image)?;
            let limits = limits(&this.shared, &kernel, image)?;
            Ok((this.adopt(kernel, program), limits))
        })
    }

    fn unload(&mut self, program: Program) {
        self.kernels.remove(&program);
    }

    fn test_kernels(&self) -> Vec<TestKernel> {
        self.test_kernels.clone()
    }

    fn copy_variable(&mut self, copy: VariableCopy<'_>) -> Result<(), Failure> {
        self.attempt(|this| {
            let unknown = Error::of("finding a kernel")(CL_INVALID_KERNEL);
            let (_, program) = this.kernels.get(&copy.program).ok_or(unknown)?;
            let buffer = this.buffers.get(copy.memory)?;
            super::variables::copy(&mut this.commands, program, copy.variable, buffer, copy.way)
        })
    }
}

impl Stream {
    pub fn new(shared: Arc<Shared>) -> Result<Self, Failure> {
        let commands = Commands::new(&shared.context)?;
        Ok(Self {
            commands,
            buffers: Buffers::default(),
            kernels: HashMap::new(),
            test_kernels: Vec::new(),
            names_given: 0,
            shared,
        })
    }

    /// Every use of the driver goes through here, so that the first fault is the one reported.
    fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if let Some(fault) = self.shared.fault.get() {
            return Err(fault.clone());
        }
        work(self).map_err(|failure| {
            // A trap can surface on any later call, under a harmless code. Waiting tells.
            let earlier = self.commands.wait().err().map(Failure::from);
            match earlier.filter(|_| !failure.fatal).unwrap_or(failure) {
                failure if failure.fatal => self.shared.fault.get_or_init(|| failure).clone(),
                failure => failure,
            }
        })
    }

    pub fn enqueue<T>(
        &mut self,
        work: impl FnOnce(&mut Commands, &Buffers) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        self.attempt(|this| Ok(work(&mut this.commands, &this.buffers)?))
    }

    fn fresh_name(&mut self) -> usize {
        self.names_given += 1;
        self.names_given
    }

    pub fn adopt(&mut self, kernel: Kernel, program: Arc<objects::Program>) -> Program {
        let name = Program(self.fresh_name());
        self.kernels.insert(name, (kernel, program));
        name
    }

    /// Keeps the buffer that `make` gives for a length that the device can have.
    fn allocate_by(
        &mut self,
        len: u64,
        make: impl FnOnce(&Context, usize) -> Result<Buffer, Failure>,
    ) -> Result<Memory, Failure> {
        self.attempt(|this| {
            let mut most = this.shared.offer.memory;
            // The system promises memory that it lacks, and kills the worker when that is touched.
            if this.shared.offer.host_memory && len >= LARGE {
                most = most.min(available_host_memory());
            }
            let Some(len) = usize::try_from(len).ok().filter(|_| len <= most) else {
                let message = format!("a buffer of {len} bytes exceeds the {most} that there are");
                return Err(Failure::resources(message));
            };
            let memory = Memory(this.fresh_name());
            this.buffers.0.insert(memory, make(&this.shared.context, len)?);
            Ok(memory)
        })
    }

    pub fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        self.allocate_by(len, |context, len| Ok(context.buffer(len)?))
    }

    /// With `margin` bytes on each side, which is a multiple of a page.
    pub fn allocate_between(&mut self, len: u64, margin: u64) -> Result<Memory, Failure> {
        self.allocate_by(len, |context, len| Ok(context.buffer_between(len, margin as usize)?))
    }

    /// In the host's memory, far from all else.
    pub fn allocate_on_host(&mut self, len: u64) -> Result<Memory, Failure> {
        self.allocate_by(len, |context, _| Ok(context.buffer_in(cpu::Buffer::new(len, false)?)?))
    }

    /// Fills all that belongs to the buffer, but for its first `len` bytes.
    pub fn pad(&mut self, memory: Memory, len: u64, padding: u8) -> Result<(), Failure> {
        self.enqueue(|commands, all| {
            let buffer = all.get(memory)?;
            if let Some(parent) = &buffer.parent {
                commands.fill(parent, 0..parent.len - buffer.len, padding)?;
            }
            let after = len as usize..buffer.len;
            // NVIDIA's driver fills the wrong bytes where an offset needs more than 32 bits.
            match i32::try_from(after.end) {
                Ok(_) => commands.fill(buffer, after, padding),
                Err(_) => commands.write(buffer, after.start, &vec![padding; after.len()]),
            }
        })
    }

    /// `a` is not `b`.
    pub fn exchange(&mut self, [a, b]: [Memory; 2]) -> Result<(), Failure> {
        let [Some(a), Some(b)] = self.buffers.0.get_disjoint_mut([&a, &b]) else {
            return Err(Failure::invalid("the lane has no such buffer"));
        };
        std::mem::swap(a, b);
        Ok(())
    }

    pub fn free(&mut self, memory: Memory) {
        let buffer = self.buffers.0.remove(&memory);
        // The driver keeps only its own memory for as long as queued commands need it.
        if buffer.as_ref().is_some_and(|buffer| buffer.host.is_some())
            && self.enqueue(|commands, _| commands.wait()).is_err()
        {
            std::mem::forget(buffer);
        }
    }

    pub fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.enqueue(|commands, all| commands.write(all.get(memory)?, offset as usize, bytes))
    }

    pub fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.enqueue(|commands, all| commands.read(all.get(memory)?, offset as usize, bytes))
    }

    pub fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        self.attempt(|this| {
            let unknown = Error::of("finding a kernel")(CL_INVALID_KERNEL);
            let (kernel, _) = this.kernels.get_mut(&program).ok_or(unknown)?;
            for (at, arg) in (0..).zip(args) {
                let argument = match arg {
                    &Binding::Buffer { memory, operand, .. } => {
                        let buffer = this.buffers.get(memory)?;
                        if let Some(host) = &buffer.host {
                            segfault::note_binding(host.address(true), host.len(), operand);
                        }
                        Argument::Buffer(buffer)
                    }
                    Binding::Scalar(scalar) => Argument::Value(scalar.bytes()),
                    Binding::Struct(bytes) => Argument::Value(bytes),
                    Binding::Local(len) => Argument::Local(*len as usize),
                };
                kernel.set(at, argument)?;
            }
            let sizes = args.iter().filter_map(|arg| match arg {
                Binding::Local(len) => Some(len.to_ne_bytes()),
                _ => None,
            });
            for (at, size) in (args.len() as u32..).zip(sizes).take(kernel.local_sizes as usize) {
                kernel.set(at, Argument::Value(&size))?;
            }
            Ok(this.commands.launch(kernel, range)?)
        })
    }
}

impl Drop for Stream {
    /// A driver's threads must not be left running commands while the process exits.
    fn drop(&mut self) {
        let _ = self.enqueue(|commands, _| commands.wait());
    }
}

fn limits(shared: &Shared, kernel: &Kernel, image: &Image) -> Result<Limits, Error> {
    let Shared { context, offer, .. } = shared;
    let narrow = |size: usize| u32::try_from(size).unwrap_or(u32::MAX);
    let required = kernel.group_info(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?.value::<[usize; 3]>();
    let required_group = (required != [0; 3]).then(|| required.map(narrow));
    let params = image.signature.iter().flat_map(|signature| &signature.params);
    let padding = params.filter(|param| param.kind == ParamKind::Local).count() as u64;
    let taken = kernel.group_info(CL_KERNEL_LOCAL_MEM_SIZE)?.value::<u64>();
    let local_memory = context.device.info(CL_DEVICE_LOCAL_MEM_SIZE)?.value::<u64>();
    let group_size = kernel.group_info(CL_KERNEL_WORK_GROUP_SIZE)?.value();
    let has_sub_groups = offer.capabilities.features.contains(&Feature::SubGroups);
    let of_sub_groups = |name| {
        has_sub_groups.then(|| kernel.sub_group_info(name, group_size)).flatten().map_or(0, narrow)
    };
    Ok(Limits {
        group_size: narrow(group_size),
        sub_group_size: of_sub_groups(CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE),
        sub_groups: of_sub_groups(CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE),
        group_dims: context
            .device
            .info(CL_DEVICE_MAX_WORK_ITEM_SIZES)?
            .value::<[_; 3]>()
            .map(narrow),
        required_group,
        // OpenCL states no limit, but drivers count work-groups in 32 bits.
        groups: [i32::MAX as u64; 3],
        local_memory: local_memory.saturating_sub(taken).saturating_sub(padding * LOCAL_ALIGNMENT),
        ..Limits::NONE
    })
}
