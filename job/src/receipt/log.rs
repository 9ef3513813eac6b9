//! Gathers a run's launches in bounded memory.

use super::document::{ALWAYS_LISTED, Summary};
use crate::error::Error;
use std::collections::VecDeque;
use tercet::policy::Cause;
use tercet::report::Report;
use tercet::{Blame, ErrorKind, Receipt};

/// The most launches after the first ones that are listed for having something to report.
const MAX_NOTABLE: u64 = 1000;
/// The most receipts that may queue behind one that has not settled. Then the run waits for it.
const MAX_UNSETTLED: usize = 16_384;

/// Takes each launch's receipt without waiting for its late ballots.
#[derive(Default)]
pub struct LaunchLog {
    /// Each receipt, and whether it must be listed.
    unsettled: VecDeque<(Receipt, bool)>,
    notable: u64,
    settled: LoggedLaunches,
}

#[derive(Default)]
pub struct LoggedLaunches {
    pub summary: Summary,
    pub listed: Vec<Report>,
    /// Set if a kernel read undefined memory, so that its lanes agreed only by chance.
    pub undefined_read: Option<Error>,
}

impl LaunchLog {
    /// Adds the next launch. With `must_list` it is listed even if the list is full.
    pub fn push(&mut self, receipt: Receipt, must_list: bool) {
        self.unsettled.push_back((receipt, must_list));
        loop {
            let full = self.unsettled.len() > MAX_UNSETTLED;
            match self.unsettled.pop_front_if(|(oldest, _)| full || oldest.is_settled()) {
                Some((receipt, must_list)) => self.settle(&receipt, must_list),
                None => return,
            }
        }
    }

    /// Waits for the late ballots.
    pub fn finish(mut self) -> LoggedLaunches {
        while let Some((receipt, must_list)) = self.unsettled.pop_front() {
            self.settle(&receipt, must_list);
        }
        self.settled
    }

    fn settle(&mut self, receipt: &Receipt, must_list: bool) {
        receipt.wait();
        let LoggedLaunches { summary, listed, undefined_read } = &mut self.settled;
        let must_list = must_list || summary.launches < ALWAYS_LISTED;
        if !must_list && receipt.is_routine() {
            summary.count(1, receipt.verdict());
            return;
        }
        let report = receipt.report();
        summary.count(report.attempts, report.verdict);
        summary.degraded += u64::from(report.degraded);
        if report.findings.iter().any(|finding| finding.cause == Cause::UndefinedRead.name()) {
            let message = format!(
                "in launch {}, `{}` read outside its buffers, or read work-group memory that it had \
                 not written, so the lanes that won agreed by chance; `tercet qualify` tells where",
                report.launch, report.kernel,
            );
            let error = || Error::new(ErrorKind::KernelFault, Blame::Kernel, message);
            undefined_read.get_or_insert_with(error);
        }
        self.notable += u64::from(!must_list);
        if must_list || self.notable <= MAX_NOTABLE {
            listed.push(report);
        } else {
            summary.omitted += 1;
        }
    }
}
