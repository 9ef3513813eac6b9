//! Checks each call that has succeeded, just before its caller is told.
//!
//! The vote shows that the lanes did what the scheduler asked. This shows that the scheduler asked
//! for what the caller did, on the contents that the earlier calls left. It trusts none of the
//! scheduler's tables, and keeps its own account of each buffer. So one flipped bit, there or
//! here, makes the two differ, and the runtime latches.

use super::call::{QueuedCall, Stage};
use crate::launch::Commit;
use crate::operations::SchedulerState;
use crate::protocol::{
    Access, BufferId, Call, Command, Dims, Done, Element, Operand, Ticket, checksum_of_call,
    len_of_shape,
};
use crate::store::Description;
use crate::table::Table;
use alloc::collections::VecDeque;
use smallvec::SmallVec;
use tercet_voter::Digest;

/// What does not fit.
pub(crate) type Discrepancy = &'static str;

const OTHER_CONTENTS: Discrepancy = "a buffer's contents are not those that it was last given";
const OTHER_BUFFER: Discrepancy = "a buffer's type or size has changed";
const OUT_OF_ORDER: Discrepancy = "a call took effect out of its order";

fn ensure(holds: bool, otherwise: Discrepancy) -> Result<(), Discrepancy> {
    holds.then_some(()).ok_or(otherwise)
}

/// One buffer, as the calls that have succeeded have left it.
#[derive(Debug)]
struct Account {
    about: Description,
    len: u64,
    element: Element,
    digest: Option<Digest>,
    last_write: Option<Ticket>,
    /// The calls that are to write it and are not over, the oldest first.
    open_writes: VecDeque<Ticket>,
}

impl Account {
    fn shape(&self) -> Dims {
        self.about.shape_of(self.len, self.element)
    }

    fn end_write(&mut self, ticket: Ticket) {
        let at = self.open_writes.iter().position(|&open| open == ticket);
        at.and_then(|at| self.open_writes.remove(at));
    }

    fn write(&mut self, ticket: Ticket, digest: Digest) {
        (self.digest, self.last_write) = (Some(digest), Some(ticket));
        self.end_write(ticket);
    }
}

#[derive(Debug, Default)]
pub(crate) struct CallChecker {
    accounts: Table<BufferId, Account>,
    /// The calls that have passed, until the driver takes their results.
    passed: VecDeque<Ticket>,
}

impl CallChecker {
    pub fn add_buffer(&mut self, id: BufferId, element: Element, len: u64) {
        let (about, digest, last_write, open_writes) = Default::default();
        self.accounts.insert(id, Account { about, len, element, digest, last_write, open_writes });
    }

    pub fn describe_buffer(&mut self, id: BufferId, change: impl FnOnce(&mut Description)) {
        if let Some(account) = self.accounts.get_mut(&id) {
            change(&mut account.about);
        }
    }

    pub(super) fn remove_buffer(&mut self, id: BufferId) {
        self.accounts.remove(&id);
    }

    /// A buffer's length in bytes, and its shape.
    pub fn size(&self, id: BufferId) -> Option<(u64, Dims)> {
        self.accounts.get(&id).map(|account| (account.len, account.shape()))
    }

    /// Notes a call that has just been made.
    pub(super) fn begin(&mut self, call: &QueuedCall) {
        let writes = matches!(call.stage, Stage::Queued(Call::Launch(_) | Call::Write { .. }));
        for (buffer, _) in call.uses.buffers().filter(|&(_, written)| written && writes) {
            if let Some(Account { open_writes, .. }) = self.accounts.get_mut(&buffer)
                && open_writes.back() != Some(&call.ticket)
            {
                open_writes.push_back(call.ticket);
            }
        }
    }

    /// Notes a call that has failed, and so has changed nothing.
    pub(super) fn fail(&mut self, call: &QueuedCall) {
        for (buffer, _) in call.uses.buffers() {
            if let Some(account) = self.accounts.get_mut(&buffer) {
                account.end_write(call.ticket);
            }
        }
    }

