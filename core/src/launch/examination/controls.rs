//! Control runs. Before a lane is quarantined for what it made of one launch, the lanes that got
//! the launch right run it many times more. If they go wrong too, the kernel is at fault.

use crate::operations::execution::Execution;
use crate::operations::{SchedulerState, kernel_blame, transfer};
use crate::protocol::{Digests, Lane, Padding, Record, Unit};
use crate::store::LaunchSpec;
use alloc::collections::VecDeque;
use core::time::Duration;
use tercet_policies::Recent;

/// Control runs end after this many runs, or after `LONGEST` and at least `FEWEST_RUNS`.
const MOST_RUNS: u32 = 256;
const FEWEST_RUNS: u32 = 8;
const LONGEST: Duration = Duration::from_secs(2);
/// A launch may have to queue behind a control run, which takes at most
/// 1 / `SHARE_OF_DEADLINE` of the launch's time.
const SHARE_OF_DEADLINE: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Steadiness {
    Steady,
    /// Counting the suspect, most lanes have now gone wrong on the kernel.
    Unsteady,
    /// No lane lasted through the runs, and some went wrong, but too few to blame the kernel.
    Doubtful,
    /// The runs could not be made, or a kernel with a tolerance gave another answer.
    Unknown,
}

#[derive(Debug)]
struct Control {
    lane: Lane,
    padding: u8,
    ballot: Digests,
    elapsed: Duration,
}

#[derive(Debug)]
pub(super) struct ControlRuns {
    /// The lanes take turns, since a race shows best with a whole device to run on.
    lanes: VecDeque<Control>,
    /// How many lanes the launch had.
    placed: usize,
    has_like_lane: bool,
    run: Option<Execution>,
    runs: u32,
    /// Some lane has given another answer than its ballot.
    has_dissent: bool,
    /// When the runs began, and how long one may take.
    began: Option<(Duration, Duration)>,
}

impl ControlRuns {
    pub fn new(record: &Record, suspect: &Lane) -> Self {
        let others = record.last_attempt().filter(|it| it.lane != *suspect && record.agreed(it));
        let lanes: VecDeque<_> = others
            .filter_map(|entry| {
                let answer = entry.answer()?;
                let (ballot, elapsed) = (answer.digests.clone(), answer.elapsed);
                Some(Control { lane: entry.lane, padding: entry.padding, ballot, elapsed })
            })
            .collect();
        let has_like_lane = lanes.iter().any(|control| control.lane.is_like(suspect));
        Self {
            lanes,
            placed: record.last_attempt().count(),
            has_like_lane,
            run: None,
            runs: 0,
            has_dissent: false,
            began: None,
        }
    }

    /// Whether one of the lanes has the suspect's model and compiler.
    pub fn has_like_lane(&self) -> bool {
        self.has_like_lane
    }

    /// Whether these dissents are spread over most of the launch's lanes.
    pub fn is_spread(&self, dissents: &Recent<Unit>, now: Duration) -> bool {
        dissents.is_spread(self.placed, now)
    }

    pub fn poll(&mut self, state: &mut SchedulerState, spec: &LaunchSpec) -> Option<Steadiness> {
        let (began, longest_run) =
            *self.began.get_or_insert((state.now(), state.budget.allowed() / SHARE_OF_DEADLINE));
        while let Some(control) = self.lanes.front() {
            if self.run.is_none() {
                let is_time_up = state.timer.since(began) >= LONGEST;
                if self.runs >= if is_time_up { FEWEST_RUNS } else { MOST_RUNS } {
                    return Some(Steadiness::Steady);
                }
                if control.elapsed > longest_run {
                    self.lanes.pop_front();
                    continue;
                }
            }
            let padding = Some(Padding::from(control.padding));
            let run =
                self.run.get_or_insert_with(|| Execution::digests_only(control.lane, padding));
            let answer = run.poll(state, spec)?;
            self.run = None;
            match answer {
                Ok(answer) if answer.digests == control.ballot => {
                    self.runs += 1;
                    self.lanes.rotate_left(1);
                    continue;
                }
                Ok(_) if !spec.tolerant => {
                    self.has_dissent = true;
                    let dissents = kernel_blame::note_dissent(state, spec, &control.lane);
                    transfer::rehash_inputs(state, spec.queue_on(&control.lane), &spec.work);
                    if self.is_spread(&dissents, state.now()) {
                        return Some(Steadiness::Unsteady);
                    }
                }
                _ => {}
            }
            self.lanes.pop_front();
        }
        Some(if self.has_dissent { Steadiness::Doubtful } else { Steadiness::Unknown })
    }
}
