//! Finds out whether an answer depends on memory that nothing wrote, and on which.
//!
//! One lane runs the launch again with another lane's padding and with its own, in turn.

use crate::execution::{Execution, Job};
use crate::record::Digests;
use crate::site::Site;
use crate::{Entry, Error, Lane, Padding, Probe};
use alloc::format;
use alloc::vec::Vec;
use core::ops::Range;
use tercet_policies::{Blame, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Conclusion {
    /// A run failed.
    Unfinished,
    /// The lane gave its ballot's answer with the other padding too.
    Unchanged,
    /// It gave one answer with both paddings, but not that of its ballot.
    Changed,
    /// Its answers vary, and do not follow the padding.
    Unsteady,
    /// They follow it, in this region of a [`Probe`] if one alone is enough to change them.
    Follows(Option<u32>),
}

#[derive(Debug)]
pub(super) struct Experiment {
    lane: Lane,
    ballot: Digests,
    own_byte: u8,
    other_byte: u8,
    /// The first four answers: with the other byte and with the lane's own, twice.
    answers: Vec<Digests>,
    /// The regions among which the cause is looked for.
    suspected: Range<u32>,
    run: Option<Execution>,
}

impl Experiment {
    /// On the lane of `entry`, which has voted.
    pub fn new(job: &Job, entry: &Entry, other: &Entry) -> Option<Self> {
        Some(Self {
            lane: entry.lane,
            ballot: entry.digests()?.into(),
            own_byte: entry.padding,
            other_byte: other.padding,
            answers: Vec::new(),
            suspected: 0..local_region(job) + 1,
            run: None,
        })
    }

    pub fn poll(&mut self, site: &mut Site, job: &Job) -> Option<Conclusion> {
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
                Execution::probe(self.lane, Some(Padding { byte: self.own_byte, probe }))
            });
            let answer = run.poll(site, job)?.ok().map(|answer| answer.digests);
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
                ([], Some(other)) if other == self.ballot && !site.has_uncleared_local(job) => {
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
                for id in &job.terms.kernels {
                    site.kernels.entry(*id).and_modify(|kernel| kernel.reads_undefined = true);
                }
            }
            return Some(conclusion);
        }
    }

    /// Whether the lane has a run of it, whose reply must still be collected.
    pub fn lane_at_work(&self) -> Option<Lane> {
        self.run.as_ref().filter(|run| run.is_sent()).map(|run| run.lane)
    }

    /// Collects that reply, and starts nothing more.
    pub fn wind_up(&mut self, site: &mut Site, job: &Job) {
        self.run.take_if(|run| !run.is_sent() || run.poll(site, job).is_some());
    }
}

fn local_region(job: &Job) -> u32 {
    job.work.operands.len() as u32
}

/// The error for a launch whose answer follows the padding of `region`.
pub(super) fn undefined_read(job: &Job, title: &str, region: Option<u32>) -> Error {
    let is_local = region == Some(local_region(job));
    let message = match is_local {
        true => format!("{title} read work-group memory that it had not written"),
        false => format!(
            "{title} read outside its buffers, as when the range is longer than a buffer or a \
             border is not tested"
        ),
    };
    let operand = region.filter(|_| !is_local);
    Error { operand, ..Error::new(ErrorKind::KernelFault, Blame::Kernel, message) }
}
