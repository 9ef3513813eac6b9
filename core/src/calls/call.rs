//! One call, and the stage that it has reached.

use super::load::KernelLoad;
use super::release::Release;
use super::share::DeviceRead;
use super::uses::Uses;
use crate::launch::Launch;
use crate::operations::{SchedulerState, transfer};
use crate::protocol::{BufferId, Call, Done, Error, Ticket, Version};
use crate::store::ValuePin;
use crate::workers::BusyQueues;
use alloc::format;
use core::time::Duration;
use tercet_policies::{Blame, ErrorKind};

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "boxing would allocate for every launch")]
pub(super) enum Stage {
    Queued(Call),
    Loading(KernelLoad),
    Launching(Launch),
    Reading(Version, BufferId, ValuePin),
    Sharing(DeviceRead),
    Releasing(Release),
}

#[derive(Debug)]
pub(super) struct QueuedCall {
    pub ticket: Ticket,
    pub called: Duration,
    pub deadline: Duration,
    /// By its own priority, or by that of a call that waits for it.
    pub is_urgent: bool,
    /// It is urgent only because an urgent call waits for it.
    pub has_inherited_urgency: bool,
    /// Other calls were in flight when it was made.
    pub overlaps: bool,
    /// How many calls in the queue it waits for.
    pub blockers: usize,
    /// Since when it has waited only for a task queue.
    pub ready_since: Option<Duration>,
    /// Since when it has waited for lanes that lag behind.
    pub lagged_since: Option<Duration>,
    /// A launch's `Work::fingerprint`. It is computed only once another call needs to know
    /// whether this launch is quick.
    pub fingerprint: Option<u64>,
    pub uses: Uses,
    pub stage: Stage,
}

impl QueuedCall {
    pub fn has_begun(&self) -> bool {
        !matches!(self.stage, Stage::Queued(_))
    }

    pub fn allowed(&self) -> Duration {
        self.deadline.saturating_sub(self.called)
    }

    pub fn launch(&self) -> Option<&Launch> {
        if let Stage::Launching(launch) = &self.stage { Some(launch) } else { None }
    }

    pub fn launch_mut(&mut self) -> Option<&mut Launch> {
        if let Stage::Launching(launch) = &mut self.stage { Some(launch) } else { None }
    }

    /// Moves a call that has begun on, and gives its result once it has one.
    pub fn poll(
        &mut self,
        state: &mut SchedulerState,
        busy: &BusyQueues,
    ) -> Option<Result<Done, Error>> {
        let result = match &mut self.stage {
            Stage::Queued(_) => return None,
            Stage::Loading(load) => load.poll(state)?,
            Stage::Launching(launch) => launch.advance(state, busy)?,
            Stage::Releasing(release) => release.poll(state)?,
            Stage::Sharing(share) => return share.poll(state).map(Ok),
            Stage::Reading(version, buffer, _) => {
                let on_host = transfer::bring_to_caller(state, version.value).map_err(Error::from);
                return on_host
                    .map(|there| there.then_some(Done::Read(*version, *buffer)))
                    .transpose();
            }
        };
        Some(result.map(|()| Done::Finished))
    }

    pub fn explain_deadline(&self, state: &SchedulerState) -> Error {
        let allowed = self.allowed();
        let message = match &self.stage {
            Stage::Launching(launch) => return launch.explain_deadline(state),
            Stage::Queued(Call::Settle) => format!("the lanes did not settle within {allowed:?}"),
            Stage::Queued(_) => {
                let why = match (self.blockers, self.ready_since) {
                    (0, None) => "",
                    (0, Some(_)) => "; the lanes were busy with other work",
                    _ => "; it was waiting for an earlier call",
                };
                format!("the deadline had passed before this call began (it had {allowed:?}){why}")
            }
            Stage::Loading(_) => {
                format!("the kernel was not built within {allowed:?}; see `[deadline] build`")
            }
            Stage::Reading(..) | Stage::Sharing(_) => {
                format!("the buffer was not read back within {allowed:?}")
            }
            Stage::Releasing(_) => {
                format!("the known-answer test did not finish within {allowed:?}")
            }
        };
        Error::new(ErrorKind::Timeout, Blame::Unknown, message)
    }
}
