//! A job, as what a campaign tests.

use crate::cancellation::Cancellation;
use crate::error::{Error, Result};
use crate::execution::PreparedJob;
use crate::job_file::{Job, LaunchSpec};
use crate::receipt::LaunchLog;
use tercet::campaign::{Run, Workload};
use tercet::{Builder, Runtime};

/// A job as a campaign's [`Workload`]. A trial is judged by the buffers that the job saves.
pub struct JobWorkload<'a> {
    job: &'a Job,
    builder: Box<dyn Fn() -> Builder + Sync + 'a>,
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
        Ok(Self { job, builder, cancellation: Cancellation::default(), on_progress })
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
        let inputs = self.inputs().map(|name| Ok((name, prepared.read(name)?)));
        let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        Ok(Box::new(move || {
            inputs.iter().try_for_each(|(name, bytes)| prepared.write(name, bytes))?;
            prepared.run(&mut LaunchLog::default())?;
            let mut outputs = Vec::new();
            for (name, ..) in self.job.saved() {
                outputs.extend_from_slice(&prepared.read(name)?);
            }
            Ok(outputs)
        }))
    }

    fn progress(&self, done: u64, planned: u64) -> Result<()> {
        (self.on_progress)(done, planned);
        self.cancellation.check()
    }
}
