//! The shared memory itself. Only integers and bytes live in it, and neither side trusts the
//! other's cursor: a worker runs foreign code, which may scribble anywhere.

use super::staging::{BERTHS, STAGING_LEN};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fstat, ftruncate, memfd_create};
use rustix::process::{Resource, getrlimit};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

const HEADER_LEN: usize = 4096;
const RING_LEN: usize = 1 << 20;
const LANE_LEN: usize = HEADER_LEN + 2 * RING_LEN;

/// Keeps what the two sides write on separate cache lines.
#[repr(C, align(128))]
pub(super) struct Apart<T>(pub T);

#[repr(C)]
struct Cursors {
    written: Apart<AtomicU64>,
    read: Apart<AtomicU64>,
}

#[repr(C)]
pub(super) struct Header {
    down: Cursors,
    up: Cursors,
    /// A futex: 1 while the lane sleeps.
    pub lane_asleep: Apart<AtomicU32>,
    /// The bell to ring after the next message, or 0.
    pub wakeup: Apart<AtomicU32>,
    /// 1 while the parent has more to send than fits.
    pub parent_blocked: AtomicU32,
    /// 1 once the parent has hung up.
    pub closed: AtomicU32,
    /// Futexes that say whose turn it is at each berth of the dock.
    pub berths: [Apart<AtomicU32>; BERTHS],
}

const _: () = assert!(size_of::<Header>() <= HEADER_LEN);

/// The memory of all the links of one worker.
#[derive(Debug)]
pub(crate) struct Region {
    links: MmapRaw,
    /// Empty if there are none. Their pages are made only when they are first used.
    staging_areas: MmapRaw,
}

