//! Runs a job, and saves its outputs and its receipt.

use crate::array::{Format, Layout, npy_header};
use crate::cancellation::Cancellation;
use crate::error::{Error, Result, log_warning};
use crate::execution::PreparedJob;
use crate::files::{NewFile, OutputFolder, RECEIPT};
use crate::job_file::Job;
use crate::receipt::{
    FileDigest, LaunchLog, LoggedLaunches, RunReceipt, SavedOutput, Summary, check_output_digest,
};
use std::path::Path;
use std::time::Instant;
use tercet::{Bytes, Policy, Runtime};

/// Runs `job`, and writes its saved buffers and `receipt.json` to `folder`, all or none.
/// A run that fails writes only `receipt.failed.json`. Runs that share a folder save in turn.
pub fn run(job: &Job, runtime: &Runtime, folder: impl AsRef<Path>) -> Result<RunReceipt> {
    let mut run = Run::begin(folder)?;
    match run.plan(job, runtime.policy(), None).and_then(|planned| planned.execute(runtime)) {
        Ok(()) => Ok(run.into_receipt()),
        Err(error) => Err(run.fail(error)),
    }
}

/// [`run`] in steps, for a caller that wants to cancel it, or wants a receipt even if the job does
/// not load or the runtime does not open.
///
/// Call [`begin`](Self::begin), [`plan`](Self::plan) and [`PlannedRun::execute`]. Pass an error
/// from those two, or from anything between them, to [`fail`](Self::fail).
pub struct Run {
    folder: OutputFolder,
    receipt: RunReceipt,
    began: Instant,
    cancellation: Cancellation,
    on_warning: Box<dyn Fn(&str) + Send>,
}

/// A [`Run`] whose job is known.
pub struct PlannedRun<'a> {
    run: &'a mut Run,
    job: &'a Job,
}

impl Run {
    /// Creates the output folder, and starts the receipt's clock.
    pub fn begin(folder: impl AsRef<Path>) -> Result<Self> {
        Ok(Self {
            folder: OutputFolder::create(folder.as_ref())?,
            receipt: RunReceipt::begin(),
            began: Instant::now(),
            cancellation: Cancellation::default(),
            on_warning: Box::new(log_warning),
        })
    }

    /// Lets `cancellation` stop the run.
    pub fn cancellation(self, cancellation: Cancellation) -> Self {
        Self { cancellation, ..self }
    }

    /// Gives `on_warning` what does not stop the run. The default is to log it through `tracing`.
    pub fn on_warning(self, on_warning: impl Fn(&str) + Send + 'static) -> Self {
        Self { on_warning: Box::new(on_warning), ..self }
    }

    /// Says ahead whether faults will be injected, for a receipt of a run that fails early.
    /// Later the runtime's own faults mark the receipt.
    pub fn injected(mut self, injected: bool) -> Self {
        self.receipt.injected = injected;
        self
    }

