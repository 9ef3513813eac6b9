//! Rebuilds values that lost their last copy, by running logged launches again.
//!
//! One lane is enough, since every step is checked against the digests that were voted on.

use crate::operations::execution::Execution;
use crate::operations::state::SchedulerState;
use crate::operations::transfer;
use crate::protocol::{Answer, Failure, Lane, LaneId, Version};
use crate::store::{LaunchSpec, PinnedSpec, Store, Value};
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::format;
use alloc::vec::Vec;
use tercet_policies::{Blame, ErrorKind};

/// Wrong answers to one step, across the lanes, after which the step's outputs count as lost if a
/// quorum of members gave those answers, the lanes that won its vote among them.
const MOST_WRONG_ANSWERS: usize = 12;
/// Runs of one step that may fail before the replay stalls, and the calls that wait for it fail.
/// Nothing is lost by that: the next call tries again.
const MOST_FAILURES: usize = 4;
/// Times that finished steps may be lost again before the replay stalls.
const MOST_REPEATED_LOSSES: usize = 8;

/// Runs one step at a time, the oldest first. The plan changes only while no run is on a lane.
#[derive(Debug, Default)]
pub(crate) struct Replay {
    steps: VecDeque<PinnedSpec>,
    running: Option<Execution>,
    /// The index of its queue: that of the launch, unless a lane can no longer open that.
    queue: u8,
    /// The number of the launch that was last run again, and where.
    last: Option<(u64, Lane)>,
    /// The lanes that finished a step and lost its outputs, since the last call.
    repeated_losses: Vec<LaneId>,
    first_step: StepHistory,
}

/// How one step has gone wrong so far.
#[derive(Debug, Default)]
struct StepHistory {
    bad_runs: BTreeMap<LaneId, u64>,
    /// The members that gave another answer than the one that was voted on.
    dissenters: BTreeSet<u32>,
    wrong_lanes: BTreeSet<LaneId>,
    wrong_answers: usize,
    failures: usize,
}

impl Replay {
    pub fn is_active(&self, store: &Store) -> bool {
        !self.steps.is_empty() && store.replay_stall().is_none()
    }

    fn must_plan(&self, store: &Store) -> bool {
        store.needs_replay_plan() && !self.running.as_ref().is_some_and(Execution::is_sent)
    }

    /// Whether something has happened since the replay's turn that it must act on.
    pub fn has_work(&self, store: &Store) -> bool {
        let waiting = self.running.as_ref().is_some_and(|run| !run.is_sent());
        self.must_plan(store) || (waiting && store.has_new_proof())
    }

    /// Lets a replay that has stalled on failures try again.
    pub fn resume(&mut self, store: &mut Store) {
        self.repeated_losses.clear();
        if self.first_step.failures >= MOST_FAILURES {
            self.end_stall(store);
        }
    }

    pub fn advance(&mut self, state: &mut SchedulerState) {
        loop {
            state.store.note_proofs_seen();
            if self.must_plan(&state.store) {
                self.plan(state);
            }
            let Some(mut spec) = self.steps.front().map(|step| LaunchSpec::clone(step)) else {
                return self.end_stall(&mut state.store);
            };
            if self.first_step.failures >= MOST_FAILURES {
                return;
            }
            if self.running.is_none() {
                self.queue =
                    if state.lanes.is_refused(spec.plan(), spec.queue) { 0 } else { spec.queue };
            }
            spec.queue = self.queue;
            if self.running.is_none() {
                let padding = state.store.logged(spec.number).map(|it| it.padding.into());
                self.running =
                    self.choose_lane(state, &spec).map(|it| Execution::replay(it, padding));
            }
            let Some(execution) = &mut self.running else { return };
            let Some(result) = execution.poll(state, &spec) else {
                // A run that is still unsent may be waiting for an input that is now gone too.
                if self.must_plan(&state.store) {
                    continue;
                }
                return;
            };
            let lane = execution.lane();
            self.running = None;
            self.conclude(state, &spec, lane, result);
        }
    }

    fn plan(&mut self, state: &mut SchedulerState) {
        // A worker that dies before it gets the run must not be waited for again and again.
        if let Some(down) = self.running.take().filter(|run| !state.lanes.is_ready(run.lane().id)) {
            *self.first_step.bad_runs.entry(down.lane().id).or_default() += 1;
        }
        // What the old plan has already made must last until the new plan has pinned it.
        let mut made = Vec::new();
        for input in self.steps.iter().flat_map(|step| step.work.inputs()) {
            if state.store.get(input.value).is_some_and(Value::is_available) {
                made.push(state.store.pin(input.value));
            }
        }
        self.steps.drain(..).for_each(|step| _ = state.unpin(step));
        state.store.note_replay_planned();

        let needed = needed_launches(&state.store);
        if let Some((_, lane)) = self.last.take_if(|(launch, _)| needed.contains(launch)) {
            self.repeated_losses.push(lane.id);
            if self.repeated_losses.len() >= MOST_REPEATED_LOSSES {
                let why = "each rebuilt copy was lost again";
                let why = Failure::new(ErrorKind::WorkerLost, Blame::Unknown, why);
                self.stall(&mut state.store, why);
            }
        }
        for number in needed {
            let Some(spec) = state.store.logged(number).map(|it| it.spec.clone()) else { continue };
            match state.store.has_lost_input(&spec.work) {
                true => give_up(&mut state.store, &spec),
                false => self.steps.push_back(state.pin(spec)),
            }
        }
        made.into_iter().for_each(|pin| state.store.unpin(pin, &mut state.out));
    }

