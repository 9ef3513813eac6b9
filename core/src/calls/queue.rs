//! Begins, serves and ends each call.

use super::load::KernelLoad;
use super::release::Release;
use super::settling::SettlingLaunches;
use super::share::Share;
use crate::launch::{Admission, Launch, Settlement};
use crate::operations::known_answers::KnownAnswerTest;
use crate::operations::maintenance::checkpoint;
use crate::operations::{SchedulerState, transfer};
use crate::protocol::{
    BufferId, Call, Command, Done, Error, Lane, LaneId, Outbox, Record, Sequence, Ticket, ValueId,
    Version,
};
use crate::store::ValuePin;
use crate::workers::LaneList;
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_policies::{Blame, ErrorKind};

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "boxing would allocate for every launch")]
enum Stage {
    Queued(Call),
    Loading(KernelLoad),
    Launching(Launch),
    Reading(Version, ValuePin),
    Sharing(Share),
    Releasing(Release),
}

#[derive(Debug)]
struct QueuedCall {
    ticket: Ticket,
    called: Duration,
    deadline: Duration,
    /// The buffers that the call uses.
    buffers: SmallVec<[BufferId; 6]>,
    stage: Stage,
}

/// Only the first call of the queue is past `Stage::Queued`.
#[derive(Debug, Default)]
pub(crate) struct Calls {
    queue: VecDeque<QueuedCall>,
    next_ticket: u64,
    admission: Admission,
    settling: SettlingLaunches,
    /// The new contents of buffers, until their writes are over.
    unwritten: VecDeque<ValuePin>,
    /// Tests whose calls are over, and whose replies must still be collected.
    abandoned_tests: Vec<KnownAnswerTest>,
    /// Where the last launch ran, and so where new data is likely to be wanted.
    recent_lanes: LaneList,
}

impl Calls {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Keeps a value until the write that names it is over.
    pub fn hold_for_write(&mut self, value: ValuePin) {
        self.unwritten.push_back(value);
    }

    pub fn check(&mut self, state: &SchedulerState, sequence: Sequence) -> Result<(), Error> {
        self.admission.check(state, sequence)
    }

    pub fn submit(&mut self, call: Call, called: Duration, deadline: Duration) -> Ticket {
        let ticket = Ticket(self.next_ticket);
        self.next_ticket += 1;
        let buffers = match &call {
            Call::Launch(sequence) => sequence.buffers.iter().flatten().copied().collect(),
            Call::Read(buffer) | Call::Share(buffer, _) => SmallVec::from_slice(&[*buffer]),
            _ => SmallVec::new(),
        };
        let stage = Stage::Queued(call);
        self.queue.push_back(QueuedCall { ticket, called, deadline, buffers, stage });
        ticket
    }

    fn active_launch(&mut self) -> Option<&mut Launch> {
        match &mut self.queue.front_mut()?.stage {
            Stage::Launching(launch) => Some(launch),
            _ => None,
        }
    }

    pub fn reviewed(&mut self, ticket: Ticket, verdict: Result<(), String>) {
        if let Some(launch) = self.active_launch() {
            launch.reviewed(ticket, verdict);
        }
    }

    pub fn open_record(&self, ticket: Ticket) -> Option<&Record> {
        self.settling.iter().find(|launch| launch.ticket() == ticket).map(Settlement::record)
    }

    /// Whether some launch may still want evidence from the lane's present worker.
    pub fn may_examine(&self, lane: &Lane) -> bool {
        let stage = self.queue.front().map(|call| &call.stage);
        matches!(stage, Some(Stage::Launching(launch)) if launch.may_examine(lane))
            || self.settling.iter().any(|launch| launch.may_examine(lane))
    }

