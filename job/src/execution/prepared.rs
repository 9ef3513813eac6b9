//! A job that is ready to run, and its launches.

use super::{buffer, kernel};
use crate::array::Layout;
use crate::cancellation::Cancellation;
use crate::error::{Error, Result};
use crate::job_file::{Binding, BufferUse, InitialContents, Job, LaunchSpec, Vote};
use crate::receipt::{ALWAYS_LISTED, LaunchLog};
use std::collections::BTreeMap;
use tercet::dynamic::{AnyBuffer, Type, check_kept};
use tercet::voter::Checksummed;
use tercet::{Bytes, Digest, Element, Kernel, Launch, Library, RawBuffer, Receipt, Runtime};
use tercet_core::Access;

const REPEATS_PER_CHECK: u64 = 1024;

/// A job whose kernels are built and whose buffers are uploaded.
pub struct PreparedJob<'a> {
    job: &'a Job,
    runtime: &'a Runtime,
    kernels: Checksummed<BTreeMap<String, Kernel>>,
    buffers: Checksummed<BTreeMap<String, AnyBuffer>>,
    input_digests: BTreeMap<String, Digest>,
}

impl<'a> PreparedJob<'a> {
    /// Builds, uploads, and checks every launch against its kernel.
    pub fn new(job: &'a Job, runtime: &'a Runtime, cancellation: &Cancellation) -> Result<Self> {
        Self::with_kernels(job, runtime, kernel::load_all(runtime, &job.kernels)?, cancellation)
    }

