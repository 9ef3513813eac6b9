//! Begins, serves and ends each call.

use super::call::{QueuedCall, Stage};
use super::checker::CallChecker;
use super::dispatch::{self, Demand, Occupancy};
use super::load::KernelLoad;
use super::pending::PendingCalls;
use super::release::Release;
use super::settling::SettlingLaunches;
use super::share::DeviceRead;
use super::uses::{Resource, Uses};
use super::write::Writes;
use crate::launch::{Admission, Placement, Settlement};
use crate::operations::known_answers::KnownAnswerTest;
use crate::operations::maintenance::{checkpoint, rerun};
use crate::operations::{SchedulerState, planning, transfer};
use crate::protocol::{
    Call, Command, Done, Error, Failure, IdCounter, KernelId, Lane, Outbox, QueueId, Record,
    Sequence, Ticket,
};
use crate::store::{Kernel, ValuePin};
use crate::workers::BusyQueues;
use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_policies::{Blame, ErrorKind, Priority, WhenFull};

#[derive(Debug, Default)]
pub(crate) struct Calls {
    pending: PendingCalls,
    tickets: IdCounter,
    pub checker: CallChecker,
    admission: Admission,
    settling: SettlingLaunches,
    writes: Writes,
    /// Tests whose calls are over, and whose replies must still be collected.
    abandoned_tests: Vec<KnownAnswerTest>,
    /// What the caller has dropped, and some call still uses.
    dropped: Vec<Resource>,
    /// Some call has used other queues than the first.
    has_spread: bool,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Keeps a value until the call that writes it is over.
    pub fn hold_for_write(&mut self, value: ValuePin) {
        self.writes.hold(value);
    }

    pub fn check(&mut self, state: &SchedulerState, sequence: Sequence) -> Result<(), Error> {
        self.admission.check(state, sequence)
    }

    pub fn waits_for_room(&self, ticket: Ticket) -> bool {
        self.pending.waits_for_room(ticket)
    }

    #[inline]
    pub fn submit(
        &mut self,
        state: &mut SchedulerState,
        call: Call,
        priority: Option<Priority>,
        called: Duration,
        deadline: Duration,
    ) -> Ticket {
        let (ticket, rules) = (Ticket(self.tickets.next_id()), state.policy.queue);
        let uses = Uses::of(&call, rules.overlap);
        let of_kernel = |id| Some(state.kernels.get(id)?.policy()?.rules.schedule.priority);
        let priority = priority.or_else(|| uses.kernels().filter_map(of_kernel).max());
        let is_urgent = rules.overlap && priority == Some(Priority::Urgent);
        // These exist to wait, so a full queue is no reason to refuse them.
        let waits =
            rules.when_full == WhenFull::Wait || matches!(call, Call::Settle | Call::Fence(..));
        let call = QueuedCall {
            ticket,
            called,
            deadline,
            is_urgent,
            has_inherited_urgency: false,
            overlaps: rules.overlap && !self.pending.is_empty(),
            blockers: 0,
            ready_since: None,
            lagged_since: None,
            fingerprint: None,
            uses,
            stage: Stage::Queued(call),
        };
        self.checker.begin(&call);
        if self.pending.has_room(rules.depth, is_urgent) {
            self.pending.push(call, &mut state.out);
        } else if waits {
            self.pending.push_overflow(call);
        } else {
            let full = format!("the queue is full; `[queue] depth` is {}", rules.depth);
            self.finish(state, call, Err(Failure::resources(full).into()));
        }
        ticket
    }

    pub fn uses(&self, resource: Resource) -> bool {
        self.pending.uses(resource)
    }

    /// Frees a buffer or a kernel, once the calls that were made with it are over.
    pub fn drop_resource(&mut self, state: &mut SchedulerState, resource: Resource) {
        match resource {
            _ if self.uses(resource) => self.dropped.push(resource),
            Resource::Buffer(id) => {
                state.buffers.remove(id, &mut state.store, &mut state.out);
                self.checker.remove_buffer(id);
            }
            Resource::Kernel(id) => {
                rerun::forget(state, id);
                state.kernels.drop_handle(id, &state.lanes, &mut state.out);
            }
        }
    }

    pub fn reviewed(&mut self, ticket: Ticket, verdict: Result<(), String>) {
        let call = self.pending.iter_mut().find(|call| call.ticket == ticket);
        if let Some(launch) = call.and_then(QueuedCall::launch_mut) {
            launch.reviewed(verdict);
        }
    }

    pub fn open_record(&self, ticket: Ticket) -> Option<&Record> {
        self.settling.iter().find(|launch| launch.ticket() == ticket).map(Settlement::record)
    }

    /// Whether some launch may still want evidence from the lane's present worker.
    pub fn may_examine(&self, lane: &Lane) -> bool {
        self.pending.iter().filter_map(QueuedCall::launch).any(|launch| launch.may_examine(lane))
            || self.settling.iter().any(|launch| launch.may_examine(lane))
    }

