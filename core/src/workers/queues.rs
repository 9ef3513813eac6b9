//! Each lane's queues of unanswered tasks, and the time that those tasks have used.

use crate::protocol::{KernelId, Lane, LaneId, QueueId, Reply, Topology, ValueId};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;

/// While the urgent queue works, it counts as this many others in sharing its lane's time.
const URGENT_SHARES: u32 = 10;

/// Names a reply that the task's sender will collect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReplyKey(u64);

/// What a task is for, as far as the handling of its reply needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Start,
    Open,
    Build(KernelId),
    Load(ValueId),
    Copy(ValueId),
    Fetch(ValueId),
    Share,
    /// The launch's number, if the run is a vote.
    Run(Option<u64>),
    Hash(ValueId),
    Compare,
    SelfTest,
}

impl Purpose {
    pub fn is_run(self) -> bool {
        matches!(self, Self::Run(_))
    }

    /// The number of the launch that the task votes on.
    pub fn vote(self) -> Option<u64> {
        if let Self::Run(launch) = self { launch } else { None }
    }
}

/// A task that a lane has yet to answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    pub purpose: Purpose,
    /// `None` if nobody will collect the reply.
    pub key: Option<ReplyKey>,
    /// How much of its lane's time it may use, once it is at the front of its queue.
    pub limit: Duration,
}

#[derive(Debug, Default)]
struct Queue {
    tasks: VecDeque<Pending>,
    /// When the first task began, and how much of the lane's time it had used by `charged_at`.
    since: Duration,
    used: Duration,
}

/// The queues of a lane compete for its processors, so time lost to another queue must not count
/// against a task's limit. Only the oldest running task is charged, and only with its share.
#[derive(Debug)]
struct LaneQueues {
    lane: Lane,
    queues: [Queue; QueueId::PER_LANE as usize],
    /// A bit for each queue that has a task.
    busy: u8,
    charged_at: Duration,
}

impl LaneQueues {
    fn busy(&self) -> impl Iterator<Item = (u8, &Queue)> {
        (0..).zip(&self.queues).filter(|(index, _)| self.busy & 1 << index != 0)
    }

    /// The index of the queue that is charged, its shares, and the shares of all busy queues.
    fn charged(&self) -> Option<(u8, u32, u32)> {
        if self.busy.is_power_of_two() {
            return Some((self.busy.trailing_zeros() as u8, 1, 1));
        }
        let shares = |index| if index == QueueId::URGENT { URGENT_SHARES } else { 1 };
        let (oldest, _) = self.busy().min_by_key(|(_, queue)| queue.since)?;
        Some((oldest, shares(oldest), self.busy().map(|(index, _)| shares(index)).sum()))
    }

    /// Must precede each change of which tasks are running.
    fn charge(&mut self, now: Duration) {
        let passed = now.saturating_sub(core::mem::replace(&mut self.charged_at, now));
        if let Some((index, own, all)) = self.charged()
            && let Some(queue) = self.queues.get_mut(usize::from(index))
        {
            queue.used = queue.used.saturating_add(scaled(passed, own, all));
        }
    }

    fn expiry(&self) -> Option<(Duration, QueueId, &Pending)> {
        let (index, own, all) = self.charged()?;
        let queue = self.queues.get(usize::from(index))?;
        let task = queue.tasks.front()?;
        let left = scaled(task.limit.saturating_sub(queue.used), all, own);
        Some((self.charged_at.saturating_add(left), self.lane.queue(index), task))
    }
}

fn scaled(time: Duration, times: u32, over: u32) -> Duration {
    if times == over { time } else { time.saturating_mul(times) / over }
}

/// A queue answers its tasks in order, so a reply belongs to the first task of its queue.
#[derive(Debug, Default)]
pub(crate) struct TaskQueues {
    lanes: Vec<LaneQueues>,
    /// Exactly the lanes that have a task, so that idle lanes cost no time.
    busy: Vec<LaneId>,
    replies: Vec<(ReplyKey, Reply)>,
    last_key: u64,
}