    /// As `new`, with some kernels that are built already. Only their launches can be run.
    pub fn with_kernels(
        job: &'a Job,
        runtime: &'a Runtime,
        kernels: BTreeMap<String, Kernel>,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        let (mut buffers, mut input_digests) = (BTreeMap::new(), BTreeMap::new());
        for (name, spec) in &job.buffers {
            if let InitialContents::Resizable { has_dtype } = spec.initial {
                let element = parameter_type(job, &kernels, name).filter(|_| !has_dtype);
                let buffer =
                    runtime.resizable_bytes(name, element.unwrap_or(spec.layout.element()));
                buffers.insert(name.clone(), AnyBuffer::Voted(buffer));
                continue;
            }
            let (buffer, digest) = buffer::create(runtime, &job.file, name, spec, cancellation)?;
            input_digests.extend(digest.map(|digest| (name.clone(), digest)));
            buffers.insert(name.clone(), buffer);
        }
        let (kernels, buffers) = (Checksummed::new(kernels), Checksummed::new(buffers));
        let prepared = Self { job, runtime, kernels, buffers, input_digests };
        // The runtime checks a whole sequence before any of it runs, but not a list of launches.
        if let Vote::Each = job.vote {
            // A buffer that a function sizes has nothing to check a later launch against yet.
            let is_sized = |used: BufferUse<'_>| {
                !used.reads() || job.buffers.get(used.name).is_none_or(|it| !it.is_resizable())
            };
            let can_check =
                |spec: &&LaunchSpec| prepared.can_run(spec) && spec.buffers().all(is_sized);
            for spec in job.launches.iter().filter(can_check) {
                let last = prepared.launch(spec)?.at_iteration(job.repeat - 1);
                last.check().map_err(|error| prepared.locate(error, Some(spec)))?;
            }
        }
        Ok(prepared)
    }

    /// Fails if the job has changed in memory. Call this after its outputs have been read.
    pub fn check(&self) -> Result<()> {
        check_kept(&self.kernels, "the job")?;
        check_kept(&self.buffers, "the job")?;
        self.job.check()
    }

    /// The digests of the buffers that came from a `file` or a `fill`.
    pub fn input_digests(&self) -> BTreeMap<String, Digest> {
        self.input_digests.clone()
    }

    /// The digests of each kernel's forms.
    pub fn kernel_digests(&self) -> BTreeMap<String, BTreeMap<String, Digest>> {
        let digests = |kernel: &Kernel| kernel.digests().clone().into_iter().collect();
        self.kernels.iter().map(|(name, kernel)| (name.clone(), digests(kernel))).collect()
    }

    /// The shared libraries of each kernel that runs any.
    pub fn libraries(&self) -> BTreeMap<String, Vec<Library>> {
        let all = self.kernels.iter().map(|(name, kernel)| (name.clone(), kernel.libraries()));
        all.filter(|(_, libraries)| !libraries.is_empty()).collect()
    }

    /// Why kernels run on a CPU while a GPU is present.
    pub fn cpu_fallbacks(&self) -> impl Iterator<Item = &str> {
        self.kernels.values().filter_map(Kernel::cpu_fallback)
    }

    pub fn can_run(&self, spec: &LaunchSpec) -> bool {
        self.kernels.contains_key(spec.kernel_name())
    }

    pub fn kernel(&self, spec: &LaunchSpec) -> Result<&Kernel> {
        self.kernels.get(spec.kernel_name()).ok_or_else(|| Error::lost(spec.kernel_name()))
    }

    /// The launch's kernel, loaded again so that it has no state from earlier calls.
    pub fn fresh_kernel(&self, spec: &LaunchSpec) -> Result<Kernel> {
        kernel::load(self.runtime, self.job.kernels.get(spec.kernel_name())?)
    }

    fn launch<'l>(&'l self, spec: &'l LaunchSpec) -> Result<Launch<'l>> {
        self.launch_with(self.kernel(spec)?, spec, |access, _| access)
    }

    /// The launch on `kernel`. `access` maps a buffer's access and name to the access to use.
    pub fn launch_with<'l>(
        &'l self,
        kernel: &'l Kernel,
        spec: &'l LaunchSpec,
        access: impl Fn(Access, &str) -> Access,
    ) -> Result<Launch<'l>> {
        let mut launch = kernel.launch_shape(spec.shape);
        for (symbol, name, arg) in spec.bindings() {
            if let Some(symbol) = symbol {
                launch = launch.symbol(symbol);
            }
            if let Some(name) = name {
                launch = launch.param(name);
            }
            launch = match arg {
                Binding::Value(argument) => launch.argument(None, argument),
                Binding::Buffer(given, name) => match access(*given, name) {
                    Access::In => launch.input(self.any_buffer(name)?),
                    Access::Out => launch.output(self.any_buffer(name)?),
                    Access::InOut => launch.in_out(self.any_buffer(name)?),
                },
            };
        }
        Ok(launch)
    }

    /// Runs every repeat, and puts each launch in `log`, including one that fails.
    pub fn run(&self, log: &mut LaunchLog) -> Result<()> {
        let Job { launches, repeat, vote, .. } = self.job;
        let mut record = |result: tercet::Result<Receipt>, must_list, spec| match result {
            Ok(receipt) => {
                log.push(receipt, must_list);
                Ok(())
            }
            Err(error) => {
                error.receipt().into_iter().for_each(|receipt| log.push(receipt.clone(), true));
                Err(self.locate(error, spec))
            }
        };
        if let Vote::End = vote {
            let mut sequence = self.runtime.sequence();
            for spec in launches {
                sequence = sequence.then(self.launch(spec)?);
            }
            return record(
                self.runtime.cycle().run(sequence.iterations(0..*repeat).with_details()),
                true,
                None,
            );
        }
        let (last_writers, mut number) = (self.job.last_writers(), 0..);
        for iteration in 0..*repeat {
            // A flip in `repeat` would otherwise keep the job going, with a good heartbeat.
            if iteration % REPEATS_PER_CHECK == REPEATS_PER_CHECK - 1 {
                self.job.check()?;
            }
            let cycle = self.runtime.cycle();
            for (at, spec) in launches.iter().enumerate() {
                let gives_output = iteration == repeat - 1 && last_writers.contains(&at);
                let mut launch = cycle.within(self.launch(spec)?.at_iteration(iteration));
                if std::hint::black_box(&mut number).next() < Some(ALWAYS_LISTED) || gives_output {
                    launch = launch.with_details();
                }
                let result = launch.run();
                record(result, gives_output, Some(spec))?;
            }
        }
        // The loops' own counters lie on the stack, which nothing else checks.
        let job = std::hint::black_box(self.job);
        let is_complete = number.next() == job.repeat.checked_mul(job.launches.len() as u64);
        is_complete.then_some(()).ok_or_else(|| Error::damaged("a launch was miscounted"))
    }

    fn any_buffer(&self, name: &str) -> Result<&AnyBuffer> {
        self.buffers.get(name).ok_or_else(|| Error::lost(name))
    }

    /// A buffer that is not scratch.
    pub fn buffer(&self, name: &str) -> Result<&RawBuffer> {
        Ok(self.any_buffer(name)?.voted()?)
    }

    /// A buffer's type and its present shape.
    pub fn layout(&self, name: &str) -> Result<Layout> {
        let spec = self.job.buffers.get(name).ok_or_else(|| Error::lost(name))?;
        if !spec.is_resizable() {
            return Ok(spec.layout.clone());
        }
        let buffer = self.buffer(name)?;
        Layout::new(buffer.element(), &buffer.shape()).map_err(Error::io)
    }

    /// Replaces a buffer's contents.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        Ok(self.buffer(name)?.write_bytes(bytes)?)
    }

    /// A buffer's verified contents.
    pub fn read(&self, name: &str) -> Result<Bytes> {
        Ok(self.buffer(name)?.read_bytes()?)
    }

    /// Points an error into the job file. With no `spec`, the error is that of a sequence.
    fn locate(&self, error: tercet::Error, spec: Option<&LaunchSpec>) -> Error {
        let Some(spec) = spec.or_else(|| self.job.launches.get(error.step()?)) else {
            return error.into();
        };
        let argument = error.argument().and_then(|(_, at)| spec.args.get(at));
        let span = argument.map_or(spec.kernel.span(), |argument| argument.span());
        Error::from(error).at(self.job.file.location(span))
    }
}

/// The type of the first parameter that the job passes this buffer to, if that is a number.
fn parameter_type(job: &Job, kernels: &BTreeMap<String, Kernel>, buffer: &str) -> Option<Element> {
    let is_buffer = |arg: &Binding| matches!(arg, Binding::Buffer(_, name) if name == buffer);
    let (launch, at) = job.launches.iter().find_map(|launch| {
        Some((launch, launch.args.iter().position(|arg| is_buffer(arg.get_ref()))?))
    })?;
    let parameters = kernels.get(launch.kernel_name())?.parameters();
    let param = match launch.names.get(at) {
        Some(name) => parameters.list().iter().find(|param| param.name == *name),
        None => parameters.list().get(at),
    };
    match param?.kind.item()? {
        Type::Number(element) => Some(element),
        _ => None,
    }
}