    pub fn advance(&mut self, state: &mut SchedulerState, replaying: bool) {
        for (lane, finding) in state.health.drain_incidents() {
            if !self.active_launch().is_some_and(|launch| launch.add_incident(lane, finding)) {
                self.settling.add_incident(lane, finding);
            }
        }
        self.abandoned_tests.retain_mut(|test| test.is_sent() && test.poll(state).is_none());
        // Deadlines come first: nothing commits once its time is up.
        while let Some(at) = self.queue.iter().position(|call| state.timer.reached(call.deadline)) {
            let Some(call) = self.queue.remove(at) else { break };
            let error = explain_deadline(state, &call);
            self.finish(state, call, Err(error));
        }
        loop {
            let busy = self.settling.advance(state);
            // A call is large, so it is served where it lies.
            let mut queue = core::mem::take(&mut self.queue);
            let served =
                queue.front_mut().and_then(|call| self.serve(state, call, &busy, replaying));
            self.queue = queue;
            let Some(result) = served else { return };
            let Some(call) = self.queue.pop_front() else { return };
            self.finish(state, call, result);
            if state.health.latched().is_some() {
                return;
            }
        }
    }

    /// Moves the first call on, and gives its result once it has one.
    fn serve(
        &mut self,
        state: &mut SchedulerState,
        call: &mut QueuedCall,
        busy: &[LaneId],
        replaying: bool,
    ) -> Option<Result<Done, Error>> {
        if let Stage::Queued(queued) = &mut call.stage {
            let may_begin = match queued {
                Call::Launch(_) => {
                    self.settling.has_waited(state, call.deadline.saturating_sub(call.called))
                        && !checkpoint::log_is_full(state)
                        && !state.replacements.block_launches()
                }
                Call::Settle => {
                    !replaying
                        && self.settling.iter().all(Settlement::is_closed)
                        && state.is_settled(busy)
                }
                _ => true,
            };
            may_begin.then_some(())?;
            let queued = core::mem::replace(queued, Call::Settle);
            match self.begin(state, call, queued) {
                Ok(Some(stage)) => call.stage = stage,
                ended => return Some(ended.map(|_| Done::Finished)),
            }
        }
        let result = match &mut call.stage {
            Stage::Queued(_) => return None,
            Stage::Loading(load) => load.poll(state)?,
            Stage::Launching(launch) => launch.advance(state, busy)?,
            Stage::Releasing(release) => release.poll(state)?,
            Stage::Sharing(share) => return share.poll(state).map(Ok),
            Stage::Reading(version, _) => {
                let on_host = transfer::bring_to_host(state, version.value).map_err(Error::from);
                return on_host.map(|there| there.then_some(Done::Read(*version))).transpose();
            }
        };
        Some(result.map(|()| Done::Finished))
    }

    /// Starts a call. `None` means that the call is already done.
    fn begin(
        &mut self,
        state: &mut SchedulerState,
        &QueuedCall { ticket, called, deadline, .. }: &QueuedCall,
        call: Call,
    ) -> Result<Option<Stage>, Error> {
        Ok(Some(match call {
            Call::Settle => return Ok(None),
            Call::Write { buffer, version, eager } => {
                self.write(state, buffer, version, eager);
                return Ok(None);
            }
            Call::Load(kernel) => Stage::Loading(KernelLoad::new(kernel, state.now(), deadline)),
            Call::Launch(sequence) => {
                Stage::Launching(self.admission.admit(state, ticket, called, sequence)?)
            }
            Call::Read(buffer) => {
                let version = state.buffers.get(buffer)?.require_version(&state.store)?;
                let pin = state.store.pin(version.value);
                // A copy that has lain on the host is hashed again before anyone sees it.
                transfer::check_host_copy(&mut state.store, &mut state.out, version.value);
                Stage::Reading(version, pin)
            }
            Call::Share(buffer, device) => {
                let version = state.buffers.get(buffer)?.require_version(&state.store)?;
                return Ok(Share::begin(state, ticket, version, device).map(Stage::Sharing));
            }
            Call::Release(units) => {
                Stage::Releasing(Release::new(units, &state.topology, &state.health))
            }
        }))
    }

