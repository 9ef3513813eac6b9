//! Times a job on this machine: as it is, and with all its workers killed.

use crate::cancellation::Cancellation;
use crate::error::{Error, Result};
use crate::execution::PreparedJob;
use crate::job_file::{Job, Vote};
use crate::receipt::{ALWAYS_LISTED, LaunchLog};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use tercet::dynamic::faults;
use tercet::policy::{self, Basis, Deadline, Recovery, Term};
use tercet::report::Report;
use tercet::{Builder, Digest, Ledger, Policy};

/// What [`measure`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Measurement {
    /// How many launches were timed.
    pub launches: usize,
    /// The lanes that ran them.
    pub lanes: BTreeSet<String>,
    /// The times.
    pub terms: Vec<Term>,
    /// The policy's deadlines that the job would miss.
    pub warnings: Vec<policy::Problem>,
}

/// What each timed run needs.
struct Bench<'a> {
    job: Job,
    policy: Policy,
    ledger: &'a Ledger,
    builder: &'a dyn Fn(Policy) -> Builder,
    cancellation: &'a Cancellation,
}

/// Times `job` with no fault, and then with a crash of all its workers, and compares the times
/// with the deadlines of `policy`. A long job is cut to about 100 launches.
///
/// `builder` chooses the devices, for the policy that it is given. `ledger` is only read.
/// Without the `inject` feature it fails with `unsupported`.
pub fn measure(
    job: &Job,
    policy: &Policy,
    ledger: &Ledger,
    builder: impl Fn(Policy) -> Builder,
    cancellation: &Cancellation,
) -> Result<Measurement> {
    let mut job = job.clone();
    if let Vote::Each = job.vote {
        // The log keeps the times of only so many launches.
        job.repeat = job.repeat.min(ALWAYS_LISTED / job.launches.len().max(1) as u64).max(1);
    }
    let bench = Bench { job, policy: relaxed(policy), ledger, builder: &builder, cancellation };
    let (reports, hash) = bench.run(None)?;
    let last = reports.last().map_or(0, |report| report.launch);
    let restart = bench.crash(0)?;
    let replay = (last > 0 && policy.checkpoint.enabled).then(|| bench.crash(last)).transpose()?;

    let terms = [
        ("the slowest launch, with no fault", reports.iter().map(time_to_quorum).max()),
        ("the slowest run on one lane, with its hash", reports.iter().map(slowest_lane_time).max()),
        ("one hash of all buffers, on the host", Some(hash)),
        (
            "all launches on one lane, as a replay runs them",
            Some(reports.iter().map(slowest_lane_time).sum()),
        ),
        ("the first launch, with a restart of all workers", Some(time_to_quorum(&restart))),
        ("the last launch, with a restart and any replay", replay.as_ref().map(time_to_quorum)),
    ];
    let term =
        |(what, time): (_, Option<_>)| Some(Term { what, time: time?, basis: Basis::Measured });
    let deadline = |report: &Report| policy.rules_for(&report.kernel).deadline;
    let too_slow = reports.iter().find_map(|report| {
        overrun("attempt", deadline(report).attempt, "a run of", report, slowest_lane_time(report))
    });
    let too_late = [&restart].into_iter().chain(&replay).find_map(|report| {
        let what = "recovery from a crash of all lanes in";
        overrun("launch", deadline(report).limit(), what, report, time_to_quorum(report))
    });
    Ok(Measurement {
        launches: reports.len(),
        lanes: reports.iter().flat_map(|it| &it.ballots).map(|it| it.lane.clone()).collect(),
        terms: terms.into_iter().filter_map(term).collect(),
        warnings: too_slow.into_iter().chain(too_late).collect(),
    })
}

/// A policy with the same lanes, and enough time and retries to finish what is being measured.
fn relaxed(policy: &Policy) -> Policy {
    let (mut policy, usual) = (policy.clone(), Deadline::default());
    policy.checkpoint.enabled = true;
    for rules in [&mut policy.rules].into_iter().chain(policy.kernels.values_mut()) {
        let Deadline { attempt, launch, .. } = rules.deadline;
        let (attempt, launch) = (attempt.max(usual.attempt), launch.max(usual.launch));
        rules.deadline = Deadline { attempt, launch, cycle: None, ..rules.deadline };
        rules.recovery = Recovery::default();
    }
    policy
}

impl Bench<'_> {
    /// The job's launches, and the time that hashing its buffers takes.
    fn run(&self, fault: Option<&str>) -> Result<(Vec<Report>, Duration)> {
        // A copy of the ledger puts the job on the lanes that a run would use, and keeps these
        // crashes out of the real ledger.
        let state = tempfile::tempdir().map_err(Error::io)?;
        // Read first, so that an error names the user's own file.
        self.ledger.read()?;
        if self.ledger.path().exists() {
            std::fs::copy(self.ledger.path(), Ledger::at(state.path()).path())
                .map_err(Error::io)?;
        }
        let runtime =
            (self.builder)(self.policy.clone().without_reporting()).state(state.path()).open()?;
        let _registration = self.cancellation.register(&runtime)?;
        let prepared = PreparedJob::new(&self.job, &runtime, self.cancellation)?;
        runtime.settle()?;
        fault.into_iter().try_for_each(|fault| faults::inject(&runtime, fault))?;
        let (mut log, mut hash) = (LaunchLog::default(), Duration::ZERO);
        prepared.run(&mut log)?;
        for (name, _) in self.job.buffers.iter().filter(|(_, buffer)| !buffer.is_scratch()) {
            let (bytes, began) = (prepared.read(name)?, Instant::now());
            std::hint::black_box(Digest::of(&bytes));
            hash += began.elapsed();
        }
        let reports = log.finish().listed;
        runtime.shutdown();
        Ok((reports, hash))
    }

    /// The record of launch number `launch`, when every worker dies in it.
    fn crash(&self, launch: u64) -> Result<Report> {
        let (reports, _) = self.run(Some(&format!("crash:lane=all,launch={launch}")))?;
        let crashed = reports.into_iter().find(|report| report.launch == launch);
        let crashed = crashed.filter(|report| report.attempts > 1);
        crashed.ok_or_else(|| Error::internal(format!("the crash missed launch {launch}")))
    }
}

fn from_us(us: f64) -> Duration {
    Duration::from_nanos((us * 1e3) as u64)
}

fn time_to_quorum(report: &Report) -> Duration {
    from_us(report.quorum_us)
}

fn slowest_lane_time(report: &Report) -> Duration {
    from_us(report.ballots.iter().filter_map(|ballot| ballot.elapsed_us).fold(0.0, f64::max))
}

/// A warning if `took` exceeds `limit`, which the policy sets as `deadline.KEY`.
fn overrun(
    key: &str,
    limit: Duration,
    what: &str,
    report: &Report,
    took: Duration,
) -> Option<policy::Problem> {
    (took > limit).then(|| policy::Problem {
        key: format!("deadline.{key}"),
        message: format!("{what} `{}` took {took:.2?}, and {limit:?} is allowed", report.kernel),
        fix: "allow more time, or expect `timeout` there".into(),
        place: None,
    })
}
