//! A job on a runtime: its kernels built, its buffers uploaded, its launches run.

pub mod build;

use crate::array::reserve;
use crate::interrupt::Interrupt;
use crate::job::{self, Access, Argument, Job, Start, Vote};
use crate::problem::Problem;
use crate::receipt::Log;
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet::dynamic::AnyBuffer;
use tercet::{Bytes, Digest, Kernel, Launch, RawBuffer, Runtime, Sequence};

/// A job that is ready to run.
pub struct Execution<'a> {
    job: &'a Job,
    runtime: &'a Runtime,
    pub kernels: BTreeMap<String, Kernel>,
    buffers: BTreeMap<String, AnyBuffer>,
    /// The digests of the buffers that do not start as zeros.
    pub inputs: BTreeMap<String, Digest>,
}

impl<'a> Execution<'a> {
    /// Builds, uploads, and checks every launch against its kernel.
    pub fn prepare(
        job: &'a Arc<Job>,
        runtime: &'a Runtime,
        interrupt: &Interrupt,
    ) -> Result<Self, Problem> {
        Self::with_kernels(job, runtime, interrupt, build::kernels(runtime, job)?)
    }

    /// The same with kernels that are built already. Only their launches can be run.
    pub fn with_kernels(
        job: &'a Arc<Job>,
        runtime: &'a Runtime,
        interrupt: &Interrupt,
        kernels: BTreeMap<String, Kernel>,
    ) -> Result<Self, Problem> {
        let (mut buffers, mut inputs) = (BTreeMap::new(), BTreeMap::new());
        for (name, job::Buffer { layout, start, .. }) in &job.buffers {
            let buffer = if let Start::Scratch = start {
                AnyBuffer::Scratch(runtime.scratch(name, layout.element(), layout.count())?)
            } else {
                let (job, runtime, key) = (Arc::clone(job), runtime.clone(), name.clone());
                let (buffer, digest) = interrupt.unless(move || upload(&runtime, &job, &key))?;
                inputs.extend(digest.map(|digest| (name.clone(), digest)));
                AnyBuffer::Voted(buffer)
            };
            buffer.set_shape(layout.shape())?;
            layout.members().map_or(Ok(()), |members| buffer.set_layout(members))?;
            buffers.insert(name.clone(), buffer);
        }
        let execution = Self { job, runtime, kernels, buffers, inputs };
        // A sequence is checked whole before any of it runs, so only single launches need this.
        let launches = job.launches.iter().filter(|launch| execution.can_run(launch));
        for launch in launches.filter(|_| matches!(job.vote, Vote::Each)) {
            let last = execution.launch(launch)?.at_iteration(job.repeat - 1);
            last.check().map_err(|error| execution.locate(error, Some(launch)))?;
        }
        Ok(execution)
    }

    pub fn can_run(&self, launch: &job::Launch) -> bool {
        self.kernels.contains_key(launch.kernel.get_ref())
    }