    fn write(
        &mut self,
        state: &mut SchedulerState,
        buffer: BufferId,
        version: Version,
        eager: bool,
    ) {
        state.buffers.commit(buffer, version.value, &mut state.store, &mut state.out);
        if let Some(pin) = self.take_unwritten(version.value) {
            state.store.unpin(pin, &mut state.out);
        }
        for lane in self.recent_lanes.iter().filter(|_| eager) {
            // A caller who writes faster than a lane loads must not pile up copies behind the lane.
            if state.lanes.is_ready(lane.id)
                && state.queues.len(lane.id) < 2
                && state.health.is_serving(lane)
                && transfer::can_upload(state, lane.id, version.value)
            {
                _ = transfer::bring_to_lane(state, lane.id, version);
            }
        }
    }

    fn take_unwritten(&mut self, value: ValueId) -> Option<ValuePin> {
        self.unwritten.remove(self.unwritten.iter().position(|pin| pin.id() == value)?)
    }

    /// Fails the chosen calls. None of them has changed anything yet.
    pub fn abort(
        &mut self,
        state: &mut SchedulerState,
        chosen: impl Fn(Ticket) -> bool,
        error: &Error,
    ) {
        while let Some(at) = self.queue.iter().position(|call| chosen(call.ticket))
            && let Some(call) = self.queue.remove(at)
        {
            self.finish(state, call, Err(error.clone()));
        }
    }

    pub fn close_records(&mut self, out: &mut Outbox) {
        self.settling.close_records(out);
    }

    fn finish(
        &mut self,
        state: &mut SchedulerState,
        call: QueuedCall,
        mut result: Result<Done, Error>,
    ) {
        let mut pin = None;
        match call.stage {
            Stage::Launching(launch) => {
                let mut launch = launch.settle(&state.timer);
                // A launch that failed waits for no lane.
                if result.is_err() {
                    launch.close(&mut state.out);
                }
                self.recent_lanes = launch.record().placed().collect();
                self.settling.push(launch);
            }
            Stage::Queued(Call::Write { version, .. }) => pin = self.take_unwritten(version.value),
            Stage::Reading(_, read) => pin = Some(read),
            Stage::Sharing(share) => share.end(state),
            Stage::Releasing(release) => self.abandoned_tests.extend(release.into_unfinished()),
            Stage::Queued(_) | Stage::Loading(_) => {}
        }
        if let Err(error) = &mut result {
            state.buffers.report_losses(&call.buffers, error, &state.store, &mut state.out);
        }
        state.out.push(Command::Finish(call.ticket, result.map_err(Box::new)));
        // The driver takes a read's bytes at `Finish`, so the host's copy must last until then.
        if let Some(pin) = pin {
            state.store.unpin(pin, &mut state.out);
        }
    }

    #[allow(dead_code, reason = "only fault injection calls it")]
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.settling.iter().next().is_none()
    }

    #[allow(dead_code, reason = "only fault injection calls it")]
    pub fn forget_recent_lanes(&mut self) {
        self.recent_lanes.clear();
    }
}

fn explain_deadline(state: &SchedulerState, call: &QueuedCall) -> Error {
    let allowed = call.deadline.saturating_sub(call.called);
    let message = match &call.stage {
        Stage::Launching(launch) => return launch.explain_deadline(state),
        Stage::Queued(Call::Settle) => format!("the lanes did not settle within {allowed:?}"),
        Stage::Queued(_) => format!("the call had not begun when its {allowed:?} ran out"),
        Stage::Loading(_) => {
            format!("the kernel was not built within {allowed:?}; see `[deadline] build`")
        }
        Stage::Reading(..) | Stage::Sharing(_) => {
            format!("the buffer was not read back within {allowed:?}")
        }
        Stage::Releasing(_) => format!("the known-answer test did not finish within {allowed:?}"),
    };
    Error::new(ErrorKind::Timeout, Blame::Unknown, message)
}
