//! The launches that were in flight together when a worker died. Any of them may be the cause, so
//! each runs again alone on that worker before one is blamed.

use super::queues::{Pending, Purpose, ReplyKey, TaskQueues};
use crate::protocol::WorkerId;
use alloc::vec::Vec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Suspect {
    launch: u64,
    worker: WorkerId,
}

/// Only an undecided launch is a suspect: a quorum has run any other to its end.
#[derive(Debug, Default)]
pub(crate) struct Suspects {
    /// The launches that have no winner yet, and whether each is urgent.
    undecided: Vec<(u64, bool)>,
    /// In the order of their turns, which is the same on every worker, so none waits in a circle.
    suspects: Vec<Suspect>,
    /// Runs that ended with their worker, perhaps or surely through the fault of other work.
    interrupted: Vec<ReplyKey>,
}

impl Suspects {
    pub fn add_launch(&mut self, launch: u64, is_urgent: bool) {
        self.undecided.push((launch, is_urgent));
    }

    /// The launch has a winner, or has failed. True if other launches may have waited for that.
    pub fn remove_launch(&mut self, launch: u64) -> bool {
        self.undecided.retain(|&(other, _)| other != launch);
        let had_suspects = !self.is_empty();
        self.clear(launch);
        had_suspects
    }

    /// Lets other launches use the workers that were kept for this one.
    pub fn clear(&mut self, launch: u64) {
        self.suspects.retain(|suspect| suspect.launch != launch);
    }

    pub fn is_empty(&self) -> bool {
        self.suspects.is_empty()
    }

    /// The undecided launch that a task with this purpose votes on.
    pub fn launch_of(&self, purpose: Purpose) -> Option<u64> {
        purpose.vote().filter(|&launch| self.is_undecided(launch))
    }

    fn is_undecided(&self, launch: u64) -> bool {
        self.undecided.iter().any(|&(other, _)| other == launch)
    }

    pub fn contains(&self, launch: u64, worker: WorkerId) -> bool {
        self.suspects.contains(&Suspect { launch, worker })
    }

    pub fn add(&mut self, launch: u64, worker: WorkerId) {
        if !self.contains(launch, worker) {
            self.suspects.push(Suspect { launch, worker });
            let Self { suspects, undecided, .. } = self;
            suspects.sort_by_key(|it| (!undecided.contains(&(it.launch, true)), it.launch));
        }
    }

    pub fn note_interrupted(&mut self, key: ReplyKey) {
        self.interrupted.push(key);
    }

    /// True, once, if the run with this key was interrupted.
    pub fn take_interrupted(&mut self, key: ReplyKey) -> bool {
        let at = self.interrupted.iter().position(|&other| other == key);
        at.map(|at| self.interrupted.swap_remove(at)).is_some()
    }

    /// Whether a vote on this launch may go to the worker now.
    pub fn allow(&self, launch: u64, worker: WorkerId, queues: &TaskQueues) -> bool {
        if self.suspects.iter().all(|it| it.worker != worker) || !self.is_undecided(launch) {
            return true;
        }
        let mut ahead = self.suspects.iter().take_while(|it| it.launch != launch);
        let is_another =
            |task: &Pending| self.launch_of(task.purpose).is_some_and(|it| it != launch);
        let mut own = queues.busy().filter(|(lane, _)| lane.worker == worker);
        ahead.all(|it| it.worker != worker) && !own.any(|(_, it)| queues.has_task(it, is_another))
    }
}
