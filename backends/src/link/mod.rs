//! The connection between the parent and one lane: two byte rings in shared memory, and a
//! [`StagingArea`] for large values.
//!
//! A launch crosses it with no system call while both sides are awake. Each side sleeps only after
//! saying so, and the other then wakes it: a futex for the lane, a [`Wakeups`] eventfd for the parent.

mod lane_end;
mod parent_end;
mod ring;
mod spinner;
mod staging;

pub(crate) use lane_end::{Closed, LaneEnd};
pub use parent_end::{Incoming, Link, SharedBytes};
pub(crate) use ring::Region;
pub use spinner::Spinner;
pub use staging::{GivenUp, StagingArea};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// The most bytes of a buffer that move through a ring in one piece.
pub const PIECE: usize = 256 << 10;

/// A frame from a lane starts with its length. This bit marks a piece of a buffer, not a message.
const PIECE_FLAG: u32 = 1 << 31;

/// The longest message. Only a kernel's image comes near it.
const LONGEST_MESSAGE: usize = 256 << 20;

/// The offset and size of each piece of a buffer.
pub(crate) fn pieces(len: u64, piece: usize) -> impl Iterator<Item = (u64, usize)> {
    (0..len).step_by(piece).map(move |offset| (offset, (len - offset).min(piece as u64) as usize))
}

/// A message behind its length, in the space of `frame`. `None` if it is too long.
fn encode(message: &impl serde::Serialize, mut frame: Vec<u8>) -> Option<Vec<u8>> {
    frame.clear();
    frame.extend([0; 4]);
    let mut frame = postcard::to_extend(message, frame).ok()?;
    let (length, body) =
        frame.split_first_chunk_mut().filter(|(_, body)| body.len() <= LONGEST_MESSAGE)?;
    *length = (body.len() as u32).to_le_bytes();
    Some(frame)
}

/// Who in the parent is to be woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wakeup {
    /// A caller that is waiting for its own result.
    Caller = 1,
    /// The thread that works in the background.
    Supervisor = 2,
}

/// The two eventfds that all of a runtime's workers share.
#[derive(Debug)]
pub struct Wakeups(pub(crate) [OwnedFd; 2]);

impl Wakeups {
    /// Two bells that have not rung.
    pub fn new() -> io::Result<Self> {
        let wakeup = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Self([wakeup()?, wakeup()?]))
    }

    /// The descriptor that is readable while the bell is ringing.
    pub fn fd(&self, wakeup: Wakeup) -> BorrowedFd<'_> {
        let [caller, supervisor] = &self.0;
        if wakeup == Wakeup::Caller { caller.as_fd() } else { supervisor.as_fd() }
    }

    /// Rings a bell. This can fail only if it is already ringing.
    pub fn ring(&self, wakeup: Wakeup) {
        let _ = rustix::io::write(self.fd(wakeup), &1u64.to_ne_bytes());
    }

    /// Sleeps until the bell rings, a signal arrives or `limit` has passed.
    pub fn wait(&self, wakeup: Wakeup, limit: Duration) {
        let mut fds = [PollFd::from_borrowed_fd(self.fd(wakeup), PollFlags::IN)];
        let limit = Timespec::try_from(limit).unwrap_or_default();
        if poll(&mut fds, Some(&limit)).is_ok_and(|ready| ready > 0) {
            let _ = rustix::io::read(self.fd(wakeup), &mut [0; 8]);
        }
    }
}

/// Has a lane write `bytes`, `step` at a time, and the parent receive them.
#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8], step: usize) -> Option<()> {
    let (region, _) = Region::create(1, false).ok()?;
    let mut lane = ring::Ring::new(region.views().next()?, ring::Direction::Up);
    let mut link = Link::all(&region).pop()?;
    for bytes in bytes.chunks(step) {
        lane.write(bytes).ok()?;
        while link.receive(&mut [0; 256]).ok()?.is_some() {}
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::ring::{Direction, Ring};
    use super::*;

    /// What the parent makes of these bytes from a lane.
    fn heard(bytes: &[u8]) -> Result<bool, String> {
        let (region, _) = Region::create(1, false).unwrap();
        let mut link = Link::all(&region).remove(0);
        Ring::new(region.views().next().unwrap(), Direction::Up).write(bytes).unwrap();
        link.receive(&mut [0; 8]).map(|heard| heard.is_some()).map_err(|failure| failure.message)
    }

    #[test]
    fn nonsense_from_a_lane_is_refused() {
        let piece = |len: u32| [&(len | PIECE_FLAG).to_le_bytes()[..], &[7; 16]].concat();
        assert_eq!((heard(&piece(8)), heard(&[9, 0])), (Ok(true), Ok(false)));
        for (bytes, says) in [
            (vec![0; 4], "impossible length"),
            (u32::MAX.to_le_bytes().to_vec(), "impossible length"),
            (vec![1, 0, 0, 0, 200], "unreadable"),
            (piece(9), "nobody asked for"),
        ] {
            assert!(heard(&bytes).unwrap_err().contains(says), "{bytes:?}");
        }
    }

    #[test]
    fn a_cursor_that_no_honest_lane_could_set_is_refused() {
        let (region, [fd, _]) = Region::create(1, false).unwrap();
        let mut link = Link::all(&region).remove(0);
        rustix::io::pwrite(&fd, &[0x55; 512], 0).unwrap();
        assert!(link.is_stirring());
        assert!(link.receive(&mut []).unwrap_err().message.contains("damaged cursor"));
    }
}
