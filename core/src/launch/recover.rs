//! Explaining an attempt that reached no quorum, and doing what the policy says about it.

use super::{Launch, Next, Phase};
use crate::health::Occasion;
use crate::placement::Lanes;
use crate::site::Site;
use crate::{Entry, Error, Failure, Lane, Notice, Part};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use tercet_policies::{Action, Blame, ErrorKind, Split};

const UNSTEADY_KERNELS: &str = "The likely causes are the order of atomics, as in a queue that they \
    fill (give each item a fixed place, or sort the items in the same sequence); work-items that \
    update one place without atomics (use atomics, or a barrier); float atomics (sum in a fixed \
    order, or give the kernel a tolerance); and memory that nothing wrote (clear it first). \
    `tercet qualify` shows which outputs vary";

impl Launch {
    /// Why the latest attempt failed, in the light of the earlier ones.
    pub(super) fn explain_attempt(&self, site: &Site) -> Error {
        let failures = || self.record.last_attempt().filter_map(Entry::failure);
        let hopeless = |f: &&Failure| matches!(f.kind, ErrorKind::InvalidInput | ErrorKind::Build);
        if let Some(failure) = failures().find(hopeless) {
            return failure.clone().into();
        }
        let mut answers = self.record.last_attempt().filter_map(Entry::digests);
        let first = answers.next();
        let commonest = failures().max_by_key(|a| failures().filter(|b| a.kind == b.kind).count());
        if commonest.is_none() && self.record.last_attempt().all(|entry| entry.digests() == first) {
            let message = format!(
                "the lanes agreed on {}, and were lost before the host had its result",
                self.title()
            );
            return Error::new(ErrorKind::WorkerLost, Blame::Unknown, message);
        }
        let Some(failure) = commonest.filter(|_| answers.all(|other| Some(other) == first)) else {
            return self.explain_split(site);
        };
        let (failed, placed) = (failures().count(), self.record.last_attempt().count());
        let repeated =
            (1..=self.record.attempts).filter(|&a| self.struck_widely(a, failure.kind)).count()
                >= 2;
        let (blame, verdict) = match failure.kind {
            ErrorKind::KernelFault | ErrorKind::Timeout if repeated => {
                (Blame::Kernel, ", and again when it was run anew, so the kernel is at fault")
            }
            ErrorKind::KernelFault | ErrorKind::Timeout => (Blame::Unknown, ""),
            _ => (failure.blame, ""),
        };
        let message =
            format!("{} failed on {failed} of {placed} lanes{verdict}: {failure}", self.title());
        let operand = failures().filter(|it| it.kind == failure.kind).find_map(|it| it.operand);
        Error { operand, ..Error::new(failure.kind, blame, message) }
    }

    /// Whether an attempt met this failure on two workers, or on its only one.
    fn struck_widely(&self, attempt: u32, kind: ErrorKind) -> bool {
        let entries = || self.record.entries.iter().filter(|entry| entry.attempt == attempt);
        let struck = || entries().filter(|entry| entry.failure().is_some_and(|f| f.kind == kind));
        let Some(worker) = struck().next().map(|entry| entry.lane.worker) else { return false };
        let one_worker = entries().all(|entry| entry.lane.worker == worker);
        struck().any(|entry| entry.lane.worker != worker)
            || (one_worker && 2 * struck().count() > entries().count())
    }

    /// The lanes that answered more than once: those whose answer held, and those whose changed.
    pub(super) fn steadiness(&self) -> (Lanes, Lanes) {
        let (mut steady, mut unsteady) = (Lanes::new(), Lanes::new());
        for Entry { lane, .. } in &self.record.entries {
            let own = self.record.entries.iter().filter(|entry| entry.lane == *lane);
            let answers: Vec<_> = own.filter_map(Entry::digests).collect();
            let held = answers.iter().all(|answer| Some(answer) == answers.first());
            let list = if held { &mut steady } else { &mut unsteady };
            if answers.len() > 1 && !list.contains(lane) {
                list.push(*lane);
            }
        }
        (steady, unsteady)
    }

