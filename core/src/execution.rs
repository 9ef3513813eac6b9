//! One run of a sequence on one lane: a vote, a rerun, a replay or a shadow run.

use crate::kernels::{Build, Terms};
use crate::lanes::{Claim, Pending, Purpose};
use crate::site::{LEAST_CHORE_TIME, Site};
use crate::{Answer, Failure, KernelId, Lane, Padding, Reply, Run, Task, Version, Work};
use alloc::format;
use alloc::sync::Arc;
use core::time::Duration;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Digest, Subject};

/// How often getting a lane ready may fail, through lost workers or damaged uploads, before the
/// lane is given up for this run. None of these is an attempt: the kernel has not begun.
const MOST_SETBACKS: u8 = 8;

/// A sequence with all that is needed to run it, now or again.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub launch: u64,
    pub work: Arc<Work>,
    pub digest: Digest,
    pub terms: Arc<Terms>,
    /// Some output is voted on with a tolerance, so running it again proves nothing.
    pub tolerant: bool,
}

impl Job {
    pub fn subject(&self, attempt: u32) -> Subject {
        Subject { launch: self.launch, attempt, work: self.digest }
    }

    /// The place of the status word among the outputs.
    pub fn status_output(&self) -> Option<usize> {
        let before = self.work.operands.get(..self.work.status? as usize)?;
        Some(before.iter().filter(|operand| operand.shadow.is_some()).count())
    }
}

#[derive(Debug)]
pub(crate) struct Execution {
    pub lane: Lane,
    /// The generation of the worker that was last given the work.
    pub generation: u32,
    /// It failed because an input changed under the kernel.
    pub altered_input: bool,
    /// Its failure says nothing against its lane.
    pub blameless: bool,
    /// See [`Run::on_half`].
    pub on_half: bool,
    /// `None` for the one that the lane has when the run is sent.
    pub padding: Option<Padding>,
    attempt: u32,
    keep: bool,
    claim: Option<Claim>,
    setbacks: u8,
    /// The uploads that were sent for it while it waited for something else.
    early_uploads: usize,
}

impl Execution {
    /// A run whose answer is a ballot, and whose outputs the lane keeps.
    pub fn vote(lane: Lane, attempt: u32) -> Self {
        Self {
            lane,
            generation: 0,
            altered_input: false,
            blameless: false,
            on_half: false,
            padding: None,
            attempt,
            keep: true,
            claim: None,
            setbacks: 0,
            early_uploads: 0,
        }
    }

    /// A run that makes outputs but casts no ballot.
    pub fn silent(lane: Lane) -> Self {
        Self::vote(lane, 0)
    }

    /// A run that is wanted only for its digests.
    pub fn probe(lane: Lane, padding: Option<Padding>) -> Self {
        Self { keep: false, padding, ..Self::silent(lane) }
    }

    /// Whether the lane has the work. Until then the execution may simply be dropped.
    pub fn is_sent(&self) -> bool {
        self.claim.is_some()
    }

    /// Does the next thing, and gives the result once there is one.
    pub fn poll(&mut self, site: &mut Site, job: &Job) -> Option<Result<Answer, Failure>> {
        if let Some(claim) = self.claim {
            let reply = site.lanes.collect(claim)?;
            self.claim = None;
            if reply != Reply::Missing {
                return Some(self.conclude(site, job, reply));
            }
            let setback = site.lanes.get_mut(self.lane.id).and_then(|state| state.setback.take());
            let failure = setback.unwrap_or_else(|| site.nonsense(&self.lane, "no answer"));
            if let Err(failure) = self.suffer(failure) {
                return Some(Err(failure));
            }
        }
        loop {
            match self.prepare(site, job) {
                Ok(false) => return None,
                Ok(true) => break,
                Err(failure) if !failure.fatal => return Some(Err(failure)),
                Err(failure) => match self.suffer(failure) {
                    Ok(()) => {}
                    Err(failure) => return Some(Err(failure)),
                },
            }
        }
        let claim = Some(site.lanes.new_claim());
        let (&Self { attempt, keep, on_half, .. }, work) = (&*self, Arc::clone(&job.work));
        let padding =
            self.padding.clone().unwrap_or_else(|| site.lanes.padding(self.lane.id).into());
        // Filling memory takes time that the policy does not reckon with.
        let extra = if padding.probe.is_some() { LEAST_CHORE_TIME } else { Duration::ZERO };
        let limit = job.terms.rules.deadline.attempt.saturating_add(extra);
        let pending = Pending { purpose: Purpose::Run, claim, limit };
        site.send(
            self.lane.id,
            Task::Run(Run { launch: job.launch, attempt, keep, on_half, padding, work }),
            pending,
        );
        (self.claim, self.generation) = (claim, site.lanes.generation(&self.lane));
        None
    }

    /// Works towards the lane having all that the job needs. True once a run may be sent.
    fn prepare(&mut self, site: &mut Site, job: &Job) -> Result<bool, Failure> {
        let mut ready = true;
        for &kernel in &job.terms.kernels {
            let built = site.bring_kernel(&self.lane, kernel);
            ready &=
                built.map_err(|why| site.blame_host(&self.lane, kernel, &why).unwrap_or(why))?;
        }
        let up = site.lanes.is_ready(self.lane.id);
        let queued = site.lanes.queue_len(self.lane.id);
        for input in job.work.inputs() {
            // While the worker starts, its inputs can already travel as far as the host. Once one
            // of its lanes is up, this one is about to say what it has salvaged.
            let brought = match up {
                true => site.bring_to_lane(&self.lane, input),
                false if site.lanes.has_ready_sibling(&self.lane) => Ok(false),
                false => site.bring_to_host(input.value),
            };
            // Either can fail only on the way to the host, in which this lane has no part.
            ready &= brought.inspect_err(|_| self.blameless = true)?;
        }
        if !ready {
            // With no run to report them missing, uploads that fail would be sent without end.
            self.early_uploads += site.lanes.queue_len(self.lane.id).saturating_sub(queued);
            if self.early_uploads > usize::from(MOST_SETBACKS) * job.work.inputs().count()
                && let Some(failure) = site.lanes.get(self.lane.id).and_then(|s| s.setback.clone())
            {
                return Err(failure);
            }
        }
        Ok(ready)
    }

