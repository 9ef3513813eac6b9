//! A job, as what a campaign tests.

use crate::cancellation::Cancellation;
use crate::error::{Error, Result};
use crate::execution::PreparedJob;
use crate::job_file::{Job, LaunchSpec};
use crate::receipt::LaunchLog;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use tercet::campaign::{Run, Workload};
use tercet::{Builder, Runtime};

/// A job as a campaign's [`Workload`]. A trial is judged by the buffers that the job saves.
pub struct JobWorkload<'a> {
    job: &'a Job,
    builder: Box<dyn Fn() -> Builder + Sync + 'a>,
    child: Option<(PathBuf, Vec<OsString>)>,
    cancellation: Cancellation,
    on_progress: Box<dyn Fn(u64, u64) + Sync + 'a>,
}

impl<'a> JobWorkload<'a> {
    /// `builder` gives the policy and the devices, for each runtime that the campaign opens.
    /// A job that saves no buffer is refused.
    pub fn new(job: &'a Job, builder: impl Fn() -> Builder + Sync + 'a) -> Result<Self> {
        if job.saved().next().is_none() {
            let error = job.file.invalid(0..0, "the job saves no buffer to judge trials by");
            return Err(error.with_help("add `save = \"NAME.npy\"` to its outputs"));
        }
        let (builder, on_progress) = (Box::new(builder), Box::new(|_, _| {}));
        Ok(Self { job, builder, child: None, cancellation: Cancellation::default(), on_progress })
    }

    /// For a mix with upsets, names the program and the arguments of its [`Workload::child`].
    pub fn with_child(self, program: impl Into<PathBuf>, args: Vec<OsString>) -> Self {
        Self { child: Some((program.into(), args)), ..self }
    }

    /// Lets `cancellation` end the campaign after the trials under way.
    pub fn cancellation(self, cancellation: Cancellation) -> Self {
        Self { cancellation, ..self }
    }

    /// Calls `on_progress` after each trial, from any thread, with the trials done and planned.
    pub fn on_progress(self, on_progress: impl Fn(u64, u64) + Sync + 'a) -> Self {
        Self { on_progress: Box::new(on_progress), ..self }
    }

    /// The buffers whose initial contents matter, since the first launch to use each reads it.
    fn inputs(&self) -> impl Iterator<Item = &str> {
        let is_read_first = |name: &str| {
            let uses = |launch: &&LaunchSpec| launch.buffers().any(|used| used.name == name);
            let first = self.job.launches.iter().find(uses);
            first.is_some_and(|launch| launch.buffers().any(|it| it.name == name && it.reads()))
        };
        let voted = self.job.buffers.iter().filter(|(_, buffer)| !buffer.is_scratch());
        voted.map(|(name, _)| name.as_str()).filter(move |name| is_read_first(name))
    }
}

impl Workload for JobWorkload<'_> {
    type Error = Error;

    fn builder(&self) -> Builder {
        (self.builder)()
    }

    fn prepare<'a>(&'a self, runtime: &'a Runtime) -> Result<Run<'a, Error>> {
        let prepared = PreparedJob::new(self.job, runtime, &self.cancellation)?;
        let inputs = self.inputs().map(|name| prepared.read(name));
        let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        Ok(Box::new(move || {
            // An upset may strike these copies too, so the job says which there must be.
            for (at, name) in self.inputs().enumerate() {
                let bytes = inputs.get(at).ok_or_else(|| Error::lost(name))?;
                prepared.buffer(name)?.write_bytes_checked(bytes, bytes.digest())?;
            }
            prepared.run(&mut LaunchLog::default())?;
            let saved = self.job.saved().map(|(name, ..)| prepared.read(name));
            let saved: Vec<_> = saved.collect::<Result<_>>()?;
            let mut outputs = vec![0; saved.iter().map(|bytes| bytes.len()).sum()];
            let mut rest = outputs.as_mut_slice();
            for bytes in &saved {
                bytes.copy_to(rest.split_off_mut(..bytes.len()).unwrap_or_default())?;
            }
            prepared.check().map(|()| outputs)
        }))
    }

    fn child(&self) -> Option<Command> {
        let (program, args) = self.child.as_ref()?;
        let mut command = Command::new(program);
        command.args(args);
        Some(command)
    }

    fn progress(&self, done: u64, planned: u64) -> Result<()> {
        (self.on_progress)(done, planned);
        self.cancellation.check()
    }
}
