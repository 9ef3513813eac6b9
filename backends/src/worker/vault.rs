//! Device memory that outlives its worker.
//!
//! A worker keeps the descriptors of its largest buffers in flight, in one message on a socket whose
//! receiving end the parent holds too. The parent never reads that message: it hands the socket to
//! the next worker, or closes it, and then the memory is freed.

use super::descriptors;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tercet_core::MOST_SALVAGED;

/// A lane's place in its worker, and a buffer's length.
type Label = [u64; 2];

/// The parent's hold on the memory that a worker leaves. Dropping it may free that memory, and so
/// wait for a driver.
#[derive(Debug)]
pub struct Vault(pub(super) OwnedFd);

impl Vault {
    /// An empty one, and the end through which a worker fills it.
    pub(super) fn new() -> io::Result<(Self, OwnedFd)> {
        let (inlet, outlet) = UnixDatagram::pair()?;
        Ok((Self(outlet.into()), inlet.into()))
    }

    /// Frees the memory, even if a process that was forked from this one holds the vault too.
    pub fn clear(self) {
        self.contents();
    }

    /// Takes out everything. A worker that ended while it changed the contents left two versions.
    fn contents(&self) -> Vec<(Label, OwnedFd)> {
        let mut labels = [Label::default(); descriptors::MOST];
        let next = || descriptors::receive(&self.0, bytemuck::cast_slice_mut(&mut labels)).ok();
        let latest = std::iter::from_fn(next).take(2).last();
        labels.into_iter().zip(latest.unwrap_or_default()).collect()
    }
}

/// What a worker's lanes have put in its vault, and what its predecessor left them.
#[derive(Debug)]
struct Deposits {
    vault: Vault,
    inlet: OwnedFd,
    entries: Vec<(Label, u64, OwnedFd)>,
    is_posted: bool,
    /// The socket on which the parent sends the predecessor's vault, before any request.
    lifeline: OwnedFd,
    inherited: Vec<(Label, OwnedFd)>,
}

impl Deposits {
    /// Replaces the vault's contents. If that is refused, the next worker finds nothing and loads.
    fn post(&mut self) {
        let labels: Vec<_> = self.entries.iter().map(|(label, ..)| *label).collect();
        let all: Vec<_> = self.entries.iter().map(|(.., descriptor)| descriptor.as_fd()).collect();
        let posted = descriptors::send(&self.inlet, bytemuck::cast_slice(&labels), &all).is_ok();
        if std::mem::replace(&mut self.is_posted, posted) {
            let _ = descriptors::receive(&self.vault.0, &mut []);
        }
    }
}

/// One lane's access to its worker's vault.
#[derive(Clone, Debug)]
pub(crate) struct Locker {
    deposits: Arc<Mutex<Deposits>>,
    lane: u64,
}

impl Locker {
    /// One for each lane, in their order.
    pub fn all(vault: Vault, inlet: OwnedFd, lifeline: OwnedFd) -> impl Iterator<Item = Self> {
        let (entries, inherited, is_posted) = Default::default();
        let deposits = Deposits { vault, inlet, entries, is_posted, lifeline, inherited };
        let deposits = Arc::new(Mutex::new(deposits));
        (0..).map(move |lane| Self { deposits: Arc::clone(&deposits), lane })
    }

    fn open(&self) -> MutexGuard<'_, Deposits> {
        self.deposits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps a buffer for the next worker, if it is among the lane's largest. `key` names it.
    pub fn deposit(&self, key: u64, len: u64, descriptor: OwnedFd) {
        let mut deposits = self.open();
        deposits.entries.push(([self.lane, len], key, descriptor));
        let own = deposits.entries.iter().enumerate();
        let own = own.filter(|(_, ([lane, _], ..))| *lane == self.lane);
        let smallest = own.clone().min_by_key(|(_, ([_, len], ..))| *len).map(|(at, _)| at);
        if let Some(at) = smallest.filter(|_| own.count() > MOST_SALVAGED) {
            deposits.entries.remove(at);
        }
        deposits.post();
    }

    pub fn withdraw(&self, key: u64) {
        let mut deposits = self.open();
        let is_it = |([lane, _], other, _): &(Label, u64, _)| (*lane, *other) == (self.lane, key);
        if let Some(at) = deposits.entries.iter().position(is_it) {
            deposits.entries.remove(at);
            deposits.post();
        }
    }

    /// The length and descriptor of each buffer that this lane's predecessor left.
    pub fn inheritance(&self) -> Vec<(u64, OwnedFd)> {
        let mut deposits = self.open();
        for vault in descriptors::receive(&deposits.lifeline, &mut [0]).unwrap_or_default() {
            deposits.inherited = Vault(vault).contents();
        }
        let own = deposits.inherited.extract_if(.., |([lane, _], _)| *lane == self.lane);
        own.map(|([_, len], descriptor)| (len, descriptor)).take(MOST_SALVAGED).collect()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use std::io::Read;
    use std::os::unix::net::UnixStream;

    /// The parent's hold on a new worker's vault, and the lockers of its two lanes.
    pub fn worker(predecessor: Option<Vault>) -> (Vault, [Locker; 2]) {
        let ((vault, inlet), (near, far)) = (Vault::new().unwrap(), UnixStream::pair().unwrap());
        predecessor
            .iter()
            .for_each(|old| descriptors::send(&near, &[0], &[old.0.as_fd()]).unwrap());
        let mut lockers = Locker::all(Vault(vault.0.try_clone().unwrap()), inlet, far.into());
        (vault, [(); 2].map(|()| lockers.next().unwrap()))
    }

    /// Deposits a stand-in for memory, and gives what tells whether anything still holds that.
    fn deposit(locker: &Locker, len: u64) -> impl Fn() -> bool + use<> {
        let (memory, watch) = UnixStream::pair().unwrap();
        locker.deposit(len, len, memory.into());
        // Another test's child may hold a copy for a moment, between its fork and its exec.
        watch.set_read_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
        move || (&watch).read(&mut [0]).is_err()
    }

    fn lens(locker: &Locker) -> Vec<u64> {
        locker.inheritance().into_iter().map(|(len, _)| len).collect()
    }

    #[test]
    fn each_lane_inherits_the_largest_of_what_it_had_and_only_once() {
        let (vault, [first, second]) = worker(None);
        let most = MOST_SALVAGED as u64;
        (1..=most + 2).for_each(|len| _ = deposit(&first, len));
        (3..=4).for_each(|len| _ = deposit(&second, len));
        second.withdraw(3);
        drop((first, second));
        let (_, [first, second]) = worker(Some(vault));
        assert_eq!((lens(&second), lens(&first)), (vec![4], (3..=most + 2).collect()));
        assert!(lens(&first).is_empty());
    }

    #[test]
    fn memory_is_held_no_longer_than_it_can_be_of_use() {
        let (vault, [locker, other]) = worker(None);
        let (withdrawn, kept) = (deposit(&locker, 1), deposit(&locker, 2));
        locker.withdraw(1);
        drop((locker, other));
        assert_eq!((withdrawn(), kept()), (false, true));
        // This one ends before it has looked.
        let (vault, _) = worker(Some(vault));
        assert!(!kept());

        let (vault, [locker, _]) = worker(Some(vault));
        let (kept, _forked_copy) = (deposit(&locker, 3), vault.0.try_clone().unwrap());
        drop(locker);
        vault.clear();
        assert!(!kept());
    }
}
