//! How the parent's threads sleep until a lane has something for them.

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// Which of the parent's threads is to be woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wakeup {
    /// A caller that is waiting for its own result.
    Caller = 1,
    /// The thread that works in the background.
    Supervisor = 2,
}

/// One eventfd for each [`Wakeup`]. All of a runtime's workers share them.
#[derive(Debug)]
pub struct Wakeups(pub(crate) [OwnedFd; 2]);

impl Wakeups {
    /// With no notification pending.
    pub fn new() -> io::Result<Self> {
        let wakeup = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Self([wakeup()?, wakeup()?]))
    }

    /// The descriptor that is readable while a notification is pending.
    pub fn fd(&self, wakeup: Wakeup) -> BorrowedFd<'_> {
        let [caller, supervisor] = &self.0;
        if wakeup == Wakeup::Caller { caller.as_fd() } else { supervisor.as_fd() }
    }

    /// Ends that thread's current wait, or else its next one.
    pub fn notify(&self, wakeup: Wakeup) {
        // The write can fail only if a notification is pending already.
        let _ = rustix::io::write(self.fd(wakeup), &1u64.to_ne_bytes());
    }

    /// Sleeps until there is a notification, a signal arrives or `limit` has passed.
    pub fn wait(&self, wakeup: Wakeup, limit: Duration) {
        self.wait_or(wakeup, None, limit);
    }

    /// As [`wait`](Self::wait), but also ends when `other` is readable.
    pub(crate) fn wait_or(&self, wakeup: Wakeup, other: Option<BorrowedFd<'_>>, limit: Duration) {
        let own = self.fd(wakeup);
        let mut fds =
            [own, other.unwrap_or(own)].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let limit = Timespec::try_from(limit).unwrap_or_default();
        if poll(&mut fds, Some(&limit)).is_ok_and(|ready| ready > 0) {
            let _ = rustix::io::read(own, &mut [0; 8]);
        }
    }
}