fn shared_file(name: &str, len: usize) -> io::Result<OwnedFd> {
    let fd = memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    // Going past this limit would raise a signal.
    if getrlimit(Resource::Fsize).current.is_some_and(|most| len as u64 > most) {
        let why = format!("it needs a file of {len} bytes in memory");
        return Err(io::Error::other(crate::HostLimit::FILE_SIZE.failure(why)));
    }
    ftruncate(&fd, len as u64)?;
    // A worker that could shrink it would kill the parent with SIGBUS.
    fcntl_add_seals(&fd, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(fd)
}

impl Region {
    /// A zeroed region, with the descriptors by which a worker can map it. It has docks if they
    /// are wanted and can be had.
    pub fn create(lanes: usize, staging_areas: bool) -> io::Result<(Arc<Self>, [OwnedFd; 2])> {
        let links = shared_file("tercet-link", lanes.saturating_mul(LANE_LEN))?;
        let staging_areas = shared_file(
            "tercet-dock",
            lanes.saturating_mul(STAGING_LEN * usize::from(staging_areas)),
        );
        let files = [links, staging_areas.or_else(|_| shared_file("tercet-dock", 0))?];
        Ok((Self::open(&files)?, files))
    }

    pub fn open([links, staging_areas]: &[OwnedFd; 2]) -> io::Result<Arc<Self>> {
        let map = |fd| {
            let len = usize::try_from(fstat(fd)?.st_size).map_err(io::Error::other)?;
            memmap2::MmapOptions::new().len(len).map_raw(fd)
        };
        Ok(Arc::new(Self { links: map(links)?, staging_areas: map(staging_areas)? }))
    }

    /// One view for each lane.
    pub(super) fn views(self: &Arc<Self>) -> impl Iterator<Item = View> {
        (0..self.links.len() / LANE_LEN).map(|lane| View { region: Arc::clone(self), lane })
    }
}

/// One lane's part of a region.
#[derive(Clone, Debug)]
pub(super) struct View {
    region: Arc<Region>,
    lane: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    /// From the parent to the lane.
    Down,
    Up,
}

impl View {
    pub fn is_closed(&self) -> bool {
        self.header().closed.load(Acquire) != 0
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the start is page-aligned, and `LANE_LEN` bytes from it stay mapped while `region`
        // lives. A header holds only atomics, for which any bits are valid and sharing is allowed.
        unsafe { &*self.start().cast() }
    }

    fn start(&self) -> *mut u8 {
        self.region.links.as_mut_ptr().wrapping_add(self.lane * LANE_LEN)
    }

    /// The start of the lane's dock, if it has one.
    pub fn staging(&self) -> Option<*mut u8> {
        let (staging_areas, offset) = (&self.region.staging_areas, self.lane * STAGING_LEN);
        (offset + STAGING_LEN <= staging_areas.len())
            .then(|| staging_areas.as_mut_ptr().wrapping_add(offset))
    }
}

/// The peer's cursor is where no honest peer could have put it.
#[derive(Debug)]
pub(super) struct Corrupt;

/// One end of one ring.
#[derive(Debug)]
pub(super) struct Ring {
    view: View,
    direction: Direction,
    /// This end's own count of bytes, kept where the peer cannot reach it.
    position: u64,
    /// The writer's last sight of the reader's cursor, which spares it a cache miss per message.
    known_read: u64,
}

impl Ring {
    pub fn new(view: View, direction: Direction) -> Self {
        Self { view, direction, position: 0, known_read: 0 }
    }

    fn cursors(&self) -> &Cursors {
        let header = self.view.header();
        if self.direction == Direction::Down { &header.down } else { &header.up }
    }

    /// The ring's next `len` bytes, at most a ring's worth, as up to two runs.
    fn runs(&self, len: usize) -> [(*mut u8, usize); 2] {
        let offset = HEADER_LEN + RING_LEN * usize::from(self.direction == Direction::Up);
        let (base, at) =
            (self.view.start().wrapping_add(offset), self.position as usize % RING_LEN);
        let first = len.min(RING_LEN - at);
        [(base.wrapping_add(at), first), (base, len - first)]
    }

    pub fn readable(&self) -> Result<usize, Corrupt> {
        let filled = self.cursors().written.0.load(Acquire).wrapping_sub(self.position);
        (filled <= RING_LEN as u64).then_some(filled as usize).ok_or(Corrupt)
    }

    pub fn writable(&self) -> Result<usize, Corrupt> {
        let filled = self.position.wrapping_sub(self.cursors().read.0.load(Acquire));
        (RING_LEN as u64).checked_sub(filled).map(|room| room as usize).ok_or(Corrupt)
    }

    /// Writes as much as fits, and says how much that was.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, Corrupt> {
        let mut room = RING_LEN - (self.position - self.known_read) as usize;
        if room < bytes.len() {
            room = self.writable()?;
            self.known_read = self.position - (RING_LEN - room).min(self.position as usize) as u64;
        }
        let len = bytes.len().min(room);
        let mut from = bytes.as_ptr();
        for (run, run_len) in self.runs(len) {
            // SAFETY: `len` is at most a ring's length, so the run lies inside the mapping, and the
            // runs together are no longer than `bytes`. No reference to shared bytes is made.
            unsafe { run.copy_from_nonoverlapping(from, run_len) };
            from = from.wrapping_add(run_len);
        }
        self.position += len as u64;
        self.cursors().written.0.store(self.position, Release);
        Ok(len)
    }

    /// Copies out as much as is there, and says how much that was.
    pub fn read(&mut self, bytes: &mut [u8]) -> Result<usize, Corrupt> {
        let len = bytes.len().min(self.readable()?);
        if len == 0 {
            return Ok(0);
        }
        let mut to = bytes.as_mut_ptr();
        for (run, run_len) in self.runs(len) {
            // SAFETY: as in `write`. A peer that writes here meanwhile can change which bytes
            // arrive, and the private copy is what gets decoded or hashed.
            unsafe { to.copy_from_nonoverlapping(run, run_len) };
            to = to.wrapping_add(run_len);
        }
        self.position += len as u64;
        self.cursors().read.0.store(self.position, Release);
        Ok(len)
    }
}
