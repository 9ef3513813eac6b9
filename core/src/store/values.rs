//! All values, their pins, and their links to the replay log.

use super::kernels::Kernels;
use super::log::{LoggedLaunch, ReplayLog};
use super::value::{Holding, HostCopy, Value};
use crate::protocol::{Command, Failure, IdCounter, Outbox, QueueId, Task, ValueId, Version, Work};
use crate::table::Table;
use crate::workers::LaneTable;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_voter::Digest;

/// Keeps a value on the lanes until it is given to [`Store::unpin`].
#[derive(Debug)]
#[must_use = "a pin that is not released keeps its value for ever"]
pub(crate) struct ValuePin(ValueId);

impl ValuePin {
    pub fn id(&self) -> ValueId {
        self.0
    }
}

/// Lanes hold a value only while it is pinned. The host holds it while it is pinned or a logged
/// launch reads it, and then the value is forgotten. A logged launch pins its kernels.
#[derive(Debug, Default)]
pub(crate) struct Store {
    values: Table<ValueId, Value>,
    ids: IdCounter,
    log: ReplayLog,
    /// The sums of [`Value::weight`].
    retired_bytes: u64,
    unsaved_bytes: u64,
    /// Allocations for `Work` that are free for reuse. Never more than were once in use together.
    spare_work: Vec<Arc<Work>>,
    /// Some value may have lost its last copy since the replay last made its plan.
    needs_replay_plan: bool,
    /// Some lane's output may have been proven right since the replay last had its turn.
    has_new_proof: bool,
    /// Why lost values cannot be rebuilt at the moment.
    replay_stall: Option<Failure>,
}

impl Store {
    /// A new value. An output has no digest until its vote.
    pub fn create(&mut self, len: u64, digest: Option<Digest>) -> ValuePin {
        self.insert(Value::new(len, digest, HostCopy::Absent))
    }

    /// A new value whose bytes the host holds.
    pub fn create_on_host(&mut self, len: u64, digest: Digest, copy: HostCopy) -> ValuePin {
        self.insert(Value::new(len, Some(digest), copy))
    }

    fn insert(&mut self, value: Value) -> ValuePin {
        let id = ValueId(self.ids.next_id());
        self.values.insert(id, value);
        ValuePin(id)
    }

    pub fn get(&self, id: ValueId) -> Option<&Value> {
        self.values.get(&id)
    }

    pub fn version(&self, value: ValueId) -> Option<Version> {
        Some(Version { value, digest: self.get(value)?.digest()? })
    }

    pub fn len_of(&self, id: ValueId) -> u64 {
        self.get(id).map_or(0, Value::len)
    }

    pub fn holding(&self, id: ValueId, queue: QueueId) -> Option<Holding> {
        self.get(id)?.holding(queue)
    }

    pub fn is_verified_on(&self, id: ValueId, queue: QueueId) -> bool {
        self.holding(id, queue) == Some(Holding::Verified)
    }

