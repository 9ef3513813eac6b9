//! The calls that are not over: their order, their priority, and room for more.

use super::call::QueuedCall;
use super::uses::Resource;
use crate::protocol::{Command, Outbox, Ticket};
use crate::timer::Timer;
use alloc::collections::VecDeque;
use core::time::Duration;
use smallvec::SmallVec;

/// Each call's `blockers` is the number of calls before it in the queue that it depends on. A call
/// that an urgent one depends on is urgent too.
#[derive(Debug, Default)]
pub(super) struct PendingCalls {
    /// The oldest first.
    queue: VecDeque<QueuedCall>,
    /// The calls that wait for room, the oldest first. No pass looks at them, so they cost no time.
    overflow: VecDeque<QueuedCall>,
    /// No deadline in `overflow` is earlier.
    overflow_deadline: Duration,
}

impl PendingCalls {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.overflow.is_empty()
    }

    /// The calls in the queue.
    pub fn iter(&self) -> impl Iterator<Item = &QueuedCall> {
        self.queue.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut QueuedCall> {
        self.queue.iter_mut()
    }

    pub fn get_mut(&mut self, at: usize) -> Option<&mut QueuedCall> {
        self.queue.get_mut(at)
    }

    pub fn uses(&self, resource: Resource) -> bool {
        self.queue.iter().chain(&self.overflow).any(|call| call.uses.contains(resource))
    }

    pub fn waits_for_room(&self, ticket: Ticket) -> bool {
        self.overflow.binary_search_by_key(&ticket, |call| call.ticket).is_ok()
    }

    /// Urgent calls have the whole depth to themselves, so that other work cannot shut them out.
    pub fn has_room(&self, depth: usize, is_urgent: bool) -> bool {
        (self.queue.len() < depth && self.overflow.is_empty())
            || (is_urgent && self.queue.iter().filter(|call| call.is_urgent).count() < depth)
    }

    /// Adds a call to the queue, which has room for it.
    pub fn push(&mut self, call: QueuedCall, out: &mut Outbox) {
        // An urgent call must not pass one that it depends on, so those up to that one come too.
        let last_needed = self.overflow.iter().rposition(|it| call.uses.depends_on(&it.uses));
        (0..last_needed.map_or(0, |at| at + 1)).for_each(|_| self.admit_oldest(out));
        self.enqueue(call);
    }

    pub fn push_overflow(&mut self, call: QueuedCall) {
        let others = if self.overflow.is_empty() { Duration::MAX } else { self.overflow_deadline };
        self.overflow_deadline = others.min(call.deadline);
        self.overflow.push_back(call);
    }

    /// Lets waiting calls into the queue, as far as there is room.
    pub fn admit(&mut self, depth: usize, out: &mut Outbox) {
        while self.queue.len() < depth && !self.overflow.is_empty() {
            self.admit_oldest(out);
        }
    }

    fn admit_oldest(&mut self, out: &mut Outbox) {
        if let Some(call) = self.overflow.pop_front() {
            out.push(Command::Admitted(call.ticket));
            self.enqueue(call);
        }
    }

    #[inline]
    fn enqueue(&mut self, mut call: QueuedCall) {
        call.blockers = self.queue.iter().filter(|it| call.uses.depends_on(&it.uses)).count();
        let must_pass_on = call.is_urgent && call.blockers > 0;
        self.queue.push_back(call);
        if must_pass_on {
            self.pass_on_urgency();
        }
    }

    /// Makes every call urgent that the newest waits for, directly or not.
    fn pass_on_urgency(&mut self) {
        let mut heirs = SmallVec::<[usize; 8]>::from_slice(&[self.queue.len() - 1]);
        while let Some(at) = heirs.pop() {
            let mut earlier = self.queue.range_mut(..=at).enumerate();
            let Some((_, heir)) = earlier.next_back() else { continue };
            for (place, call) in earlier {
                if !call.is_urgent && heir.uses.depends_on(&call.uses) {
                    (call.is_urgent, call.has_inherited_urgency) = (true, true);
                    heirs.push(place);
                }
            }
        }
    }

    /// Takes a call out of the queue, and out of the way of those that waited for it.
    #[inline]
    pub fn remove(&mut self, at: usize) -> Option<QueuedCall> {
        let call = self.queue.remove(at)?;
        for later in self.queue.range_mut(at..).filter(|later| later.blockers > 0) {
            later.blockers -= usize::from(later.uses.depends_on(&call.uses));
        }
        Some(call)
    }

    /// Takes out the first call that is `chosen`, whether it is in the queue or waits for room.
    pub fn remove_first(&mut self, chosen: impl Fn(Ticket) -> bool) -> Option<QueuedCall> {
        match self.queue.iter().position(|call| chosen(call.ticket)) {
            Some(at) => self.remove(at),
            None => self.overflow.remove(self.overflow.iter().position(|it| chosen(it.ticket))?),
        }
    }

    /// The place of a call in the queue whose time is up.
    pub fn overdue(&self, timer: &mut Timer) -> Option<usize> {
        self.queue.iter().position(|call| timer.reached(call.deadline))
    }

    /// Takes out a call whose time ran out while it waited for room.
    pub fn remove_overdue_overflow(&mut self, timer: &mut Timer) -> Option<QueuedCall> {
        if self.overflow.is_empty() || !timer.reached(self.overflow_deadline) {
            return None;
        }
        let overdue = self.overflow.iter().position(|call| timer.reached(call.deadline));
        if overdue.is_none() {
            self.overflow_deadline = self.overflow.iter().map(|call| call.deadline).min()?;
        }
        self.overflow.remove(overdue?)
    }
}
