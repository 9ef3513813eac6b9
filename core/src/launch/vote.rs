//! Counting an attempt's ballots, and what follows when an answer wins.

use super::experiment::{Conclusion, Experiment, undefined_read};
use super::{Launch, Next, Phase};
use crate::record::Digests;
use crate::site::Site;
use crate::store::Logged;
use crate::{Answer, Command, Entry, Error, Part, ValueId, Version};
use alloc::boxed::Box;
use alloc::format;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Ballot, Seat, Vote, confirm, tally};

impl Launch {
    pub(super) fn count_votes(&mut self, site: &mut Site) -> Next {
        let pending = self.seats.iter().any(|seat| seat.execution.is_some());
        let suspect = self.is_suspect(site);
        match self.winner(site) {
            Err(error) => Next::Fail(error),
            Ok(Some(_)) if suspect && pending => Next::Wait,
            Ok(Some(_)) if suspect && self.begin_experiment(None) => Next::Again,
            Ok(Some(winner)) => self.accept(site, winner, &[]),
            Ok(None) if pending => Next::Wait,
            Ok(None) => self.end_attempt(site),
        }
    }

    /// Two lanes can make the same of different garbage. So for a kernel that is known to read
    /// some, a quorum is too little, until an experiment has shown that it did not this time.
    pub(super) fn is_suspect(&self, site: &Site) -> bool {
        let reads = |id| site.kernels.get(id).is_some_and(|kernel| kernel.reads_undefined);
        self.experiment.is_none() && self.job.terms.kernels.iter().any(reads)
    }

    /// Every lane has had its say, and there is no quorum.
    pub(super) fn end_attempt(&mut self, site: &mut Site) -> Next {
        self.stop_comparing_nans();
        if self.widen(site) || self.compare_nans() {
            return Next::Again;
        }
        let error = self.explain_attempt(site);
        if error.kind == ErrorKind::Mismatch {
            // With no winner there is no inquiry, and a damaged input would spoil every retry.
            let voters = self.record.last_attempt().filter(|entry| entry.digests().is_some());
            voters.for_each(|entry| site.doubt_inputs(entry.lane.id, &self.job));
        }
        self.recover(site, error)
    }

    /// Starts an experiment on two lanes whose answers differ. False if there are none.
    pub(super) fn begin_experiment(&mut self, otherwise: Option<&Error>) -> bool {
        let (steady, _) = self.steadiness();
        let voters = || self.record.last_attempt().filter(|entry| entry.digests().is_some());
        let subject = voters().min_by_key(|entry| !steady.contains(&entry.lane));
        let experiment = subject.and_then(|subject| {
            let other = voters().find(|other| other.digests() != subject.digests())?;
            Experiment::new(&self.job, subject, other)
        });
        self.experiment = experiment.map(Box::new);
        if self.experiment.is_some() {
            self.phase = Phase::Experimenting(otherwise.cloned());
        }
        self.experiment.is_some()
    }

    pub(super) fn finish_experiment(&mut self, site: &mut Site) -> Next {
        let conclusion = self.experiment.as_mut().and_then(|it| it.poll(site, &self.job));
        match (conclusion, &self.phase) {
            (None, _) => Next::Wait,
            (Some(Conclusion::Follows(region)), _) => {
                site.blame_undefined_read(&self.job, None);
                Next::Fail(undefined_read(&self.job, &self.title(), region))
            }
            (_, Phase::Experimenting(Some(error))) => self.measure(site, error.clone()),
            _ => {
                self.phase = Phase::Voting;
                if self.job.tolerant { Next::Again } else { self.count_votes(site) }
            }
        }
    }

