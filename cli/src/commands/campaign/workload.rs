//! A job file, as what a campaign tests.

use crate::execution::Execution;
use crate::interrupt::Interrupt;
use crate::job::{Access, Job, Start};
use crate::options::Options;
use crate::problem::Problem;
use crate::receipt::Log;
use crate::unused_tables::warn_of_near_misses;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::path::Path;
use std::sync::Arc;
use tercet::campaign::{Run, Workload};
use tercet::{Builder, Policy, Runtime};

pub struct JobWorkload<'a> {
    job: Arc<Job>,
    policy: Policy,
    options: &'a Options,
    interrupt: Interrupt,
    /// It shows only on a terminal.
    bar: ProgressBar,
}

impl<'a> JobWorkload<'a> {
    pub fn load(path: &Path, options: &'a Options) -> Result<Self, Problem> {
        let (job, policy) = (Job::load(path)?, options.load_policy()?);
        warn_of_near_misses(&policy, &job.kernels);
        if job.saved().next().is_none() {
            let problem = job.file.invalid(0..0, "the job saves no buffer to judge trials by");
            return Err(problem.help("add `save = \"NAME.npy\"` to its outputs"));
        }
        let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
        let bar = ProgressBar::no_length()
            .with_style(style.map_err(Problem::internal)?)
            .with_finish(ProgressFinish::AndClear);
        Ok(Self { job: Arc::new(job), policy, options, interrupt: Interrupt::listen()?, bar })
    }

    /// The buffers whose starting contents matter, since no launch overwrites them unread.
    fn inputs(&self) -> impl Iterator<Item = &str> {
        let buffers = self.job.buffers.iter().filter(|(name, buffer)| {
            let mut launches = self.job.launches.iter();
            let first = launches.find(|launch| launch.buffers().any(|arg| arg.1 == *name));
            let reads =
                |(access, used, _): (Access, &str, _)| used == *name && access != Access::Out;
            !matches!(buffer.start, Start::Scratch) && first.is_some_and(|l| l.buffers().any(reads))
        });
        buffers.map(|(name, _)| name.as_str())
    }
}

impl Workload for JobWorkload<'_> {
    type Error = Problem;

    fn builder(&self) -> Builder {
        self.options.runtime(self.policy.clone())
    }

    fn prepare<'a>(&'a self, runtime: &'a Runtime) -> Result<Run<'a, Problem>, Problem> {
        let execution = Execution::prepare(&self.job, runtime, &self.interrupt)?;
        let inputs = self.inputs().map(|name| Ok((name, execution.read(name)?)));
        let inputs: Vec<_> = inputs.collect::<Result<_, Problem>>()?;
        Ok(Box::new(move || {
            inputs.iter().try_for_each(|(name, bytes)| execution.write(name, bytes))?;
            execution.run(&mut Log::default())?;
            let mut outputs = Vec::new();
            for (name, ..) in self.job.saved() {
                outputs.extend_from_slice(&execution.read(name)?);
            }
            Ok(outputs)
        }))
    }

    fn progress(&self, _done: u64, planned: u64) -> Result<(), Problem> {
        if self.bar.length() != Some(planned) {
            self.bar.set_length(planned);
        }
        self.bar.inc(1);
        self.interrupt.check()
    }
}