    pub fn advance(&mut self, state: &mut SchedulerState, replaying: bool) {
        for (lane, finding) in state.health.drain_incidents() {
            let mut launches = self.pending.iter_mut().filter_map(QueuedCall::launch_mut);
            if !launches.any(|launch| launch.add_incident(lane, finding)) {
                self.settling.add_incident(lane, finding);
            }
        }
        self.abandoned_tests.retain_mut(|test| test.is_sent() && test.poll(state).is_none());
        // Deadlines come first: nothing commits once its time is up.
        self.end_overdue(state);
        // A launch that ends makes its lanes busy for the calls that depend on it, so those begin
        // only in a round in which none has ended.
        while state.health.latched().is_none() {
            state.budget.forget_ended(self.pending.iter().map(QueuedCall::allowed));
            let busy = self.settling.advance(state);
            self.pending.admit(state.policy.queue.depth, &mut state.out);
            if !self.poll_all(state, &busy) && !self.begin_all(state, &busy, replaying) {
                return;
            }
        }
    }

    fn end_overdue(&mut self, state: &mut SchedulerState) {
        while let Some(at) = self.pending.overdue(&mut state.timer)
            && let Some(call) = self.pending.remove(at)
        {
            let error = call.explain_deadline(state);
            self.finish(state, call, Err(error));
        }
        while let Some(call) = self.pending.remove_overdue_overflow(&mut state.timer) {
            let depth = state.policy.queue.depth;
            let message =
                format!("the queue was full until the deadline; `[queue] depth` is {depth}");
            self.finish(state, call, Err(Error::new(ErrorKind::Timeout, Blame::Caller, message)));
        }
    }

    /// Moves on each call that has begun. True if one has ended.
    fn poll_all(&mut self, state: &mut SchedulerState, busy: &BusyQueues) -> bool {
        let (mut at, mut has_ended) = (0, false);
        while let Some(call) = self.pending.get_mut(at).filter(|_| state.health.latched().is_none())
        {
            match call.poll(state, busy) {
                Some(result) => {
                    self.end(state, at, result);
                    has_ended = true;
                }
                None => at += 1,
            }
        }
        has_ended
    }

    /// Begins the calls that can, the oldest first. True as soon as one has ended.
    fn begin_all(
        &mut self,
        state: &mut SchedulerState,
        busy: &BusyQueues,
        replaying: bool,
    ) -> bool {
        let (mut occupancy, mut was_passed) = (None, false);
        for at in 0.. {
            let Some(call) = self.pending.get_mut(at) else { break };
            if call.has_begun() || call.blockers > 0 {
                continue;
            }
            let queue = match call.stage {
                Stage::Queued(Call::Launch(_) | Call::Load(_)) => {
                    self.dispatch(state, at, &mut occupancy)
                }
                Stage::Queued(Call::Settle) => {
                    let ticket = call.ticket;
                    (!replaying && self.is_settled(state, ticket, busy)).then_some(0)
                }
                _ => Some(0),
            };
            let Some(queue) = queue else {
                was_passed = true;
                continue;
            };
            if let Some(result) = self.begin(state, at, queue, busy) {
                self.end(state, at, result);
                return true;
            }
            if was_passed {
                // A call that waits may choose otherwise, now that this one has taken a queue.
                state.timer.wake_now();
            }
            if let Some((occupancy, call)) = occupancy.as_mut().zip(self.pending.get_mut(at)) {
                occupy(state, occupancy, call);
            }
        }
        // A call that still waits may choose otherwise then.
        let overdue = occupancy.filter(|_| was_passed).and_then(|it| it.next_overdue());
        overdue.into_iter().for_each(|at| state.timer.wake_at(at));
        false
    }

    /// Whether all that came before the call with this ticket has settled.
    fn is_settled(&self, state: &SchedulerState, ticket: Ticket, busy: &BusyQueues) -> bool {
        let serves_later_call = |queue: QueueId| {
            let lane = state.topology.lane(queue.lane);
            let mut indices = self.pending.iter().filter_map(|call| match &call.stage {
                Stage::Launching(launch) => Some(launch.spec().queue),
                Stage::Loading(load) => Some(load.place().0),
                _ => None,
            });
            indices.any(|index| lane.is_some_and(|lane| lane.queue(index) == queue))
        };
        self.settling.iter().all(|launch| launch.is_closed() || launch.ticket() > ticket)
            && state.is_settled(|queue| busy.contains(queue) || serves_later_call(queue))
    }

