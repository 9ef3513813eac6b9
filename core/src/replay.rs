//! Rebuilds values that lost their last copy, by running logged launches again.
//!
//! One lane is enough, since every step is checked against the digests that were voted on.

use crate::execution::{Execution, Job};
use crate::site::Site;
use crate::store::{Holding, Value};
use crate::{Answer, Failure, Lane, LaneId, ValueId};
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::format;
use alloc::vec::Vec;
use tercet_policies::{Blame, ErrorKind};

/// Wrong answers to one step, across the lanes, after which its outputs count as lost if a quorum
/// of members gave them.
const MOST_WRONG_ANSWERS: usize = 12;
/// Runs of one step that may fail before the replay rests, and those who wait for it are told.
/// Nothing is lost by that: the next call tries again.
const MOST_FAILURES: usize = 4;

/// Times that finished steps may be lost again before the replay rests.
const MOST_RELAPSES: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Replay {
    /// The launches still to run, the oldest first. Their inputs are pinned.
    steps: VecDeque<Job>,
    running: Option<Execution>,
    /// The launch that was last run again, and where.
    last: Option<(u64, Lane)>,
    /// The lanes that finished a step and lost it, since the last call.
    relapses: Vec<LaneId>,
    /// How often the first step has gone wrong on each lane.
    bad_runs: BTreeMap<LaneId, u64>,
    /// The members that finished it with another answer than the one that was voted on.
    dissenters: BTreeSet<u32>,
    wrong_answers: usize,
    failures: usize,
}

impl Replay {
    pub fn is_active(&self, site: &Site) -> bool {
        !self.steps.is_empty() && site.replay_stalled.is_none()
    }

    /// Whether copies were lost since it made its plan, and no run keeps it from making another.
    fn must_plan(&self, site: &Site) -> bool {
        site.store.copies_lost && !self.running.as_ref().is_some_and(Execution::is_sent)
    }

    /// Whether something has happened since its turn that it must act on.
    pub fn has_news(&self, site: &Site) -> bool {
        let waiting = self.running.as_ref().is_some_and(|run| !run.is_sent());
        self.must_plan(site) || (waiting && site.store.copies_proven)
    }

    /// Ends a rest.
    pub fn resume(&mut self, site: &mut Site) {
        self.relapses.clear();
        if self.failures >= MOST_FAILURES {
            (self.failures, site.replay_stalled) = (0, None);
        }
    }

    pub fn advance(&mut self, site: &mut Site) {
        loop {
            site.store.copies_proven = false;
            if self.must_plan(site) {
                self.plan(site);
            }
            let Some(job) = self.steps.front().cloned() else {
                (self.failures, site.replay_stalled) = (0, None);
                return;
            };
            if self.failures >= MOST_FAILURES {
                return;
            }
            if self.running.is_none() {
                self.running = self.choose_lane(site, &job).map(Execution::silent);
            }
            let Some(execution) = &mut self.running else { return };
            let Some(result) = execution.poll(site, &job) else {
                // A run that came back unsent may be waiting for an input that is now gone too.
                if site.store.copies_lost && !execution.is_sent() {
                    continue;
                }
                return;
            };
            let lane = execution.lane;
            self.running = None;
            self.conclude(site, &job, lane, result);
        }
    }

    /// Finds the logged launches that lead from what still exists to what is wanted.
    fn plan(&mut self, site: &mut Site) {
        // A worker that dies before it can be given the work must not be waited for again and again.
        if let Some(down) = self.running.take().filter(|run| !site.lanes.is_ready(run.lane.id)) {
            *self.bad_runs.entry(down.lane.id).or_default() += 1;
        }
        // What the old plan has already made must last until the new one has pinned it.
        let inputs = self.steps.iter().flat_map(|job| job.work.inputs()).map(|input| input.value);
        let made: Vec<ValueId> =
            inputs.filter(|&id| site.store.get(id).is_some_and(Value::is_available)).collect();
        made.iter().for_each(|&id| site.store.pin(id));
        self.steps.drain(..).for_each(|job| site.unpin_job(&job));
        site.store.copies_lost = false;

        let producer = |value: &Value| value.producer.filter(|_| !value.is_available());
        let mut wanted: Vec<u64> = site.store.pinned().filter_map(|(_, v)| producer(v)).collect();
        let mut needed = BTreeSet::new();
        while let Some(number) = wanted.pop() {
            if let Some(logged) = site.store.logged(number).filter(|_| needed.insert(number)) {
                let inputs =
                    logged.job.work.inputs().filter_map(|input| site.store.get(input.value));
                wanted.extend(inputs.filter_map(producer));
            }
        }
        if let Some((_, lane)) = self.last.take_if(|(launch, _)| needed.contains(launch)) {
            self.relapses.push(lane.id);
            if self.relapses.len() >= MOST_RELAPSES {
                let why = "each copy that is made of it is lost again";
                self.rest(site, Failure::new(ErrorKind::WorkerLost, Blame::Unknown, why));
            }
        }
        for number in needed {
            let Some(job) = site.store.logged(number).map(|logged| logged.job.clone()) else {
                continue;
            };
            if job.work.inputs().any(|input| site.store.get(input.value).is_none_or(Value::is_lost))
            {
                give_up(site, &job);
            } else {
                site.pin_job(&job);
                self.steps.push_back(job);
            }
        }
        made.iter().for_each(|&id| site.store.unpin(id, &mut site.out));
    }

