//! Finds out whether an answer depends on memory that nothing wrote, and on which.
//!
//! One lane runs the launch again with another lane's padding and with its own, in turn.

use crate::operations::SchedulerState;
use crate::operations::execution::Execution;
use crate::protocol::{Digests, Entry, Lane, Padding, Probe, Record};
use crate::store::{Kernel, LaunchSpec};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::launch) enum Conclusion {
    /// A run failed.
    Unfinished,
    /// The lane gave its ballot's answer with the other padding too.
    Unchanged,
    /// The lane gave one answer with both paddings, but not that of its ballot.
    Changed,
    /// The lane's answers vary, and do not follow the padding.
    Unsteady,
    /// The answers follow the padding. This region of a [`Probe`] alone is enough to change them.
    Follows(Option<u32>),
}

#[derive(Debug)]
pub(in crate::launch) struct PaddingExperiment {
    lane: Lane,
    ballot: Digests,
    own_byte: u8,
    other_byte: u8,
    /// The first four answers: with the other byte and with the lane's own, twice.
    answers: Vec<Digests>,
    /// The regions among which the cause is looked for, by bisection.
    suspected: Range<u32>,
    run: Option<Execution>,
}

impl PaddingExperiment {
    /// An experiment on two lanes of the latest attempt whose answers differ, if there are any.
    pub fn on_split(spec: &LaunchSpec, record: &Record) -> Option<Box<Self>> {
        let (steady, _) = record.steady_and_unsteady_lanes();
        let subject = record.voters().min_by_key(|entry| !steady.contains(&entry.lane))?;
        let other = record.voters().find(|other| other.digests() != subject.digests())?;
        Self::new(spec, subject, other).map(Box::new)
    }

    /// An experiment on the lane of `entry`, with the padding of `other`. `None` if that lane has
    /// not voted.
    pub fn new(spec: &LaunchSpec, entry: &Entry, other: &Entry) -> Option<Self> {
        Some(Self {
            lane: entry.lane,
            ballot: entry.digests()?.into(),
            own_byte: entry.padding,
            other_byte: other.padding,
            answers: Vec::new(),
            suspected: 0..spec.work.local_region() + 1,
            run: None,
        })
    }

    pub fn poll(&mut self, state: &mut SchedulerState, spec: &LaunchSpec) -> Option<Conclusion> {
        loop {
            let Range { start, end } = self.suspected;
            let regions = match self.answers.len() {
                0 | 2 => start..end,
                1 | 3 => 0..0,
                _ => start..start + (end - start).div_ceil(2),
            };
            let run = self.run.get_or_insert_with(|| {
                let (byte, regions) = (self.other_byte, regions.clone());
                let probe = Some(Probe { byte, regions, checks_state: false });
                Execution::digests_only(self.lane, Some(Padding { byte: self.own_byte, probe }))
            });
            let answer = run.poll(state, spec)?.ok().map(|answer| answer.digests);
            self.run = None;
            let conclusion = match (&self.answers[..], answer) {
                ([_, own, _, _], Some(answer)) if regions == self.suspected => {
                    Conclusion::Follows((answer != *own).then_some(start))
                }
                ([_, own, _, _], Some(answer)) => {
                    self.suspected = if answer != *own { regions } else { regions.end..end };
                    continue;
                }
                ([_, _, _, _], None) => Conclusion::Follows(None),
                (_, None) => Conclusion::Unfinished,
                ([], Some(other))
                    if other == self.ballot
                        && !state.kernels.any(spec, Kernel::has_uncleared_local) =>
                {
                    Conclusion::Unchanged
                }
                ([other, own, again], Some(last)) if other != again || *own != last => {
                    Conclusion::Unsteady
                }
                ([other, own, _], _) if other == own && *own == self.ballot => {
                    Conclusion::Unchanged
                }
                ([other, own, _], _) if other == own => Conclusion::Changed,
                (_, Some(answer)) => {
                    self.answers.push(answer);
                    continue;
                }
            };
            if let Conclusion::Follows(_) = conclusion {
                state.kernels.update_each(spec.kernels(), Kernel::note_undefined_read);
            }
            return Some(conclusion);
        }
    }

    /// The lane, while it has a run whose reply must still be collected.
    pub fn busy_lane(&self) -> Option<Lane> {
        self.run.as_ref().filter(|run| run.is_sent()).map(Execution::lane)
    }

    /// Collects that reply, and starts nothing more.
    pub fn settle(&mut self, state: &mut SchedulerState, spec: &LaunchSpec) {
        self.run.take_if(|run| !run.is_sent() || run.poll(state, spec).is_some());
    }
}