    /// The index of the queues on which the launch or the load at this place can begin now.
    fn dispatch(
        &mut self,
        state: &mut SchedulerState,
        at: usize,
        occupancy: &mut Option<Occupancy>,
    ) -> Option<u8> {
        let is_alone = !self.has_spread
            && self.pending.iter().all(|call| !call.has_begun())
            && !self.settling.iter().any(Settlement::is_abandoned)
            && self.writes.large_uploads(state).is_empty();
        let call = self.pending.get_mut(at)?;
        call.ready_since.get_or_insert(state.now());
        let is_launch = matches!(call.stage, Stage::Queued(Call::Launch(_)));
        if is_launch && (state.replacements.block_launches() || waits_for_checkpoint(state, call)) {
            return None;
        }
        let is_plain = is_launch && !call.is_urgent && is_alone && !has_function(state, &call.uses);
        let queue = match is_plain || !state.policy.queue.overlap {
            true => 0,
            false => self.choose_queue(state, at, occupancy)?,
        };
        let call = self.pending.get_mut(at)?;
        let (place, allowed) = ((queue, call.overlaps), call.allowed());
        (!is_launch || self.settling.has_waited(state, place, &mut call.lagged_since, allowed))
            .then_some(queue)
    }

    fn choose_queue(
        &mut self,
        state: &mut SchedulerState,
        at: usize,
        occupancy: &mut Option<Occupancy>,
    ) -> Option<u8> {
        let occupancy = occupancy.get_or_insert_with(|| {
            let mut occupancy = Occupancy::default();
            self.pending.iter_mut().for_each(|call| occupy(state, &mut occupancy, call));
            for launch in self.settling.iter().filter(|launch| launch.is_abandoned()) {
                occupancy.add_slow_work(launch.spec().queue, launch.spec().plan().backends());
            }
            occupancy
        });
        let call = self.pending.get_mut(at)?;
        let kernels: SmallVec<[KernelId; 4]> = call.uses.kernels().collect();
        let is_launch = matches!(call.stage, Stage::Queued(Call::Launch(_)));
        let policy = match is_launch {
            true => planning::policy_for(state, &kernels),
            false => planning::plan(state, &kernels),
        };
        // A call that has no plan begins at once, and fails with the reason.
        let Ok(policy) = policy else { return Some(0) };
        let demand = Demand {
            policy: &policy,
            uses: &call.uses,
            is_urgent: call.is_urgent && is_launch,
            has_inherited_urgency: call.has_inherited_urgency,
            ready_since: call.ready_since?,
            uploads: self.writes.large_uploads(state),
        };
        demand.choose(state, occupancy)
    }

    /// Starts the call at this place, and gives its result if it already has one.
    fn begin(
        &mut self,
        state: &mut SchedulerState,
        at: usize,
        queue: u8,
        busy: &BusyQueues,
    ) -> Option<Result<Done, Error>> {
        let call = self.pending.get_mut(at)?;
        let QueuedCall { ticket, called, deadline, is_urgent, overlaps, .. } = *call;
        let Stage::Queued(queued) = &mut call.stage else { return None };
        self.has_spread |= queue > 0;
        let version_of = |buffer| state.buffers.get(buffer)?.require_version(&state.store);
        call.stage = match *queued {
            Call::Settle | Call::Fence(..) => return Some(Ok(Done::Finished)),
            Call::Write { buffer, version, eager } => {
                self.writes.commit(state, buffer, version, eager);
                return Some(Ok(Done::Finished));
            }
            Call::Load(kernel) => {
                Stage::Loading(KernelLoad::new(kernel, queue, state.now(), deadline))
            }
            Call::Launch(ref mut sequence) => {
                let placement = Placement { queue, overlaps, is_urgent };
                match self.admission.admit(state, ticket, called, placement, sequence) {
                    Ok(launch) => Stage::Launching(launch),
                    Err(error) => return Some(Err(error)),
                }
            }
            Call::Read(buffer) | Call::Share(buffer, _) if let Err(why) = version_of(buffer) => {
                return Some(Err(why.into()));
            }
            Call::Read(buffer) => {
                let version = version_of(buffer).ok()?;
                let pin = state.store.pin(version.value);
                // A copy that has lain on the host is hashed again before anyone sees it.
                transfer::check_host_copy(&mut state.store, &mut state.out, version.value);
                Stage::Reading(version, buffer, pin)
            }
            Call::Share(buffer, device) => {
                let version = version_of(buffer).ok()?;
                let Some(share) = DeviceRead::begin(state, ticket, version, device) else {
                    return Some(Ok(Done::Finished));
                };
                Stage::Sharing(share)
            }
            Call::Release(ref mut units) => Stage::Releasing(Release::new(
                core::mem::take(units),
                &state.topology,
                &state.health,
            )),
        };
        call.poll(state, busy)
    }

    /// Fails the chosen calls. None of them has changed anything yet.
    pub fn abort(
        &mut self,
        state: &mut SchedulerState,
        chosen: impl Fn(Ticket) -> bool,
        error: &Error,
    ) {
        while let Some(call) = self.pending.remove_first(&chosen) {
            self.finish(state, call, Err(error.clone()));
        }
    }

