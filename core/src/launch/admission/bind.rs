//! Makes a launch of a sequence that passes its checks.

use super::check;
use super::check::CheckedSequence;
use super::layouts::LayoutCache;
use crate::launch::attempts::Attempts;
use crate::launch::criteria;
use crate::launch::lane_work::LaneWork;
use crate::launch::machine::Launch;
use crate::launch::outputs::{Outputs, STATUS_NAME};
use crate::launch::reconciliation::Reconciliation;
use crate::operations::SchedulerState;
use crate::protocol::{Error, Record, Sequence, Ticket};
use crate::store::{Kernel, LaunchSpec};
use alloc::sync::Arc;
use core::time::Duration;

/// How a launch stands to other work. See [`LaunchSpec`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub queue: u8,
    pub overlaps: bool,
    pub is_urgent: bool,
}

/// Numbers the launches from 0, with no gaps.
#[derive(Debug)]
pub(crate) struct Admission {
    next_number: u64,
    layouts: LayoutCache,
    /// Made once, so that a record costs no allocation.
    status_name: Arc<str>,
}

impl Default for Admission {
    fn default() -> Self {
        Self { next_number: 0, layouts: LayoutCache::default(), status_name: STATUS_NAME.into() }
    }
}

impl Admission {
    /// Refuses a sequence as [`Self::admit`] would.
    pub fn check(&mut self, state: &SchedulerState, mut sequence: Sequence) -> Result<(), Error> {
        check::sequence(state, &mut self.layouts, &self.status_name, &mut sequence).map(drop)
    }

    /// Pins what the sequence reads, and creates the values that it writes.
    pub fn admit(
        &mut self,
        state: &mut SchedulerState,
        ticket: Ticket,
        called: Duration,
        placement: Placement,
        sequence: &mut Sequence,
    ) -> Result<Launch, Error> {
        let CheckedSequence { policy, mut work, output_names, fields } =
            check::sequence(state, &mut self.layouts, &self.status_name, sequence)?;
        let number = self.next_number;
        self.next_number += 1;
        let outputs = Outputs::create(&mut state.store, &mut work, &sequence.buffers);
        let digest = state.kernels.digest_of_work(&work);
        let criteria = criteria::for_voting(&state.kernels, &work, &fields);
        let tolerant = !criteria.is_empty();
        let record = Record {
            launch: number,
            kernels: state.kernels.each(&policy.kernels).map(|it| Arc::clone(it.name())).collect(),
            outputs: output_names,
            work: digest,
            kept_work: sequence.keeps_work.then(|| {
                let digests = state.kernels.each(&policy.kernels).map(Kernel::digest);
                Arc::new((work.clone(), digests.collect()))
            }),
            separation: policy.plan.separation(),
            quorum: policy.rules.redundancy.quorum(),
            tolerant,
            has_closure: state.kernels.each(&policy.kernels).any(Kernel::is_closure),
            device_floats: state
                .kernels
                .each(&policy.kernels)
                .any(|it| it.numerics().device_floats),
            queued: state.timer.since(called),
            ..Record::default()
        };
        let repeats =
            !tolerant && state.kernels.each(&policy.kernels).any(|it| it.must_repeat(digest));
        let work = state.store.share_work(work);
        let Placement { queue, overlaps, is_urgent } = placement;
        let spec = state.pin(LaunchSpec {
            number,
            work,
            digest,
            policy,
            tolerant,
            repeats,
            queue,
            overlaps,
        });
        state.suspects.add_launch(number, is_urgent);
        let attempts = Attempts::new(record, state.now());
        let lanes = LaneWork::new(attempts, Reconciliation::new(fields, criteria));
        Ok(Launch::new(ticket, spec, sequence, outputs, lanes))
    }
}