    /// Any lane that can run the kernels will do, even one in quarantine: the digests decide.
    fn choose_lane(&self, state: &mut SchedulerState, spec: &LaunchSpec) -> Option<Lane> {
        let able = |lane: &&Lane| can_run(state, spec, lane);
        let preference = |lane: &&Lane| {
            let queue = spec.queue_on(lane);
            let is_missing = |input: &Version| !state.store.is_verified_on(input.value, queue);
            (
                self.first_step.bad_runs.get(&lane.id),
                self.repeated_losses.iter().filter(|&&other| other == lane.id).count(),
                state.lanes.repeated_fetch_failures(lane.id),
                !state.lanes.is_ready(lane.id),
                state.workers.generation(lane.worker) == 0,
                self.last.is_none_or(|(_, last)| last != **lane),
                state.queues.len(queue),
                spec.work.inputs().filter(is_missing).count(),
            )
        };
        let planned = spec.plan().lanes().filter(able).min_by_key(preference);
        let any = || state.topology.lanes.iter().filter(able).min_by_key(preference);
        let lane = planned.or_else(any).copied();
        state.store.set_replay_stall(lane.is_none().then(|| {
            let message =
                "a buffer must be rebuilt, and every lane that can run its kernel is lost";
            Failure::new(ErrorKind::DeviceLost, Blame::Unknown, message)
        }));
        lane
    }

    fn conclude(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        lane: Lane,
        result: Result<Answer, Failure>,
    ) {
        match (result, state.store.logged(spec.number)) {
            (Ok(answer), Some(logged)) if answer.digests == *logged.digests => {
                state.store.prove_outputs(&spec.work, spec.queue_on(&lane));
                self.last = Some((spec.number, lane));
            }
            // A step that is no longer logged is no longer needed.
            (_, None) => {}
            (_, Some(logged)) if !logged.digests.is_intact() => {
                state.latch_damaged("the replay log has changed");
            }
            (result, Some(_)) => {
                // A step that went wrong may have overwritten a good copy of one of its outputs.
                state.store.request_replay_plan();
                if !self.is_hopeless(state, spec, lane, result.err()) {
                    return;
                }
                give_up(&mut state.store, spec);
            }
        }
        self.first_step = StepHistory::default();
        if let Some(step) = self.steps.pop_front() {
            state.unpin(step);
        }
    }

    /// Notes a run that failed or gave a wrong answer. True if the step cannot be repeated.
    fn is_hopeless(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        lane: Lane,
        failure: Option<Failure>,
    ) -> bool {
        let history = &mut self.first_step;
        *history.bad_runs.entry(lane.id).or_default() += 1;
        if failure.is_none() {
            transfer::rehash_inputs(state, spec.queue_on(&lane), &spec.work);
            for (output, _) in spec.work.outputs() {
                state.store.discard(output, spec.queue_on(&lane), &mut state.out);
            }
            history.wrong_answers += 1;
            history.dissenters.insert(lane.member(spec.plan().separation()));
            history.wrong_lanes.insert(lane.id);
            if history.wrong_answers < MOST_WRONG_ANSWERS {
                return false;
            }
            let winners = state.store.logged(spec.number).into_iter().flat_map(|it| &it.winners);
            let mut untried = winners.filter(|id| !history.wrong_lanes.contains(id));
            // A lane that is lost may return, and may be the only kind that gives this answer.
            let may_run = |lane: &Lane| state.kernels.all_run_on(spec.kernels(), lane);
            if history.dissenters.len() >= spec.rules().redundancy.quorum()
                && !untried.any(|&id| state.topology.lane(id).is_some_and(may_run))
            {
                return true;
            }
        }
        history.failures += 1;
        if history.failures >= MOST_FAILURES {
            let wrong = || {
                Failure::new(
                    ErrorKind::Mismatch,
                    Blame::Hardware,
                    "a lane keeps computing the wrong contents",
                )
            };
            self.stall(&mut state.store, failure.unwrap_or_else(wrong));
        }
        false
    }

    fn stall(&mut self, store: &mut Store, why: Failure) {
        let message = format!("a buffer could not be rebuilt for now: {why}");
        store.set_replay_stall(Some(Failure::new(why.kind, why.blame, message)));
        self.first_step.failures = MOST_FAILURES;
    }

    fn end_stall(&mut self, store: &mut Store) {
        store.set_replay_stall(None);
        self.first_step.failures = 0;
    }
}

fn can_run(state: &SchedulerState, spec: &LaunchSpec, lane: &Lane) -> bool {
    state.workers.lost(lane.worker).is_none() && state.kernels.all_run_on(spec.kernels(), lane)
}

/// The numbers of the logged launches that lead from what still exists to what is pinned.
fn needed_launches(store: &Store) -> BTreeSet<u64> {
    let producer = |value: &Value| value.producer().filter(|_| !value.is_available());
    let mut wanted: Vec<u64> = store.pinned().filter_map(|(_, value)| producer(value)).collect();
    let mut needed = BTreeSet::new();
    while let Some(number) = wanted.pop() {
        if let Some(logged) = store.logged(number).filter(|_| needed.insert(number)) {
            let inputs = logged.spec.work.inputs().filter_map(|input| store.get(input.value));
            wanted.extend(inputs.filter_map(producer));
        }
    }
    needed
}

/// Those of the launch's outputs that have no copy count as lost from now on.
fn give_up(store: &mut Store, spec: &LaunchSpec) {
    spec.work.outputs().for_each(|(output, _)| store.cut_lineage(output));
}