    /// The answer that the voter finds and the checker confirms.
    pub(super) fn winner(&self, site: &mut Site) -> Result<Option<Digests>, Error> {
        let (mut seats, mut ballots) =
            (SmallVec::<[Seat; 5]>::new(), SmallVec::<[Ballot<'_>; 5]>::new());
        for entry @ Entry { lane, generation, part, .. } in self.record.last_attempt() {
            let member = lane.member(self.record.separation);
            seats.push(Seat { lane: lane.id.0, generation: *generation, member });
            if let (Part::Voted(Answer { subject, generation, .. }), Some(digests)) =
                (part, entry.choice())
            {
                ballots.push(Ballot {
                    lane: lane.id.0,
                    generation: *generation,
                    subject: *subject,
                    digests,
                });
            }
        }
        let vote = Vote {
            subject: self.job.subject(self.record.attempts),
            seats: &seats,
            quorum: self.record.quorum,
            outputs: self.record.outputs.len(),
        };
        let verdict = tally(&vote, &ballots);
        #[cfg(feature = "inject")]
        let verdict = match site.voter_sabotaged {
            true => tercet_voter::Verdict::Majority(&[tercet_voter::Digest([0xbd; 32])]),
            false => verdict,
        };
        if !confirm(&vote, &ballots, verdict) {
            let why =
                format!("the checker refused the voter's verdict on launch {}", self.job.launch);
            site.latch(why.clone());
            return Err(Error::internal(why));
        }
        Ok(verdict.winner().map(Digests::from_slice))
    }

    /// After a vote with a tolerance, `renamed` pairs each shadow with the value that won.
    pub(super) fn accept(
        &mut self,
        site: &mut Site,
        winner: Digests,
        renamed: &[(ValueId, Version)],
    ) -> Next {
        self.record.winner = Some(winner.clone());
        let agreeing = self.record.last_attempt().filter_map(|entry| match &entry.part {
            Part::Voted(answer) if self.record.agreed(entry) => Some(answer),
            _ => None,
        });
        let (code, elapsed) = agreeing.fold((0, Duration::ZERO), |(_, slowest), answer| {
            (answer.status, slowest.max(answer.elapsed))
        });
        if code != 0 {
            let message =
                format!("the kernel reported error code {code}; its outputs were discarded");
            let error = Error::new(ErrorKind::KernelReported, Blame::Kernel, message);
            // Another attempt must not begin while a lane is still busy with this one.
            let retrying =
                self.next_action(ErrorKind::KernelReported) != tercet_policies::Action::Fail;
            if retrying && self.owing().next().is_some() {
                return Next::Wait;
            }
            return self.recover(site, Error { code: Some(code), ..error });
        }
        for (_, value) in &mut self.written {
            *value = renamed
                .iter()
                .find(|(shadow, _)| shadow == value)
                .map_or(*value, |(_, won)| won.value);
        }
        if !self.job.tolerant {
            self.prove_and_log(site, winner, elapsed);
        }
        self.decided = true;
        for id in &self.job.terms.kernels {
            if let Some(kernel) = site.kernels.get_mut(id) {
                (kernel.has_won_a_vote, kernel.has_had_fresh_workers) = (true, false);
            }
        }
        if !self.review {
            return Next::Commit;
        }
        self.phase = Phase::Reviewing { asked: false, verdict: None };
        Next::Again
    }

    fn prove_and_log(&self, site: &mut Site, winner: Digests, elapsed: Duration) {
        // A lane's own clock is not trusted beyond what the host saw.
        let cost = elapsed.min(site.now.saturating_sub(self.attempt_began));

        for ((output, _), digest) in self.job.work.outputs().zip(&winner) {
            site.store.update(output, |value| value.digest = Some(*digest));
            for entry in self.record.last_attempt().filter(|entry| self.record.agreed(entry)) {
                site.store.prove(output, entry.lane.id);
            }
            // The agreeing lanes may all have died since they voted.
            site.store.copies_lost |=
                site.store.get(output).is_some_and(|value| !value.is_available());
        }
        let logged = Logged { job: self.job.clone(), digests: winner, cost };
        if site.policy.checkpoint.enabled && site.store.log(self.job.launch, logged) {
            site.retain_kernels(&self.job.terms.kernels);
        }
    }

    pub(super) fn seek_approval(&mut self, site: &mut Site) -> Next {
        let Phase::Reviewing { asked, verdict } = &mut self.phase else { return Next::Wait };
        match verdict.take() {
            Some(Ok(())) => return Next::Commit,
            Some(Err(why)) => {
                let message = format!("the acceptance check refused the result: {why}");
                return Next::Fail(Error::new(ErrorKind::KernelReported, Blame::Kernel, message));
            }
            None if *asked => return Next::Wait,
            None => {}
        }
        let mut on_host = true;
        for &(_, value) in &self.written {
            match site.bring_to_host(value) {
                Ok(there) => on_host &= there,
                Err(failure) => return Next::Fail(failure.into()),
            }
        }
        if on_host {
            *asked = true;
            let outputs =
                self.written.iter().filter_map(|&(b, v)| Some((b, site.store.version(v)?)));
            site.out.push_back(Command::Review(self.ticket, outputs.collect()));
        }
        Next::Wait
    }
}