    pub fn close_records(&mut self, out: &mut Outbox) {
        self.settling.close_records(out);
    }

    fn end(&mut self, state: &mut SchedulerState, at: usize, result: Result<Done, Error>) {
        if let Some(call) = self.pending.remove(at) {
            self.finish(state, call, result);
        }
    }

    #[inline]
    fn finish(
        &mut self,
        state: &mut SchedulerState,
        call: QueuedCall,
        mut result: Result<Done, Error>,
    ) {
        if let Ok(done) = &result
            && let Err(what) = self.checker.check(state, &call, done)
        {
            result = Err(Error::damaged(what));
        }
        if let Err(error) = &result {
            self.checker.fail(&call);
            if error.kind == ErrorKind::Internal && state.health.latched().is_none() {
                state.health.latch(error.message.clone(), &mut state.out);
            }
        }
        let (mut pin, mut written) = (None, SmallVec::<[_; 4]>::new());
        match call.stage {
            Stage::Launching(launch) => {
                written.extend(launch.transfers().writes.iter().map(|&(_, value)| value));
                let mut launch = launch.settle(state);
                match (&result, call.fingerprint) {
                    // A launch that failed waits for no lane.
                    (Err(_), _) => launch.close(&mut state.out),
                    (Ok(_), Some(work)) => {
                        dispatch::note_speed(state, launch.spec(), launch.record(), work)
                    }
                    (Ok(_), None) => {}
                }
                self.writes.note_launch(launch.spec(), launch.record());
                self.settling.push(launch);
            }
            Stage::Queued(Call::Launch(sequence)) => {
                written.extend(sequence.transfers.writes.iter().map(|&(_, value)| value));
            }
            Stage::Queued(Call::Write { version, .. }) => written.push(version.value),
            Stage::Reading(.., read) => pin = Some(read),
            Stage::Sharing(share) => share.end(state),
            Stage::Releasing(release) => self.abandoned_tests.extend(release.into_unfinished()),
            Stage::Queued(_) | Stage::Loading(_) => {}
        }
        if let Err(error) = &mut result {
            let needed = |buffer| call.uses.contains(Resource::Buffer(buffer));
            state.buffers.report_losses(needed, error, &state.store, &mut state.out);
        }
        state.out.push(Command::Finish(call.ticket, result.map_err(Box::new)));
        // The driver takes a read's bytes at `Finish`, so the host's copy must last until then.
        pin.into_iter().for_each(|pin| state.store.unpin(pin, &mut state.out));
        written.into_iter().for_each(|value| self.writes.release(state, value));
        for resource in
            self.dropped.extract_if(.., |it| call.uses.contains(*it)).collect::<Vec<_>>()
        {
            self.drop_resource(state, resource);
        }
    }

    #[allow(dead_code, reason = "only fault injection calls it")]
    pub fn is_idle(&self) -> bool {
        self.pending.is_empty() && self.settling.iter().next().is_none()
    }

    #[allow(dead_code, reason = "only fault injection calls it")]
    pub fn forget_recent_lanes(&mut self) {
        self.writes.forget_recent_lanes();
    }
}

fn has_function(state: &SchedulerState, uses: &Uses) -> bool {
    uses.kernels().any(|id| state.kernels.get(id).is_some_and(Kernel::is_function))
}

/// Adds what the call is doing on the lanes.
fn occupy(state: &mut SchedulerState, occupancy: &mut Occupancy, call: &mut QueuedCall) {
    match &call.stage {
        Stage::Launching(launch) if !launch.is_decided() => {
            let spec = launch.spec();
            let fingerprint = *call.fingerprint.get_or_insert_with(|| spec.work.fingerprint());
            occupancy.add_launch(state, spec, fingerprint, launch.began());
        }
        Stage::Loading(load) => {
            let (index, backends) = load.place();
            occupancy.add_slow_work(index, backends);
        }
        _ => {}
    }
}

/// Launches wait while the replay log is full. An urgent one waits only until its own buffers are
/// saved, since it then adds nothing to any other replay.
fn waits_for_checkpoint(state: &mut SchedulerState, call: &QueuedCall) -> bool {
    if !checkpoint::log_is_full(state) {
        return false;
    }
    let mut waits = !call.is_urgent;
    for (buffer, _) in call.uses.buffers().filter(|_| call.is_urgent) {
        let value = state.buffers.get(buffer).ok().and_then(|buffer| buffer.value());
        let is_logged = |&id: &_| state.store.get(id).is_some_and(|it| it.producer().is_some());
        if let Some(value) = value.filter(is_logged) {
            waits |= transfer::bring_to_host(state, value) != Ok(true);
        }
    }
    waits
}
