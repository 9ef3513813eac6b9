//! Gathers a run's launches in bounded memory.

use super::{FIRST_LISTED, MOST_NOTABLE, Summary};
use crate::problem::Problem;
use std::collections::VecDeque;
use tercet::report::Report;
use tercet::{Blame, ErrorKind, Receipt};

/// With so many receipts behind one that has not settled, the run waits for it.
const MOST_UNSETTLED: usize = 16_384;

#[derive(Default)]
pub struct Log {
    /// Each with whether it must be listed.
    unsettled: VecDeque<(Receipt, bool)>,
    listed: Vec<Report>,
    notable: u64,
    summary: Summary,
    undefined_read: Option<Problem>,
}

impl Log {
    /// Adds the next launch. One that is `needed` is listed even if the list is full.
    pub fn push(&mut self, receipt: Receipt, needed: bool) {
        self.unsettled.push_back((receipt, needed));
        loop {
            let full = self.unsettled.len() > MOST_UNSETTLED;
            match self.unsettled.pop_front_if(|(oldest, _)| full || oldest.is_settled()) {
                Some((receipt, needed)) => self.enter(&receipt, needed),
                None => return,
            }
        }
    }

    /// Waits for late ballots, and gives the counts, the list, and any reason to distrust the run.
    pub fn finish(mut self) -> (Summary, Vec<Report>, Option<Problem>) {
        while let Some((receipt, needed)) = self.unsettled.pop_front() {
            self.enter(&receipt, needed);
        }
        (self.summary, self.listed, self.undefined_read)
    }

    fn enter(&mut self, receipt: &Receipt, needed: bool) {
        receipt.wait();
        let needed = needed || self.summary.launches < FIRST_LISTED;
        if !needed && receipt.is_routine() {
            self.summary.count(1, receipt.verdict());
            return;
        }
        let report = receipt.report();
        self.summary.count(report.attempts, report.verdict);
        if report.findings.iter().any(|finding| finding.cause == "undefined_read") {
            let message = format!(
                "in launch {}, `{}` read outside its buffers, or read work-group memory that it had \
                 not written, so the lanes that won agreed by chance; `tercet qualify` tells where",
                report.launch, report.kernel,
            );
            let problem = || Problem::new(ErrorKind::KernelFault, Blame::Kernel, message);
            self.undefined_read.get_or_insert_with(problem);
        }
        self.notable += u64::from(!needed);
        if needed || self.notable <= MOST_NOTABLE {
            self.listed.push(report);
        } else {
            self.summary.omitted += 1;
        }
    }
}
