//! The host's copies of values.

use super::order::{Order, Orders};
use crate::memory::{Bytes, CopyPool, Hashed, HostBytes};
use std::sync::Arc;
use tercet_backends::CallerSlab;
use tercet_core::{Table, ValueId, Version};

/// A copy from a lane is kept only if it has its value's digest, and any copy is dropped as soon as
/// it is found to lack it.
pub(super) struct HostCopies {
    copies: Table<ValueId, Arc<HostBytes>>,
    /// Those that still lie on the device from which they were written, with their lengths.
    on_device: Table<ValueId, (Arc<CallerSlab>, u64)>,
    pool: Arc<CopyPool>,
    orders: Orders,
}

impl HostCopies {
    pub fn new(pool: Arc<CopyPool>, orders: Orders) -> Self {
        Self { copies: Table::default(), on_device: Table::default(), pool, orders }
    }

    pub fn pool(&self) -> &CopyPool {
        &self.pool
    }

    /// Takes the copy that a caller's write made, and from which the value has its digest.
    pub fn add_written(&mut self, value: ValueId, bytes: Arc<HostBytes>) {
        self.copies.insert(value, bytes);
    }

    /// The same for a write from a device.
    pub fn add_on_device(&mut self, value: ValueId, slab: Arc<CallerSlab>, len: u64) {
        self.on_device.insert(value, (slab, len));
    }

    pub fn on_device(&self, value: ValueId) -> Option<(Arc<CallerSlab>, u64)> {
        self.on_device.get(&value).cloned()
    }

    /// Takes a copy that has just come from a lane. False if it is damaged.
    pub fn add_fetched(&mut self, version: Version, copy: Option<Hashed>) -> bool {
        let Some((bytes, found)) = copy else { return false };
        let is_intact = found == version.digest;
        let surplus =
            if is_intact { self.copies.insert(version.value, bytes) } else { Some(bytes) };
        self.recycle(surplus);
        is_intact
    }

    /// Acts on a new digest of a copy that has lain on the host, or has come there from its slab.
    /// False if it is damaged or gone.
    pub fn confirm(&mut self, version: Version, copy: Option<Hashed>) -> bool {
        if self.on_device.remove(&version.value).is_some() {
            return self.add_fetched(version, copy);
        }
        let Some((bytes, found)) = copy else { return false };
        // A fetch may have brought a new copy meanwhile.
        let is_held = self.copies.get(&version.value).is_some_and(|it| Arc::ptr_eq(it, &bytes));
        drop(bytes);
        if found != version.digest && is_held {
            self.remove(version.value);
        }
        found == version.digest
    }

    pub fn get(&self, value: ValueId) -> Option<Arc<HostBytes>> {
        self.copies.get(&value).cloned()
    }

    /// For a caller. The scheduler names only versions that it has just had verified.
    pub fn bytes(&self, version: Version) -> Option<Bytes> {
        Some(Bytes::new(self.get(version.value)?, version.digest))
    }

    pub fn remove(&mut self, value: ValueId) {
        self.on_device.remove(&value);
        let copy = self.copies.remove(&value);
        self.recycle(copy);
    }

    /// Gives up every copy, for the caller to drop off the lock.
    pub fn take_all(&mut self) -> impl Sized + use<> {
        (std::mem::take(&mut self.copies), std::mem::take(&mut self.on_device))
    }

    fn recycle(&self, copy: Option<Arc<HostBytes>>) {
        if let Some(surplus) = copy.and_then(|copy| self.pool.keep(copy)) {
            self.orders.send(Order::Discard(surplus));
        }
    }
}