    pub fn has_lost_input(&self, work: &Work) -> bool {
        work.inputs().any(|input| self.get(input.value).is_none_or(Value::is_lost))
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The decided values that someone wants on the lanes.
    pub fn pinned(&self) -> impl Iterator<Item = (ValueId, &Value)> {
        let values = self.values.iter().map(|(&id, value)| (id, value));
        values.filter(|(_, value)| value.is_pinned() && value.digest().is_some())
    }

    pub fn on_host(&self) -> impl Iterator<Item = ValueId> {
        self.values.iter().filter(|(_, value)| value.host() == HostCopy::Present).map(|(id, _)| *id)
    }

    /// Changes a value, keeping the sums right.
    pub fn update<R>(&mut self, id: ValueId, change: impl FnOnce(&mut Value) -> R) -> Option<R> {
        let value = self.values.get_mut(&id)?;
        let (retired, unsaved) = value.weight();
        let result = change(value);
        let (now_retired, now_unsaved) = value.weight();
        self.retired_bytes = self.retired_bytes.saturating_sub(retired).saturating_add(now_retired);
        self.unsaved_bytes = self.unsaved_bytes.saturating_sub(unsaved).saturating_add(now_unsaved);
        Some(result)
    }

    pub fn pin(&mut self, id: ValueId) -> ValuePin {
        self.add_pin(id);
        ValuePin(id)
    }

    pub fn unpin(&mut self, pin: ValuePin, out: &mut Outbox) {
        self.remove_pin(pin.0, out);
    }

    pub(super) fn add_pin(&mut self, id: ValueId) {
        self.update(id, |value| value.uses().pins += 1);
    }

    pub(super) fn remove_pin(&mut self, id: ValueId, out: &mut Outbox) {
        let replay_is_needless = self.update(id, |value| {
            value.uses().pins = value.uses().pins.saturating_sub(1);
            !value.is_pinned() && value.producer().is_some() && !value.is_available()
        });
        // Without a new plan, a stalled replay would keep its inputs pinned.
        self.needs_replay_plan |= replay_is_needless == Some(true);
        self.free_unused(id, out);
    }

    /// Notes whether a buffer holds the value now.
    pub(super) fn set_current(&mut self, id: ValueId, current: bool) {
        self.update(id, |value| value.uses().current = current);
    }

    /// Frees the copies of a value that nobody needs.
    fn free_unused(&mut self, id: ValueId, out: &mut Outbox) {
        let Some(value) = self.values.get_mut(&id).filter(|it| !it.is_pinned()) else { return };
        value.drain_holders().for_each(|queue| out.tell(queue, Task::Drop(id)));
        if value.uses().readers == 0 {
            if self.update(id, Value::take_host_copy) == Some(true) {
                out.push(Command::ReleaseHost(id));
            }
            self.cut_lineage(id);
            self.values.remove(&id);
        }
    }

    fn set_holding(&mut self, id: ValueId, queue: QueueId, holding: Option<Holding>) {
        self.values.get_mut(&id).into_iter().for_each(|value| value.set_holding(queue, holding));
    }

    /// Notes that a lane has written a value, or has the lane drop it if nobody wants it.
    pub fn written(&mut self, version: Version, queue: QueueId, out: &mut Outbox) {
        let Version { value: id, digest } = version;
        match self.values.get_mut(&id).filter(|value| value.is_pinned()) {
            Some(value) => {
                // A late vote may overwrite what a replay made on the same lane.
                self.needs_replay_plan |= value.holding(queue) == Some(Holding::Verified);
                value.set_holding(queue, Some(Holding::Unproven(digest)));
            }
            None => out.tell(queue, Task::Drop(id)),
        }
    }

    /// Trusts what the lane last wrote under this name, if the lane gave the digest that won. A
    /// replay or a probation run may have overwritten what the lane voted for.
    pub fn prove(&mut self, id: ValueId, queue: QueueId) {
        if let Some(value) = self.values.get_mut(&id)
            && let Some(digest) = value.digest()
        {
            value.verify(queue, Holding::Unproven(digest));
        }
        self.has_new_proof = true;
    }

    pub fn prove_outputs(&mut self, work: &Work, queue: QueueId) {
        work.outputs().for_each(|(output, _)| self.prove(output, queue));
    }

    /// Has the lane hold its copy of `old` under the name `new`. The copy is not trusted by that.
    pub fn rename(&mut self, queue: QueueId, old: ValueId, new: ValueId, out: &mut Outbox) {
        self.set_holding(old, queue, None);
        out.tell(queue, Task::Rename(old, new));
    }

    /// As `rename`, for a copy that has the digest of `new`.
    pub fn rename_verified(
        &mut self,
        queue: QueueId,
        old: ValueId,
        new: ValueId,
        out: &mut Outbox,
    ) {
        self.rename(queue, old, new, out);
        self.set_holding(new, queue, Some(Holding::Verified));
    }

    /// Has a new lane keep what it salvaged as the pinned values that have those digests, and drop
    /// the rest. A value that counts as lost stays lost, since a caller may have been told.
    pub fn adopt_salvage(&mut self, queue: QueueId, digests: &[Digest], out: &mut Outbox) {
        for (place, &digest) in digests.iter().enumerate() {
            let wanted = self.pinned().find(|(_, value)| {
                value.digest() == Some(digest) && value.holding(queue).is_none() && !value.is_lost()
            });
            let name = ValueId::salvaged(place);
            match wanted.map(|(id, _)| id) {
                Some(id) => {
                    self.rename_verified(queue, name, id, out);
                    // The replay may have less to do.
                    self.needs_replay_plan = true;
                }
                None => out.tell(queue, Task::Drop(name)),
            }
        }
    }

    /// Drops a lane's copy, which is bad or absent.
    pub fn discard(&mut self, id: ValueId, queue: QueueId, out: &mut Outbox) {
        self.set_holding(id, queue, None);
        out.tell(queue, Task::Drop(id));
        self.needs_replay_plan = true;
    }

    /// Forgets what a queue holds, because its worker is gone.
    pub fn forget_queue(&mut self, queue: QueueId) {
        self.values.values_mut().for_each(|value| value.set_holding(queue, None));
        self.needs_replay_plan = true;
    }

    /// Logs a committed launch as the producer of the outputs that the host does not hold, if any.
    pub fn log(&mut self, launch: LoggedLaunch, kernels: &mut Kernels) {
        let (spec, mut dependants) = (&launch.spec, 0);
        for (output, _) in spec.work.outputs() {
            self.update(output, |value| {
                value.uses().producer = (value.host() == HostCopy::Absent).then_some(spec.number);
                dependants += u32::from(value.producer().is_some());
            });
        }
        if dependants > 0 {
            for input in spec.work.inputs() {
                self.update(input.value, |value| value.uses().readers += 1);
            }
            kernels.add_pins(spec.kernels());
            self.log.insert(launch, dependants);
        }
    }

    pub fn logged(&self, number: u64) -> Option<&LoggedLaunch> {
        self.log.get(number)
    }

    pub fn ever_logged(&self) -> u64 {
        self.log.inserted()
    }

    /// Unlinks a value from its producer, which it no longer needs or which cannot be run.
    pub fn cut_lineage(&mut self, id: ValueId) {
        if let Some(number) = self.update(id, |value| value.uses().producer.take()).flatten() {
            self.log.remove_dependant(number);
        }
    }

    pub fn has_obsolete(&self) -> bool {
        self.log.has_obsolete()
    }

    /// Frees up to `most` logged launches that no value needs.
    pub fn free_obsolete(
        &mut self,
        most: usize,
        kernels: &mut Kernels,
        lanes: &LaneTable,
        out: &mut Outbox,
    ) {
        for _ in 0..most {
            let Some(LoggedLaunch { spec, .. }) = self.log.pop_obsolete() else { return };
            for input in spec.work.inputs() {
                self.update(input.value, |value| {
                    value.uses().readers = value.uses().readers.saturating_sub(1)
                });
                self.free_unused(input.value, out);
            }
            kernels.remove_pins(spec.kernels(), lanes, out);
            self.recycle_work(spec.work);
        }
    }

    /// The log's launches, run time and memory. One host copy per live buffer is not counted,
    /// since a checkpoint would only replace it.
    pub fn log_size(&self) -> (usize, Duration, u64) {
        let (launches, cost, bytes) = self.log.size();
        let old_inputs = self.retired_bytes.saturating_sub(self.unsaved_bytes);
        (launches, cost, bytes.saturating_add(old_inputs))
    }

    /// Puts `work` in a recycled allocation, if there is one.
    pub fn share_work(&mut self, work: Work) -> Arc<Work> {
        let Some(mut spare) = self.spare_work.pop() else { return Arc::new(work) };
        *Arc::make_mut(&mut spare) = work;
        spare
    }

    /// Keeps the allocation of a one-step `work` that has no other user.
    pub fn recycle_work(&mut self, work: Arc<Work>) {
        if Arc::strong_count(&work) == 1 && !work.steps.spilled() {
            self.spare_work.push(work);
        }
    }

    /// Notes that some value may have lost its last copy.
    pub fn request_replay_plan(&mut self) {
        self.needs_replay_plan = true;
    }

    pub fn needs_replay_plan(&self) -> bool {
        self.needs_replay_plan
    }

    pub fn note_replay_planned(&mut self) {
        self.needs_replay_plan = false;
    }

    pub fn has_new_proof(&self) -> bool {
        self.has_new_proof
    }

    pub fn note_proofs_seen(&mut self) {
        self.has_new_proof = false;
    }

    /// The failure for whoever asks for a value that the replay cannot rebuild at the moment.
    pub fn replay_stall(&self) -> Option<&Failure> {
        self.replay_stall.as_ref()
    }

    pub fn set_replay_stall(&mut self, why: Option<Failure>) {
        self.replay_stall = why;
    }
}
