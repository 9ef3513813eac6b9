//! A portable kernel as a shared library: building, loading and running it.

use super::compiler::{self, Compiler};
use super::statics::Statics;
use crate::capability::Unsupported;
use crate::compile::{Compilation, CompileChecker, CompileFor};
use crate::cpu::buffer_table::BufferTable;
use crate::cpu::cores::Cores;
use crate::cpu::floats::with_strict_floats;
use crate::cpu::kernel::CpuKernel;
use crate::cpu::processor;
use crate::host::HostLimit;
use crate::kernel::checks::{CheckedLaunch, KernelChecks, Record};
use crate::kernel::portable;
use crate::lane::Binding;
use crate::{Code, ExportedFunctions, Image, Language, WorkerSpec};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rayon::prelude::*;
use rustix::fs::{MemfdFlags, memfd_create};
use smallvec::SmallVec;
use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::time::Instant;
use tercet_core::{Failure, Limits, Range};
use tercet_lang::Target;
use tercet_lang::launch::OWN_ITEMS;
use tercet_voter::Digest;

/// A launch that one core ends sooner than this is not worth waking others for.
const MIN_PARALLEL_SECONDS: f64 = 100e-6;
/// What a work-item is taken to cost until a launch has been timed.
const FIRST_GUESS_SECONDS: f64 = 10e-9;
/// Several tasks for each thread even out work-items of unequal cost.
const TASKS_PER_THREAD: u64 = 8;

/// Libraries are loaded from files in memory, by their descriptors.
const DESCRIPTOR_FOLDER: &str = "/proc/self/fd/";

/// A variant of the kernel, as [`Target::C`] describes it.
type Entry = unsafe extern "C" fn(*const usize, *const [[u64; 3]; 3], u64, u64);

/// The function behind [`CpuKernel::own_item_size`]. An image may lack it.
type OwnItemSize = unsafe extern "C" fn(usize) -> usize;

pub(super) struct SharedObject {
    pub entry: Entry,
    /// The proved variant, or else `entry` again.
    proved: Entry,
    checks: Option<KernelChecks>,
    /// The launch that was last prepared.
    launch: CheckedLaunch,
    /// The code runs whole work-groups, and counts the first dimension in an `int`.
    runs_groups: bool,
    own_item_size: Option<OwnItemSize>,
    /// As measured in the last launch. It decides whether the next one uses several threads.
    seconds_per_item: f64,
    statics: Option<Statics>,
    /// The loader knows a library by its path, so the descriptor in that path must stay taken
    /// until the library is closed. A tuple's fields drop in order.
    _loaded: (Library, File),
}

impl SharedObject {
    /// Translates `code` to C, which `build` turns into a library.
    pub fn compile_with(
        code: &Code,
        build: impl FnOnce(&str) -> Result<Vec<u8>, Failure>,
    ) -> Result<Image, Failure> {
        if code.language != Language::Portable {
            return Err(Unsupported::Language(code.language).into());
        }
        // With a symbol of its own, no image can be mistaken for another.
        let symbol = format!("tercet_{:.32}", code.digest());
        let translation = portable::translate(code, Target::C, &symbol)?;
        let (signature, launch) = (Some(translation.signature), translation.launch);
        Ok(Image {
            symbol,
            signature,
            launch,
            may_discard_const: translation.may_discard_const,
            bytes: build(&translation.text)?,
            ..Image::default()
        })
    }

    pub fn open(image: &Image) -> Result<Self, Box<dyn Error>> {
        let mut file = File::from(memfd_create("tercet-kernel", MemfdFlags::CLOEXEC)?);
        file.write_all(&image.bytes)?;
        let path = format!("{DESCRIPTOR_FOLDER}{}", file.as_raw_fd());
        // SAFETY: an image comes from `compile`, and then runs nothing when it is loaded, or from a
        // user who vouches for it as for any kernel. Its symbols have the types that
        // `Target::C` describes.
        let (entry, proved, own_item_size, library) = unsafe {
            let library = Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL)?;
            let entry = |symbol: &str| library.get::<Entry>(symbol.as_bytes()).map(|entry| *entry);
            let proved = image.proved_symbol().as_deref().map(entry).transpose()?;
            let own = library.get::<OwnItemSize>(format!("{OWN_ITEMS}{}", image.symbol).as_bytes());
            (entry(&image.symbol)?, proved, own.ok().map(|own| *own), library)
        };
        Ok(Self {
            entry,
            proved: proved.unwrap_or(entry),
            checks: KernelChecks::of(image),
            launch: CheckedLaunch::default(),
            runs_groups: image.launch.group_limits.is_some(),
            own_item_size,
            seconds_per_item: FIRST_GUESS_SECONDS,
            statics: Statics::find(&image.bytes, entry as *const _, DESCRIPTOR_FOLDER),
            _loaded: (library, file),
        })
    }
}

impl CpuKernel for SharedObject {
    fn compile(code: &Code, consumer: CompileFor<'_>, spec: &WorkerSpec) -> Result<Image, Failure> {
        let compiler = Compiler::system();
        let setting =
            (&compiler.0, &spec.offer.compiler, compiler::FLAGS, code.fast, processor::cpuinfo());
        Self::compile_with(code, |source| {
            let run = &|_: &str| compiler.build(source, code.fast);
            let compilation = Compilation { source, setting, run, same: Vec::eq };
            CompileChecker::new(spec.cache.clone(), spec.lanes).get(consumer, compilation)
        })
    }

