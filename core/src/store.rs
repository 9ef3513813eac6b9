//! Where each version of each buffer is, and how it could be made again.
//!
//! Values never change, so a commit is one swap and a rollback is nothing. A value that the host
//! does not hold points at the logged launch that produced it, and that at its inputs. A host copy
//! cuts this chain, which is all that a checkpoint is.

use crate::execution::Job;
use crate::record::Digests;
use crate::{Command, LaneId, Table, Task, ValueId, Version};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_voter::Digest;

/// What a lane has under a value's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holding {
    /// The host's copy is on its way. Tasks sent now will find it, or report it missing.
    Loading,
    /// Bytes that had the value's digest.
    Verified,
    /// An output that has not won a vote, with the digest that the lane gave for it.
    Unproven(Digest),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum HostCopy {
    #[default]
    Absent,
    Present,
    /// Present, and being hashed again.
    Checking,
}

#[derive(Debug, Default)]
pub(crate) struct Value {
    pub len: u64,
    /// `None` until a vote decides it.
    pub digest: Option<Digest>,
    pub holders: SmallVec<[(LaneId, Holding); 3]>,
    pub host: HostCopy,
    /// Lanes that are sending it to the host, and since when.
    pub fetches: SmallVec<[(LaneId, Duration); 3]>,
    /// Fetches in a row that brought no good copy.
    pub failed_fetches: u32,
    pub last_fetch_failed: Duration,
    /// Lanes that received it damaged. They are at fault if the host's copy proves intact.
    pub suspects: Vec<LaneId>,
    /// The host has had another copy, so a damaged upload may have left it damaged.
    pub host_replaced: bool,
    /// Lanes that were last given a strike for a damaged copy of it, and when.
    pub spoiled: Vec<(LaneId, Duration)>,
    /// The number of the logged launch that can make it again.
    pub producer: Option<u64>,
    /// It is what a buffer holds now.
    pub current: bool,
    /// Users that want it on the lanes: its buffer, open launches, replays.
    pins: u32,
    /// Logged launches that read it.
    readers: u32,
}

impl Value {
    pub fn holding(&self, lane: LaneId) -> Option<Holding> {
        self.holders.iter().find(|(holder, _)| *holder == lane).map(|(_, holding)| *holding)
    }

    pub fn set_holding(&mut self, lane: LaneId, holding: Option<Holding>) {
        self.holders.retain(|(holder, _)| *holder != lane);
        self.holders.extend(holding.map(|holding| (lane, holding)));
    }

    pub fn verified_holders(&self) -> impl Iterator<Item = LaneId> + Clone {
        self.holders.iter().filter(|(_, holding)| *holding == Holding::Verified).map(|(l, _)| *l)
    }

    pub fn is_pinned(&self) -> bool {
        self.pins > 0
    }

    /// Whether its bytes exist somewhere.
    pub fn is_available(&self) -> bool {
        self.host != HostCopy::Absent
            || !self.fetches.is_empty()
            || self.verified_holders().next().is_some()
    }

    pub fn is_lost(&self) -> bool {
        self.digest.is_some() && self.producer.is_none() && !self.is_available()
    }

    /// Host bytes that only the log keeps, and bytes of a buffer that the host does not hold.
    fn weight(&self) -> (u64, u64) {
        let retired = self.pins == 0 && self.host != HostCopy::Absent;
        let unsaved = self.current && self.producer.is_some();
        (u64::from(retired) * self.len, u64::from(unsaved) * self.len)
    }
}

/// A committed launch that may have to run again.
#[derive(Debug)]
pub(crate) struct Logged {
    pub job: Job,
    pub digests: Digests,
    /// How long it takes to run.
    pub cost: Duration,
}

impl Logged {
    /// An estimate of the memory that it and its outputs' entries take.
    fn bytes(&self) -> u64 {
        let args: usize = self.job.work.steps.iter().map(|step| step.args.len()).sum();
        (1024 + 256 * self.job.work.steps.len() + 32 * args + 256 * self.job.work.operands.len())
            as u64
    }
}

