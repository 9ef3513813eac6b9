//! What every OpenCL lane has: a queue, buffers and kernels, in a context that its worker shares.

use super::commands::Commands;
use super::compiler::Compiler;
use super::errors::Error;
use super::floats::Floats;
use super::objects::{self, Argument, Buffer, Context, Kernel};
use super::{limits, signature, variables};
use crate::compile::CompileFor;
use crate::cpu::{self, segfault};
use crate::host::available_host_memory;
use crate::kernel::checks::{KernelChecks, QueuedChecks, Record};
use crate::kernel::portable::PORTABLE_SYMBOL;
use crate::lane::{Binding, Memory, Program, Programs, TestKernel, VariableCopy};
use crate::offload::LenOf;
use crate::{Code, Image, Offer, Prebuilt};
use opencl3::error_codes::{CL_INVALID_KERNEL, CL_INVALID_KERNEL_NAME, CL_INVALID_MEM_OBJECT};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use tercet_core::{Failure, Limits, Range};

/// From this length on, the host's free memory is checked before a buffer is allocated in it.
const MIN_CHECKED_LEN: u64 = 1 << 20;

/// What the lanes of one worker share.
pub(super) struct SharedContext {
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

struct LoadedKernel {
    kernel: Kernel,
    /// A portable kernel's variant for the launches that pass its proof.
    proved: Option<Kernel>,
    checks: Option<KernelChecks>,
    /// Other lanes can share it while any lane holds it.
    program: Arc<objects::Program>,
}

pub(super) struct Resources {
    commands: Commands,
    buffers: Buffers,
    kernels: HashMap<Program, LoadedKernel>,
    /// Where a portable kernel reports a check that fails.
    record: Buffer,
    queued_checks: QueuedChecks,
    pub test_kernels: Vec<TestKernel>,
    last_handle: usize,
    shared: Arc<SharedContext>,
}

impl Programs for Resources {
    fn compile(&mut self, code: &Code, consumer: CompileFor<'_>) -> Result<Image, Failure> {
        self.guarded(|this| this.shared.compiler.compile(&this.shared.context, code, consumer))
    }

    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure> {
        self.guarded(|this| {
            let program = this.shared.compiler.load(&this.shared.context, image)?;
            let variant = |symbol: &str| {
                let mut kernel = program.kernel(symbol).map_err(|error| match error.code {
                    CL_INVALID_KERNEL_NAME => image.lacks_its_symbol(),
                    _ => error.into(),
                })?;
                if let Some(signature) =
                    image.signature.as_ref().filter(|_| image.symbol == PORTABLE_SYMBOL)
                {
                    let others = signature.params.len() + image.check_parameters();
                    kernel.local_sizes = kernel.param_count()?.saturating_sub(others as u32);
                }
                signature::confirm(&kernel, image)?;
                let limits = limits::of(&this.shared.context, &this.shared.offer, &kernel, image)?;
                Ok::<_, Failure>((kernel, limits))
            };
            let (kernel, limits) = variant(&image.symbol)?;
            let (proved, of_proved) =
                image.proved_symbol().as_deref().map(variant).transpose()?.unzip();
            let limits = of_proved.iter().fold(limits, Limits::narrowed_to);
            let loaded = LoadedKernel { kernel, proved, checks: KernelChecks::of(image), program };
            let required_group = limits.required_group.or(image.launch.required_group);
            Ok((this.add_loaded(loaded), Limits { required_group, ..limits }))
        })
    }

    fn unload(&mut self, program: Program) {
        self.kernels.remove(&program);
    }

    fn check_image(&self, prebuilt: &Prebuilt) -> Result<(), Failure> {
        Ok(Floats::of(self.shared.context.device).check_image(prebuilt)?)
    }

    fn test_kernels(&self) -> Vec<TestKernel> {
        self.test_kernels.clone()
    }