    /// Any lane that can run the kernels will do, even one in quarantine: the digests decide.
    fn choose_lane(&self, site: &mut Site, job: &Job) -> Option<Lane> {
        let able = |lane: &&Lane| {
            let runs = |id| site.kernels.get(id).is_some_and(|kernel| kernel.runs_on(lane));
            site.lanes.lost(lane).is_none() && job.terms.kernels.iter().all(runs)
        };
        let preference = |lane: &&Lane| {
            let missing = |id: ValueId| {
                site.store
                    .get(id)
                    .is_none_or(|value| value.holding(lane.id) != Some(Holding::Verified))
            };
            (
                self.bad_runs.get(&lane.id),
                self.relapses.iter().filter(|&&other| other == lane.id).count(),
                site.lanes.fetch_record(lane.id),
                !site.lanes.is_ready(lane.id),
                site.lanes.generation(lane) == 0,
                self.last.is_none_or(|(_, last)| last != **lane),
                site.lanes.queue_len(lane.id),
                job.work.inputs().filter(|input| missing(input.value)).count(),
            )
        };
        let planned = job.terms.plan.lanes().filter(able).min_by_key(preference);
        let lane = planned
            .or_else(|| site.topology.lanes.iter().filter(able).min_by_key(preference))
            .copied();
        site.replay_stalled = lane.is_none().then(|| {
            let message =
                "a buffer must be rebuilt, and every lane that can run its kernel is lost";
            Failure::new(ErrorKind::DeviceLost, Blame::Unknown, message)
        });
        lane
    }

    fn conclude(
        &mut self,
        site: &mut Site,
        job: &Job,
        lane: Lane,
        result: Result<Answer, Failure>,
    ) {
        // A step that is no longer logged is no longer needed.
        let right = site.store.logged(job.launch).map(|logged| logged.digests.clone());
        match (result, right) {
            (Ok(answer), Some(right)) if answer.digests == right => {
                job.work.outputs().for_each(|(output, _)| site.store.prove(output, lane.id));
                self.last = Some((job.launch, lane));
            }
            (_, None) => {}
            (result, Some(_)) => {
                // A step that went wrong may have overwritten a good copy of one of its outputs.
                site.store.copies_lost = true;
                if !self.is_hopeless(site, job, lane, result.err()) {
                    return;
                }
                give_up(site, job);
            }
        }
        self.bad_runs.clear();
        (self.wrong_answers, self.failures) = (0, 0);
        self.dissenters.clear();
        self.steps.pop_front();
        site.unpin_job(job);
    }

    /// Notes a run that went wrong, and says whether the step cannot be repeated.
    fn is_hopeless(
        &mut self,
        site: &mut Site,
        job: &Job,
        lane: Lane,
        failure: Option<Failure>,
    ) -> bool {
        *self.bad_runs.entry(lane.id).or_default() += 1;
        if failure.is_none() {
            site.doubt_inputs(lane.id, job);
            for (output, _) in job.work.outputs() {
                site.store.discard(output, lane.id, &mut site.out);
            }
            self.wrong_answers += 1;
            self.dissenters.insert(lane.member(job.terms.plan.separation));
            if self.wrong_answers < MOST_WRONG_ANSWERS {
                return false;
            }
            if self.dissenters.len() >= job.terms.rules.redundancy.quorum() {
                return true;
            }
        }
        self.failures += 1;
        if self.failures >= MOST_FAILURES {
            let wrong = || {
                Failure::new(ErrorKind::Mismatch, Blame::Hardware, "a lane keeps getting it wrong")
            };
            self.rest(site, failure.unwrap_or_else(wrong));
        }
        false
    }

    fn rest(&mut self, site: &mut Site, why: Failure) {
        let message = format!("a buffer could not be rebuilt for now: {why}");
        site.replay_stalled = Some(Failure::new(why.kind, why.blame, message));
        self.failures = MOST_FAILURES;
    }
}

fn give_up(site: &mut Site, job: &Job) {
    job.work.outputs().for_each(|(output, _)| site.store.cut_lineage(output));
}
