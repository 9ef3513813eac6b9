//! The golden run, and a runtime on which trials follow one another without affecting each other.

use super::blame::Evidence;
use super::trial::Trial;
use super::{Campaign, Golden, Run, Subject, Workload};
use crate::devices::Cores;
use crate::driver::faults::Observations;
use crate::inject::{Fault, Victim};
use crate::{Blame, Digest, Error, ErrorKind, Policy, Runtime};
use std::time::Duration;
use tercet_backends::ProcessSettings;
use tercet_policies::{Actions, Redundancy, Scrub};

/// The first warms the lanes up, and the others show that the outputs hold still.
const GOLDEN_RUNS: usize = 4;
/// A hang is waited out this many times as long as the slowest launch took.
const PATIENCE: u32 = 20;
/// A busy host may keep a healthy lane waiting for some of this.
const LEAST_ATTEMPT: Duration = Duration::from_millis(500);
/// What a launch gets, besides its attempts, for starting workers.
const RESTART_TIME: Duration = Duration::from_secs(30);
/// Faults that may be drawn for one trial, until one fires.
const MOST_DRAWS: u64 = 1000;

fn unsteady(why: &str) -> Error {
    let message = format!("a campaign needs a workload that is steady without faults, and {why}");
    Error::of(ErrorKind::Nondeterministic, Blame::Unknown, message)
}

/// Opens a runtime in which nothing happens by the clock, so that a trial depends on its seed alone.
fn open<W: Workload>(workload: &W, change: impl FnOnce(&mut Policy)) -> Result<Runtime, Error> {
    let mut builder = workload.builder().stateless();
    let policy = &mut builder.policy;
    (policy.health.interval, policy.heartbeat.path) = (None, None);
    policy.scrub = Scrub { buffers: None, hasher: None };
    change(policy);
    builder.open()
}

impl Golden {
    pub(super) fn find<W: Workload>(campaign: &Campaign, workload: &W) -> Result<Self, W::Error> {
        let runtime = open(workload, |_| {})?;
        let mut run = workload.prepare(&runtime)?;
        let (bytes, mut seen) = (run()?, Vec::new());
        for _ in 1..GOLDEN_RUNS {
            runtime.reset();
            if run()? != bytes {
                return Err(unsteady("its outputs changed from one run to the next").into());
            }
            seen.push(runtime.await_rest().observed);
        }
        let slowest = seen.iter().map(|observed| observed.slowest_launch).min().unwrap_or_default();
        // A read that had to wait asks a second lane, which is no part of the workload.
        let read_backs = seen.iter().map(|observed| observed.read_backs).min().unwrap_or(0);
        let calm = seen.into_iter().find(|observed| observed.alarmed.is_none());
        let Observations { launches, first_lanes, separation, uploads, .. } =
            calm.ok_or_else(|| unsteady("some lane failed or dissented in every run"))?;
        let separation =
            separation.ok_or_else(|| Error::invalid("the workload launches nothing"))?;

        let jobs_per_core =
            campaign.jobs.get().div_ceil(Cores::new(ProcessSettings::default()).usable.max(1));
        let derived = slowest.saturating_mul(PATIENCE.saturating_mul(jobs_per_core as u32));
        let own = runtime.policy().all_rules().map(|rules| rules.deadline.attempt).max();
        let own = own.unwrap_or_default();
        let attempt = campaign.attempt.unwrap_or(derived.max(LEAST_ATTEMPT)).min(own);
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
            read_backs,
            bytes,
        })
    }
}

/// What one arm of a campaign runs on.
pub(super) struct Runner<'a, W> {
    pub campaign: &'a Campaign,
    pub workload: &'a W,
    golden: &'a Golden,
    protected: bool,
}

impl<'a, W: Workload> Runner<'a, W> {
    pub fn protected(campaign: &'a Campaign, workload: &'a W, golden: &'a Golden) -> Self {
        Self { campaign, workload, golden, protected: true }
    }

    pub fn unprotected(campaign: &'a Campaign, workload: &'a W, golden: &'a Golden) -> Self {
        Self { campaign, workload, golden, protected: false }
    }

