//! Runs the workload without faults, to find its [`Golden`] outputs and times.

use super::runtime::without_timers;
use super::{Campaign, Golden, Subject, Workload};
use crate::devices::Cores;
use crate::driver::faults::Observations;
use crate::{Blame, Digest, Error, ErrorKind};
use std::time::{Duration, Instant};
use tercet_backends::ProcessSettings;

/// The first warms the lanes up, and the others show that the outputs hold still.
const GOLDEN_RUNS: usize = 4;
/// A hang is waited out this many times as long as the slowest launch took.
const PATIENCE: u32 = 20;
/// A busy host may keep a healthy lane waiting for some of this.
const LEAST_ATTEMPT: Duration = Duration::from_millis(500);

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
