//! Where the buffers of a lane's queues lie, so that one queue can copy from another that is busy.

use super::arguments::Memory;
use super::traits::no_sharing;
use crate::sync::lock;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, RwLock};
use tercet_core::{Failure, QueueId};

struct Listing<Place> {
    places: Mutex<BTreeMap<Memory, Place>>,
    /// Read-locked during a copy, and write-locked to wait for the copies under way.
    copying: RwLock<()>,
}

impl<Place> Listing<Place> {
    fn places(&self) -> MutexGuard<'_, BTreeMap<Memory, Place>> {
        lock(&self.places)
    }
}

/// One queue's access to its lane's directory. A queue removes a buffer, and then calls
/// [`await_copies`](Self::await_copies), before it unmaps that buffer's memory.
#[derive(Clone)]
pub(crate) struct Directory<Place> {
    listings: Arc<[Listing<Place>; QueueId::PER_LANE as usize]>,
    own: u8,
}

impl<Place> Default for Directory<Place> {
    fn default() -> Self {
        let listing = |_| Listing { places: Mutex::default(), copying: RwLock::default() };
        Self { listings: Arc::new(std::array::from_fn(listing)), own: 0 }
    }
}

impl<Place: Copy> Directory<Place> {
    /// The same directory, for the queue with this index.
    pub fn for_queue(&self, index: u8) -> Self {
        Self { listings: Arc::clone(&self.listings), own: index }
    }

    fn own(&self) -> Option<&Listing<Place>> {
        self.listings.get(usize::from(self.own))
    }

    pub fn insert(&self, memory: Memory, place: Place) {
        self.own().map(|own| own.places().insert(memory, place));
    }

    pub fn remove(&self, memory: Memory) {
        self.own().map(|own| own.places().remove(&memory));
    }

    pub fn await_copies(&self) {
        drop(self.own().map(|own| own.copying.write()));
    }

    /// Calls `copy` with the place of a buffer of another queue, which stays mapped meanwhile.
    pub fn copy_from(
        &self,
        index: u8,
        memory: Memory,
        copy: impl FnOnce(Place) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let other = self.listings.get(usize::from(index)).filter(|_| index != self.own);
        let other = other.ok_or_else(no_sharing)?;
        let _copying = other.copying.read();
        let place = other.places().get(&memory).copied();
        copy(place.ok_or_else(no_sharing)?)
    }
}
