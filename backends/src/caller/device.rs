//! An array on one of the caller's GPUs, and what a backend does with it.

use crate::lane::GUARD_LEN;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Instant;
use tercet_core::Failure;
use tercet_voter::Digest;

/// Bytes that the calling process has on a CUDA device.
#[derive(Clone, Copy, Debug)]
pub struct DeviceArray {
    pub(crate) device: i32,
    pub(crate) address: u64,
    pub(crate) len: u64,
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) stream: usize,
}

impl DeviceArray {
    /// How many bytes must follow an array that is written to. They are read, and not changed.
    pub const SLACK: usize = GUARD_LEN;

    /// `len` bytes at `address`, on the GPU that CUDA gives the number `device`. `stream` is the
    /// `CUstream` on which they are made or wanted; 0 is the default stream.
    ///
    /// # Safety
    /// The bytes must stay allocated until the work on the stream that the call leaves is done. If
    /// they are written to, they must be aligned to 16 bytes and be followed by [`Self::SLACK`] more.
    pub unsafe fn new(device: i32, address: u64, len: u64, stream: usize) -> Self {
        Self { device, address, len, stream }
    }

    /// Its size in bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) enum Origin<'a> {
    Device(u64),
    Host(&'a [u8]),
}

pub(crate) trait SlabMemory: Send + Sync {
    /// Its address and its length.
    fn span(&self) -> (u64, u64);
    fn descriptor(&self) -> BorrowedFd<'_>;
}

pub(crate) trait CallerDevice: Send + Sync {
    /// As its [`Offer`](crate::Offer) has it.
    fn id(&self) -> &str;

    fn allocate(&self, len: u64) -> Option<Box<dyn SlabMemory>>;

    /// Waits for the work on the array's stream, until `by` or until it `is_interrupted`.
    fn wait_for(
        &self,
        array: &DeviceArray,
        by: Instant,
        is_interrupted: Option<fn() -> bool>,
    ) -> Result<(), Failure>;

    /// Copies as many bytes as `array` has, on its stream, and gives the digest of the copy. `slab`
    /// is held until that work is done, which after an error may be later.
    ///
    /// # Safety
    /// Both must have that many bytes, and `to` must be as for an array that is written to.
    unsafe fn copy_and_hash(
        &self,
        to: u64,
        from: Origin<'_>,
        array: &DeviceArray,
        slab: Option<Arc<dyn Send + Sync>>,
        by: Instant,
    ) -> Result<Digest, Failure>;

    fn download(&self, slab: &dyn SlabMemory, to: &mut [u8]) -> Result<(), Failure>;
}
