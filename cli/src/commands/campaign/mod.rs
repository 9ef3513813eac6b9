//! `tercet campaign`.

mod document;
mod text;

use crate::job::{load_job, warn_of_misspelt_tables};
use crate::options::Options;
use crate::output::Output;
use crate::signals::cancel_on_signal;
use document::Document;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;
use tercet::campaign::{Campaign, Mix, Size, serve};
use tercet::inject::Fault;
use tercet::{Blame, ErrorKind};
use tercet_job::campaign::{Heading, JobWorkload, Report, load_claim};
use tercet_job::{Error, Result, parse_duration};

/// The limit of `--jobs`. Each is a runtime with workers of its own.
const MAX_JOBS: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    /// The job file. Trials are judged by the buffers that it saves
    job: PathBuf,
    /// How many faults to inject under the policy
    #[arg(long, value_name = "N", default_value = "1000")]
    trials: NonZeroU64,
    /// A file that states the coverage to demonstrate. It sets the mix and the number of trials,
    /// and the exit status says whether the claim is met
    #[arg(long, value_name = "FILE", conflicts_with_all = ["trials", "mix", "inject"])]
    claim: Option<PathBuf>,
    /// The faults to draw from: every kind on one lane, those that damage data, faults
    /// common to several lanes, or real bit flips in the job's own processes
    #[arg(long, value_name = "NAME", default_value = "single", value_parser = Mix::NAMES)]
    mix: String,
    /// Draw from these faults instead, such as `stuck:persistent=true`; may be given several times
    #[arg(long, value_name = "FAULT", conflicts_with = "mix")]
    inject: Vec<Fault>,
    /// The random seed. The seed and a trial's number decide that trial's fault
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// How many faults to inject with no protection [default: as many as the trials]
    #[arg(long, value_name = "N")]
    control: Option<u64>,
    /// How many runtimes work side by side, each on its own share of the cores
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// How long to wait for a hung lane, such as `2s` [default: from a run with no faults]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    attempt: Option<Duration>,
    /// Write a report for a browser
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Run only the trial with this number, of the campaign that the other options describe
    #[arg(long, value_name = "TRIAL", conflicts_with = "report")]
    replay: Option<u64>,
    /// Be a child process of the campaign that the other options describe
    #[arg(long, hide = true)]
    serve: bool,
}

impl Args {
    fn campaign(&self) -> Result<Campaign> {
        if self.jobs.get() > MAX_JOBS {
            return Err(Error::invalid(format!("`--jobs` can be at most {MAX_JOBS}")));
        }
        let trials = Size::Trials(self.trials.get());
        let (size, mix) = match &self.claim {
            Some(path) => load_claim(path).map(|(claim, mix)| (Size::Claim(claim), mix))?,
            None if self.inject.is_empty() => (trials, Mix::named(&self.mix)?),
            None => (trials, Mix::new(self.inject.iter().map(|fault| (fault.clone(), 1)))?),
        };
        let Self { control, seed, jobs, attempt, .. } = *self;
        Ok(Campaign { size, control, mix, seed, jobs, attempt })
    }
}

pub fn execute(args: &Args, options: &Options) -> Result<Output> {
    let campaign = args.campaign()?;
    let (job, policy) = (load_job(&args.job)?, options.load_policy()?);
    warn_of_misspelt_tables(&policy, job.kernels());
    // The findings have the digest of the whole policy. The trials themselves never beat.
    let workload = JobWorkload::new(&job, || options.reporting_runtime(policy.clone()))?;
    if args.serve {
        return serve(&workload).map(|()| Output::new(&json!({ "ok": true }), String::new()));
    }
    let mut own_args: Vec<_> = std::env::args_os().skip(1).collect();
    let end_of_options = own_args.iter().position(|word| word == "--").unwrap_or(own_args.len());
    own_args.insert(end_of_options, "--serve".into());
    let workload = workload
        .with_child("/proc/self/exe", own_args)
        .on_progress(progress_bar()?)
        .cancellation(cancel_on_signal()?);
    if let Some(number) = args.replay {
        let (protected, unprotected) = campaign.replay(&workload, number)?;
        let text = text::replay(&protected, unprotected.as_ref());
        let document = json!({ "ok": true, "protected": protected, "unprotected": unprotected });
        return Ok(Output::new(&document, text));
    }
    let report = args.report.as_deref().map(Report::open).transpose()?;
    let summary = campaign.run(&workload)?;
    // This clears the progress bar.
    drop(workload);

    let unmet = summary.claim.as_ref().filter(|ruling| !ruling.met).map(|ruling| {
        let message = format!("the claim is not met: {}", ruling.shortfalls.join("; "));
        Error::new(ErrorKind::Mismatch, Blame::Unknown, message)
    });
    let mut document = Document {
        ok: true,
        error: None,
        tercet: env!("CARGO_PKG_VERSION"),
        job: args.job.display().to_string(),
        job_blake3: job.digest(),
        policy: options.policy.as_ref().map(|path| path.display().to_string()),
        summary,
    };
    let Document { job, job_blake3, policy, summary, .. } = &document;
    let heading = Heading { name: job, job: Some(*job_blake3), policy: policy.as_deref() };
    let unwritten = report.and_then(|report| report.publish(heading, summary).err());
    let mut text = text::summary(&document.summary);
    if let Some(path) = args.report.as_ref().filter(|_| unwritten.is_none()) {
        text += &format!("\nwrote {}", path.display());
    }
    let error = unmet.into_iter().chain(unwritten).reduce(Error::and);
    (document.ok, document.error) = (error.is_none(), error.as_ref().map(Error::report));
    Ok(Output::new(&document, text).failing(error))
}

/// A function that counts one trial on a bar, which shows only on a terminal.
fn progress_bar() -> Result<impl Fn(u64, u64) + Sync> {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
    let bar = ProgressBar::no_length()
        .with_style(style.map_err(Error::internal)?)
        .with_finish(ProgressFinish::AndClear);
    Ok(move |_done, planned| {
        if bar.length() != Some(planned) {
            bar.set_length(planned);
        }
        bar.inc(1);
    })
}
