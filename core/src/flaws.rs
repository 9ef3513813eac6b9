//! The evidence against kernels: which lanes dissented on each, and whose answers are known to vary.
//!
//! Kernels are known by their digests here, so that the evidence outlives a handle and a runtime.

use crate::execution::Job;
use crate::site::Site;
use crate::{Evidence, Lane, Notice, Unit};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::Recent;
use tercet_voter::Digest;

/// A flaw is written down again at most this often in one window.
const RENEWALS_PER_WINDOW: u32 = 10;

#[derive(Clone, Copy, Debug)]
struct Flaw {
    expires: Duration,
    dissenter: Option<Unit>,
}

#[derive(Debug, Default)]
pub(crate) struct Flaws {
    dissents: BTreeMap<Digest, Recent<Unit>>,
    known: BTreeMap<Digest, Flaw>,
}

impl Flaws {
    pub fn note_dissent(&mut self, kernel: Digest, unit: Unit, expires: Duration, now: Duration) {
        self.dissents.retain(|_, dissents| dissents.live(now).next().is_some());
        self.dissents.entry(kernel).or_default().push(unit, expires);
    }
}

impl Site {
    /// The digest of a job's kernel, or one over all the kernels of its sequence.
    pub fn kernel_digest(&self, job: &Job) -> Digest {
        let each = || self.kernel_digests(job);
        match each().next().filter(|_| job.terms.kernels.len() == 1) {
            Some(only) => only,
            None => Digest::of(&each().flat_map(|digest| digest.0).collect::<Vec<_>>()),
        }
    }

    fn kernel_digests(&self, job: &Job) -> impl Iterator<Item = Digest> {
        job.terms.kernels.iter().filter_map(|id| Some(self.kernels.get(id)?.digest))
    }

    /// The flaw of the job's sequence, or of one of its kernels.
    fn flaw(&self, job: &Job) -> Option<(Digest, Flaw)> {
        self.kernel_digests(job).chain([self.kernel_digest(job)]).find_map(|kernel| {
            let flaw = self.health.flaws.known.get(&kernel).filter(|it| it.expires > self.now)?;
            Some((kernel, *flaw))
        })
    }

    pub fn is_flawed(&self, job: &Job) -> bool {
        self.flaw(job).is_some()
    }

    /// Work-group memory is shared with whatever else runs on the device, so one run proves little.
    pub fn has_uncleared_local(&self, job: &Job) -> bool {
        job.terms.kernels.iter().any(|id| self.kernels.get(id).is_some_and(|it| it.uncleared_local))
    }

    pub fn uses_atomics(&self, job: &Job) -> bool {
        job.terms.kernels.iter().any(|id| self.kernels.get(id).is_some_and(|it| it.uses_atomics))
    }

    pub fn note_dissent(&mut self, job: &Job, lane: &Lane) {
        let (kernel, unit) = (self.kernel_digest(job), self.unit_of(lane));
        let expires = self.after(job.terms.rules.quarantine.window);
        self.health.flaws.note_dissent(kernel, unit, expires, self.now);
    }

    /// Those of the job's lanes and devices that have lately dissented on its kernel.
    pub fn dissents(&self, job: &Job) -> Recent<Unit> {
        let all = self.health.flaws.dissents.get(&self.kernel_digest(job));
        let mut dissents = all.cloned().unwrap_or_default();
        dissents.forget(|unit| !job.terms.plan.lanes().any(|lane| unit.covers(lane)));
        dissents
    }

    /// Blames the job's kernel for a window. Only dissent that moves on to another lane prolongs
    /// that, so a faulty lane cannot hide behind a kernel for good.
    pub fn blame_kernel(&mut self, job: &Job, dissenter: Option<&Lane>) {
        let (window, known) = (job.terms.rules.quarantine.window, self.flaw(job));
        let (expires, dissenter) = (self.after(window), dissenter.map(|lane| self.unit_of(lane)));
        let kernel = known.map_or_else(|| self.kernel_digest(job), |(kernel, _)| kernel);
        let is_news = known.is_none_or(|(_, flaw)| {
            (dissenter.is_none() || dissenter != flaw.dissenter)
                && expires.saturating_sub(flaw.expires) >= window / RENEWALS_PER_WINDOW
        });
        if is_news {
            self.record(Evidence::TakeBack(kernel));
            self.record(Evidence::FlawedKernel(kernel, dissenter));
            self.note_flaw(kernel, dissenter, expires);
        }
    }

    /// Blames the job's kernel for reading memory that nothing wrote. An experiment shows that anew
    /// for each dissent, except in work-group memory, whose contents change from run to run.
    pub fn blame_undefined_read(&mut self, job: &Job, dissenter: Option<&Lane>) {
        let kernel = self.kernel_digest(job);
        if self.has_uncleared_local(job) {
            self.blame_kernel(job, dissenter);
        } else {
            self.record(Evidence::TakeBack(kernel));
            self.take_back_strikes(kernel);
        }
    }

    pub fn note_flaw(&mut self, kernel: Digest, dissenter: Option<Unit>, expires: Duration) {
        let (now, flaws) = (self.now, &mut self.health.flaws);
        flaws.known.retain(|_, flaw| flaw.expires > now);
        flaws.known.insert(kernel, Flaw { expires, dissenter });
        self.take_back_strikes(kernel);
    }

    /// Also ends the quarantines that rested on the kernel.
    fn take_back_strikes(&mut self, kernel: Digest) {
        let now = self.now;
        for unit in self.health.cases.keys().copied().collect::<Vec<_>>() {
            let Some(case) = self.health.cases.get_mut(&unit) else { continue };
            let counted = case.standing.has_strike(|offence| offence.kernel == Some(kernel), now);
            let taken = case.standing.take_back(|offence| offence.kernel == Some(kernel));
            let is_cleared = case.grounds.refutable
                && (counted || case.grounds.kernel == Some(kernel))
                && case.standing.strikes(now) < case.rules.strikes;
            (0..taken).for_each(|_| self.notify(Notice::StrikeTakenBack(unit)));
            if is_cleared {
                self.release(unit);
            }
        }
    }
}
