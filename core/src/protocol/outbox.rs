//! The commands that the driver has yet to take.

use super::command::{Command, Notice, Task};
use super::evidence::Evidence;
use super::ids::{QueueId, Ticket};
use super::record::Record;
use alloc::collections::VecDeque;

/// Commands leave in the order in which they were given, and each `Close` has one record.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    commands: VecDeque<Command>,
    /// Kept apart, since a record inside `Close` would make every command slow to move.
    records: VecDeque<Record>,
}

impl Outbox {
    pub fn push(&mut self, command: Command) {
        self.commands.push_back(command);
    }

    /// Sends a task that has no reply. All others go through the lane's task queue.
    pub fn tell(&mut self, queue: QueueId, task: Task) {
        self.push(Command::Send(queue, task));
    }

    pub fn notify(&mut self, notice: Notice) {
        self.push(Command::Notify(notice));
    }

    /// Has the driver keep `evidence` for later runtimes.
    pub fn persist(&mut self, evidence: Evidence) {
        self.push(Command::Persist(evidence.into()));
    }

    pub fn close(&mut self, ticket: Ticket, record: Record) {
        self.records.push_back(record);
        self.push(Command::Close(ticket));
    }

    pub fn pop_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    pub fn pop_record(&mut self) -> Option<Record> {
        self.records.pop_front()
    }
}
