//! One run of a sequence on one lane: a vote, a rerun, a replay or a probation run.

use super::state::{LEAST_TASK_TIME, SchedulerState};
use super::{builds, supervision, transfer};
use crate::protocol::{Answer, Failure, Lane, Padding, QueueId, Reply, Run, Task, Version};
use crate::store::{Holding, LaunchSpec};
use crate::workers::{BusyQueues, Pending, Purpose, ReplyKey};
use alloc::format;
use alloc::sync::Arc;
use core::time::Duration;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

/// How often getting a lane ready may fail, through lost workers or damaged uploads, before the
/// lane is given up for this run. None of these is an attempt: the kernel has not begun.
const MOST_FAILED_PREPARATIONS: u8 = 8;

/// Gets the lane its worker, kernels and inputs, sends the run, and checks the answer. Once the run
/// is sent, the execution must be polled until it gives its result.
#[derive(Debug)]
pub(crate) struct Execution {
    lane: Lane,
    /// See [`Run`].
    attempt: u32,
    keep: bool,
    on_half: bool,
    prints: bool,
    /// `None` for the padding that the lane has when the run is sent.
    padding: Option<Padding>,
    sent: Option<ReplyKey>,
    /// The generation of the worker that was last given the run.
    generation: u32,
    failed_preparations: u8,
    /// The uploads that were sent while the run waited for something else.
    early_uploads: usize,
    altered_input: bool,
    blameless: bool,
}

impl Execution {
    /// A run whose answer is a ballot, and whose outputs the lane keeps.
    pub fn vote(lane: Lane, attempt: u32, on_half: bool, prints: bool, padding: Padding) -> Self {
        Self { attempt, on_half, prints, padding: Some(padding), ..Self::without_vote(lane) }
    }

    /// A run whose outputs the lane keeps, but that casts no ballot.
    pub fn without_vote(lane: Lane) -> Self {
        Self {
            lane,
            attempt: 0,
            keep: true,
            on_half: false,
            prints: false,
            padding: None,
            sent: None,
            generation: 0,
            failed_preparations: 0,
            early_uploads: 0,
            altered_input: false,
            blameless: false,
        }
    }

    /// As [`Self::without_vote`], with this padding.
    pub fn replay(lane: Lane, padding: Option<Padding>) -> Self {
        Self { padding, ..Self::without_vote(lane) }
    }

