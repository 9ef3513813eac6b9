//! What a lane holds, as far as its requests and replies tell. The client looks here for content
//! that it need not send again, and the agent for what counts against the client's memory.

use smallvec::SmallVec;
use std::collections::{HashMap, VecDeque};
use tercet_core::{Reply, Task, ValueId};
use tercet_voter::Digest;
use tercet_worker::Request;

/// The values that a request creates, with their lengths.
type Made = SmallVec<[(ValueId, u64); 3]>;

#[derive(Debug, Default)]
pub(super) struct ResidentValues {
    /// Each value's length and digest, from the moment that its request is sent.
    values: HashMap<ValueId, (u64, Option<Digest>)>,
    by_digest: HashMap<Digest, ValueId>,
    /// For each request that awaits its reply, the values that it creates.
    pending: VecDeque<Made>,
    /// The sum of the values' lengths.
    bytes: u64,
}

impl ResidentValues {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    fn made_by(&self, request: &Request) -> Made {
        match request {
            Request::Task(Task::Load(version, len) | Task::CopyFrom(version, len, _)) => {
                [(version.value, *len)].into_iter().collect()
            }
            Request::Copy(from, version) => {
                self.values.get(from).map(|&(len, _)| (version.value, len)).into_iter().collect()
            }
            Request::Task(Task::Run(run)) if run.keep => {
                run.work.outputs().map(|(value, operand)| (value, operand.len)).collect()
            }
            _ => Made::new(),
        }
    }

    /// The bytes that the lane needs for a request, on top of what it holds.
    pub fn demand(&self, request: &Request) -> u64 {
        if let Request::Task(Task::Run(run)) = request {
            let written = run.work.operands.iter().filter(|it| it.shadow.is_some() || it.scratch);
            return written.fold(0, |sum, operand| sum.saturating_add(operand.len));
        }
        let held = |value| self.values.get(value).map_or(0, |&(len, _)| len);
        self.made_by(request).iter().map(|(value, len)| len.saturating_sub(held(value))).sum()
    }

    /// If the lane lacks `value`, a value that it holds with the same digest.
    pub fn duplicate(&self, value: ValueId, digest: Digest) -> Option<ValueId> {
        self.by_digest.get(&digest).copied().filter(|_| !self.values.contains_key(&value))
    }

    pub fn awaits_reply(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Notes a request that goes to the lane.
    pub fn note_request(&mut self, request: &Request) {
        let digest = match *request {
            Request::Task(Task::Load(version, _) | Task::CopyFrom(version, ..))
            | Request::Copy(_, version) => Some(version.digest),
            Request::Task(Task::Drop(value)) => {
                self.remove(value);
                return;
            }
            Request::Task(Task::Rename(old, new)) => {
                let held = self.remove(old);
                return held.into_iter().for_each(|(len, digest)| self.insert(new, len, digest));
            }
            _ => None,
        };
        let made = self.made_by(request);
        made.iter().for_each(|&(value, len)| self.insert(value, len, digest));
        self.pending.extend(request.has_reply().then_some(made));
    }

    /// Notes the lane's reply to its oldest request.
    pub fn note_reply(&mut self, reply: &Reply) {
        let made = self.pending.pop_front().unwrap_or_default();
        match reply {
            Reply::Loaded(_) => {}
            Reply::Ran(answer) => {
                for (&(value, _), &digest) in made.iter().zip(&answer.digests) {
                    let held = self.remove(value);
                    held.into_iter().for_each(|(len, _)| self.insert(value, len, Some(digest)));
                }
            }
            _ => made.iter().for_each(|&(value, _)| _ = self.remove(value)),
        }
        // The source of a copy may be what is damaged.
        if *reply == Reply::Damaged {
            self.by_digest.clear();
        }
    }

    fn insert(&mut self, value: ValueId, len: u64, digest: Option<Digest>) {
        self.remove(value);
        self.bytes = self.bytes.saturating_add(len);
        self.values.insert(value, (len, digest));
        self.by_digest.extend(digest.map(|digest| (digest, value)));
    }

    fn remove(&mut self, value: ValueId) -> Option<(u64, Option<Digest>)> {
        let (len, digest) = self.values.remove(&value)?;
        self.bytes = self.bytes.saturating_sub(len);
        if let Some(digest) = digest.filter(|digest| self.by_digest.get(digest) == Some(&value)) {
            self.by_digest.remove(&digest);
        }
        Some((len, digest))
    }
}