#[derive(Debug, Default)]
pub(crate) struct Store {
    values: Table<ValueId, Value>,
    /// Each launch with the number of values that still name it as their producer.
    log: Table<u64, (Logged, u32)>,
    /// Logged launches that nothing needs. They go a few at a time, so that no call pays for all.
    obsolete: Vec<u64>,
    next_value: u64,
    log_cost: Duration,
    log_bytes: u64,
    retired_bytes: u64,
    unsaved_bytes: u64,
    /// Some value may have lost its last copy since this was cleared.
    pub copies_lost: bool,
    /// Some lane's output may have been proven right since this was cleared.
    pub copies_proven: bool,
}

impl Store {
    /// A new value with one pin.
    pub fn create(&mut self, len: u64) -> ValueId {
        let id = ValueId(self.next_value);
        self.next_value += 1;
        self.values.insert(id, Value { len, pins: 1, ..Value::default() });
        id
    }

    pub fn get(&self, id: ValueId) -> Option<&Value> {
        self.values.get(&id)
    }

    pub fn version(&self, value: ValueId) -> Option<Version> {
        Some(Version { value, digest: self.get(value)?.digest? })
    }

    /// Changes a value, keeping the totals right.
    pub fn update<R>(&mut self, id: ValueId, change: impl FnOnce(&mut Value) -> R) -> Option<R> {
        let value = self.values.get_mut(&id)?;
        let (retired, unsaved) = value.weight();
        let result = change(value);
        let (now_retired, now_unsaved) = value.weight();
        self.retired_bytes = self.retired_bytes.saturating_sub(retired).saturating_add(now_retired);
        self.unsaved_bytes = self.unsaved_bytes.saturating_sub(unsaved).saturating_add(now_unsaved);
        Some(result)
    }

    /// The decided values that someone wants on the lanes.
    pub fn pinned(&self) -> impl Iterator<Item = (ValueId, &Value)> {
        let wanted = self.values.iter().filter(|(_, v)| v.pins > 0 && v.digest.is_some());
        wanted.map(|(id, value)| (*id, value))
    }

    pub fn on_host(&self) -> impl Iterator<Item = ValueId> {
        self.values.iter().filter(|(_, value)| value.host == HostCopy::Present).map(|(id, _)| *id)
    }

    pub fn pin(&mut self, id: ValueId) {
        self.update(id, |value| value.pins += 1);
    }

    pub fn unpin(&mut self, id: ValueId, out: &mut VecDeque<Command>) {
        let awaited_in_vain = self.update(id, |value| {
            value.pins = value.pins.saturating_sub(1);
            value.pins == 0 && value.producer.is_some() && !value.is_available()
        });
        // The replay must plan anew, or it would keep the inputs for as long as it rests.
        self.copies_lost |= awaited_in_vain == Some(true);
        self.tidy(id, out);
    }

    /// Notes that a lane has written a value, or has it dropped again if nobody wants it.
    pub fn written(&mut self, version: Version, lane: LaneId, out: &mut VecDeque<Command>) {
        let Version { value: id, digest } = version;
        match self.values.get_mut(&id).filter(|value| value.pins > 0) {
            Some(value) => {
                // A late vote may overwrite what a replay made on the same lane.
                self.copies_lost |= value.holding(lane) == Some(Holding::Verified);
                value.set_holding(lane, Some(Holding::Unproven(digest)));
            }
            None => out.push_back(Command::Send(lane, Task::Drop(id))),
        }
    }

    /// Trusts what the lane last wrote under this name, if it gave the digest that won. A replay
    /// or a shadow run may have overwritten what it voted for.
    pub fn prove(&mut self, id: ValueId, lane: LaneId) {
        if let Some(Version { digest, .. }) = self.version(id) {
            self.promote(id, lane, Holding::Unproven(digest));
        }
        self.copies_proven = true;
    }

