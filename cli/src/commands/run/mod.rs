//! `tercet run`.

mod text;

use crate::faults::Fault;
use crate::job::{load_job, warn_of_misspelt_tables};
use crate::metrics::with_metrics;
use crate::options::Options;
use crate::output::{Output, warn};
use crate::signals::cancel_on_signal;
use std::path::PathBuf;
use tercet_job::receipt::RECEIPT;
use tercet_job::{Cancellation, Result, Run};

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

pub fn execute(args: &Args, options: &Options) -> Result<Output> {
    let cancellation = cancel_on_signal()?;
    let mut run = Run::begin(&args.out)?
        .cancellation(cancellation.clone())
        .on_warning(warn)
        .injected(!args.inject.is_empty());
    let result = load_and_run(&mut run, args, options, &cancellation);
    let error = result.err().map(|error| run.fail(error));

    let receipt = run.into_receipt();
    let mut text = text::describe(&receipt, &args.out);
    if error.is_none() {
        text += &format!("wrote {}", args.out.join(RECEIPT).display());
    }
    Ok(Output::new(&receipt, text).failing(error))
}

fn load_and_run(
    run: &mut Run,
    args: &Args,
    options: &Options,
    cancellation: &Cancellation,
) -> Result<()> {
    let (path, own_options) = (args.job.clone(), options.clone());
    let (job, policy) =
        cancellation.wait_for(move || Ok((load_job(&path)?, own_options.load_policy()?)))?;
    warn_of_misspelt_tables(&policy, job.kernels());
    let planned = run.plan(&job, &policy, options.policy.as_deref())?;

    let builder = options.reporting_runtime(policy).systemd();
    #[cfg(feature = "inject")]
    let builder = args.inject.iter().cloned().fold(builder, tercet::Builder::inject);
    let runtime = cancellation.wait_for(|| Ok(builder.open()?))?;
    let result = with_metrics(args.metrics.as_deref(), &runtime, || planned.execute(&runtime));
    runtime.shutdown();
    runtime.inventory().journal_error.iter().for_each(|message| warn(message));
    result
}
