//! The golden run, and a runtime on which trials follow one another without affecting each other.

use super::runtime::{Setup, without_timers};
use super::trial::Trial;
use super::{Campaign, Golden, Run, Subject, Workload};
use crate::devices::Cores;
use crate::driver::faults::Observations;
use crate::inject::{Fault, Victim};
use crate::{Blame, Digest, Error, ErrorKind, Runtime};
use std::time::{Duration, Instant};
use tercet_backends::ProcessSettings;

/// The first warms the lanes up, and the others show that the outputs hold still.
const GOLDEN_RUNS: usize = 4;
/// A hang is waited out this many times as long as the slowest launch took.
const PATIENCE: u32 = 20;
/// A busy host may keep a healthy lane waiting for some of this.
const LEAST_ATTEMPT: Duration = Duration::from_millis(500);
/// A trial's launch gets the time of this many attempts.
const ATTEMPTS_PER_LAUNCH: u32 = 20;
/// What a launch gets, besides its attempts, for starting workers.
const RESTART_TIME: Duration = Duration::from_secs(30);
/// Faults that may be drawn for one trial, until one fires.
const MOST_DRAWS: u64 = 1000;

pub(super) fn unsteady(why: &str) -> Error {
    let message = format!(
        "a campaign needs a workload that runs the same way every time when no fault is injected, \
         but {why}"
    );
    Error::of(ErrorKind::Nondeterministic, Blame::Unknown, message)
}

impl Golden {
    pub(super) fn find<W: Workload>(campaign: &Campaign, workload: &W) -> Result<Self, W::Error> {
        let (began, runtime) = (Instant::now(), without_timers(workload.builder()).open()?);
        let mut run = workload.prepare(&runtime)?;
        let (bytes, mut seen) = (run()?, Vec::new());
        let (start_time, mut run_time) = (began.elapsed(), Duration::MAX);
        for _ in 1..GOLDEN_RUNS {
            runtime.reset();
            let began = Instant::now();
            if run()? != bytes {
                return Err(unsteady("its outputs changed from one run to the next").into());
            }
            run_time = run_time.min(began.elapsed());
            seen.push(runtime.await_rest().observed);
        }
        let slowest = seen.iter().map(|observed| observed.slowest_launch).min().unwrap_or_default();
        // A read that had to wait asks a second lane, which is no part of the workload.
        let read_backs = seen.iter().map(|observed| observed.read_backs).min().unwrap_or(0);
        let calm = seen.into_iter().find(|observed| observed.alarmed.is_none());
        let Observations { launches, steps, first_lanes, separation, uploads, .. } =
            calm.ok_or_else(|| unsteady("some lane failed or dissented in every run"))?;
        let separation =
            separation.ok_or_else(|| Error::invalid("the workload launches nothing"))?;

        let jobs_per_core =
            campaign.jobs.get().div_ceil(Cores::new(ProcessSettings::default()).usable.max(1));
        let derived = slowest.saturating_mul(PATIENCE.saturating_mul(jobs_per_core as u32));
        let own = runtime.policy().all_rules().map(|rules| rules.deadline.attempt).max();
        let own = own.unwrap_or_default();
        // A flip in a register has its kernel built again.
        let least = LEAST_ATTEMPT.max(2 * start_time * u32::from(campaign.mix.has_upsets()));
        let attempt = campaign.attempt.unwrap_or(derived.max(least)).min(own);
        let topology = &runtime.0.shared.layout().topology;
        let name = |&lane| topology.name(tercet_core::Unit::Lane(lane)).to_owned();
        Ok(Self {
            blake3: Digest::of(&bytes),
            launches,
            lanes: first_lanes.iter().map(name).collect(),
            separation,
            slowest_launch_us: slowest.as_micros() as u64,
            attempt_us: attempt.as_micros() as u64,
            policy_attempt_us: own.as_micros() as u64,
            subject: Subject::of(&runtime, &first_lanes, workload.builder().policy.digest()),
            uploads: uploads.checked_div(first_lanes.len() as u64).unwrap_or(0),
            steps,
            start_time,
            run_time,
            read_backs,
            bytes,
        })
    }
}

