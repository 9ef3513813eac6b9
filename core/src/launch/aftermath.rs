//! After the caller has its result: late ballots, dissenters, and closing the record.

use super::experiment::Experiment;
use super::inquiry::{Inquiry, Outcome};
use super::nans::{Differs, NanCheck};
use super::{Launch, Owing, Phase, Shadow, criteria};
use crate::site::Site;
use crate::{Command, Digests, Entry, Lane};
use core::time::Duration;
use tercet_policies::{Dissent, ErrorKind, Finding, Rerun};

/// A lane is late after this many times the time to quorum, and at least `LEAST_LATE`.
pub(crate) const LATE_FACTOR: u32 = 10;
pub(crate) const LEAST_LATE: Duration = Duration::from_secs(1);

impl Launch {
    /// Notes that the caller has its result. A failed launch waits for nobody.
    pub fn end(&mut self, site: &mut Site, committed: bool) {
        self.record.to_quorum = site.now.saturating_sub(self.began);
        let to_quorum = site.now.saturating_sub(self.attempt_began);
        let patience = to_quorum.saturating_mul(LATE_FACTOR).max(LEAST_LATE);
        self.phase = Phase::Over { late_at: self.attempt_began.saturating_add(patience) };
        if !committed {
            self.close(site);
        }
    }

    pub fn late_at(&self) -> Duration {
        match self.phase {
            Phase::Over { late_at } => late_at,
            _ => Duration::MAX,
        }
    }

    /// Moves a finished launch on. True once nothing more can come of it.
    pub fn wind_up(&mut self, site: &mut Site, owing: &Owing) -> bool {
        self.poll_lanes(site, owing);
        if self.closed {
            self.withdraw_unsent();
        }
        self.experiment.iter_mut().for_each(|it| it.wind_up(site, &self.job));
        if !self.criteria.is_empty() {
            self.compare(site);
            if !self.decided {
                self.reconciliation.break_off();
            }
        }
        self.judge_seats(site);
        self.judge_shadows(site);
        let Self { inquiries, record, job, .. } = self;
        inquiries.retain_mut(|inquiry| {
            let Some(winner) = &record.winner else { return true };
            match inquiry.poll(site, job, winner) {
                None => return true,
                Some(Outcome::Judged(diagnosis)) => record.diagnoses.push(diagnosis),
                Some(Outcome::Cleared) => {
                    let own = record.entries.iter_mut().rfind(|it| it.lane.id == inquiry.lane());
                    own.into_iter().for_each(|entry| entry.endorsed = Some(winner[..].into()));
                }
            }
            false
        });

        let late_at = self.late_at();
        let examined = self.inquiries.is_empty()
            && self.reconciliation.unfinished().next().is_none()
            && !site.retested().any(|(lane, _)| self.placed().any(|own| own.id == lane));
        let answered =
            self.seats.iter().all(|seat| seat.execution.is_none()) && self.shadows.is_empty();
        if !self.closed
            && (answered || site.reached(late_at))
            && (examined
                || site.reached(late_at.saturating_add(self.job.terms.rules.deadline.launch)))
        {
            // A lane that never got as far as the run would hold up each later launch in turn.
            let unsent = self
                .seats
                .iter()
                .filter_map(|seat| seat.execution.as_ref())
                .filter(|it| !it.is_sent());
            unsent.for_each(|execution| site.lanes.leave_behind(execution.lane.id));
            self.close(site);
            if !answered {
                // The lanes that were just given up on can now be judged.
                site.wake = site.now;
            }
        }
        let done = self.closed && self.owing().next().is_none();
        if done {
            let shadows = self.job.work.outputs().map(|(shadow, _)| shadow);
            for value in shadows.chain(self.reconciliation.pinned.iter().copied()) {
                site.store.unpin(value, &mut site.out);
            }
            site.unpin_job(&self.job);
            site.retire_work(&self.job.work);
        }
        done
    }

    pub fn close(&mut self, site: &mut Site) {
        if !core::mem::replace(&mut self.closed, true) {
            self.withdraw_unsent();
            site.records.push_back(self.record.clone());
            site.out.push_back(Command::Close(self.ticket));
        }
    }

    /// A lane that has not been given the work by now never will be.
    fn withdraw_unsent(&mut self) {
        for seat in &mut self.seats {
            seat.execution.take_if(|execution| !execution.is_sent());
        }
        self.shadows.retain(|shadow| shadow.result.is_some() || shadow.execution.is_sent());
    }

    /// Judges each lane once, when it has no more to say in any attempt.
    fn judge_seats(&mut self, site: &mut Site) {
        if !self.decided {
            return;
        }
        for at in 0..self.seats.len() {
            let (Some(seat), Some(entry)) = (self.seats.get(at), self.record.entries.get(at))
            else {
                continue;
            };
            let lane = entry.lane;
            let is_last = self.record.entries.iter().skip(at + 1).all(|later| later.lane != lane);
            let comparing = self.reconciliation.unfinished().any(|(entry, _)| entry == at);
            if seat.judged || seat.execution.is_some() || comparing || !is_last {
                continue;
            }
            let (altered_input, entry) = (seat.altered_input, entry.clone());
            self.seats.get_mut(at).into_iter().for_each(|seat| seat.judged = true);
            self.judge_lane(site, at, &entry, altered_input);
        }
    }

