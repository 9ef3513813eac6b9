//! After the caller has its result: late ballots, dissenters, and closing the record.

use super::inquiry::Inquiry;
use super::{Launch, Owing, Phase};
use crate::execution::Execution;
use crate::site::Site;
use crate::{Command, Diagnosis, Entry, Lane};
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{Dissent, ErrorKind, Finding, Rerun};

/// A lane is late after this many times the time to quorum, and at least `LEAST_LATE`.
const LATE_FACTOR: u32 = 10;
const LEAST_LATE: Duration = Duration::from_secs(1);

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
            let diagnosis =
                record.winner.as_ref().and_then(|winner| inquiry.poll(site, job, winner));
            let ongoing = diagnosis.is_none();
            record.diagnoses.extend(diagnosis);
            ongoing
        });

        let late_at = self.late_at();
        let examined =
            self.inquiries.is_empty() && self.reconciliation.unfinished().next().is_none();
        let answered =
            self.seats.iter().all(|seat| seat.execution.is_none()) && self.shadows.is_empty();
        if !self.closed
            && (answered || site.reached(late_at))
            && (examined
                || site.reached(late_at.saturating_add(self.job.terms.rules.deadline.launch)))
        {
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
        let finding = if let Some(wrong) =
            own().filter(is_wrong).filter_map(Entry::digests).next_back()
        {
            let wrong = wrong.into();
            let evidence = self.evidence_against(site, &lane);
            if !self.record.agreed(last) {
                self.inquiries.push(Inquiry::new(lane, wrong, evidence, self.began));
                return;
            }
            // Its next attempt was the rerun.
            let explained = site.already_explained(&lane, &self.job, self.began);
            explained.unwrap_or_else(|| Dissent { rerun: Rerun::Agreed, ..evidence }.judge())
        } else if altered_input {
            // The other lanes ran the same kernel and left the input alone.
            Finding::MEMORY
        } else if own()
            .filter_map(Entry::failure)
            .any(|f| f.fatal && f.kind != ErrorKind::DeviceLost)
        {
            let has_siblings = site.lanes.worker(lane.worker).is_some_and(|w| w.lanes.len() > 1);
            Finding::of_loss(!has_siblings && site.health.keeps_being_lost(lane.worker, site.now))
        } else {
            return;
        };
        site.sanction(
            &lane,
            finding,
            self.record.winner.as_ref().map(|winner| (&self.job, winner)),
        );
        self.record.diagnoses.push(Diagnosis { lane, finding, differences: Vec::new() });
    }

    /// What the vote itself says about a lane that was wrong.
    fn evidence_against(&self, site: &mut Site, lane: &Lane) -> Dissent {
        let expires = site.after(self.job.terms.rules.quarantine.window);
        let (now, placed) = (site.now, self.placed().count());
        let kernel = self.job.terms.kernels.first().and_then(|id| site.kernels.get_mut(id));
        let (keeps_moving, stands_out) = kernel.map_or((false, false), |kernel| {
            kernel.dissent.push(lane.id, expires);
            (kernel.dissent.keeps_moving(placed, now), kernel.dissent.stands_out(lane.id, now))
        });
        let is_twin = |other: &Lane| {
            other.id != lane.id && (other.model, other.compiler) == (lane.model, lane.compiler)
        };
        let wrong = |entry: &&Entry| entry.digests().is_some() && !self.record.agreed(entry);
        let several_wrong = |attempt| {
            let entries =
                || self.record.entries.iter().filter(move |entry| entry.attempt == attempt);
            2 * entries().filter(wrong).count() > entries().count()
        };
        Dissent {
            twin_was_right: self
                .record
                .entries
                .iter()
                .any(|e| is_twin(&e.lane) && self.record.agreed(e)),
            kernel_unsteady: keeps_moving
                || (!self.job.tolerant && (1..self.record.attempts).any(several_wrong)),
            stands_out,
            ..Dissent::default()
        }
    }

    fn judge_shadows(&mut self, site: &mut Site) {
        let Self { shadows, record, job, decided, .. } = self;
        shadows.retain(|shadow| {
            let Execution { lane, .. } = shadow.execution;
            match &shadow.result {
                None => return true,
                Some(_) if !*decided => {}
                Some(Ok(answer)) if Some(&answer.digests) == record.winner.as_ref() => {
                    job.work.outputs().for_each(|(output, _)| site.store.prove(output, lane.id));
                    site.shadow_agreed(shadow.unit);
                }
                Some(_) => site.relapse(shadow.unit, "a shadow run"),
            }
            false
        });
    }
}