    fn launch(&self, launch: &job::Launch) -> Result<Launch<'_>, Problem> {
        self.launch_as(self.kernel(launch)?, launch, &|access, _| access)
    }

    pub fn kernel(&self, launch: &job::Launch) -> Result<&Kernel, Problem> {
        named(&self.kernels, launch.kernel.get_ref())
    }

    /// The launch's kernel, loaded once more.
    pub fn fresh_kernel(&self, launch: &job::Launch) -> Result<Kernel, Problem> {
        let name = launch.kernel.get_ref();
        build::kernel(self.runtime, &self.job.file, name, named(&self.job.kernels, name)?)
    }

    /// The launch on `kernel`, with each buffer passed as `pass` says.
    pub fn launch_as<'k>(
        &'k self,
        kernel: &'k Kernel,
        launch: &job::Launch,
        pass: &dyn Fn(Access, &str) -> Access,
    ) -> Result<Launch<'k>, Problem> {
        let begun = kernel.launch_shape(launch.shape);
        let mut names = launch.names.iter();
        let passed = launch.args.len() - launch.symbols.len();
        let symbols = std::iter::repeat_n(None, passed).chain(launch.symbols.iter().map(Some));
        launch.args.iter().zip(symbols).try_fold(begun, |launch, (arg, symbol)| {
            let launch = symbol.into_iter().fold(launch, |launch, name| launch.symbol(name));
            let launch = names.next().into_iter().fold(launch, |launch, name| launch.param(name));
            Ok(match arg.get_ref() {
                Argument::Buffer(access, name) => {
                    let pass = match pass(*access, name) {
                        Access::In => Launch::input,
                        Access::Out => Launch::output,
                        Access::InOut => Launch::in_out,
                    };
                    pass(launch, named(&self.buffers, name)?)
                }
                Argument::Scalar(value) => launch.scalar(*value),
                Argument::Iteration(element) => launch.iteration(*element),
                Argument::Local(bytes) => launch.local_memory(*bytes),
                Argument::Struct(bytes, layout) => launch.struct_with_layout(bytes, layout),
                Argument::Status => launch.status(),
            })
        })
    }

    /// Runs every repeat, and puts each launch in `log`, one that fails too.
    pub fn run(&self, log: &mut Log) -> Result<(), Problem> {
        let Job { launches, repeat, vote, .. } = self.job;
        let mut record = |result: tercet::Result<_>, needed, launch| match result {
            Ok(receipt) => {
                log.push(receipt, needed);
                Ok(())
            }
            Err(error) => {
                error.receipt().into_iter().for_each(|receipt| log.push(receipt.clone(), true));
                Err(self.locate(error, launch))
            }
        };
        if let Vote::End = vote {
            let then = |sequence, launch| self.launch(launch).map(|l| Sequence::then(sequence, l));
            let sequence = launches.iter().try_fold(self.runtime.sequence(), then)?;
            return record(self.runtime.cycle().run(sequence.iterations(0..*repeat)), true, None);
        }
        let last_writers = self.job.last_writers();
        for iteration in 0..*repeat {
            let cycle = self.runtime.cycle();
            for (at, launch) in launches.iter().enumerate() {
                let result = cycle.run(self.launch(launch)?.at_iteration(iteration));
                record(
                    result,
                    iteration == repeat - 1 && last_writers.contains(&at),
                    Some(launch),
                )?;
            }
        }
        Ok(())
    }

    pub fn buffer(&self, name: &str) -> Result<&RawBuffer, Problem> {
        Ok(named(&self.buffers, name)?.voted()?)
    }

    /// Replaces a buffer's contents.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        Ok(self.buffer(name)?.write_bytes(bytes)?)
    }

    /// A buffer's verified contents.
    pub fn read(&self, name: &str) -> Result<Bytes, Problem> {
        Ok(self.buffer(name)?.read_bytes()?)
    }

    /// Points a launch's error, or a sequence's, at its place in the job file.
    fn locate(&self, error: tercet::Error, launch: Option<&job::Launch>) -> Problem {
        let launch = launch.or_else(|| self.job.launches.get(error.step()?));
        let span = launch.map(|launch| {
            let argument = error.argument().and_then(|(_, at)| launch.args.get(at));
            argument.map_or(launch.kernel.span(), |argument| argument.span())
        });
        span.into_iter().map(|span| self.job.file.place(span)).fold(error.into(), Problem::at)
    }
}

pub fn named<'a, T>(table: &'a BTreeMap<String, T>, name: &str) -> Result<&'a T, Problem> {
    table.get(name).ok_or_else(|| Problem::internal(format!("the job lost `{name}`")))
}

/// The buffer, and the digest of its contents unless they are zeros.
fn upload(
    runtime: &Runtime,
    job: &Job,
    name: &str,
) -> Result<(RawBuffer, Option<Digest>), Problem> {
    let job::Buffer { span, layout, start, .. } = named(&job.buffers, name)?;
    let upload = || match start {
        Start::Zeros | Start::Scratch => {
            Ok((runtime.zero_bytes(name, layout.element(), layout.count())?, None))
        }
        Start::Fill(element) => {
            let bytes = repeated(element, layout.len()).map_err(Problem::host)?;
            Ok((runtime.upload_bytes(name, layout.element(), &bytes)?, Some(Digest::of(&bytes))))
        }
        Start::File(array) => match array.get_ref().upload(runtime, name) {
            Ok((buffer, digest)) => Ok((buffer, Some(digest))),
            Err(problem) => Err(problem.at(job.file.place(array.span()))),
        },
    };
    upload().map_err(|problem: Problem| problem.at(job.file.place(span.clone())))
}

/// As `repeat`, which would abort where memory is short.
fn repeated(element: &[u8], len: u64) -> std::io::Result<Vec<u8>> {
    let (mut bytes, len) = (reserve(len)?, len as usize);
    bytes.extend(element.iter().take(len));
    while bytes.len() < len {
        bytes.extend_from_within(..bytes.len().min(len - bytes.len()));
    }
    Ok(bytes)
}
