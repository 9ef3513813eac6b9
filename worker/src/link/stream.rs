//! The two rings as one byte stream in each direction, with the protocol for sleeping on them.
//!
//! A side that wants to sleep sets a flag, fences, and looks at the rings once more. A side that
//! has moved a cursor fences, and looks at the flag. With both fences, at least one of them sees
//! the other's store, so no wake-up is lost. A lane sleeps on a futex, and the parent on an
//! eventfd.

use super::ring::{Atomic, Corrupt, Direction, Ring, Shared};
use super::wakeups::Wakeup;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

/// The values of [`Header::lane_asleep`](super::ring::Header::lane_asleep).
const AWAKE: u32 = 0;
const WAITS_FOR_BYTES: u32 = 1;
const WAITS_FOR_ROOM: u32 = 2;

/// The parent hung up, or the link is damaged.
#[derive(Debug)]
pub(crate) struct Disconnected;

impl From<Corrupt> for Disconnected {
    fn from(_: Corrupt) -> Self {
        Self
    }
}

/// The parent's side. No call blocks. Dropping it hangs up.
pub(super) struct ParentStream<S: Shared> {
    shared: S,
    down: Ring<S>,
    up: Ring<S>,
    /// A cursor has moved that the lane may be waiting for.
    owes_wake: bool,
}

impl<S: Shared> ParentStream<S> {
    pub fn new(shared: S) -> Self {
        let [down, up] = [Direction::Down, Direction::Up].map(|it| Ring::new(shared.clone(), it));
        Self { shared, down, up, owes_wake: false }
    }

    pub fn shared(&self) -> &S {
        &self.shared
    }

    /// Writes as much as fits. A sleeping lane sees it after the next [`flush`](Self::flush).
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, Corrupt> {
        self.down.write(bytes).inspect(|&written| self.owes_wake |= written > 0)
    }

    pub fn readable(&self) -> Result<usize, Corrupt> {
        self.up.readable()
    }

    /// Reads as much as is there.
    pub fn read(&mut self, bytes: &mut [u8]) -> Result<usize, Corrupt> {
        // A lane waits for room only if it filled the ring, so a short reply costs no wake-up.
        let may_be_waiting = self.up.readable()? >= S::WELL_FILLED;
        self.up.read(bytes).inspect(|&read| self.owes_wake |= read > 0 && may_be_waiting)
    }

    /// Wakes the lane, if it sleeps and a read or a write has given it something to do.
    pub fn flush(&mut self) {
        if std::mem::take(&mut self.owes_wake) {
            wake_lane_if_asleep(&self.shared);
        }
    }

    /// Whether a read would get anything, or a write of the `unsent` bytes would make progress.
    pub fn has_work(&self, has_unsent: bool) -> bool {
        !self.up.is_empty() || (has_unsent && !self.down.is_full())
    }

    /// Asks the lane for a notification when there is work. The caller may then sleep, if
    /// [`has_work`](Self::has_work) is false after this call.
    pub fn arm(&self, wakeup: Wakeup, has_unsent: bool) {
        let header = self.shared.header();
        header.parent_blocked.store(u32::from(has_unsent), Relaxed);
        header.wakeup.0.store(wakeup as u32, Relaxed);
        S::fence(SeqCst);
        // Reads that each found little can have emptied a ring that the lane last saw full.
        if header.lane_asleep.0.load(Relaxed) == WAITS_FOR_ROOM && self.up.is_empty() {
            wake_lane(&self.shared);
        }
    }
}

impl<S: Shared> Drop for ParentStream<S> {
    fn drop(&mut self) {
        self.shared.header().closed.store(1, Relaxed);
        wake_lane_if_asleep(&self.shared);
    }
}

pub(super) fn wake_lane_if_asleep<S: Shared>(shared: &S) {
    S::fence(SeqCst);
    if shared.header().lane_asleep.0.load(Relaxed) != AWAKE {
        wake_lane(shared);
    }
}

fn wake_lane(shared: &impl Shared) {
    let asleep = &shared.header().lane_asleep.0;
    // A lane that has yet to enter the futex call must find the word changed.
    asleep.store(AWAKE, Relaxed);
    shared.futex_wake(asleep);
}

/// The lane's side. Its calls block with no time limit, since a lane ends with its parent.
pub(super) struct LaneStream<S: Shared> {
    shared: S,
    down: Ring<S>,
    up: Ring<S>,
    wakeups: S::Wakeups,
    /// The lane has a core to itself, so it spins for longer before it sleeps.
    pub own_core: bool,
}

impl<S: Shared> LaneStream<S> {
    pub fn new(shared: S, wakeups: S::Wakeups) -> Self {
        let [down, up] = [Direction::Down, Direction::Up].map(|it| Ring::new(shared.clone(), it));
        Self { shared, down, up, wakeups, own_core: false }
    }

    pub fn shared(&self) -> &S {
        &self.shared
    }

    pub fn read_exact(&mut self, mut bytes: &mut [u8]) -> Result<(), Disconnected> {
        while !bytes.is_empty() {
            self.wait(WAITS_FOR_BYTES, || !self.down.is_empty())?;
            let read = self.down.read(bytes)?;
            bytes = bytes.get_mut(read..).unwrap_or_default();
            S::fence(SeqCst);
            if self.shared.header().parent_blocked.load(Relaxed) != 0 {
                self.wake_parent_if_armed();
            }
        }
        Ok(())
    }

    pub fn write_all(&mut self, mut bytes: &[u8]) -> Result<(), Disconnected> {
        loop {
            bytes = bytes.get(self.up.write(bytes)?..).unwrap_or_default();
            S::fence(SeqCst);
            self.wake_parent_if_armed();
            if bytes.is_empty() {
                return Ok(());
            }
            self.wait(WAITS_FOR_ROOM, || !self.up.is_full())?;
        }
    }

    /// Waits until there are bytes, or `is_wanted`. Whoever makes that true must then wake the lane.
    pub fn wait_for_bytes_or(&self, is_wanted: impl Fn() -> bool) -> Result<(), Disconnected> {
        self.wait(WAITS_FOR_BYTES, || !self.down.is_empty() || is_wanted())
    }

    pub fn wait_for_hang_up(&self) {
        let _ = self.wait(WAITS_FOR_BYTES, || false);
    }

    fn wake_parent_if_armed(&self) {
        let wakeup = &self.shared.header().wakeup.0;
        if wakeup.load(Relaxed) != 0 {
            let is_caller = wakeup.swap(0, Relaxed) == Wakeup::Caller as u32;
            S::notify(&self.wakeups, if is_caller { Wakeup::Caller } else { Wakeup::Supervisor });
        }
    }

    fn wait(&self, reason: u32, is_ready: impl Fn() -> bool) -> Result<(), Disconnected> {
        if is_ready() {
            return Ok(());
        }
        let (header, keep_spinning) = (self.shared.header(), S::spin(self.own_core));
        let (asleep, is_closed) = (&header.lane_asleep.0, || header.closed.load(Acquire) != 0);
        while !is_ready() {
            if is_closed() {
                return Err(Disconnected);
            }
            if !keep_spinning() {
                asleep.store(reason, Relaxed);
                S::fence(SeqCst);
                if !is_ready() && !is_closed() {
                    self.shared.futex_wait(asleep, reason);
                }
                asleep.store(AWAKE, Relaxed);
            }
        }
        Ok(())
    }
}