    fn suffer(&mut self, failure: Failure) -> Result<(), Failure> {
        self.setbacks += 1;
        let may_pass = matches!(
            failure.kind,
            ErrorKind::WorkerLost
                | ErrorKind::Timeout
                | ErrorKind::Mismatch
                | ErrorKind::KernelFault
        );
        if may_pass && self.setbacks < MOST_SETBACKS { Ok(()) } else { Err(failure) }
    }

    fn conclude(&mut self, site: &mut Site, job: &Job, reply: Reply) -> Result<Answer, Failure> {
        let same_worker = site.lanes.is_ready(self.lane.id)
            && site.lanes.generation(&self.lane) == self.generation;
        match reply {
            Reply::Failed(failure) => {
                let crowded = site.lanes.worker(self.lane.worker).is_some_and(|w| w.ended_crowded);
                self.blameless = crowded && failure.fatal && failure.kind != ErrorKind::DeviceLost;
                return Err(failure);
            }
            Reply::Ran(answer) if self.is_proper(job, &answer) => {
                let kept = job.work.outputs().filter(|_| self.keep && same_worker);
                for ((value, _), &digest) in kept.zip(&answer.digests) {
                    site.store.written(Version { value, digest }, self.lane.id, &mut site.out);
                }
                return Ok(answer);
            }
            Reply::Altered(operands) => {
                for input in
                    operands.iter().filter_map(|&at| job.work.operands.get(at as usize)?.base)
                {
                    site.store.discard(input.value, self.lane.id, &mut site.out);
                }
                self.altered_input = true;
                let message =
                    format!("an `in` buffer was changed on {}", site.lane_name(&self.lane));
                let failure = Failure::new(ErrorKind::KernelFault, Blame::Unknown, message);
                return Err(Failure { operand: operands.first().copied(), ..failure });
            }
            _ => {}
        }
        let failure = site.nonsense(&self.lane, "a ballot for other work");
        if same_worker {
            site.end_worker(self.lane.worker, failure.clone());
        }
        Err(failure)
    }

    /// The status code travels beside the digests, so it must be shown to match its own.
    fn is_proper(&self, job: &Job, answer: &Answer) -> bool {
        let status_matches = match job.status_output() {
            Some(at) => answer.digests.get(at) == Some(&Digest::of(&answer.status.to_le_bytes())),
            None => answer.status == 0,
        };
        status_matches
            && answer.subject == job.subject(self.attempt)
            && answer.generation == self.generation
            && answer.digests.len() == job.work.outputs().count()
    }
}

impl Site {
    /// Works towards the lane being up. True once it is.
    pub fn bring_up(&mut self, lane: &Lane) -> Result<bool, Failure> {
        if self.lanes.is_ready(lane.id) {
            return Ok(true);
        }
        if let Some(lost) = self.lanes.lost(lane) {
            return Err(Failure { fatal: false, ..lost.clone() });
        }
        if self.lanes.generation(lane) == 0 {
            self.start_worker(lane.worker);
        }
        Ok(false)
    }

    /// Works towards the lane being up with the kernel loaded. True once it is.
    pub fn bring_kernel(&mut self, lane: &Lane, id: KernelId) -> Result<bool, Failure> {
        let up = self.bring_up(lane)?;
        let kernel =
            self.kernels.get_mut(&id).ok_or_else(|| Failure::invalid("the kernel was dropped"))?;
        match kernel.builds.get(&lane.id).cloned() {
            Some(Build::Ready) => return Ok(up),
            Some(Build::Barred(why)) => return Err(Failure { fatal: false, ..why }),
            // The worker that it ended has been replaced since.
            Some(Build::Failed(why)) if why.fatal && up => self.build(lane, id),
            Some(Build::Failed(why)) => {
                kernel.builds.remove(&lane.id);
                return Err(why);
            }
            None | Some(Build::Due) if up => self.build(lane, id),
            _ => {}
        }
        Ok(false)
    }

    /// Puts `work` behind a pointer, in the place of a retired one if there is any.
    pub fn share_work(&mut self, work: Work) -> Arc<Work> {
        let Some(mut spare) = self.spare_work.pop() else { return Arc::new(work) };
        *Arc::make_mut(&mut spare) = work;
        spare
    }

    /// Keeps the place of a single launch's `work` if its last user is about to let go of it.
    pub fn retire_work(&mut self, work: &Arc<Work>) {
        if Arc::strong_count(work) == 1 && !work.steps.spilled() {
            self.spare_work.push(Arc::clone(work));
        }
    }

    /// Keeps a job's kernels, and its inputs on the lanes, until [`Self::unpin_job`].
    pub fn pin_job(&mut self, job: &Job) {
        self.retain_kernels(&job.terms.kernels);
        job.work.inputs().for_each(|input| self.store.pin(input.value));
    }

    pub fn unpin_job(&mut self, job: &Job) {
        job.work.inputs().for_each(|input| self.store.unpin(input.value, &mut self.out));
        self.release_kernels(&job.terms.kernels);
    }
}
