//! Each lane's queue of unanswered tasks.

use crate::protocol::{KernelId, Lane, LaneId, Reply, Topology, ValueId};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;

/// Names a reply that the task's sender will collect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReplyKey(u64);

/// What a task is for, as far as the handling of its reply needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Start,
    Build(KernelId),
    Load(ValueId),
    Fetch(ValueId),
    Share,
    Run,
    Hash(ValueId),
    Compare,
    SelfTest,
}

/// A task that a lane has yet to answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    pub purpose: Purpose,
    /// `None` if nobody will collect the reply.
    pub key: Option<ReplyKey>,
    /// Counted from when the task reaches the front of its queue.
    pub limit: Duration,
}

#[derive(Debug)]
struct Queue {
    lane: Lane,
    tasks: VecDeque<Pending>,
    /// When the first task began.
    since: Duration,
}

/// A lane answers its tasks in order, so a reply belongs to the first task of its queue.
#[derive(Debug, Default)]
pub(crate) struct TaskQueues {
    queues: Vec<Queue>,
    /// Exactly the lanes whose queues are not empty, so that idle lanes cost no time.
    busy: Vec<LaneId>,
    replies: Vec<(ReplyKey, Reply)>,
    last_key: u64,
}

impl TaskQueues {
    /// Adds a queue for each lane that has none.
    pub fn grow(&mut self, topology: &Topology) {
        let new = topology.lanes.iter().skip(self.queues.len());
        let queue = |&lane| Queue { lane, tasks: VecDeque::new(), since: Duration::ZERO };
        self.queues.extend(new.map(queue));
    }

    fn queue(&self, lane: LaneId) -> Option<&Queue> {
        self.queues.get(lane.0 as usize)
    }

    fn busy_queues(&self) -> impl Iterator<Item = &Queue> {
        self.busy.iter().filter_map(|&lane| self.queue(lane))
    }

    pub fn len(&self, lane: LaneId) -> usize {
        self.queue(lane).map_or(0, |queue| queue.tasks.len())
    }

    /// What the lane is doing.
    pub fn current(&self, lane: LaneId) -> Option<Purpose> {
        Some(self.queue(lane)?.tasks.front()?.purpose)
    }

    pub fn has_task(&self, lane: LaneId, matches: impl Fn(&Pending) -> bool) -> bool {
        self.queue(lane).is_some_and(|queue| queue.tasks.iter().any(matches))
    }

    /// The lanes that have a task.
    pub fn busy(&self) -> impl Iterator<Item = &Lane> {
        self.busy_queues().map(|queue| &queue.lane)
    }

    pub fn has_tasks_besides_runs(&self) -> bool {
        self.busy().any(|lane| self.has_task(lane.id, |task| task.purpose != Purpose::Run))
    }

    pub fn push(&mut self, lane: LaneId, task: Pending, now: Duration) {
        let Some(queue) = self.queues.get_mut(lane.0 as usize) else { return };
        if queue.tasks.is_empty() {
            queue.since = now;
            self.busy.push(lane);
        }
        queue.tasks.push_back(task);
    }

    pub fn pop(&mut self, lane: LaneId, now: Duration) -> Option<Pending> {
        let queue = self.queues.get_mut(lane.0 as usize)?;
        let task = queue.tasks.pop_front()?;
        queue.since = now;
        if queue.tasks.is_empty() {
            self.busy.retain(|&other| other != lane);
        }
        Some(task)
    }

    /// Shortens the time that the lane has for the build that it is doing.
    pub fn limit_build(&mut self, lane: LaneId, limit: Duration) {
        let task = self.queues.get_mut(lane.0 as usize).and_then(|queue| queue.tasks.front_mut());
        if let Some(task) = task.filter(|task| matches!(task.purpose, Purpose::Build(_))) {
            task.limit = task.limit.min(limit);
        }
    }

    /// The running task whose time runs out first, and when.
    pub fn next_expiry(&self) -> Option<(Duration, Lane, Pending)> {
        let expiry = |queue: &Queue| {
            let task = queue.tasks.front()?;
            Some((queue.since.saturating_add(task.limit), queue.lane, *task))
        };
        self.busy_queues().filter_map(expiry).min_by_key(|(at, ..)| *at)
    }

    pub fn new_key(&mut self) -> ReplyKey {
        self.last_key += 1;
        ReplyKey(self.last_key)
    }

    pub fn deliver(&mut self, key: ReplyKey, reply: Reply) {
        self.replies.push((key, reply));
    }

    /// Every task ends, so every key gets its reply in bounded time.
    pub fn collect(&mut self, key: ReplyKey) -> Option<Reply> {
        let at = self.replies.iter().position(|(other, _)| *other == key)?;
        Some(self.replies.swap_remove(at).1)
    }

    /// Notes that nobody will collect this reply.
    pub fn abandon(&mut self, key: ReplyKey) {
        self.collect(key);
        let tasks = self.queues.iter_mut().flat_map(|queue| &mut queue.tasks);
        tasks.filter(|task| task.key == Some(key)).for_each(|task| task.key = None);
    }

    pub fn uncollected(&self) -> usize {
        self.replies.len()
    }
}
