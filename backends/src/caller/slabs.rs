//! The caller's GPUs, and the slabs in which its arrays reach their lanes.

use super::device::{CallerDevice, DeviceArray, Origin, SlabMemory};
use crate::lane::{GUARD_LEN, SharedSlab, Slab};
use crate::sync::lock;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use tercet_core::Failure;
use tercet_voter::Digest;

/// The most slabs of one runtime, on all its GPUs. Each holds a descriptor in every process.
const MOST_SLABS: usize = 48;
/// Slabs take at most their GPU's memory divided by this.
const MEMORY_DIVISOR: u64 = 16;

/// One of the calling process's GPUs.
#[derive(Clone)]
pub struct CallerGpu(Arc<dyn CallerDevice>);

impl CallerGpu {
    /// The GPU that holds `array`.
    pub fn of(array: &DeviceArray) -> Result<Self, Failure> {
        cfg_select! {
            feature = "cuda" => crate::cuda::caller::open(array.device).map(Self),
            _ => Err(Failure::unsupported(format!("GPU {} needs the `cuda` feature", array.device))),
        }
    }

    /// The id of its device.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    /// Waits for the work that is queued on the array's stream. The other calls expect it to be done.
    pub fn wait_for(
        &self,
        array: &DeviceArray,
        by: Instant,
        is_interrupted: Option<fn() -> bool>,
    ) -> Result<(), Failure> {
        self.0.wait_for(array, by, is_interrupted)
    }

    /// Fills `array` from the host, and gives the digest of what it then holds.
    pub fn upload(
        &self,
        bytes: &[u8],
        array: &DeviceArray,
        by: Instant,
    ) -> Result<Digest, Failure> {
        if bytes.len() as u64 != array.len {
            return Err(Failure::invalid("the array is not as long as the buffer"));
        }
        // SAFETY: the lengths are equal, and the array's maker vouches for the rest.
        unsafe { self.0.copy_and_hash(array.address, Origin::Host(bytes), array, None, by) }
    }
}

/// The caller's side of a [`Slab`]. It is in use while anything besides its pool holds it.
pub struct CallerSlab {
    slab: Slab,
    memory: Box<dyn SlabMemory>,
    gpu: CallerGpu,
}

impl CallerSlab {
    /// What a lane needs to map it.
    pub fn shared(&self) -> SharedSlab<'_> {
        (self.slab, self.memory.descriptor())
    }

    /// Fills `array` from an outbound slab, and any other slab from `array`. Gives the digest of the
    /// copy.
    pub fn transfer(self: &Arc<Self>, array: &DeviceArray, by: Instant) -> Result<Digest, Failure> {
        let (own, len) = self.memory.span();
        if array.len.saturating_add(GUARD_LEN as u64) > len {
            return Err(Failure::invalid("the array is longer than its slab"));
        }
        let (to, from) =
            if self.slab.is_outbound { (array.address, own) } else { (own, array.address) };
        let held = Some(Arc::clone(self) as _);
        // SAFETY: the slab has room, and the array's maker vouches for the rest.
        unsafe { self.gpu.0.copy_and_hash(to, Origin::Device(from), array, held, by) }
    }

    /// Copies its first bytes to the host. This has no deadline, so no caller's thread may run it.
    pub fn download(&self, to: &mut [u8]) -> Result<(), Failure> {
        self.gpu.0.download(&*self.memory, to)
    }
}

/// One runtime's slabs. They are made on demand, and kept until it closes.
#[derive(Default)]
pub struct SlabPool(Mutex<Vec<Arc<CallerSlab>>>);

impl SlabPool {
    /// A slab that nothing is using, with room for `len` bytes. `None` if a limit forbids another,
    /// or the driver. `memory` is all that the GPU has.
    pub fn take(
        &self,
        gpu: &CallerGpu,
        memory: u64,
        len: u64,
        is_outbound: bool,
    ) -> Option<Arc<CallerSlab>> {
        let needed = len.checked_add(GUARD_LEN as u64)?;
        let mut slabs = lock(&self.0);
        let own = slabs.iter().filter(|it| it.gpu.id() == gpu.id());
        let suits = |it: &&Arc<CallerSlab>| {
            Arc::strong_count(it) == 1
                && it.slab.is_outbound == is_outbound
                && it.slab.len >= needed
        };
        if let Some(free) = own.clone().filter(suits).min_by_key(|it| it.slab.len) {
            return Some(Arc::clone(free));
        }
        // Rounded up by at most a quarter, so that arrays of similar sizes share slabs.
        let wanted = needed.checked_next_multiple_of(1 << needed.ilog2().saturating_sub(2))?;
        let room = (memory / MEMORY_DIVISOR).saturating_sub(own.map(|it| it.slab.len).sum());
        let made =
            (slabs.len() < MOST_SLABS && wanted <= room).then(|| gpu.0.allocate(wanted))??;
        let slab = Slab { id: slabs.len() as u8, len: made.span().1, is_outbound };
        let slab = CallerSlab { slab, memory: made, gpu: gpu.clone() };
        Some(Arc::clone(slabs.push_mut(Arc::new(slab))))
    }

    /// Frees the slabs, as soon as nothing is using them. No lane may be given another after this.
    pub fn clear(&self) {
        drop(std::mem::take(&mut *lock(&self.0)));
    }
}

impl std::fmt::Debug for SlabPool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SlabPool")
    }
}