    /// A run that is wanted only for its digests.
    pub fn digests_only(lane: Lane, padding: Option<Padding>) -> Self {
        Self { keep: false, padding, ..Self::without_vote(lane) }
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// The generation of the worker that was last given the run; 0 if none was.
    pub fn generation(&self) -> u32 {
        self.generation
    }

    /// Whether the lane has the run. Until then the execution may simply be dropped.
    pub fn is_sent(&self) -> bool {
        self.sent.is_some()
    }

    /// Whether the run failed because an input changed under the kernel.
    pub fn altered_input(&self) -> bool {
        self.altered_input
    }

    /// Whether the run's failure says nothing against its lane.
    pub fn is_blameless(&self) -> bool {
        self.blameless
    }

    /// As `poll`, but sends nothing to a queue that is `busy` with an earlier launch. Only a launch
    /// that overlaps others, and needs nothing of that launch, may queue up behind its run.
    pub fn poll_unless_busy(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        busy: &BusyQueues,
    ) -> Option<Result<Answer, Failure>> {
        let queue = spec.queue_on(&self.lane);
        let is_there = |input: Version| {
            let holding = state.store.holding(input.value, queue);
            matches!(holding, Some(Holding::Verified | Holding::Loading))
        };
        let may_go = self.is_sent()
            || !busy.contains(queue)
            || (spec.overlaps
                && !busy.examined.contains(&queue)
                && spec.work.inputs().all(is_there));
        may_go.then(|| self.poll(state, spec))?
    }

    /// Does the next thing, and gives the result once there is one.
    pub fn poll(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
    ) -> Option<Result<Answer, Failure>> {
        let queue = spec.queue_on(&self.lane);
        if let Some(key) = self.sent {
            let reply = state.queues.collect(key)?;
            self.sent = None;
            // Before a lane answers for a failure, the scheduler rules out its own memory.
            let has_run = matches!(&reply, Reply::Ran(it) if it.subject.work == spec.digest);
            if !has_run && !state.kernels.is_intact(spec) {
                state.latch_damaged("a launch has changed since it was made");
                return None;
            }
            let failure = match reply {
                // Another launch on the queue may have taken the reason.
                Reply::Missing => state.lanes.take_upload_failure(queue).or_else(|| {
                    self.has_same_worker(state).then(|| {
                        let message =
                            format!("an input did not reach {}", state.lane_name(&self.lane));
                        Failure::new(ErrorKind::Mismatch, Blame::Unknown, message)
                    })
                }),
                Reply::Failed(failure) if state.suspects.take_interrupted(key) => Some(failure),
                reply => return Some(self.conclude(state, spec, reply)),
            };
            let failure = failure.unwrap_or_else(|| state.invalid_reply(&self.lane, "no answer"));
            if !self.may_prepare_again(&failure) {
                return Some(Err(failure));
            }
        }
        loop {
            match self.prepare(state, spec, queue) {
                Ok(false) => return None,
                Ok(true) => break,
                Err(failure) if failure.fatal && self.may_prepare_again(&failure) => {}
                Err(failure) => return Some(Err(failure)),
            }
        }
        self.send(state, spec, queue);
        None
    }

    /// Works towards the lane having all that the launch needs. True once the run may be sent.
    fn prepare(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        queue: QueueId,
    ) -> Result<bool, Failure> {
        let (lane, mut ready) = (self.lane, true);
        for &kernel in spec.kernels() {
            ready &= builds::bring_kernel(state, &lane, queue, kernel).map_err(|why| {
                builds::blame_host(state, (&lane, queue), kernel, &why).unwrap_or(why)
            })?;
        }
        let (up, queued) = (state.lanes.is_ready(queue), state.queues.len(queue));
        let has_ready_sibling =
            !up && state.workers.lanes(lane.worker).iter().any(|&it| state.lanes.is_ready(it));
        for input in spec.work.inputs() {
            // While the worker starts, the inputs can already travel as far as the host. Once a
            // sibling is up, this lane is about to say what it has salvaged.
            let brought = match up {
                true => transfer::bring_to_lane(state, queue, input),
                false if has_ready_sibling => Ok(false),
                false => transfer::bring_to_host(state, input.value),
            };
            // Either can fail only on the way to the host, in which this lane has no part.
            ready &= brought.inspect_err(|_| self.blameless = true)?;
        }
        ready &= self.attempt == 0 || state.suspects.allow(spec.number, lane.worker, &state.queues);
        if !ready {
            // With no run to report them missing, uploads that fail would be sent without end.
            self.early_uploads += state.queues.len(queue).saturating_sub(queued);
            let most = usize::from(MOST_FAILED_PREPARATIONS) * spec.work.inputs().count();
            if self.early_uploads > most
                && let Some(failure) = state.lanes.upload_failure(queue)
            {
                return Err(failure.clone());
            }
        }
        Ok(ready)
    }

    /// Counts a failed preparation. True if another may succeed.
    fn may_prepare_again(&mut self, failure: &Failure) -> bool {
        self.failed_preparations += 1;
        let may_pass = matches!(
            failure.kind,
            ErrorKind::WorkerLost
                | ErrorKind::Timeout
                | ErrorKind::Mismatch
                | ErrorKind::KernelFault
        );
        may_pass && self.failed_preparations < MOST_FAILED_PREPARATIONS
    }

    fn send(&mut self, state: &mut SchedulerState, spec: &LaunchSpec, queue: QueueId) {
        let Self { lane, attempt, keep, on_half, prints, .. } = *self;
        let padding = self.padding.clone().unwrap_or_else(|| state.lanes.padding(lane.id).into());
        // A probe fills memory, which takes time that the policy does not reckon with.
        let extra = if padding.probe.is_some() { LEAST_TASK_TIME } else { Duration::ZERO };
        let repeats = spec.repeats && attempt > 0;
        let runs = 1 + u32::from(repeats);
        let limit = spec.rules().deadline.attempt.saturating_mul(runs).saturating_add(extra);
        let (key, work) = (Some(state.queues.new_key()), Arc::clone(&spec.work));
        let run =
            Run { launch: spec.number, attempt, keep, repeats, on_half, prints, padding, work };
        let purpose = Purpose::Run((attempt > 0).then_some(spec.number));
        state.send_pending(queue, Task::Run(run), Pending { purpose, key, limit });
        if attempt == 0 {
            // A vote that has had its turn in this pass may now find its inputs on the queue.
            state.timer.wake_now();
        }
        (self.sent, self.generation) = (key, state.workers.generation(lane.worker));
    }

    /// Whether the worker that was given the run is still up.
    fn has_same_worker(&self, state: &SchedulerState) -> bool {
        state.lanes.is_ready(self.lane.id)
            && state.workers.generation(self.lane.worker) == self.generation
    }

    fn conclude(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        reply: Reply,
    ) -> Result<Answer, Failure> {
        let (lane, queue) = (self.lane, spec.queue_on(&self.lane));
        let same_worker = self.has_same_worker(state);
        match reply {
            Reply::Failed(failure) => {
                self.blameless = state.workers.ended_with_several_busy(lane.worker)
                    && failure.fatal
                    && failure.kind != ErrorKind::DeviceLost;
                Err(failure)
            }
            Reply::Ran(answer) if self.is_valid(spec, &answer) => {
                let kept = spec.work.outputs().filter(|_| self.keep && same_worker);
                for ((value, _), &digest) in kept.zip(&answer.digests) {
                    state.store.written(Version { value, digest }, queue, &mut state.out);
                }
                Ok(answer)
            }
            Reply::Altered(operands) => {
                let input_at = |&at: &u32| spec.work.operands.get(at as usize)?.base;
                for input in operands.iter().filter_map(input_at) {
                    state.store.discard(input.value, queue, &mut state.out);
                }
                self.altered_input = true;
                let message = format!("an `in` buffer was changed on {}", state.lane_name(&lane));
                let failure = Failure::new(ErrorKind::KernelFault, Blame::Unknown, message);
                Err(Failure { operand: operands.first().copied(), ..failure })
            }
            _ => {
                let failure = state.invalid_reply(&lane, "a ballot for other work");
                if same_worker {
                    supervision::end_worker(state, lane.worker, failure.clone());
                }
                Err(failure)
            }
        }
    }

    fn is_valid(&self, spec: &LaunchSpec, answer: &Answer) -> bool {
        // The status code travels beside the digests, so it must match the status word's digest.
        let status_matches = match spec.status_output() {
            Some(at) => answer.digests.get(at) == Some(&Digest::of(&answer.status.to_le_bytes())),
            None => answer.status == 0,
        };
        status_matches
            && answer.subject == spec.subject(self.attempt)
            && answer.generation == self.generation
            && answer.digests.len() == spec.work.outputs().count()
            && spec.work.allows_shapes(&answer.shapes)
    }
}