    fn copy_variable(&mut self, copy: VariableCopy<'_>) -> Result<(), Failure> {
        self.guarded(|this| {
            let unknown = Error::of("finding a kernel")(CL_INVALID_KERNEL);
            let LoadedKernel { program, .. } = this.kernels.get(&copy.program).ok_or(unknown)?;
            let buffer = this.buffers.get(copy.memory)?;
            variables::copy(&mut this.commands, program, copy.variable, buffer, copy.way)
        })
    }
}

impl Resources {
    pub fn new(shared: Arc<SharedContext>) -> Result<Self, Failure> {
        let mut commands = Commands::new(&shared.context)?;
        let record = shared.context.buffer(size_of::<Record>())?;
        commands.write(&record, 0, &Record::default())?;
        Ok(Self {
            commands,
            buffers: Buffers::default(),
            kernels: HashMap::new(),
            record,
            queued_checks: QueuedChecks::default(),
            test_kernels: Vec::new(),
            last_handle: 0,
            shared,
        })
    }

    /// Every use of the driver goes through here, so that the first fault is the one reported.
    fn guarded<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if let Some(fault) = self.shared.fault.get() {
            return Err(fault.clone());
        }
        work(self).map_err(|failure| {
            // A trap can surface on any later call, under a harmless code. Waiting reveals it.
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
        self.guarded(|this| Ok(work(&mut this.commands, &this.buffers)?))
    }

    fn next_handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle
    }

    /// Adds a kernel to the lane, and returns its handle.
    pub fn add_kernel(&mut self, kernel: Kernel, program: Arc<objects::Program>) -> Program {
        self.add_loaded(LoadedKernel { kernel, proved: None, checks: None, program })
    }

    fn add_loaded(&mut self, kernel: LoadedKernel) -> Program {
        let handle = Program(self.next_handle());
        self.kernels.insert(handle, kernel);
        handle
    }

    /// Checks that the device can hold `len` bytes, and adds the buffer that `make` creates.
    fn allocate_with(
        &mut self,
        len: u64,
        make: impl FnOnce(&Context, usize) -> Result<Buffer, Failure>,
    ) -> Result<Memory, Failure> {
        self.guarded(|this| {
            let mut most = this.shared.offer.memory;
            // The system promises memory that it lacks, and kills the worker when that is touched.
            if this.shared.offer.host_memory && len >= MIN_CHECKED_LEN {
                most = most.min(available_host_memory());
            }
            let Some(len) = usize::try_from(len).ok().filter(|_| len <= most) else {
                let message = format!("a buffer of {len} bytes exceeds the {most} bytes available");
                return Err(Failure::resources(message));
            };
            let memory = Memory(this.next_handle());
            this.buffers.0.insert(memory, make(&this.shared.context, len)?);
            Ok(memory)
        })
    }

    pub fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        self.allocate_with(len, |context, len| context.buffer(len))
    }

    /// Allocates with `margin` bytes of padding on each side, which is a multiple of a page.
    pub fn allocate_padded(&mut self, len: u64, margin: u64) -> Result<Memory, Failure> {
        self.allocate_with(len, |context, len| context.padded_buffer(len, margin as usize))
    }

    /// Allocates in the host's memory, far from everything else.
    pub fn allocate_on_host(&mut self, len: u64) -> Result<Memory, Failure> {
        self.allocate_with(len, |context, _| context.host_buffer(cpu::Buffer::new(len, false)?))
    }

