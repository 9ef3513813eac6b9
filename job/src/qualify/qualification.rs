//! Takes each launch of a job through the experiments, on each of its lanes.

use super::experiment::{Contents, Experiment, Variation};
use super::findings::Findings;
use super::lanes::{JobOnLane, solo_lanes};
use super::{failure, hidden_inputs, outputs};
use crate::cancellation::Cancellation;
use crate::error::{Error, Result};
use crate::execution::PreparedJob;
use crate::job_file::{BufferSpec, InitialContents, Job, Vote};
use crate::receipt::LaunchLog;
use std::collections::BTreeMap;
use tercet::{Blame, ErrorKind, Runtime};

/// What [`qualify`] found.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "a kernel may not qualify; call `check`"]
pub struct Qualification {
    /// The lanes that any kernel was tried on.
    pub lanes: Vec<String>,
    /// The findings for each kernel. Launches after one that no lane completes are not tried.
    pub kernels: BTreeMap<String, Findings>,
}

impl Qualification {
    /// Fails with each kernel on which a vote cannot be trusted.
    pub fn check(&self) -> Result<()> {
        let errors = self.kernels.iter().filter_map(|(name, findings)| {
            let (kind, why) = findings.disqualification()?;
            Some(Error::new(kind, Blame::Kernel, format!("`{name}` does not qualify: {why}")))
        });
        errors.reduce(Error::and).map_or(Ok(()), Err)
    }
}

/// Runs each launch of `job` on each lane alone, `runs` times and then with other fills, to see
/// whether its kernel can be voted on. `runs` must be at least 2.
///
/// `runtime` chooses the lanes, and **is then shut down**, since its workers would hold memory on
/// the devices.
pub fn qualify(
    job: &Job,
    runtime: Runtime,
    runs: u32,
    cancellation: &Cancellation,
) -> Result<Qualification> {
    if runs < 2 {
        return Err(Error::invalid("qualifying needs at least 2 runs to compare"));
    }
    let _registration = cancellation.register(&runtime)?;
    let solo_lanes = solo_lanes(job, &runtime, cancellation);
    // After a cancellation, whatever else went wrong followed from it.
    let solo_lanes = cancellation.check().and(solo_lanes)?;
    let job = &with_sizes_found(job, &runtime, cancellation)?;
    runtime.shutdown();

    let launches_per_attempt = match job.vote {
        Vote::Each => 1,
        Vote::End => job.repeat.saturating_mul(job.launches.len() as u64),
    };
    let job = with_separate_launches(job);
    let lanes = solo_lanes.iter().filter_map(|lane| lane.prepare(&job, cancellation).transpose());
    let lanes: Vec<_> = lanes.collect::<Result<_>>()?;
    let kernels = try_launches(&job, &lanes, runs, launches_per_attempt);
    let kernels = cancellation.check().and(kernels)?;
    Ok(Qualification { lanes: lanes.iter().map(|lane| lane.id.into()).collect(), kernels })
}

/// Each launch is tried alone, so what passes between launches must be readable, and not scratch.
fn with_separate_launches(job: &Job) -> Job {
    let mut job = Job { vote: Vote::Each, ..job.clone() };
    for buffer in job.buffers.values_mut().filter(|buffer| buffer.is_scratch()) {
        buffer.initial = InitialContents::Zeros;
    }
    job
}

/// Goes once through the launches, and stops at the first that no lane completes.
fn try_launches(
    job: &Job,
    lanes: &[JobOnLane<'_>],
    runs: u32,
    launches_per_attempt: u64,
) -> Result<BTreeMap<String, Findings>> {
    let (mut kernels, mut contents) = (BTreeMap::new(), Contents::new());
    if let Some(first) = lanes.first() {
        for name in job.buffers.keys() {
            contents.insert(name.clone(), first.prepared.read(name)?);
        }
    }
    for launch in &job.launches {
        let kernel = job.kernels.get(launch.kernel_name())?;
        let findings = kernels
            .entry(kernel.name.clone())
            .or_insert_with(|| Findings::new(kernel.tolerance, launches_per_attempt));
        let able = lanes.iter().filter(|lane| lane.prepared.can_run(launch));
        findings.lanes = able.clone().map(|lane| lane.id.into()).collect();
        if findings.lanes.is_empty() {
            findings.failures.push((ErrorKind::Unsupported, "no lane could load it".into()));
        }
        let mut reference = None;
        for lane in able {
            let mut experiment = Experiment { job, launch, lane, contents: &contents, findings };
            try_on_lane(&mut experiment, runs, &mut reference)?;
        }
        let Some(outputs) = reference else { break };
        contents.extend(outputs);
    }
    Ok(kernels)
}

/// `reference` is the first answer that any lane gave.
fn try_on_lane(
    experiment: &mut Experiment<'_>,
    runs: u32,
    reference: &mut Option<Contents>,
) -> Result<()> {
    let mut first = None;
    for _ in 0..runs {
        let answer = match experiment.run(Variation::default())? {
            Ok(answer) => answer,
            Err(error) => return failure::explain(experiment, &error),
        };
        let difference =
            experiment.difference(first.get_or_insert_with(|| answer.clone()), &answer);
        experiment.findings.note_difference_between_runs(difference);
    }
    let Some(answer) = first else { return Ok(()) };
    let reference = reference.get_or_insert_with(|| answer.clone());
    if experiment.differ_in_exact_vote(reference, &answer) {
        let difference = experiment.difference(reference, &answer);
        experiment.findings.note_difference_on_lane(experiment.lane.id, difference);
    }
    hidden_inputs::check_unwritten_memory(experiment)?;
    hidden_inputs::check_state(experiment, &answer)?;
    outputs::check(experiment)
}

/// The job with a fixed shape for each buffer that a function sizes: the one that a run gives it.
fn with_sizes_found(job: &Job, runtime: &Runtime, cancellation: &Cancellation) -> Result<Job> {
    let mut sized = job.clone();
    if job.buffers.values().any(BufferSpec::is_resizable) {
        let once = Job { repeat: 1, ..job.clone() };
        let prepared = PreparedJob::new(&once, runtime, cancellation)?;
        prepared.run(&mut LaunchLog::default())?;
        for (name, buffer) in sized.buffers.iter_mut().filter(|(_, it)| it.is_resizable()) {
            (buffer.layout, buffer.initial) = (prepared.layout(name)?, InitialContents::Zeros);
        }
    }
    Ok(sized)
}