    fn explain_split(&self, site: &Site) -> Error {
        let (steady, unsteady) = self.steadiness();
        let voters = || self.record.last_attempt().filter(|entry| entry.digests().is_some());
        let follows_compilers = voters().all(|a| {
            voters().all(|b| a.lane.compiler != b.lane.compiler || a.digests() == b.digests())
        });
        let split =
            Split { steady_lanes: steady.len(), unsteady_lanes: unsteady.len(), follows_compilers };
        let (kind, blame) = match split.judge() {
            (ErrorKind::Mismatch, _) if !unsteady.is_empty() && site.is_flawed(&self.job) => {
                (ErrorKind::Nondeterministic, Blame::Kernel)
            }
            verdict => verdict,
        };
        let why = match (kind, unsteady.first()) {
            _ if self.job.tolerant => {
                String::from("the lanes' answers differ by more than its tolerance")
            }
            (ErrorKind::Nondeterministic, _) => {
                format!("its answer changes from run to run on the same lane. {UNSTEADY_KERNELS}")
            }
            (ErrorKind::Numerics, _) => String::from(
                "each compiler gives its own steady answer, as with library maths and no tolerance",
            ),
            (_, Some(lane)) => format!(
                "the lanes' answers differ, and {} keeps changing its own",
                site.lane_name(lane)
            ),
            (_, None) => String::from("the lanes' answers differ"),
        };
        let mut message = format!("{} reached no quorum: {why}", self.title());
        if kind != ErrorKind::Nondeterministic && !self.job.tolerant && site.uses_atomics(&self.job)
        {
            message +=
                &format!(". The kernel uses atomics, and may be at fault. {UNSTEADY_KERNELS}");
        }
        Error::new(kind, blame, message)
    }

    /// The error for a launch that its deadline cut short.
    pub fn explain_deadline(&self, site: &Site) -> Error {
        if let Phase::Measuring(error) | Phase::Experimenting(Some(error)) = &self.phase {
            return error.clone();
        }
        let silent = self.record.last_attempt().filter(|entry| entry.part == Part::Silent);
        let names: Vec<_> = silent.map(|entry| site.lane_name(&entry.lane)).collect();
        let mut message = format!("{} did not finish by its deadline", self.title());
        match self.phase {
            Phase::Voting => message += &format!("; no answer yet from {}", names.join(", ")),
            Phase::Experimenting(_) => message += "; its lanes differed, and were being tested",
            Phase::Reviewing { .. } => message += "; its acceptance check had not answered",
            _ => message += &format!("; {}", site.shortage(&self.job.terms)),
        }
        if let Some(earlier) = &self.last_error {
            message += &format!(". Before that, {earlier}");
        }
        // It hung on several workers, and their replacements are silent too.
        let running =
            self.seats.iter().filter_map(|seat| seat.execution.as_ref()).filter(|e| e.is_sent());
        let hung_before =
            (1..self.record.attempts).any(|a| self.struck_widely(a, ErrorKind::Timeout));
        let blame = if hung_before && 2 * running.count() > self.placed().count() {
            Blame::Kernel
        } else {
            Blame::Unknown
        };
        Error::new(ErrorKind::Timeout, blame, message)
    }

    pub(super) fn title(&self) -> String {
        format!("`{}`", self.record.kernels.join("+"))
    }

    pub(super) fn next_action(&self, kind: ErrorKind) -> Action {
        let earlier = self.record.recovery.iter().filter(|(_, other, _)| *other == kind).count();
        self.job.terms.rules.recovery.action(kind, earlier)
    }

