//! The callers' side of the calls under way: their results, their records, and whom to wake.

use super::order::Check;
use crate::memory::{Bytes, HostBytes};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;
use tercet_backends::CallerSlab;
use tercet_core::{BufferId, Call, Error, Record, SharedDevice, Table, Ticket};
use tercet_policies::ErrorKind;
use tercet_voter::Digest;

/// How many closed records are kept, so that a warm launch can reuse the memory of one.
const REUSED_RECORDS: usize = 40;
/// A call that is allowed less time than this is served at once, even if nobody waits for it yet.
const TIGHT: Duration = Duration::from_millis(100);

/// Where a launch's record goes once it is complete.
pub(crate) type RecordCell = OnceLock<Record>;

/// What a call that succeeded gives, besides a receipt.
pub(crate) enum Given {
    Nothing,
    Bytes(Bytes),
    /// The digest that the value in the call's slab must have.
    Shared(Digest),
}

pub(super) type CallResult = Result<Given, Box<Error>>;

/// What a caller asks for.
#[expect(clippy::large_enum_variant, reason = "the large variant is the hot one")]
pub(crate) enum Submission {
    Call(Call, Option<Check>),
    Write {
        buffer: BufferId,
        bytes: Arc<HostBytes>,
        digest: Digest,
        eager: bool,
    },
    WriteShared {
        buffer: BufferId,
        slab: Arc<CallerSlab>,
        len: u64,
        digest: Digest,
        on: SharedDevice,
    },
    Share(BufferId, SharedDevice, Arc<CallerSlab>),
}

impl From<Call> for Submission {
    fn from(call: Call) -> Self {
        Self::Call(call, None)
    }
}

/// A call whose caller has not yet taken its result.
#[derive(Default)]
struct Slot {
    result: Option<CallResult>,
    /// Set with a result that is a success, so that no one flip can make an error look like one.
    has_succeeded: bool,
    /// Kept apart from the scheduler's, in case that loses the call.
    deadline: Duration,
    waker: Option<Waker>,
    check: Option<Check>,
    slab: Option<Arc<CallerSlab>>,
    /// Its deadline is too near to leave its replies until the supervisor's next look.
    is_tight: bool,
    /// The waker is also woken when the call gets its place in the queue.
    awaits_room: bool,
    /// Its caller has let it go on alone.
    is_detached: bool,
    is_launch: bool,
}

/// A waker that is left here is woken when what it waits for has happened. Wakers are foreign code,
/// so they are only collected here, and called once the lock is released.
#[derive(Default)]
pub(super) struct OpenCalls {
    slots: Table<Ticket, Slot>,
    records: Table<Ticket, Arc<RecordCell>>,
    closed_records: VecDeque<Arc<RecordCell>>,
    /// What transactions have read, until their callers take it.
    reads: Vec<(Ticket, Bytes)>,
    /// Callers that wait for the record of this launch, and until when.
    waiters: Vec<(Ticket, Waker, Duration)>,
    to_wake: Vec<Waker>,
    /// Why every call is refused, once that is so.
    refusal: Option<Error>,
    /// The first error of a detached call, until a caller is told of it.
    unclaimed: Option<Error>,
}

impl OpenCalls {
    /// Opens a call. A launch also gets the cell for its record.
    pub fn open(
        &mut self,
        ticket: Ticket,
        check: Option<Check>,
        slab: Option<Arc<CallerSlab>>,
        is_launch: bool,
        (called, deadline): (Duration, Duration),
    ) -> Option<Arc<RecordCell>> {
        let is_tight = deadline.saturating_sub(called) < TIGHT;
        self.slots
            .insert(ticket, Slot { is_launch, check, slab, deadline, is_tight, ..Slot::default() });
        let cell = is_launch.then(|| self.blank_record())?;
        self.records.insert(ticket, Arc::clone(&cell));
        Some(cell)
    }

    fn blank_record(&mut self) -> Arc<RecordCell> {
        let free = self.closed_records.iter().position(|cell| Arc::strong_count(cell) == 1);
        let mut cell = free.and_then(|at| self.closed_records.remove(at)).unwrap_or_default();
        Arc::make_mut(&mut cell).take();
        cell
    }

    pub fn take_check(&mut self, ticket: Ticket) -> Option<Check> {
        self.slots.get_mut(&ticket)?.check.take()
    }

    pub fn take_slab(&mut self, ticket: Ticket) -> Option<Arc<CallerSlab>> {
        self.slots.get_mut(&ticket)?.slab.take()
    }

    /// Whether the call is a launch that has no result yet.
    pub fn is_unfinished_launch(&self, ticket: Ticket) -> bool {
        self.slots.get(&ticket).is_some_and(|slot| slot.is_launch && slot.result.is_none())
    }

    /// Keeps a result. True if nobody will take it.
    pub fn finish(&mut self, ticket: Ticket, result: CallResult) -> bool {
        if result.is_err() {
            self.records.remove(&ticket);
        }
        self.slots.get_mut(&ticket).is_some_and(|slot| {
            (slot.has_succeeded, slot.result) = (result.is_ok(), Some(result));
            self.to_wake.extend(slot.waker.take());
            slot.is_detached
        })
    }

    pub fn detach(&mut self, ticket: Ticket) {
        self.slots.get_mut(&ticket).into_iter().for_each(|slot| slot.is_detached = true);
    }