    fn judge_lane(&mut self, site: &mut Site, at: usize, last: &Entry, altered_input: bool) {
        let lane = last.lane;
        if self.record.agreed(last) {
            self.job.work.outputs().for_each(|(output, _)| site.store.prove(output, lane.id));
        }
        let own = || self.record.entries.iter().filter(|entry| entry.lane == lane);
        // With a tolerance, only an answer that was compared with the winner is known to be wrong.
        let is_wrong = |entry: &&Entry| {
            let known = !self.job.tolerant
                || (entry.attempt == last.attempt && self.reconciliation.was_compared(at));
            known && !self.record.agreed(entry)
        };
        let wrong = own().filter(is_wrong).rfind(|entry| entry.digests().is_some());
        let lost = own().find(|entry| {
            entry
                .failure()
                .is_some_and(|f| f.fatal && f.kind != ErrorKind::DeviceLost && !f.is_host_limit())
        });
        let finding = if let Some(wrong) = wrong {
            let evidence = self.evidence_against(site, &lane);
            if !self.record.agreed(last) {
                let mut inquiry = Inquiry::new(&self.record, wrong, evidence, self.began);
                inquiry.nans = last.digests().and_then(|own| self.nan_check(lane, &own.into()));
                let won = self.record.last_attempt().find(|entry| self.record.agreed(entry));
                inquiry.experiment = won.and_then(|won| Experiment::new(&self.job, won, wrong));
                self.inquiries.push(inquiry);
                return;
            }
            // Its next attempt was the rerun.
            let explained = site.already_explained(&lane, &self.job, self.began);
            explained.unwrap_or_else(|| Dissent { rerun: Rerun::Agreed, ..evidence }.judge())
        } else if altered_input {
            // The other lanes ran the same kernel and left the input alone.
            Finding::MEMORY
        } else if lost.is_some() {
            let has_siblings = site.lanes.worker(lane.worker).is_some_and(|w| w.lanes.len() > 1);
            Finding::of_loss(!has_siblings && site.health.keeps_being_lost(lane.worker, site.now))
        } else {
            return;
        };
        let entry = wrong.or(lost).unwrap_or(last);
        self.inquiries.push(Inquiry::with_finding(&self.record, entry, finding));
    }

    /// What the vote itself says about a lane that was wrong.
    fn evidence_against(&self, site: &mut Site, lane: &Lane) -> Dissent {
        site.note_dissent(&self.job, lane);
        let dissents = site.dissents(&self.job);
        let keeps_moving = dissents.keeps_moving(self.placed().count(), site.now);
        let wrong = |entry: &&Entry| entry.digests().is_some() && !self.record.agreed(entry);
        let several_wrong = |attempt| {
            let entries =
                || self.record.entries.iter().filter(move |entry| entry.attempt == attempt);
            2 * entries().filter(wrong).count() > entries().count()
        };
        Dissent {
            twin_was_right: self.twin_won(lane),
            kernel_unsteady: keeps_moving
                || site.is_flawed(&self.job)
                || (!self.job.tolerant && (1..self.record.attempts).any(several_wrong)),
            stands_out: dissents.stands_out(site.unit_of(lane), site.now),
            ..Dissent::default()
        }
    }

    /// Whether another lane of the same model and compiler gave the very answer that won.
    fn twin_won(&self, lane: &Lane) -> bool {
        let twins = self.record.entries.iter().filter(|e| e.lane != *lane && e.lane.is_like(lane));
        twins.filter_map(Entry::digests).any(|own| Some(own) == self.record.winner.as_deref())
    }

    /// The check that could clear a lane whose answer is not the winner of an exact vote.
    fn nan_check(&self, lane: Lane, own: &Digests) -> Option<NanCheck> {
        (!self.job.tolerant && !self.twin_won(&lane)).then_some(())?;
        let criteria = criteria::for_nans(&self.job.work, &self.fields);
        (!criteria.is_empty()).then(|| NanCheck::new(lane, own.clone(), criteria))
    }

    fn judge_shadows(&mut self, site: &mut Site) {
        let mut shadows = core::mem::take(&mut self.shadows);
        shadows.retain_mut(|shadow| self.judge_shadow(site, shadow).is_none());
        self.shadows = shadows;
    }

    /// Gives `Some` once it is done with the shadow.
    fn judge_shadow(&self, site: &mut Site, shadow: &mut Shadow) -> Option<()> {
        let (lane, result) = (shadow.execution.lane, shadow.result.as_ref()?);
        let Some(winner) = self.record.winner.as_ref().filter(|_| self.decided) else {
            return Some(());
        };
        let differs = match result {
            Ok(answer) if answer.digests == *winner => {
                self.job.work.outputs().for_each(|(output, _)| site.store.prove(output, lane.id));
                site.shadow_agreed(shadow.unit, &self.job);
                return Some(());
            }
            // Where answers may differ, or the kernel is at fault, another answer shows nothing.
            Ok(_) if shadow.nans.is_none() && (self.job.tolerant || site.is_flawed(&self.job)) => {
                Differs::Unknown
            }
            Ok(answer) => {
                shadow.nans = shadow.nans.take().or_else(|| self.nan_check(lane, &answer.digests));
                let check = shadow.nans.as_mut();
                check.map_or(Some(Differs::Otherwise), |it| it.poll(site, &self.job, winner))?
            }
            Err(failure) if failure.is_host_limit() => Differs::Unknown,
            Err(_) => Differs::Otherwise,
        };
        match differs {
            Differs::OnlyInNans => site.shadow_agreed(shadow.unit, &self.job),
            Differs::Otherwise => site.relapse(shadow.unit, "a shadow run"),
            Differs::Unknown => {}
        }
        Some(())
    }
}