/// What one arm of a campaign runs on.
pub(super) struct Runner<'a, W> {
    pub campaign: &'a Campaign,
    pub workload: &'a W,
    pub golden: &'a Golden,
    pub protected: bool,
}

impl<'a, W: Workload> Runner<'a, W> {
    pub fn protected(campaign: &'a Campaign, workload: &'a W, golden: &'a Golden) -> Self {
        Self { campaign, workload, golden, protected: true }
    }

    pub fn unprotected(campaign: &'a Campaign, workload: &'a W, golden: &'a Golden) -> Self {
        Self { campaign, workload, golden, protected: false }
    }

    pub fn setup(&self, launch: Duration) -> Setup {
        let attempt = Duration::from_micros(self.golden.attempt_us);
        Setup { protected: self.protected, attempt, launch }
    }

    /// The row and the fault of one draw for a trial. `None` if the control has no such thing.
    pub fn draw(&self, number: u64, draw: u64) -> Result<Option<(usize, Fault)>, Error> {
        let Campaign { mix, seed, .. } = self.campaign;
        if draw >= MOST_DRAWS {
            return Err(Error::invalid(format!(
                "none of {MOST_DRAWS} faults drawn from the mix fired; this workload has nothing \
                 that those faults can affect"
            )));
        }
        Ok(mix.draw([*seed, number, draw], self.golden, self.protected))
    }

    /// Runs the trials that `next` names. One runtime is used until a trial leaves it unfit.
    pub fn run_trials(
        &self,
        mut next: impl FnMut() -> Option<u64>,
        mut done: impl FnMut(Trial) -> Result<(), W::Error>,
    ) -> Result<(), W::Error> {
        if self.campaign.mix.has_upsets() {
            return self.run_upsets(next, done);
        }
        let attempt = Duration::from_micros(self.golden.attempt_us);
        let attempts = attempt.saturating_mul(ATTEMPTS_PER_LAUNCH);
        let setup = self.setup(attempts.saturating_add(RESTART_TIME));
        let mut due = next().map(|number| (number, 0));
        while due.is_some() {
            let runtime = setup.open(self.workload.builder())?;
            let mut run = self.workload.prepare(&runtime)?;
            if run()? != self.golden.bytes {
                return Err(unsteady("another runtime gave different outputs").into());
            }
            let mut is_fit = runtime.reset();
            if !is_fit {
                return Err(unsteady("its lanes did not settle after a run").into());
            }
            while let Some((number, draw)) = due.filter(|_| is_fit) {
                let trial = self.try_once(&runtime, &mut run, number, draw)?;
                is_fit = runtime.reset();
                due = match trial {
                    Some(trial) => done(trial).map(|()| next().map(|number| (number, 0)))?,
                    None => Some((number, draw + 1)),
                };
            }
        }
        Ok(())
    }

    pub fn one(&self, number: u64) -> Result<Trial, W::Error> {
        let (mut numbers, mut found) = ([number].into_iter(), None);
        let keep = |trial| {
            found = Some(trial);
            Ok(())
        };
        self.run_trials(|| numbers.next(), keep)?;
        found.ok_or_else(|| Error::internal("no trial ran").into())
    }

    /// `None` if the fault did not fire.
    fn try_once(
        &self,
        runtime: &Runtime,
        run: &mut Run<'_, W::Error>,
        number: u64,
        draw: u64,
    ) -> Result<Option<Trial>, Error> {
        let Some((row, fault)) = self.draw(number, draw)? else { return Ok(None) };
        runtime.inject(Fault::clone(&fault))?;
        let right = run().map(|bytes| bytes == self.golden.bytes).map_err(|e| e.to_string());
        let ended = runtime.0.shared.now();
        let (evidence, topology) = (runtime.await_rest(), &runtime.0.shared.layout().topology);
        // A model's weights are written once, so a flip in them would last into later trials.
        if matches!(fault.kind.victim(), Victim::Memory | Victim::Transfer) {
            runtime.scrub_lanes();
        }
        let fired = evidence.strikes.count > 0;
        let judge = || Trial::judge((number, row, fault), right, ended, &evidence, topology);
        Ok(fired.then(judge).map(|trial| if self.protected { trial } else { trial.unguarded() }))
    }
}
