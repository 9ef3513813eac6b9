//! Forgets what faults have left behind, so that one trial of a campaign cannot sway the next.

use crate::health::Health;
use crate::kernels::Build;
use crate::site::Site;
use alloc::vec::Vec;
use tercet_policies::Assessment;

impl Site {
    /// Drops strikes, quarantines, advice and bars, and has lost workers started at once.
    pub fn forgive(&mut self) {
        let Health { cases, mut assessments, retests, .. } = core::mem::take(&mut self.health);
        for (job, _) in cases.into_values().filter_map(|case| case.exhibit) {
            self.unpin_job(&job);
        }
        assessments.values_mut().for_each(|assessment| *assessment = Assessment::UNKNOWN);
        (self.health.assessments, self.health.retests) = (assessments, retests);
        for kernel in self.kernels.values_mut() {
            // A build that a fault cut short would fail the next launch that asks for it.
            let failed = kernel.builds.values_mut().filter(|b| matches!(b, Build::Failed(_)));
            failed.for_each(|build| *build = Build::Due);
            // A lane that cannot build the kernel is in no plan, so a bar there was a sanction.
            let planned = kernel.terms.iter().flat_map(|terms| terms.plan.lanes());
            let barred: Vec<_> = planned.filter(|lane| kernel.bar(lane.id).is_some()).collect();
            kernel.builds.extend(barred.iter().map(|lane| (lane.id, Build::Due)));
        }
        for (id, at) in core::mem::take(&mut self.lanes.restarts) {
            self.lanes.restarts.push((id, at.min(self.now)));
        }
        for lane in &self.topology.lanes {
            if let Some(worker) = self.lanes.worker_mut(lane.worker) {
                (worker.lost, worker.failed_starts, worker.short_lives) = (None, 0, 0);
            }
        }
    }
}
