//! `tercet run`.

use crate::array::{Format, npy_header};
use crate::execution::Execution;
use crate::interrupt::Interrupt;
use crate::job::Job;
use crate::monitoring::with_metrics;
use crate::options::Options;
use crate::out_folder::{FAILED_RECEIPT, OutFolder, RECEIPT};
use crate::output::{Output, warn};
use crate::problem::Problem;
use crate::receipt::{Log, Origin, RunReceipt, Saved, Summary};
use crate::unused_tables::warn_of_near_misses;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use tercet::inject::Fault;
use tercet::{Builder, Runtime};

#[derive(clap::Args)]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// The folder for the saved buffers and the receipt
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    /// Plant a fault, such as `bitflip:lane=1`; may be given several times
    #[arg(long, value_name = "FAULT")]
    inject: Vec<Fault>,
    /// Keep Prometheus metrics in this file
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
}

struct Run {
    interrupt: Interrupt,
    folder: OutFolder,
    receipt: RunReceipt,
    began: Instant,
}

pub fn execute(args: &Args, options: &Options) -> Result<Output, Problem> {
    let mut run = Run {
        interrupt: Interrupt::listen()?,
        folder: OutFolder::create(&args.out)?,
        receipt: RunReceipt::begin(!args.inject.is_empty()),
        began: Instant::now(),
    };
    let Err(problem) = run.job(args, options) else {
        let text = run.receipt.describe(&args.out);
        let text = format!("{text}wrote {}", args.out.join(RECEIPT).display());
        return Ok(Output::new(&run.receipt, text));
    };
    // After a signal, whatever else went wrong followed from it.
    let mut problem = run.interrupt.check().err().unwrap_or(problem);
    let json = run.close(Some(&problem))?;
    if let Err(error) = run.folder.publish_failure(&json) {
        let path = args.out.join(FAILED_RECEIPT);
        problem = problem.and(Problem::host(format!("cannot write {}: {error}", path.display())));
    }
    Ok(Output::new(&run.receipt, run.receipt.describe(&args.out)).failing(Some(problem)))
}

impl Run {
    fn job(&mut self, args: &Args, options: &Options) -> Result<(), Problem> {
        let (path, choices) = (args.job.clone(), options.clone());
        let (job, policy) =
            self.interrupt.unless(move || Ok((Job::load(&path)?, choices.load_policy()?)))?;
        warn_of_near_misses(&policy, &job.kernels);
        self.receipt.job = Some(Origin::new(Some(&args.job), job.file.digest));
        self.receipt.policy = Some(Origin::new(options.policy.as_deref(), policy.digest()));
        let names = job.saved().map(|(_, _, name)| name.path()).chain([Path::new(RECEIPT)]);
        names.into_iter().try_for_each(|name| self.folder.check_free(name))?;

        let builder =
            args.inject.iter().cloned().fold(options.beating_runtime(policy), Builder::inject);
        let runtime = self.interrupt.unless(|| Ok(builder.open()?))?;
        self.interrupt.cancels(&runtime)?;
        let work = || self.launch_and_save(&Arc::new(job), &runtime);
        let result = with_metrics(args.metrics.as_deref(), &runtime, work);
        runtime.shutdown();
        result
    }

    fn launch_and_save(&mut self, job: &Arc<Job>, runtime: &Runtime) -> Result<(), Problem> {
        self.receipt.inventory = serde_json::json!(runtime.inventory());
        let execution = Execution::prepare(job, runtime, &self.interrupt)?;
        self.receipt.inputs.clone_from(&execution.inputs);
        for (name, kernel) in &execution.kernels {
            let digests = kernel.digests().clone().into_iter();
            self.receipt.kernels.insert(name.clone(), digests.collect());
        }
        self.receipt.times.prepare_s = self.began.elapsed().as_secs_f64();

        let (mut log, launched) = (Log::default(), Instant::now());
        let result = execution.run(&mut log);
        self.receipt.times.launches_s = launched.elapsed().as_secs_f64();
        let contents: Result<Vec<_>, _> =
            result.and_then(|()| job.saved().map(|(name, ..)| execution.read(name)).collect());
        let distrust;
        (self.receipt.summary, self.receipt.launches, distrust) = log.finish();
        self.receipt.quarantined = runtime.quarantined_now();
        // The results stand all the same. The inventory has the reason, for the receipt.
        if let Err(error) = runtime.flush_ledger() {
            warn(&format!(
                "what this run found out about its lanes is not on record: {}",
                error.message()
            ));
        }
        // Taken again, so that it shows what was lost or quarantined on the way.
        self.receipt.inventory = serde_json::json!(runtime.inventory());
        self.receipt.faults_fired = runtime.faults_fired();
        let Summary { launches, unanimous, masked, retried, unchecked, .. } = self.receipt.summary;
        tracing::info!(event = "summary", launches, unanimous, masked, retried, unchecked);
        let contents = contents?;
        distrust.map_or(Ok(()), Err)?;

        let mut headers = Vec::new();
        for ((name, layout, file), bytes) in job.saved().zip(&contents) {
            let is_npy = Format::of(file.path()) == Format::Npy;
            headers.push((file.path(), if is_npy { npy_header(layout) } else { Vec::new() }));
            let saved = Saved {
                file: file.to_string(),
                blake3: bytes.digest(),
                dtype: layout.dtype().into(),
                shape: layout.shape().into(),
                launch: self.receipt.last_writer(name).map(|report| report.launch),
            };
            self.receipt
                .tie(name, &saved)
                .map_err(|why| Problem::internal(format!("`{name}`: {why}")))?;
            self.receipt.outputs.insert(name.into(), saved);
        }
        let files =
            headers.iter().zip(&contents).map(|((name, head), bytes)| (*name, [head, &**bytes]));
        let json = self.close(None)?;
        self.folder.publish(&files.collect::<Vec<_>>(), &json, || self.interrupt.check())
    }

    fn close(&mut self, problem: Option<&Problem>) -> Result<Vec<u8>, Problem> {
        self.receipt.times.total_s = self.began.elapsed().as_secs_f64();
        self.receipt.close(problem.map(Problem::report)).map_err(Problem::internal)
    }
}