    /// Gives the error of a detached call, unless it was cancelled, and keeps the first.
    pub fn keep_unclaimed_error(&mut self, ticket: Ticket) -> Option<Error> {
        let error = *self.slots.get_mut(&ticket)?.result.take()?.err()?;
        (error.kind != ErrorKind::Cancelled).then(|| {
            self.unclaimed.get_or_insert_with(|| error.clone());
            error
        })
    }

    pub fn take_unclaimed_error(&mut self) -> Option<Error> {
        self.unclaimed.take()
    }

    /// Wakes a caller that was waiting for room in the queue.
    pub fn admitted(&mut self, ticket: Ticket) {
        if let Some(slot) = self.slots.get_mut(&ticket).filter(|slot| slot.awaits_room) {
            self.to_wake.extend(slot.waker.take());
        }
    }

    /// Has `waker` woken when the call is in the queue, or over.
    pub fn await_room(&mut self, ticket: Ticket, waker: Option<&Waker>) {
        if let Some(slot) = self.slots.get_mut(&ticket) {
            (slot.awaits_room, slot.waker) = (waker.is_some(), waker.cloned());
        }
    }

    pub fn deliver(&mut self, ticket: Ticket, bytes: Bytes) {
        self.reads.extend(self.slots.contains_key(&ticket).then_some((ticket, bytes)));
    }

    /// What a transaction has read, in its order.
    pub fn take_reads(&mut self, ticket: Ticket) -> impl Iterator<Item = Bytes> {
        self.reads.extract_if(.., move |(of, _)| *of == ticket).map(|(_, bytes)| bytes)
    }

    pub fn has_result(&self, ticket: Ticket) -> bool {
        self.slots.get(&ticket).is_none_or(|slot| slot.result.is_some())
    }

    pub fn close_record(&mut self, ticket: Ticket, record: Record) {
        if let Some(cell) = self.records.remove(&ticket) {
            let _ = cell.set(record);
            self.closed_records.truncate(REUSED_RECORDS - 1);
            self.closed_records.push_front(cell);
        }
        self.wake_waiters(|of, _| of == ticket);
    }

    /// The call's result if it has one. If not, `waker` is woken when it does.
    pub fn poll_result(&mut self, ticket: Ticket, waker: Option<&Waker>) -> Option<CallResult> {
        let Some(slot) = self.slots.get_mut(&ticket) else {
            // A forked child knows none of its parent's calls.
            let unknown = || Error::internal("a call's result was lost");
            return Some(Err(Box::new(self.refusal.clone().unwrap_or_else(unknown))));
        };
        if slot.result.is_none() {
            slot.waker = waker.cloned();
        }
        let result = slot.result.take()?;
        let is_intact = result.is_ok() == slot.has_succeeded;
        Some(if is_intact { result } else { Err(Error::damaged("a result has changed").into()) })
    }

    /// Whether a call has no result, though its deadline has come.
    pub fn has_overdue(&self, now: Duration) -> bool {
        self.slots.values().any(|slot| slot.result.is_none() && slot.deadline <= now)
    }

    /// Forgets a call, and gives its acceptance check if that never ran.
    pub fn remove(&mut self, ticket: Ticket) -> Option<Check> {
        self.take_reads(ticket).for_each(drop);
        self.slots.remove(&ticket)?.check
    }

    /// Has `waker` woken when the launch's record closes, and at `until` if it does not.
    pub fn add_waiter(&mut self, ticket: Ticket, waker: &Waker, until: Duration) {
        let is_same = |(of, other, at): &(_, Waker, _)| {
            (*of, *at) == (ticket, until) && other.will_wake(waker)
        };
        if !self.waiters.iter().any(is_same) {
            self.waiters.push((ticket, waker.clone(), until));
        }
    }

    fn wake_waiters(&mut self, chosen: impl Fn(Ticket, Duration) -> bool) {
        let chosen = self.waiters.extract_if(.., |(ticket, _, until)| chosen(*ticket, *until));
        self.to_wake.extend(chosen.map(|(_, waker, _)| waker));
    }

    pub fn wake_overdue_waiters(&mut self, now: Duration) {
        self.wake_waiters(|_, until| until <= now);
    }

    /// When the first waiter's time is up.
    pub fn next_wake(&self) -> Duration {
        self.waiters.iter().map(|(.., until)| *until).min().unwrap_or(Duration::MAX)
    }

    /// Whether any caller is waiting for something, or has little time.
    pub fn is_awaited(&self) -> bool {
        let is_awaited =
            |slot: &Slot| slot.result.is_none() && (slot.waker.is_some() || slot.is_tight);
        !self.waiters.is_empty() || self.slots.values().any(is_awaited)
    }

    pub fn take_wakers(&mut self) -> SmallVec<[Waker; 8]> {
        self.to_wake.drain(..).collect()
    }

    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.as_ref()
    }

    /// Refuses new calls from now on. The first reason stands.
    pub fn refuse_new(&mut self, error: &Error) {
        self.refusal.get_or_insert_with(|| error.clone());
    }

    /// Also fails the calls that have no result yet.
    pub fn refuse_all(&mut self, error: &Error) {
        self.refuse_new(error);
        for slot in self.slots.values_mut() {
            slot.result.get_or_insert_with(|| Err(Box::new(error.clone())));
            self.to_wake.extend(slot.waker.take());
        }
        self.wake_waiters(|_, _| true);
    }
}
