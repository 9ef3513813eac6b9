//! `tercet campaign`.

mod claim;
mod plots;
mod report;
mod text;
mod workload;

use crate::options::Options;
use crate::output::Output;
use crate::problem::{ErrorReport, Problem};
use serde::Serialize;
use serde_json::json;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;
use tercet::campaign::{Campaign, Mix, Size, Summary};
use tercet::inject::Fault;
use tercet::{Blame, ErrorKind};
use workload::JobWorkload;

/// Each job has workers of its own.
const MOST_JOBS: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    /// The job file. Trials are judged by the buffers that it saves
    job: PathBuf,
    /// How many faults to inject under the policy
    #[arg(long, value_name = "N", default_value = "1000")]
    trials: NonZeroU64,
    /// A file that says what is to be shown. It sets the mix and the trials, and decides the exit
    /// status
    #[arg(long, value_name = "FILE", conflicts_with_all = ["trials", "mix", "inject"])]
    claim: Option<PathBuf>,
    /// What faults are drawn from: every model on one lane, those that damage data, or faults
    /// common to several lanes
    #[arg(long, value_name = "NAME", default_value = "single", value_parser = Mix::NAMES)]
    mix: String,
    /// Draw from these faults instead, such as `stuck:persistent=true`; may be given several times
    #[arg(long, value_name = "FAULT", conflicts_with = "mix")]
    inject: Vec<Fault>,
    /// With a trial's number, it decides that trial's fault
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// How many faults to inject with no protection [default: as many as the trials]
    #[arg(long, value_name = "N")]
    control: Option<u64>,
    /// How many runtimes work side by side, each on its own share of the cores
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// How long a hang is waited out, such as `2s` [default: from the golden run]
    #[arg(long, value_name = "TIME", value_parser = crate::duration::parse)]
    attempt: Option<Duration>,
    /// Write a report for a browser
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Run only the trial with this number, of the campaign that the other options describe
    #[arg(long, value_name = "TRIAL", conflicts_with = "report")]
    replay: Option<u64>,
}

/// What `--json` prints, and the report shows.
#[derive(Serialize)]
struct Document {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorReport>,
    tercet: &'static str,
    job: String,
    policy: Option<String>,
    #[serde(flatten)]
    summary: Summary,
}

impl Args {
    fn campaign(&self) -> Result<Campaign, Problem> {
        if self.jobs.get() > MOST_JOBS {
            return Err(Problem::invalid(format!("`--jobs` can be at most {MOST_JOBS}")));
        }
        let trials = Size::Trials(self.trials.get());
        let (size, mix) = match &self.claim {
            Some(path) => claim::load(path).map(|(claim, mix)| (Size::Claim(claim), mix))?,
            None if self.inject.is_empty() => (trials, Mix::named(&self.mix)?),
            None => (trials, Mix::new(self.inject.iter().map(|fault| (fault.clone(), 1)))?),
        };
        let Self { control, seed, jobs, attempt, .. } = *self;
        Ok(Campaign { size, control, mix, seed, jobs, attempt })
    }
}

pub fn execute(args: &Args, options: &Options) -> Result<Output, Problem> {
    let (campaign, workload) = (args.campaign()?, JobWorkload::load(&args.job, options)?);
    if let Some(number) = args.replay {
        let (protected, unprotected) = campaign.replay(&workload, number)?;
        let text = text::replay(&protected, unprotected.as_ref());
        let document = json!({ "ok": true, "protected": protected, "unprotected": unprotected });
        return Ok(Output::new(&document, text));
    }
    // A report that cannot be written is better refused before the trials than after them.
    let report = args.report.as_deref().map(report::Destination::open).transpose()?;
    let summary = campaign.run(&workload)?;
    drop(workload);

    let unmet = summary.claim.as_ref().filter(|ruling| !ruling.met).map(|ruling| {
        let message = format!("the claim is not met: {}", ruling.shortfalls.join("; "));
        Problem::new(ErrorKind::Mismatch, Blame::Unknown, message)
    });
    let mut document = Document {
        ok: true,
        error: None,
        tercet: env!("CARGO_PKG_VERSION"),
        job: args.job.display().to_string(),
        policy: options.policy.as_ref().map(|path| path.display().to_string()),
        summary,
    };
    let unwritten = report.and_then(|report| report.publish(&document).err());
    let mut text = text::summary(&document.summary);
    if let Some(path) = args.report.as_ref().filter(|_| unwritten.is_none()) {
        text += &format!("\nwrote {}", path.display());
    }
    let problem = unmet.into_iter().chain(unwritten).reduce(Problem::and);
    (document.ok, document.error) = (problem.is_none(), problem.as_ref().map(Problem::report));
    Ok(Output::new(&document, text).failing(problem))
}
