//! The values that one queue holds, and the spare buffers that save it from allocating per launch.

use crate::link::{Disconnected, LaneEnd, LaneWaker};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use tercet_backends::{Lane, Memory};
use tercet_core::{Failure, QueueId, ValueId};
use tercet_voter::Digest;

/// A smaller value is not exported for the next worker, since loading it again is quick.
const LEAST_EXPORTED: u64 = 4 << 20;
const MOST_SPARES: usize = 256;
/// Spares may take as much as the stored values, so that each can have a shadow, and this much
/// more.
const SPARE_ALLOWANCE: u64 = 32 << 20;
/// How long a queue that is out of memory waits for the others, which may be busy, to free spares.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub(super) struct StoredValue {
    pub memory: Memory,
    pub len: u64,
    /// Its digest when it was written.
    pub digest: Digest,
}

type Values = BTreeMap<ValueId, StoredValue>;

/// What the lane's other queues can see of one.
#[derive(Debug, Default)]
struct SharedPart {
    /// Only the queue itself changes them.
    values: Mutex<Values>,
    /// Another queue is out of memory.
    must_free_spares: AtomicBool,
    /// Set once the queue serves requests.
    waker: OnceLock<LaneWaker>,
}

#[derive(Debug, Default)]
pub(super) struct ValueCache {
    by_queue: Arc<[SharedPart; QueueId::PER_LANE as usize]>,
    index: u8,
    /// Each with its length, the most recently used last.
    spares: Vec<(Memory, u64)>,
    stored_bytes: u64,
    spare_bytes: u64,
}

fn mark(lane: &mut dyn Lane, memory: Memory, len: u64, holds_value: bool) {
    if len >= LEAST_EXPORTED {
        lane.mark(memory, holds_value);
    }
}

impl ValueCache {
    /// An empty cache for the queue with this index on the same lane.
    pub fn for_queue(&self, index: u8) -> Self {
        Self { by_queue: Arc::clone(&self.by_queue), index, ..Self::default() }
    }

    fn values_of(&self, index: u8) -> Option<MutexGuard<'_, Values>> {
        let values = &self.by_queue.get(usize::from(index))?.values;
        Some(values.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn own_part(&self) -> Option<&SharedPart> {
        self.by_queue.get(usize::from(self.index))
    }

    /// Waits for the queue's next request. Meanwhile it frees its spares if another queue asks.
    pub fn idle(&mut self, lane: &mut dyn Lane, end: &LaneEnd) -> Result<(), Disconnected> {
        while let Some(own) = self.own_part() {
            own.waker.get_or_init(|| end.waker());
            end.wait_for_request_or(|| own.must_free_spares.load(Relaxed))?;
            if !own.must_free_spares.load(Relaxed) {
                break;
            }
            self.trim(lane, 0, 0);
            self.own_part().into_iter().for_each(|it| it.must_free_spares.store(false, Relaxed));
        }
        Ok(())
    }

    /// Has the lane's other queues free their spares. False if it has no others.
    fn ask_others_to_free_spares(&self) -> bool {
        let others = (0..).zip(&*self.by_queue).filter(|&(index, _)| index != self.index);
        let others = others.filter_map(|(_, it)| Some((&it.must_free_spares, it.waker.get()?)));
        for (must_free_spares, waker) in others.clone() {
            must_free_spares.store(true, Relaxed);
            waker.wake();
        }
        let asked = Instant::now();
        while others.clone().any(|(it, _)| it.load(Relaxed)) && asked.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
        others.count() > 0
    }

    pub fn get(&self, value: ValueId) -> Option<StoredValue> {
        self.get_from(self.index, value)
    }

    /// A value of the lane's queue with this index. Its memory is a handle of that queue.
    pub fn get_from(&self, index: u8, value: ValueId) -> Option<StoredValue> {
        self.values_of(index)?.get(&value).copied()
    }

    pub fn put(&mut self, lane: &mut dyn Lane, value: ValueId, stored: StoredValue) {
        self.stored_bytes += stored.len;
        let old = self.values_of(self.index).and_then(|mut own| own.insert(value, stored));
        if let Some(old) = old {
            self.stored_bytes -= old.len;
            self.give_back(lane, old.memory, old.len);
        }
        mark(lane, stored.memory, stored.len, true);
    }

    /// Removes a value. The caller must give its memory back.
    pub fn take(&mut self, value: ValueId) -> Option<StoredValue> {
        let removed = self.values_of(self.index)?.remove(&value);
        removed.inspect(|stored| self.stored_bytes -= stored.len)
    }

    pub fn rename(&mut self, lane: &mut dyn Lane, old: ValueId, new: ValueId) {
        if let Some(stored) = self.take(old) {
            self.put(lane, new, stored);
        }
    }

    pub fn discard(&mut self, lane: &mut dyn Lane, value: ValueId) {
        if let Some(stored) = self.take(value) {
            self.give_back(lane, stored.memory, stored.len);
        }
    }

    /// A spare or new buffer, which the caller must store as a value or give back.
    pub fn borrow(&mut self, lane: &mut dyn Lane, len: u64) -> Result<Memory, Failure> {
        if let Some(at) = self.spares.iter().rposition(|&(_, spare)| spare == len) {
            self.spare_bytes -= len;
            return Ok(self.spares.remove(at).0);
        }
        let mut made = lane.allocate(len);
        if made.as_ref().is_err_and(Failure::is_out_of_memory) && !self.spares.is_empty() {
            self.trim(lane, 0, 0);
            made = lane.allocate(len);
        }
        if made.as_ref().is_err_and(Failure::is_out_of_memory) && self.ask_others_to_free_spares() {
            made = lane.allocate(len);
        }
        made
    }

    pub fn give_back(&mut self, lane: &mut dyn Lane, memory: Memory, len: u64) {
        mark(lane, memory, len, false);
        self.spares.push((memory, len));
        self.spare_bytes += len;
        self.trim(lane, MOST_SPARES, self.stored_bytes + SPARE_ALLOWANCE);
    }

    /// Frees the oldest spares until at most `count` of them and `bytes` are left.
    fn trim(&mut self, lane: &mut dyn Lane, count: usize, bytes: u64) {
        while self.spares.len() > count || self.spare_bytes > bytes {
            let (memory, len) = self.spares.remove(0);
            self.spare_bytes -= len;
            lane.free(memory);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::{Link, Region, Wakeups};
    use crate::serve::file_lane::Files;

    #[test]
    fn a_queue_that_is_out_of_memory_gets_the_spares_of_an_idle_one() {
        let (region, _) = Region::create(1, false).unwrap();
        let (link, end) =
            (Link::all(&region, None), LaneEnd::all(&region, &Arc::new(Wakeups::new().unwrap())));
        let (mut cache, mut lane) = (ValueCache::default(), Files::default());
        let (mut other_cache, mut other_lane) = (cache.for_queue(1), lane.sibling());
        let spare = other_cache.borrow(&mut other_lane, 600).unwrap();
        other_cache.give_back(&mut other_lane, spare, 600);
        assert!(cache.borrow(&mut lane, 700).is_err());

        let other = std::thread::spawn(move || other_cache.idle(&mut other_lane, &end[0]));
        // Each try waits only a little, and the thread may be slow to start.
        let began = Instant::now();
        while cache.borrow(&mut lane, 700).is_err() {
            assert!(began.elapsed() < Duration::from_secs(60));
        }
        drop(link);
        assert!(other.join().unwrap().is_err());
    }
}