    fn open(&self) -> Result<Runtime, Error> {
        let attempt = Duration::from_micros(self.golden.attempt_us);
        let runtime = open(self.workload, |policy| {
            for rules in [&mut policy.rules].into_iter().chain(policy.kernels.values_mut()) {
                let deadline = &mut rules.deadline;
                deadline.attempt = deadline.attempt.min(attempt);
                let attempts = attempt.saturating_mul(PATIENCE);
                deadline.launch = deadline.launch.min(attempts.saturating_add(RESTART_TIME));
                if !self.protected {
                    let (replicas, max_replicas) = (1, Some(1));
                    rules.redundancy = Redundancy { replicas, max_replicas, ..Default::default() };
                    ErrorKind::ALL
                        .iter()
                        .for_each(|&kind| rules.recovery.set(kind, Actions::new()));
                }
            }
        })?;
        runtime.0.shared.with(|driver, _| driver.observer().injector().unchecked = !self.protected);
        Ok(runtime)
    }

    /// Runs the trials that `next` names. One runtime is used until a trial leaves it unfit.
    pub fn run_trials(
        &self,
        mut next: impl FnMut() -> Option<u64>,
        mut done: impl FnMut(Trial) -> Result<(), W::Error>,
    ) -> Result<(), W::Error> {
        let mut due = next().map(|number| (number, 0));
        while due.is_some() {
            let runtime = self.open()?;
            let mut run = self.workload.prepare(&runtime)?;
            if run()? != self.golden.bytes {
                return Err(unsteady("another runtime gave other outputs").into());
            }
            let mut is_fit = runtime.reset();
            if !is_fit {
                return Err(unsteady("its lanes did not come to rest").into());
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
        found.ok_or_else(|| Error::from(tercet_core::Error::internal("no trial ran")).into())
    }

    /// `None` if the fault did not fire.
    fn try_once(
        &self,
        runtime: &Runtime,
        run: &mut Run<'_, W::Error>,
        number: u64,
        draw: u64,
    ) -> Result<Option<Trial>, Error> {
        let Campaign { mix, seed, .. } = self.campaign;
        if draw >= MOST_DRAWS {
            return Err(Error::invalid(format!(
                "none of {MOST_DRAWS} faults drawn from the mix fired; this workload has nothing \
                 for them to strike"
            )));
        }
        let Some((row, fault)) = mix.draw([*seed, number, draw], self.golden, self.protected)
        else {
            return Ok(None);
        };
        runtime.inject(Fault::clone(&fault))?;
        let right = run().map(|bytes| bytes == self.golden.bytes).map_err(|e| e.to_string());
        let ended = runtime.0.shared.now();
        let (evidence, topology) = (runtime.await_rest(), &runtime.0.shared.layout().topology);
        // A model's weights are written once, so a flip in them would last into later trials.
        if matches!(fault.kind.victim(), Victim::Memory | Victim::Transfer) {
            runtime.0.shared.with(|driver, _| {
                driver.reset();
                driver.engine_mut().scrub_lanes();
            });
            runtime.await_rest();
        }
        let fired = evidence.strikes.count > 0;
        let judge = || Trial::judge((number, row, fault), right, ended, &evidence, topology);
        Ok(fired.then(judge).map(|trial| if self.protected { trial } else { trial.unguarded() }))
    }
}

impl Runtime {
    /// Waits until nothing is under way, late ballots and examinations included, and gives all
    /// that was seen since [`reset`](Self::reset).
    fn await_rest(&self) -> Evidence {
        let shared = &self.0.shared;
        let deadlines = self.policy().all_rules().map(|rules| rules.deadline);
        let limit = deadlines.map(|deadline| deadline.launch.max(deadline.build)).max();
        let until = shared.now().saturating_add(limit.unwrap_or_default());
        shared.block_on(until, |driver, now, _| {
            // A latched runtime does no more, so there is nothing to wait for.
            let stopped = driver.refusal().is_some() || driver.engine().is_latched();
            let at_rest = stopped || driver.is_at_rest();
            (at_rest || now >= until).then(|| {
                let observed = driver.observer().observe(Observations::default());
                let strikes = driver.observer().injector().strikes().next().cloned();
                Evidence { observed, strikes: strikes.unwrap_or_default(), at_rest, stopped }
            })
        })
    }

    /// Undoes what a trial did. False if the runtime is unfit for another.
    fn reset(&self) -> bool {
        // A worker that was starting while its device was away fails once more.
        (0..3).any(|_| {
            self.0.shared.with(|driver, _| driver.reset());
            let Evidence { observed, at_rest, stopped, .. } = self.await_rest();
            at_rest && !stopped && observed.alarmed.is_none()
        })
    }
}
