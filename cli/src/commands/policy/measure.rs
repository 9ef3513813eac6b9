//! Times a job on this machine: as it is, and with all its workers killed.

use crate::execution::Execution;
use crate::interrupt::Interrupt;
use crate::job::{Buffer, Job, Start, Vote};
use crate::options::Options;
use crate::problem::Problem;
use crate::receipt::Log;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tercet::inject::{Fault, FaultKind, Target};
use tercet::policy::{self, Basis, Deadline, Recovery, Term};
use tercet::report::Report;
use tercet::{Digest, Ledger, Policy};

/// The log keeps this many launches in full, so a longer job is cut to about as many.
const MOST_LAUNCHES: u64 = 100;

pub struct Measurement {
    pub launches: usize,
    pub lanes: BTreeSet<String>,
    pub terms: Vec<Term>,
    pub warnings: Vec<policy::Problem>,
}

struct Bench<'a> {
    job: Arc<Job>,
    policy: Policy,
    options: &'a Options,
    interrupt: Interrupt,
}

pub fn measure(mut job: Job, policy: &Policy, options: &Options) -> Result<Measurement, Problem> {
    if let Vote::Each = job.vote {
        job.repeat = job.repeat.min(MOST_LAUNCHES / job.launches.len().max(1) as u64).max(1);
    }
    let interrupt = Interrupt::listen()?;
    let bench = Bench { job: Arc::new(job), policy: patient(policy), options, interrupt };
    let (reports, hash) = bench.run(None)?;
    let last = reports.last().map_or(0, |report| report.launch);
    let restart = bench.crash(0)?;
    let replay = (last > 0 && policy.checkpoint.enabled).then(|| bench.crash(last)).transpose()?;

    let terms = [
        ("the slowest launch, with no fault", reports.iter().map(to_quorum).max()),
        ("the slowest run on one lane, with its hash", reports.iter().map(on_a_lane).max()),
        ("one hash of all buffers, on the host", Some(hash)),
        (
            "all launches on one lane, as a replay runs them",
            Some(reports.iter().map(on_a_lane).sum()),
        ),
        ("the first launch, with a restart of all workers", Some(to_quorum(&restart))),
        ("the last launch, with a restart and any replay", replay.as_ref().map(to_quorum)),
    ];
    let term =
        |(what, time): (_, Option<_>)| Some(Term { what, time: time?, basis: Basis::Measured });
    let deadline = |report: &Report| policy.rules_for(&report.kernel).deadline;
    let too_slow = reports.iter().find_map(|report| {
        overrun("attempt", deadline(report).attempt, "a run of", report, on_a_lane(report))
    });
    let too_late = [&restart].into_iter().chain(&replay).find_map(|report| {
        let what = "recovery from a crash of all lanes in";
        overrun("launch", deadline(report).limit(), what, report, to_quorum(report))
    });
    Ok(Measurement {
        launches: reports.len(),
        lanes: reports.iter().flat_map(|it| &it.ballots).map(|it| it.lane.clone()).collect(),
        terms: terms.into_iter().filter_map(term).collect(),
        warnings: too_slow.into_iter().chain(too_late).collect(),
    })
}

/// The same lanes, with the time and the retries to finish what is being measured.
fn patient(policy: &Policy) -> Policy {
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
    fn run(&self, fault: Option<Fault>) -> Result<(Vec<Report>, Duration), Problem> {
        // With a copy of the ledger, quarantines and strikes move the job to the lanes that `run`
        // would use, and these crashes stay off the record.
        let (scratch, ledger) =
            (tempfile::tempdir().map_err(Problem::host)?, self.options.ledger()?);
        // Read first, so that an error names the user's own file.
        ledger.read()?;
        if ledger.path().exists() {
            std::fs::copy(ledger.path(), Ledger::at(scratch.path()).path())
                .map_err(Problem::host)?;
        }
        let runtime = self.options.runtime(self.policy.clone()).state(scratch.path()).open()?;
        self.interrupt.cancels(&runtime)?;
        let execution = Execution::prepare(&self.job, &runtime, &self.interrupt)?;
        runtime.settle()?;
        fault.into_iter().try_for_each(|fault| runtime.inject(fault))?;
        let (mut log, mut hash) = (Log::default(), Duration::ZERO);
        execution.run(&mut log)?;
        let is_voted = |(_, buffer): &(_, &Buffer)| !matches!(buffer.start, Start::Scratch);
        for (name, _) in self.job.buffers.iter().filter(is_voted) {
            let (bytes, began) = (execution.read(name)?, Instant::now());
            std::hint::black_box(Digest::of(&bytes));
            hash += began.elapsed();
        }
        let (_, reports, _) = log.finish();
        runtime.shutdown();
        Ok((reports, hash))
    }

    /// The record of launch number `launch`, when every worker dies in it.
    fn crash(&self, launch: u64) -> Result<Report, Problem> {
        let everywhere = Fault { target: Some(Target::All), ..Fault::new(FaultKind::Crash) };
        let (reports, _) = self.run(Some(Fault { launch: Some(launch), ..everywhere }))?;
        let struck = reports.into_iter().find(|report| report.launch == launch);
        let struck = struck.filter(|report| report.attempts > 1);
        struck.ok_or_else(|| Problem::internal(format!("the crash missed launch {launch}")))
    }
}

fn from_us(us: f64) -> Duration {
    Duration::from_nanos((us * 1e3) as u64)
}

fn to_quorum(report: &Report) -> Duration {
    from_us(report.quorum_us)
}

fn on_a_lane(report: &Report) -> Duration {
    from_us(report.ballots.iter().filter_map(|ballot| ballot.elapsed_us).fold(0.0, f64::max))
}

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
