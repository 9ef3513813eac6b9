//! `tercet qualify`.

use crate::interrupt::Interrupt;
use crate::job::{Job, Start, Vote};
use crate::options::Options;
use crate::output::Output;
use crate::problem::Problem;
use crate::qualify::{qualify, solo_lanes};
use crate::unused_tables::warn_of_near_misses;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use tercet::Blame;

#[derive(clap::Args)]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// How often each launch runs on each lane
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    runs: u32,
}

pub fn execute(args: &Args, options: &Options) -> Result<Output, Problem> {
    let mut job = Job::load(&args.job)?;
    let per_attempt = match job.vote {
        Vote::Each => 1,
        Vote::End => job.repeat.saturating_mul(job.launches.len() as u64),
    };
    let interrupt = Interrupt::listen()?;
    let runtime = options.runtime(options.load_policy()?).open()?;
    warn_of_near_misses(runtime.policy(), &job.kernels);
    interrupt.cancels(&runtime)?;
    let solos = solo_lanes(&job, &runtime);
    let solos = interrupt.check().and(solos)?;
    // Its workers would hold memory on the devices.
    runtime.shutdown();

    // Each launch is looked at alone, so what passes between launches must be readable.
    job.vote = Vote::Each;
    for buffer in job.buffers.values_mut().filter(|buffer| matches!(buffer.start, Start::Scratch)) {
        buffer.start = Start::Zeros;
    }
    let job = Arc::new(job);
    let subjects = solos.iter().map(|solo| solo.prepare(&job, &interrupt));
    let mut subjects = subjects.collect::<Result<Vec<_>, _>>()?;
    subjects.retain(|subject| !subject.execution.kernels.is_empty());
    let findings = qualify(&job, &subjects, args.runs);
    let findings = interrupt.check().and(findings)?;

    let lanes: Vec<_> = subjects.iter().map(|subject| subject.lane).collect();
    let mut text = format!(
        "{} runs of each launch, and more with other fills, on {}\n",
        args.runs,
        lanes.join(", ")
    );
    for (name, findings) in &findings {
        text += &format!("\n{name}\n");
        text.extend(
            findings
                .rows(per_attempt)
                .iter()
                .map(|(question, answer)| format!("  {question:20}{answer}\n")),
        );
    }
    let objections = findings.iter().filter_map(|(name, findings)| {
        let (kind, why) = findings.objection()?;
        Some(Problem::new(kind, Blame::Kernel, format!("`{name}` does not qualify: {why}")))
    });
    let problem = objections.reduce(Problem::and);
    let kernels: BTreeMap<_, _> =
        findings.iter().map(|(name, f)| (name, f.document(per_attempt))).collect();
    let document = json!({
        "ok": problem.is_none(),
        "runs": args.runs,
        "lanes": lanes,
        "kernels": kernels,
        "error": problem.as_ref().map(Problem::report),
    });
    Ok(Output::new(&document, text).failing(problem))
}