    pub fn promote(&mut self, id: ValueId, lane: LaneId, from: Holding) {
        let holders = self.values.get_mut(&id).into_iter().flat_map(|value| &mut value.holders);
        holders.filter(|holder| **holder == (lane, from)).for_each(|h| h.1 = Holding::Verified);
    }

    /// The lane's copy is bad or absent.
    pub fn discard(&mut self, id: ValueId, lane: LaneId, out: &mut VecDeque<Command>) {
        self.update(id, |value| value.set_holding(lane, None));
        out.push_back(Command::Send(lane, Task::Drop(id)));
        self.copies_lost = true;
    }

    /// Frees whatever nobody wants of a value.
    fn tidy(&mut self, id: ValueId, out: &mut VecDeque<Command>) {
        let Some(value) = self.values.get_mut(&id).filter(|value| value.pins == 0) else { return };
        out.extend(value.holders.drain(..).map(|(lane, _)| Command::Send(lane, Task::Drop(id))));
        if value.readers == 0 {
            if self.update(id, |value| core::mem::take(&mut value.host)) != Some(HostCopy::Absent) {
                out.push_back(Command::ReleaseHost(id));
            }
            self.cut_lineage(id);
            self.values.remove(&id);
        }
    }

    /// Forgets what a lane holds, because its worker is gone.
    pub fn forget_lane(&mut self, lane: LaneId) {
        self.values.values_mut().for_each(|value| value.set_holding(lane, None));
        self.copies_lost = true;
    }

    /// Logs a committed launch as the producer of those outputs that the host does not hold.
    /// Returns whether there were any.
    pub fn log(&mut self, number: u64, logged: Logged) -> bool {
        let mut dependants = 0;
        for (output, _) in logged.job.work.outputs() {
            self.update(output, |value| {
                value.producer = (value.host == HostCopy::Absent).then_some(number);
                dependants += u32::from(value.producer.is_some());
            });
        }
        if dependants > 0 {
            for input in logged.job.work.inputs() {
                self.update(input.value, |value| value.readers += 1);
            }
            self.log_cost = self.log_cost.saturating_add(logged.cost);
            self.log_bytes += logged.bytes();
            self.log.insert(number, (logged, dependants));
        }
        dependants > 0
    }

    pub fn logged(&self, number: u64) -> Option<&Logged> {
        self.log.get(&number).map(|(logged, _)| logged)
    }

    /// The value no longer needs its producer, or can no longer have it.
    pub fn cut_lineage(&mut self, id: ValueId) {
        let Some(number) = self.update(id, |value| value.producer.take()).flatten() else { return };
        if let Some((_, dependants)) = self.log.get_mut(&number) {
            *dependants = dependants.saturating_sub(1);
            if *dependants == 0 {
                self.obsolete.push(number);
            }
        }
    }

    /// Removes one logged launch that nothing needs.
    pub fn pop_obsolete(&mut self, out: &mut VecDeque<Command>) -> Option<Logged> {
        let (logged, _) = self.log.remove(&self.obsolete.pop()?)?;
        self.log_cost = self.log_cost.saturating_sub(logged.cost);
        self.log_bytes = self.log_bytes.saturating_sub(logged.bytes());
        for input in logged.job.work.inputs() {
            self.update(input.value, |value| value.readers = value.readers.saturating_sub(1));
            self.tidy(input.value, out);
        }
        Some(logged)
    }

    pub fn has_obsolete(&self) -> bool {
        !self.obsolete.is_empty()
    }

    /// The log's launches, run time and memory. One host copy per live buffer is not counted,
    /// since a checkpoint would only replace it.
    pub fn log_size(&self) -> (usize, Duration, u64) {
        let old_inputs = self.retired_bytes.saturating_sub(self.unsaved_bytes);
        (self.log.len(), self.log_cost, self.log_bytes.saturating_add(old_inputs))
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }
}