    pub(super) fn recover(&mut self, site: &mut Site, mut error: Error) -> Next {
        if self.inputs().any(|input| site.store.get(input).is_none_or(|value| value.is_lost())) {
            return Next::Fail(error);
        }
        // An explained split keeps using the actions for `mismatch`, unless it has its own.
        let explained = matches!(error.kind, ErrorKind::Nondeterministic | ErrorKind::Numerics);
        let has_own = !self.job.terms.rules.recovery.actions(error.kind).is_empty();
        let kind = if explained && !has_own { ErrorKind::Mismatch } else { error.kind };
        let action = match self.next_action(kind) {
            // Other lanes cannot cure a bad kernel, and must not be taken out for it.
            Action::Failover | Action::Quarantine if error.blame == Blame::Kernel => Action::Fail,
            action => action,
        };
        let retries = self.record.recovery.len() as u32;
        self.record.recovery.push((self.record.attempts, kind, action));
        site.notify(Notice::Recovering { launch: self.job.launch, kind, action });

        let (rules, suspects) = (&self.job.terms.rules, self.suspects());
        let mut pause = rules.recovery.pause(retries);
        match action {
            Action::Retry | Action::Wait => {}
            Action::Failover => {
                pause = core::time::Duration::ZERO;
                self.avoided.extend(if suspects.is_empty() {
                    self.placed().collect()
                } else {
                    suspects
                });
            }
            Action::Quarantine => {
                let stand_out = suspects.len() < self.placed().count();
                for lane in suspects.iter().filter(|lane| stand_out && !self.is_blameless(lane)) {
                    let reason = format!("the policy quarantines a lane after `{kind}`");
                    // A lane that only changed its answer may have been unlucky with a race.
                    let is_own = |entry: &&Entry| entry.lane == *lane;
                    let wavered =
                        self.record.last_attempt().filter(is_own).all(|it| it.failure().is_none());
                    let (job, repeatable, inconclusive) = (&self.job, false, false);
                    let occasion =
                        wavered.then_some(Occasion { job, winner: None, repeatable, inconclusive });
                    site.quarantine(lane, rules.quarantine, reason, wavered, occasion);
                }
            }
            Action::Fail => {
                if error.kind == ErrorKind::Nondeterministic {
                    site.blame_kernel(&self.job, None);
                }
                if let Some(earlier) =
                    self.last_error.take().filter(|_| error.kind == ErrorKind::NoDevice)
                {
                    error.message += &format!(". Before that, {earlier}");
                }
                let is_split = matches!(error.kind, ErrorKind::Mismatch | ErrorKind::Numerics);
                return match is_split && self.begin_experiment(Some(&error)) {
                    true => Next::Again,
                    false => self.measure(site, error),
                };
            }
        }
        self.phase =
            Phase::Placing { not_before: site.after(pause), patient: action == Action::Wait };
        self.last_error = Some(error);
        Next::Again
    }

    /// With no winner no lane is examined, so one damaged worker would fail every later launch.
    pub(super) fn retest_after_split(&self, site: &mut Site, error: &Error) {
        let voters = || self.record.last_attempt().filter(|entry| entry.digests().is_some());
        let is_split = matches!(error.kind, ErrorKind::Mismatch | ErrorKind::Numerics)
            && voters().any(|a| voters().any(|b| a.digests() != b.digests()));
        let kernel = self.job.terms.kernels.first().and_then(|id| site.kernels.get_mut(id));
        if kernel
            .is_some_and(|it| is_split && !core::mem::replace(&mut it.has_had_fresh_workers, true))
        {
            voters().for_each(|entry| site.retest(&entry.lane, false));
        }
    }

    /// Whether the lane's latest failure says nothing against it.
    fn is_blameless(&self, lane: &Lane) -> bool {
        let mut seats = self.record.entries.iter().zip(&self.seats);
        seats.rfind(|(entry, _)| entry.lane == *lane).is_some_and(|(entry, seat)| {
            seat.blameless || entry.failure().is_some_and(Failure::is_host_limit)
        })
    }

    /// The lanes that the latest attempt singles out: those that failed, or the one that wavers
    /// while another holds steady.
    fn suspects(&self) -> Lanes {
        let failed = self.record.last_attempt().filter(|entry| entry.failure().is_some());
        let mut suspects: Lanes = failed.map(|entry| entry.lane).collect();
        let (steady, unsteady) = self.steadiness();
        let wavering: Option<Lane> =
            unsteady.first().copied().filter(|_| unsteady.len() == 1 && !steady.is_empty());
        suspects.extend(wavering.filter(|lane| !suspects.contains(lane)));
        suspects
    }
}
