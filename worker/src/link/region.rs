//! The shared memory of a worker's links. Only integers and bytes live in it.
//!
//! Each link has a header page and two rings in one file, and a staging area in a second.

use super::ring::{CacheAligned, Direction, Header, Shared, impl_atomic};
use super::spinner::Spinner;
use super::wakeups::{Wakeup, Wakeups};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fstat, ftruncate, memfd_create};
use rustix::process::{Resource, getrlimit};
use rustix::thread::futex;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use tercet_backends::HostLimit;

const HEADER_PAGE_LEN: usize = 4096;
const LINK_LEN: usize = HEADER_PAGE_LEN + 2 * LinkMemory::RING_LEN;

pub(super) const STAGING_SLOTS: usize = 8;
pub(super) const STAGING_SLOT_LEN: usize = 2 << 20;
pub(super) const STAGING_LEN: usize = STAGING_SLOTS * STAGING_SLOT_LEN;

#[repr(C)]
struct HeaderPage {
    header: Header<AtomicU32, AtomicU64>,
    staging_turns: [CacheAligned<AtomicU32>; STAGING_SLOTS],
}

const _: () = assert!(size_of::<HeaderPage>() <= HEADER_PAGE_LEN);

/// The memory of all the links of one worker.
#[derive(Debug)]
pub(crate) struct Region {
    links: MmapRaw,
    /// Empty if there are none. Their pages are allocated on first use.
    staging_areas: MmapRaw,
}

