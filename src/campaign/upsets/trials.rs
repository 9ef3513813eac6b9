//! One trial in a child process, and how it is judged.

use super::aim::Flip;
use super::child::{Child, Stop, no_child};
use super::messages::{Ending, Request, Response};
use super::process::Stopped;
use crate::campaign::golden_run::unsteady;
use crate::campaign::runner::Runner;
use crate::campaign::runtime::Setup;
use crate::campaign::{Flaw, Outcome, Trial, Workload};
use crate::inject::{Fault, FaultKind, Victim};
use crate::{Digest, Error};
use std::time::{Duration, Instant};
use tercet_worker::inject::random;

/// A launch gets this many attempts' time, and this many times what the golden start took.
const ATTEMPTS: u32 = 4;
/// A child has hung when it is silent for this long beyond its deadline.
const GRACE: Duration = Duration::from_secs(3);
const START_LIMIT: Duration = Duration::from_secs(600);
/// After one flip in this many in the coordinator, a worker is killed. Otherwise nothing would use
/// the code and the log that are kept for a restart.
const RESTART_ONE_IN: u64 = 16;

/// What a child said from a flip until its end.
#[derive(Default)]
struct Account {
    /// The outputs that were not the golden ones: their digests, and their addresses.
    wrong: Vec<(Digest, u64)>,
    error: Option<String>,
}