    /// Records the job and the policy, and checks that the outputs can be saved under their names.
    pub fn plan<'a>(
        &'a mut self,
        job: &'a Job,
        policy: &Policy,
        policy_file: Option<&Path>,
    ) -> Result<PlannedRun<'a>> {
        self.receipt.job = Some(FileDigest::new(Some(&job.file.path), job.file.digest));
        self.receipt.policy = Some(FileDigest::new(policy_file, policy.digest()));
        let mut names = job.saved().map(|(_, name)| name.path()).chain([Path::new(RECEIPT)]);
        names.try_for_each(|name| self.folder.check_free(name))?;
        Ok(PlannedRun { run: self, job })
    }

    /// Writes `receipt.failed.json`, and gives the error to report.
    #[must_use]
    pub fn fail(&mut self, error: Error) -> Error {
        // After a cancellation, whatever else went wrong followed from it.
        let error = self.cancellation.check().err().unwrap_or(error);
        match self.close(Some(&error)).and_then(|json| self.folder.publish_failure(&json)) {
            Ok(()) => error,
            Err(unwritten) => error.and(unwritten),
        }
    }

    /// The receipt, as `execute` or `fail` wrote it.
    pub fn into_receipt(self) -> RunReceipt {
        self.receipt
    }

    fn prepare<'a>(&mut self, job: &'a Job, runtime: &'a Runtime) -> Result<PreparedJob<'a>> {
        #[cfg(feature = "inject")]
        {
            self.receipt.injected |= !runtime.faults_fired().is_empty();
        }
        self.receipt.inventory = serde_json::json!(runtime.inventory());
        let prepared = PreparedJob::new(job, runtime, &self.cancellation)?;
        prepared.cpu_fallbacks().for_each(&self.on_warning);
        self.receipt.inputs = prepared.input_digests();
        self.receipt.kernels = prepared.kernel_digests();
        self.receipt.times.prepare_s = self.began.elapsed().as_secs_f64();
        Ok(prepared)
    }

    /// Runs the launches, and gives the contents of the buffers to save. The receipt records the
    /// launches whether or not they succeed.
    fn launch(
        &mut self,
        job: &Job,
        runtime: &Runtime,
        prepared: &PreparedJob<'_>,
    ) -> Result<Vec<(Layout, Bytes)>> {
        let (mut log, began) = (LaunchLog::default(), Instant::now());
        let result = prepared.run(&mut log);
        self.receipt.times.launches_s = began.elapsed().as_secs_f64();
        let read = |(name, _): (&str, _)| Ok((prepared.layout(name)?, prepared.read(name)?));
        let outputs: Result<Vec<_>> = result.and_then(|()| job.saved().map(read).collect());

        let LoggedLaunches { summary, listed, undefined_read } = log.finish();
        (self.receipt.summary, self.receipt.launches) = (summary, listed);
        self.record_health(runtime);
        self.receipt.libraries = prepared.libraries();
        let Summary { launches, unanimous, masked, retried, unchecked, degraded, .. } = summary;
        tracing::info!(
            event = "summary",
            launches,
            unanimous,
            masked,
            retried,
            unchecked,
            degraded
        );
        let outputs = outputs?;
        undefined_read.map_or(Ok(outputs), Err)
    }

    /// Records what was lost, quarantined or injected during the launches.
    fn record_health(&mut self, runtime: &Runtime) {
        let outages = runtime.out_of_service().into_iter();
        let own = outages.filter(|outage| outage.since >= self.receipt.started);
        self.receipt.quarantined = own.map(|outage| outage.id).collect();
        // The results stand even if the ledger is not written. The inventory records the reason.
        if let Err(error) = runtime.flush_ledger() {
            (self.on_warning)(&format!(
                "this run's strikes and quarantines were not saved to the ledger: {}",
                error.message()
            ));
        }
        self.receipt.inventory = serde_json::json!(runtime.inventory());
        #[cfg(feature = "inject")]
        {
            self.receipt.faults_fired = runtime.faults_fired();
        }
    }

    fn save(
        &mut self,
        prepared: &PreparedJob<'_>,
        job: &Job,
        outputs: &[(Layout, Bytes)],
    ) -> Result<()> {
        let mut headers = Vec::new();
        for ((name, file), (layout, bytes)) in job.saved().zip(outputs) {
            let is_npy = Format::of(file.path()) == Format::Npy;
            headers.push((file.path(), if is_npy { npy_header(layout) } else { Vec::new() }));
            let saved = SavedOutput {
                file: file.to_string(),
                blake3: bytes.digest(),
                dtype: layout.dtype().into(),
                shape: layout.shape().into(),
                launch: self.receipt.last_writer(name).map(|report| report.launch),
            };
            check_output_digest(&self.receipt, name, &saved)
                .map_err(|why| Error::internal(format!("`{name}`: {why}")))?;
            self.receipt.outputs.insert(name.into(), saved);
        }
        let files = headers.iter().zip(outputs);
        let files: Vec<NewFile<'_>> =
            files.map(|((name, header), (_, bytes))| (*name, [header, &**bytes])).collect();
        let json = self.close(None)?;
        let check = || {
            outputs.iter().try_for_each(|(_, bytes)| bytes.check())?;
            prepared.check()
        };
        self.folder.publish(&files, &json, &self.cancellation, check)
    }

    fn close(&mut self, error: Option<&Error>) -> Result<Vec<u8>> {
        self.receipt.times.total_s = self.began.elapsed().as_secs_f64();
        self.receipt.close(error.map(Error::report))
    }
}

impl PlannedRun<'_> {
    /// Builds the kernels, runs the launches, and saves the outputs with the receipt.
    pub fn execute(self, runtime: &Runtime) -> Result<()> {
        let Self { run, job } = self;
        let _registration = run.cancellation.register(runtime)?;
        let prepared = run.prepare(job, runtime)?;
        let outputs = run.launch(job, runtime, &prepared)?;
        run.save(&prepared, job, &outputs)
    }
}
