//! Control runs. Before a lane is quarantined for what it made of one launch, the lanes that got
//! the launch right run it many times more. If they go wrong too, the kernel is at fault.

use crate::execution::{Execution, Job};
use crate::record::Digests;
use crate::site::Site;
use crate::{Lane, Padding, Part, Record};
use alloc::collections::VecDeque;
use core::time::Duration;

/// They end after this many runs, or after `LONGEST` and at least `FEWEST_RUNS`.
const MOST_RUNS: u32 = 256;
const FEWEST_RUNS: u32 = 8;
const LONGEST: Duration = Duration::from_secs(2);
/// A launch may have to queue behind one, which must take at most this part of its time.
const SHARE_OF_DEADLINE: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Steadiness {
    Steady,
    /// Counting the accused, most lanes have now gone wrong on it.
    Unsteady,
    /// The runs could not be made, or answers that may vary did.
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
pub(super) struct Controls {
    /// They take turns, since a race shows best with a whole device to run on.
    lanes: VecDeque<Control>,
    pub placed: usize,
    /// One of them has the accused lane's model and compiler.
    pub has_twin: bool,
    run: Option<Execution>,
    runs: u32,
    /// When they began, and how long one may take.
    began: Option<(Duration, Duration)>,
}

impl Controls {
    pub fn new(record: &Record, accused: &Lane) -> Self {
        let others = record.last_attempt().filter(|it| it.lane != *accused && record.agreed(it));
        let lanes: VecDeque<_> = others
            .filter_map(|entry| {
                let Part::Voted(answer) = &entry.part else { return None };
                let (ballot, elapsed) = (answer.digests.clone(), answer.elapsed);
                Some(Control { lane: entry.lane, padding: entry.padding, ballot, elapsed })
            })
            .collect();
        let has_twin = lanes.iter().any(|control| control.lane.is_like(accused));
        Self {
            lanes,
            placed: record.last_attempt().count(),
            has_twin,
            run: None,
            runs: 0,
            began: None,
        }
    }

    pub fn poll(&mut self, site: &mut Site, job: &Job) -> Option<Steadiness> {
        let (began, longest_run) =
            *self.began.get_or_insert((site.now, site.time_allowed / SHARE_OF_DEADLINE));
        while let Some(control) = self.lanes.front() {
            if self.run.is_none() {
                let is_time_up = site.now.saturating_sub(began) >= LONGEST;
                if self.runs >= if is_time_up { FEWEST_RUNS } else { MOST_RUNS } {
                    return Some(Steadiness::Steady);
                }
                if control.elapsed > longest_run {
                    self.lanes.pop_front();
                    continue;
                }
            }
            let padding = Some(Padding::from(control.padding));
            let run = self.run.get_or_insert_with(|| Execution::probe(control.lane, padding));
            let answer = run.poll(site, job)?;
            self.run = None;
            match answer {
                Ok(answer) if answer.digests == control.ballot => {
                    self.runs += 1;
                    self.lanes.rotate_left(1);
                    continue;
                }
                Ok(_) if !job.tolerant => {
                    site.note_dissent(job, &control.lane);
                    site.doubt_inputs(control.lane.id, job);
                    if site.dissents(job).is_spread(self.placed, site.now) {
                        return Some(Steadiness::Unsteady);
                    }
                }
                _ => {}
            }
            self.lanes.pop_front();
        }
        Some(Steadiness::Unknown)
    }
}