    /// Fills the padding: all of the allocation except the `len` bytes of data.
    pub fn pad(&mut self, memory: Memory, len: u64, padding: u8) -> Result<(), Failure> {
        self.enqueue(|commands, buffers| {
            let buffer = buffers.get(memory)?;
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

    /// The host memory of `memory`, and of another buffer, once all queued work is done.
    pub fn host_memory(
        &mut self,
        memory: Memory,
        other: Option<Memory>,
    ) -> Result<(&mut cpu::Buffer, Option<&cpu::Buffer>), Failure> {
        self.enqueue(|commands, _| if commands.is_idle() { Ok(()) } else { commands.wait() })?;
        let found = match other {
            None => self.buffers.0.get_mut(&memory).and_then(|it| Some((it.host.as_mut()?, None))),
            Some(other) if other == memory => None,
            Some(other) => match self.buffers.0.get_disjoint_mut([&memory, &other]) {
                [Some(own), Some(other)] => own.host.as_mut().zip(other.host.as_ref().map(Some)),
                _ => None,
            },
        };
        found.ok_or_else(|| Failure::invalid("the lane has no such buffer in the host's memory"))
    }

    /// Swaps the allocations behind two handles, which must differ.
    pub fn swap(&mut self, [a, b]: [Memory; 2]) -> Result<(), Failure> {
        let [Some(a), Some(b)] = self.buffers.0.get_disjoint_mut([&a, &b]) else {
            return Err(Failure::invalid("the lane has no such buffer"));
        };
        std::mem::swap(a, b);
        Ok(())
    }

    pub fn free(&mut self, memory: Memory) {
        let buffer = self.buffers.0.remove(&memory);
        // The driver keeps its own memory alive for queued commands, but not memory that Tercet
        // supplied. That is leaked if the commands cannot be waited for.
        if buffer.as_ref().is_some_and(|buffer| buffer.host.is_some())
            && self.enqueue(|commands, _| commands.wait()).is_err()
        {
            std::mem::forget(buffer);
        }
    }

    pub fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.enqueue(|commands, buffers| {
            commands.write(buffers.get(memory)?, offset as usize, bytes)
        })
    }

    pub fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.enqueue(|commands, buffers| {
            commands.read(buffers.get(memory)?, offset as usize, bytes)
        })
    }

    pub fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
        len_of: LenOf<'_>,
    ) -> Result<(), Failure> {
        self.guarded(|this| {
            let unknown = Error::of("finding a kernel")(CL_INVALID_KERNEL);
            let LoadedKernel { kernel, proved, checks, .. } =
                this.kernels.get_mut(&program).ok_or(unknown)?;
            let checked =
                checks.as_mut().map(|checks| checks.plan(range, args, len_of)).transpose()?;
            let is_proved = checked.as_ref().is_some_and(|launch| launch.is_proved);
            let kernel = proved.as_mut().filter(|_| is_proved).unwrap_or(kernel);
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
            if let Some((checks, launch)) = checks.as_ref().zip(checked) {
                let number = this.queued_checks.add(checks, &launch, args).to_ne_bytes();
                let sizes =
                    launch.sizes.iter().map(|size| Argument::Value(bytemuck::bytes_of(size)));
                let further =
                    sizes.chain([Argument::Value(&number), Argument::Buffer(&this.record)]);
                for (at, argument) in (args.len() as u32 + kernel.local_sizes..).zip(further) {
                    kernel.set(at, argument)?;
                }
            }
            Ok(this.commands.launch(kernel, range)?)
        })
    }

    /// Reports a portable kernel's check that has failed. That is fatal, since the kernel ran on,
    /// and may have written to an input.
    pub fn judge_checks(&mut self) -> Result<(), Failure> {
        if !self.queued_checks.can_fault() {
            return Ok(());
        }
        let mut record = Record::default();
        self.guarded(|this| Ok(this.commands.read(&this.record, 0, &mut record)?))?;
        self.queued_checks.judge(record).or_else(|failure| {
            self.guarded(|this| Ok(this.commands.write(&this.record, 0, &Record::default())?))?;
            Err(Failure { fatal: true, ..failure })
        })
    }
}

impl Drop for Resources {
    /// A driver's threads must not be left running commands while the process exits.
    fn drop(&mut self) {
        let _ = self.enqueue(|commands, _| commands.wait());
    }
}