fn shared_file(name: &str, len: usize) -> io::Result<OwnedFd> {
    let fd = memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    // Going past this limit would raise a signal.
    if getrlimit(Resource::Fsize).current.is_some_and(|most| len as u64 > most) {
        let why = format!("it needs a file of {len} bytes in memory");
        return Err(io::Error::other(HostLimit::FILE_SIZE.failure(why)));
    }
    ftruncate(&fd, len as u64)?;
    // A worker that could shrink it would kill the parent with SIGBUS.
    fcntl_add_seals(&fd, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(fd)
}

impl Region {
    /// A zeroed region, with the descriptors by which a worker can map it. It has staging areas
    /// if they are wanted and the host allows them.
    pub fn create(lanes: usize, staging_areas: bool) -> io::Result<(Arc<Self>, [OwnedFd; 2])> {
        let links = shared_file("tercet-link", lanes.saturating_mul(LINK_LEN))?;
        let staging_areas = shared_file(
            "tercet-staging",
            lanes.saturating_mul(STAGING_LEN * usize::from(staging_areas)),
        );
        let files = [links, staging_areas.or_else(|_| shared_file("tercet-staging", 0))?];
        Ok((Self::open(&files)?, files))
    }

    /// Maps the descriptors that [`create`](Self::create) gave.
    pub fn open([links, staging_areas]: &[OwnedFd; 2]) -> io::Result<Arc<Self>> {
        let map = |fd| {
            let len = usize::try_from(fstat(fd)?.st_size).map_err(io::Error::other)?;
            memmap2::MmapOptions::new().len(len).map_raw(fd)
        };
        Ok(Arc::new(Self { links: map(links)?, staging_areas: map(staging_areas)? }))
    }

    /// Each lane's part.
    pub(super) fn links(self: &Arc<Self>) -> impl Iterator<Item = LinkMemory> {
        (0..self.links.len() / LINK_LEN).map(|lane| LinkMemory { region: Arc::clone(self), lane })
    }
}

/// The offsets that are in use in `len` bytes of links, of which `word_at` reads one word: those of
/// the cursors and flags, and those of the messages on their way.
#[cfg(feature = "inject")]
pub fn live_link_bytes(len: u64, word_at: impl Fn(u64) -> u64) -> [Vec<u64>; 2] {
    let (field_len, ring_len) =
        (size_of::<CacheAligned<u64>>() as u64, LinkMemory::RING_LEN as u64);
    let (mut header, mut messages) = (Vec::new(), Vec::new());
    for link in (0..len).step_by(LINK_LEN).filter(|&link| word_at(link) > 0) {
        let fields = (0..size_of::<Header<u32, u64>>() as u64).step_by(field_len as usize);
        header.extend(fields.flat_map(|field| link + field..link + field + 8));
        // The header begins with each ring's two cursors.
        for ring in 0..2 {
            let [written, read] = [0, 1].map(|at| word_at(link + (2 * ring + at) * field_len));
            let start = link + HEADER_PAGE_LEN as u64 + ring * ring_len;
            messages
                .extend((read..written).take(ring_len as usize).map(|at| start + at % ring_len));
        }
    }
    [header, messages]
}

/// One link's part of a region.
#[derive(Clone, Debug)]
pub(crate) struct LinkMemory {
    region: Arc<Region>,
    lane: usize,
}

impl LinkMemory {
    /// Whether the parent has hung up.
    pub fn is_closed(&self) -> bool {
        self.header().closed.load(Ordering::Acquire) != 0
    }

    /// The start of the staging area, if the link has one.
    pub(super) fn staging(&self) -> Option<*mut u8> {
        let (staging_areas, offset) = (&self.region.staging_areas, self.lane * STAGING_LEN);
        (offset + STAGING_LEN <= staging_areas.len())
            .then(|| staging_areas.as_mut_ptr().wrapping_add(offset))
    }

    /// For each slot of the staging area, a futex that says whose turn it is.
    pub(super) fn staging_turns(&self) -> &[CacheAligned<AtomicU32>; STAGING_SLOTS] {
        &self.page().staging_turns
    }

    fn page(&self) -> &HeaderPage {
        // SAFETY: the start is page-aligned, and `LINK_LEN` bytes from it stay mapped while
        // `region` lives. The page holds only atomics, for which any bits are valid and sharing is
        // allowed.
        unsafe { &*self.start().cast() }
    }

    fn start(&self) -> *mut u8 {
        self.region.links.as_mut_ptr().wrapping_add(self.lane * LINK_LEN)
    }

    /// Up to `len` bytes of a ring from `position` on: the part before its end, and the rest.
    fn spans(&self, direction: Direction, position: u64, len: usize) -> [(*mut u8, usize); 2] {
        let offset = HEADER_PAGE_LEN + Self::RING_LEN * usize::from(direction == Direction::Up);
        let (ring, at) = (self.start().wrapping_add(offset), position as usize % Self::RING_LEN);
        let first = len.min(Self::RING_LEN - at);
        [(ring.wrapping_add(at), first), (ring, (len - first).min(at))]
    }
}

impl_atomic!(AtomicU32: u32, AtomicU64: u64);

impl Shared for LinkMemory {
    type U32 = AtomicU32;
    type U64 = AtomicU64;
    type Wakeups = Arc<Wakeups>;
    const RING_LEN: usize = 1 << 20;
    const WELL_FILLED: usize = Self::RING_LEN / 4;

    #[inline]
    fn header(&self) -> &Header<AtomicU32, AtomicU64> {
        &self.page().header
    }

    #[inline]
    fn copy_in(&self, direction: Direction, position: u64, bytes: &[u8]) {
        let mut from = bytes.as_ptr();
        for (to, len) in self.spans(direction, position, bytes.len()) {
            // SAFETY: each span lies inside the ring, and together they are no longer than `bytes`.
            // No reference to shared bytes is made.
            unsafe { to.copy_from_nonoverlapping(from, len) };
            from = from.wrapping_add(len);
        }
    }

    #[inline]
    fn copy_out(&self, direction: Direction, position: u64, bytes: &mut [u8]) {
        let mut to = bytes.as_mut_ptr();
        for (from, len) in self.spans(direction, position, bytes.len()) {
            // SAFETY: as in `copy_in`. A peer that writes here meanwhile can change which bytes
            // arrive, and the private copy is what gets decoded or hashed.
            unsafe { to.copy_from_nonoverlapping(from, len) };
            to = to.wrapping_add(len);
        }
    }

    #[inline]
    fn fence(order: Ordering) {
        std::sync::atomic::fence(order);
    }

    fn spin(own_core: bool) -> impl Fn() -> bool {
        let spinner = Spinner::new(own_core);
        move || spinner.pause()
    }

    fn futex_wait(&self, word: &AtomicU32, expected: u32) {
        let _ = futex::wait(word, futex::Flags::empty(), expected, None);
    }

    fn futex_wake(&self, word: &AtomicU32) {
        let _ = futex::wake(word, futex::Flags::empty(), 1);
    }

    fn notify(wakeups: &Arc<Wakeups>, wakeup: Wakeup) {
        wakeups.notify(wakeup);
    }
}