impl TaskQueues {
    /// Adds the queues of each lane that has none.
    pub fn grow(&mut self, topology: &Topology) {
        for &lane in topology.lanes.iter().skip(self.lanes.len()) {
            let (queues, busy, charged_at) = Default::default();
            self.lanes.push(LaneQueues { lane, queues, busy, charged_at });
        }
    }

    fn queue(&self, id: QueueId) -> Option<&Queue> {
        self.lanes.get(id.lane.0 as usize)?.queues.get(usize::from(id.index))
    }

    fn busy_lanes(&self) -> impl Iterator<Item = &LaneQueues> {
        self.busy.iter().filter_map(|lane| self.lanes.get(lane.0 as usize))
    }

    pub fn len(&self, queue: QueueId) -> usize {
        self.queue(queue).map_or(0, |queue| queue.tasks.len())
    }

    /// What the queue is doing.
    pub fn current(&self, queue: QueueId) -> Option<Purpose> {
        Some(self.queue(queue)?.tasks.front()?.purpose)
    }

    /// When the queue began its present task.
    pub fn busy_since(&self, queue: QueueId) -> Option<Duration> {
        self.queue(queue).filter(|queue| !queue.tasks.is_empty()).map(|queue| queue.since)
    }

    pub fn has_task(&self, queue: QueueId, matches: impl Fn(&Pending) -> bool) -> bool {
        self.queue(queue).is_some_and(|queue| queue.tasks.iter().any(matches))
    }

    /// The queues that have a task, with their lanes.
    pub fn busy(&self) -> impl Iterator<Item = (&Lane, QueueId)> {
        self.busy_lanes()
            .flat_map(|it| it.busy().map(|(index, _)| (&it.lane, it.lane.queue(index))))
    }

    pub fn has_tasks_besides_runs(&self) -> bool {
        self.busy().any(|(_, queue)| self.has_task(queue, |task| !task.purpose.is_run()))
    }

    pub fn push(&mut self, id: QueueId, task: Pending, now: Duration) {
        let Some(lane) = self.lanes.get_mut(id.lane.0 as usize) else { return };
        let is_first = lane.busy & 1 << id.index == 0;
        if is_first {
            lane.charge(now);
            self.busy.extend((lane.busy == 0).then_some(id.lane));
            lane.busy |= 1 << id.index;
        }
        let Some(queue) = lane.queues.get_mut(usize::from(id.index)) else { return };
        if is_first {
            (queue.since, queue.used) = (now, Duration::ZERO);
        }
        queue.tasks.push_back(task);
    }

    pub fn pop(&mut self, id: QueueId, now: Duration) -> Option<Pending> {
        let lane = self.lanes.get_mut(id.lane.0 as usize)?;
        lane.charge(now);
        let queue = lane.queues.get_mut(usize::from(id.index))?;
        let task = queue.tasks.pop_front()?;
        (queue.since, queue.used) = (now, Duration::ZERO);
        if queue.tasks.is_empty() {
            lane.busy &= !(1 << id.index);
        }
        if lane.busy == 0 {
            self.busy.retain(|&other| other != id.lane);
        }
        Some(task)
    }

    /// Shortens the time that the queue has for the build that it is doing.
    pub fn limit_build(&mut self, id: QueueId, limit: Duration) {
        let lane = self.lanes.get_mut(id.lane.0 as usize);
        let task = lane.and_then(|it| it.queues.get_mut(usize::from(id.index))?.tasks.front_mut());
        if let Some(task) = task.filter(|task| matches!(task.purpose, Purpose::Build(_))) {
            task.limit = task.limit.min(limit);
        }
    }

    /// The running task whose time runs out first, with that moment and its queue.
    pub fn next_expiry(&self) -> Option<(Duration, QueueId, &Pending)> {
        self.busy_lanes().filter_map(LaneQueues::expiry).min_by_key(|(at, ..)| *at)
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
        let tasks =
            self.lanes.iter_mut().flat_map(|it| &mut it.queues).flat_map(|it| &mut it.tasks);
        tasks.filter(|task| task.key == Some(key)).for_each(|task| task.key = None);
    }

    pub fn uncollected(&self) -> usize {
        self.replies.len()
    }
}