impl<W: Workload> Runner<'_, W> {
    /// As `run_trials`. One child is used until a trial has some effect on it.
    pub(in crate::campaign) fn run_upsets(
        &self,
        mut next: impl FnMut() -> Option<u64>,
        mut done: impl FnMut(Trial) -> Result<(), W::Error>,
    ) -> Result<(), W::Error> {
        let time = Duration::from_micros(self.golden.attempt_us) + self.golden.start_time;
        let (setup, mut kept) = (self.setup(time.saturating_mul(ATTEMPTS)), None);
        while let Some(number) = next() {
            for draw in 0.. {
                let Some((row, fault)) = self.draw(number, draw)? else { continue };
                let mut child = kept.take().map_or_else(|| self.start(setup), Ok)?;
                let (trial, is_fit) = self.try_upset(&mut child, setup, (number, row, fault))?;
                kept = is_fit.then_some(child);
                if let Some(trial) = trial {
                    done(if self.protected { trial } else { trial.into_control() })?;
                    break;
                }
            }
        }
        Ok(())
    }

    fn start(&self, setup: Setup) -> Result<Child, Error> {
        let child = Child::start(self.workload.child().ok_or_else(no_child)?);
        let mut child =
            child.map_err(|cause| Error::from_host("no child can be started", cause))?;
        child.send(&Request::Open(setup));
        match child.receive(START_LIMIT) {
            Ok(Response::Outputs(digest, _)) if digest == self.golden.blake3 => Ok(child),
            Ok(Response::Outputs(..)) => Err(unsteady("a child process gave different outputs")),
            Ok(Response::Error(why)) => Err(unsteady(&format!("a child process failed: {why}"))),
            _ => Err(Error::invalid(
                "the child process did not run the workload; it must call `serve`",
            )),
        }
    }

    /// Gives the trial, unless the fault did not fire, and whether the child is fit for another.
    fn try_upset(
        &self,
        child: &mut Child,
        setup: Setup,
        (number, row, fault): (u64, usize, Fault),
    ) -> Result<(Option<Trial>, bool), Error> {
        let limit = setup.launch + GRACE + self.golden.run_time.saturating_mul(2 * ATTEMPTS);
        let (is_injected, victim) = (!fault.kind.strikes_a_process(), fault.kind.victim());
        child.send(&Request::Begin(is_injected.then(|| fault.clone())));
        let Ok(Response::Begun(workers)) = child.receive(limit) else { return Ok((None, false)) };

        let choose = |choice, limit: u64| random([fault.seed, choice, 1, 0]) % limit.max(1);
        let worker = workers.get(choose(0, workers.len() as u64) as usize);
        let pid = child.pid();
        let stop_worker = || Stopped::new(*worker?, pid);
        let moment = choose(1, 2 * self.golden.run_time.as_nanos() as u64);
        let flip = match is_injected {
            true => None,
            false => {
                std::thread::sleep(Duration::from_nanos(moment));
                flip_in(&fault, stop_worker, pid)?
            }
        };
        let restarts = victim == Victim::Coordinator
            && self.protected
            && choose(2, RESTART_ONE_IN) == 0
            && stop_worker().map(Stopped::kill).is_some();
        let (flipped_at, mut account) = (Instant::now(), Account::default());
        child.send(&Request::End);
        let ending = self.listen(child, limit, &mut account);

        // Bytes that were struck after they had been handed over are the workload's own.
        let is_own = |&(digest, address): &(Digest, u64)| {
            let struck = flip.as_ref().and_then(|it| it.apply_to(&self.golden.bytes, address));
            struck.is_some_and(|bytes| Digest::of(&bytes) == digest)
        };
        let has_fired = match &ending {
            Ok(ending) if is_injected => ending.has_fired,
            _ => is_injected || flip.is_some(),
        };
        let counts = has_fired && (account.wrong.is_empty() || !account.wrong.iter().all(is_own));
        let outcome = match &ending {
            _ if !account.wrong.is_empty() => Outcome::Silent,
            Err(Stop::Hung { .. }) => Outcome::Hung,
            _ if account.error.is_some() => Outcome::Detected,
            Err(Stop::Crashed) => Outcome::Crashed,
            Ok(ending) if ending.has_bad_lane && !restarts => Outcome::Corrected,
            Ok(_) => Outcome::Benign,
        };
        let flaws = [
            (Flaw::Silent, outcome == Outcome::Silent),
            (
                Flaw::UnnoticedHang,
                account.wrong.is_empty() && matches!(ending, Err(Stop::Hung { is_beating: true })),
            ),
            (Flaw::FalseQuarantine, ending.as_ref().is_ok_and(|it| !it.quarantined.is_empty())),
            (Flaw::Uncorrected, outcome == Outcome::Detected && victim != Victim::Coordinator),
        ];
        let flaws: Vec<_> =
            flaws.into_iter().filter_map(|(it, holds)| holds.then_some(it)).collect();
        let is_fit = ending.is_ok_and(|ending| ending.is_fit)
            && flaws.is_empty()
            // An earlier flip may have left its heap too damaged to be walked.
            && (is_injected || flip.is_some())
            && (outcome == Outcome::Benign
                || (outcome == Outcome::Corrected && victim != Victim::Coordinator));
        let trial = Trial {
            trial: number,
            struck: flip.iter().map(Flip::to_string).collect(),
            outcome,
            flaws,
            blame_right: None,
            detection_us: None,
            result_us: flipped_at.elapsed().as_nanos() as f64 / 1e3,
            error: account.error,
            events: Vec::new(),
            row,
            fault,
        };
        // A stack or a link has moved on, and the same word there would be another's.
        let has_moved_on = [FaultKind::CoordinatorStack, FaultKind::WorkerStack, FaultKind::Link];
        flip.filter(|_| !has_moved_on.contains(&trial.fault.kind)).into_iter().for_each(Flip::undo);
        Ok((counts.then_some(trial), is_fit))
    }

    /// Takes in what the child says until its trial has ended.
    fn listen(
        &self,
        child: &mut Child,
        limit: Duration,
        account: &mut Account,
    ) -> Result<Ending, Stop> {
        let began = Instant::now();
        loop {
            // Each error may have taken a deadline, but a child that never ends has hung.
            match child.receive(
                limit.min(limit.saturating_mul(ATTEMPTS).saturating_sub(began.elapsed())),
            )? {
                Response::Ended(ending) => return Ok(ending),
                Response::Outputs(digest, address) if digest != self.golden.blake3 => {
                    account.wrong.push((digest, address));
                }
                Response::Error(error) => _ = account.error.get_or_insert(error),
                _ => {}
            }
        }
    }
}

/// Stops the process that the fault is for, and makes the flip. Both ends of a link are stopped.
fn flip_in(
    fault: &Fault,
    stop_worker: impl Fn() -> Option<Stopped>,
    coordinator: u32,
) -> Result<Option<Flip>, Error> {
    let stop_coordinator = || Stopped::new(coordinator, std::process::id());
    let is_worker = fault.kind.victim() == Victim::Worker;
    let Some(process) = (if is_worker { stop_worker() } else { stop_coordinator() }) else {
        return Ok(None);
    };
    let _other_end = (fault.kind == FaultKind::Link).then(stop_coordinator);
    match process.memory() {
        Ok(memory) => Ok(Flip::make(fault, &process, memory)),
        Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
            Err(Error::from_host(
                "injecting upsets needs permission to trace (ptrace) the campaign's child \
                 processes",
                cause,
            ))
        }
        Err(_) => Ok(None),
    }
}