    fn load(image: &Image) -> Result<Self, Failure> {
        if !ExportedFunctions::of(&image.bytes).may_have(&image.symbol) {
            return Err(image.lacks_its_symbol());
        }
        Self::open(image).map_err(|error| {
            let reason = error.source().unwrap_or(&*error);
            let message = format!("cannot load the compiled kernel: {reason}");
            match error.downcast_ref() {
                Some(libloading::Error::DlSym { .. }) => image.lacks_its_symbol(),
                _ if let Some(limit) = HostLimit::in_log(&message) => limit.failure(message),
                Some(_) => Unsupported::Refused(reason.to_string()).into(),
                None => Failure::resources(message),
            }
        })
    }

    fn limits(image: &Image) -> Limits {
        let groups = image.launch.group_limits;
        Limits {
            group_size: groups.map_or(u32::MAX, |most| most.size),
            local_memory: groups.map_or(0, |most| most.local_memory),
            required_group: image.launch.required_group,
            ..Limits::NONE
        }
    }

    fn prepare(
        &mut self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &BufferTable,
    ) -> Result<(), Failure> {
        let [width, ..] = range.global;
        if self.runs_groups && i32::try_from(width).is_err() {
            return Err(Failure::unsupported(
                "on this backend, a kernel that has barriers or `__local` memory must have fewer \
                 than 2^31 work-items in the first dimension; use a second dimension",
            ));
        }
        if let Some(checks) = &mut self.checks {
            self.launch =
                checks.plan(range, args, |memory| Ok(buffers.get(memory)?.len() as u64))?;
        }
        Ok(())
    }

    fn run(
        &mut self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &mut BufferTable,
        cores: &Cores,
    ) -> Result<(), Failure> {
        let items: u64 = range.global.iter().product();
        let run = |part| self.run_items(range, args, buffers, part);
        let Some(pool) = cores.pool() else { return run(0..items) };
        let (started, mut threads) = (Instant::now(), 1);
        if self.seconds_per_item * (items as f64) < MIN_PARALLEL_SECONDS {
            run(0..items)?;
        } else {
            threads = items.min(pool.current_num_threads() as u64);
            let task_items = items.div_ceil(threads * TASKS_PER_THREAD);
            let tasks = (0..items.div_ceil(task_items)).into_par_iter();
            pool.install(|| {
                tasks.try_for_each(|at| run(at * task_items..items.min((at + 1) * task_items)))
            })?;
        }
        self.seconds_per_item = started.elapsed().as_secs_f64() * threads as f64 / items as f64;
        Ok(())
    }

    fn state(&self) -> Option<Digest> {
        // SAFETY: the library lives as long as `self`, and its lane is not running it.
        self.statics.as_ref().map(|statics| unsafe { statics.digest() })
    }

    fn own_item_size(&self, position: usize) -> Option<usize> {
        // SAFETY: the function only reads a table, and checks the index.
        let size = unsafe { self.own_item_size?(position) };
        (size.is_power_of_two() && size <= size_of::<u64>()).then_some(size)
    }

    fn run_items(
        &self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &BufferTable,
        items: std::ops::Range<u64>,
    ) -> Result<(), Failure> {
        let mut pointers = SmallVec::<[*mut u8; 16]>::from_elem(std::ptr::null_mut(), args.len());
        let mut addresses = SmallVec::<[usize; 36]>::new();
        for (arg, pointer) in args.iter().zip(&mut pointers) {
            let value: *const u8 = match arg {
                &Binding::Buffer { memory, writable, .. } => {
                    *pointer = buffers.get(memory)?.address(writable);
                    std::ptr::from_ref(pointer).cast()
                }
                Binding::Scalar(scalar) => scalar.bytes().as_ptr(),
                Binding::Struct(bytes) => bytes.as_ptr(),
                Binding::Local(len) => std::ptr::from_ref(len).cast(),
            };
            addresses.push(value.expose_provenance());
        }
        // Each call has a record of its own, so the launch needs no number.
        let mut record = [0_u64; size_of::<Record>() / 8];
        let (number, record_address) = (0_u32, record.as_mut_ptr().expose_provenance());
        if self.checks.is_some() {
            addresses.extend(
                self.launch.sizes.iter().map(|size| std::ptr::from_ref(size).expose_provenance()),
            );
            addresses.push((&raw const number).expose_provenance());
            addresses.push((&raw const record_address).expose_provenance());
        }
        let entry = if self.launch.is_proved { self.proved } else { self.entry };
        let sizes = [range.global, range.local.map(u64::from), range.groups()];
        // SAFETY: the arguments match the kernel's signature and outlive the call. A check that
        // fails jumps only over the kernel's own frames. Foreign code may do anything, which is why
        // it only runs in a worker process.
        with_strict_floats(|| unsafe { entry(addresses.as_ptr(), &sizes, items.start, items.end) });
        self.checks.as_ref().map_or(Ok(()), |checks| checks.judge(bytemuck::cast(record), args))
    }
}