    /// Checks a call that has succeeded, and enters what it wrote.
    pub(super) fn check(
        &mut self,
        state: &mut SchedulerState,
        call: &QueuedCall,
        done: &Done,
    ) -> Result<(), Discrepancy> {
        let ticket = call.ticket;
        match (&call.stage, done) {
            (Stage::Launching(launch), _) => self.check_launch(state, ticket, launch.commit())?,
            (&Stage::Queued(Call::Write { buffer, version, .. }), _) => {
                let account = self.account(buffer, ticket)?;
                ensure(state.store.len_of(version.value) == account.len, OTHER_BUFFER)?;
                account.write(ticket, version.digest);
            }
            (_, Done::Read(version, _) | Done::Shared(version)) => {
                let (buffer, _) = call.uses.buffers().next().ok_or(OTHER_BUFFER)?;
                let account = self.account(buffer, ticket)?;
                ensure(account.digest == Some(version.digest), OTHER_CONTENTS)?;
                ensure(state.store.len_of(version.value) == account.len, OTHER_BUFFER)?;
                let found = state.buffers.get(buffer).map_err(|_| OTHER_BUFFER)?;
                ensure(found.about.shape == account.about.shape, OTHER_BUFFER)?;
            }
            _ => {
                let accounts = call.uses.buffers().filter_map(|(id, _)| self.accounts.get(&id));
                let mut open = accounts.flat_map(|account| account.open_writes.front());
                ensure(open.all(|&open| open > ticket), OUT_OF_ORDER)?;
            }
        }
        self.passed.push_back(ticket);
        Ok(())
    }

    /// Whether this is the next call that has passed.
    pub fn has_passed(&mut self, ticket: Ticket) -> bool {
        self.passed.pop_front() == Some(ticket)
    }

    /// The buffer's account, if every earlier write is over and no later one has taken effect.
    fn account(&mut self, buffer: BufferId, ticket: Ticket) -> Result<&mut Account, Discrepancy> {
        let account = self.accounts.get_mut(&buffer).ok_or("a call names no buffer")?;
        let is_next = account.open_writes.front().is_none_or(|&open| open >= ticket);
        ensure(is_next && account.last_write <= Some(ticket), OUT_OF_ORDER).map(|()| account)
    }

    /// Each ballot has the digest of the work as its lane ran it, which the vote has compared with
    /// the work's digest from the start. So work that fits the call now is what the lanes ran.
    fn check_launch(
        &mut self,
        state: &mut SchedulerState,
        ticket: Ticket,
        commit: Commit<'_>,
    ) -> Result<(), Discrepancy> {
        let Commit { checksum, work, buffers, needs_review, transfers, winner, shapes } = commit;
        let mut writes = SmallVec::<[_; 4]>::new();
        for &(buffer, value) in &transfers.writes {
            let digest = state.store.version(value).ok_or(OTHER_CONTENTS)?.digest;
            let account = self.account(buffer, ticket)?;
            ensure(state.store.len_of(value) == account.len, OTHER_BUFFER)?;
            account.write(ticket, digest);
            writes.push((buffer, digest));
        }
        let steps = (&*work.steps, &work.iterations);
        let found = checksum_of_call(steps, buffers, needs_review, &writes, &transfers.reads);
        ensure(found == checksum, "a launch was not the one that was called for")?;

        let (mut outputs, mut shapes) = (winner.iter().copied(), shapes.iter());
        let mut next_output = || outputs.next().ok_or("a launch lacks an output");
        for (at, (buffer, (first_use, is_written))) in
            buffers.iter().zip(work.uses(buffers.len())).enumerate()
        {
            let &Operand { len, element, base, shadow, scratch, resizable } =
                work.operands.get(at).ok_or(OTHER_BUFFER)?;
            let Some(buffer) = *buffer else {
                let is_clear = shadow.is_some() && next_output()? == Digest::of(&[0; 4]);
                ensure(is_clear, "a kernel's error code was passed over")?;
                continue;
            };
            let account = self.account(buffer, ticket)?;
            let is_same = (len, element, scratch)
                == (account.len, account.element, account.about.scratch)
                && shadow.is_some() == (is_written && !scratch)
                && resizable <= account.about.resizable
                && work.shapes.get(at).is_none_or(|shape| *shape == account.shape());
            ensure(is_same, OTHER_BUFFER)?;
            let expected = account.digest.filter(|_| first_use != Some(Access::Out));
            ensure(base.map(|base| base.digest) == expected, OTHER_CONTENTS)?;
            if resizable {
                let shape = shapes.next().ok_or(OTHER_BUFFER)?;
                account.len = len_of_shape(shape, element).map_err(|_| OTHER_BUFFER)?;
                account.about.shape = Some(shape.clone());
            }
            match shadow {
                Some(_) => account.write(ticket, next_output()?),
                None => account.end_write(ticket),
            }
        }

        for &buffer in &transfers.reads {
            let &mut Account { digest: expected, len, .. } = self.account(buffer, ticket)?;
            let version = state.buffers.get(buffer).ok().and_then(|it| it.version(&state.store));
            let version = version.filter(|it| Some(it.digest) == expected).ok_or(OTHER_CONTENTS)?;
            ensure(state.store.len_of(version.value) == len, OTHER_BUFFER)?;
            state.out.push(Command::Deliver(ticket, version));
        }
        Ok(())
    }
}
