//! Device memory that outlives its worker.
//!
//! A worker keeps the descriptors of its largest buffers in flight, in one message on a socket whose
//! receiving end the parent holds too. The parent never reads that message: it hands the socket to
//! the next worker, or closes it, and then the memory is freed.
//!
//! Buffers take turns at holding values, with every launch. So the message starts with a file of
//! labels, which the worker changes in place. They are only hints: what is salvaged is hashed.

use super::descriptors;
use memmap2::MmapMut;
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tercet_core::MOST_SALVAGED;

/// A lane's place in its worker, and the length of the value that a buffer holds, or 0.
type Label = [u64; 2];
type Labels = [Label; descriptors::MOST];

/// The parent's hold on the memory that a worker leaves. Dropping it may free that memory, and so
/// wait for a driver.
#[derive(Debug)]
pub struct ExportedMemory(pub(super) OwnedFd);

impl ExportedMemory {
    /// An empty one, and the end through which a worker fills it.
    pub(super) fn new() -> io::Result<(Self, OwnedFd)> {
        let (inlet, outlet) = UnixDatagram::pair()?;
        Ok((Self(outlet.into()), inlet.into()))
    }

    /// Frees the memory, even if a process that was forked from this one holds the vault too.
    pub fn clear(self) {
        self.contents();
    }

    /// Takes out everything, and gives what held a value. A worker that ended while it changed
    /// the message left two.
    fn contents(&self) -> Vec<(Label, OwnedFd)> {
        let messages = std::iter::from_fn(|| descriptors::receive(&self.0, &mut []).ok());
        let mut all = messages.take(2).last().unwrap_or_default().into_iter();
        let mut labels: Labels = [Label::default(); _];
        if let Some(file) = all.next().map(File::from) {
            let _ = file.read_exact_at(bytemuck::cast_slice_mut(&mut labels), 0);
        }
        labels.into_iter().zip(all).filter(|([_, len], _)| *len > 0).collect()
    }
}

#[derive(Debug)]
struct Entry {
    lane: u64,
    key: u64,
    len: u64,
    holds_value: bool,
    descriptor: OwnedFd,
}

/// What a worker's lanes have put in its vault, and what its predecessor left them.
#[derive(Debug)]
struct Deposits {
    exported_memory: ExportedMemory,
    inlet: OwnedFd,
    entries: Vec<Entry>,
    /// The labels of the message that is in the vault, if one is.
    labels: Option<MmapMut>,
    /// The socket on which the parent sends the predecessor's vault, before any request.
    lifeline: OwnedFd,
    inherited: Vec<(Label, OwnedFd)>,
}

impl Deposits {
    /// Replaces the vault's message. If that is refused, the next worker finds nothing and loads.
    fn post(&mut self) {
        let labels = self.send().ok();
        if std::mem::replace(&mut self.labels, labels).is_some() {
            let _ = descriptors::receive(&self.exported_memory.0, &mut []);
        }
    }

    fn send(&self) -> io::Result<MmapMut> {
        let file = File::from(memfd_create("tercet-labels", MemfdFlags::CLOEXEC)?);
        file.write_all_at(&[0; size_of::<Labels>()], 0)?;
        // SAFETY: nothing else writes to the file, or changes its length.
        let mut labels = unsafe { MmapMut::map_mut(&file) }?;
        write_labels(&mut labels, &self.entries);
        let memory = self.entries.iter().map(|entry| entry.descriptor.as_fd());
        let all: Vec<_> = [file.as_fd()].into_iter().chain(memory).collect();
        descriptors::send(&self.inlet, &[], &all).map(|()| labels)
    }
}

fn write_labels(file: &mut [u8], entries: &[Entry]) {
    let labels: &mut [Label] = bytemuck::try_cast_slice_mut(file).unwrap_or_default();
    for (label, entry) in labels.iter_mut().zip(entries) {
        *label = [entry.lane, if entry.holds_value { entry.len } else { 0 }];
    }
}

/// One lane's access to its worker's vault. The lane chooses the keys of its buffers.
#[derive(Clone, Debug)]
pub(crate) struct ExportHandle {
    deposits: Arc<Mutex<Deposits>>,
    lane: u64,
}

impl ExportHandle {
    /// One for each lane, in their order.
    pub fn all(
        exported_memory: ExportedMemory,
        inlet: OwnedFd,
        lifeline: OwnedFd,
    ) -> impl Iterator<Item = Self> {
        let (entries, inherited, labels) = Default::default();
        let deposits = Deposits { exported_memory, inlet, entries, labels, lifeline, inherited };
        let deposits = Arc::new(Mutex::new(deposits));
        (0..).map(move |lane| Self { deposits: Arc::clone(&deposits), lane })
    }

    fn open(&self) -> MutexGuard<'_, Deposits> {
        self.deposits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes whether a buffer holds a value. The first time that it does, it is deposited, if it is
    /// among the lane's largest and can be exported. After that this makes no system call.
    pub fn mark(
        &self,
        key: u64,
        len: u64,
        holds_value: bool,
        export: impl Fn() -> Option<OwnedFd>,
    ) {
        let lane = self.lane;
        let mut guard = self.open();
        let Deposits { entries, labels, .. } = &mut *guard;
        if let Some(entry) = entries.iter_mut().find(|it| (it.lane, it.key) == (lane, key)) {
            entry.holds_value = holds_value;
            return labels.iter_mut().for_each(|labels| write_labels(labels, entries));
        }
        let own = entries.iter().filter(|entry| entry.lane == lane);
        let smallest = own.clone().map(|entry| (entry.len, entry.key)).min();
        let rival = smallest.filter(|_| own.count() >= MOST_SALVAGED);
        // The driver is not called while other lanes are kept out.
        drop(guard);
        let wanted = holds_value && rival.is_none_or(|(least, _)| len > least);
        if let Some(descriptor) = wanted.then(export).flatten() {
            rival.into_iter().for_each(|(_, key)| self.withdraw(key));
            let mut deposits = self.open();
            deposits.entries.push(Entry { lane, key, len, holds_value, descriptor });
            deposits.post();
        }
    }

    pub fn withdraw(&self, key: u64) {
        let mut deposits = self.open();
        let found = deposits.entries.iter().position(|it| (it.lane, it.key) == (self.lane, key));
        if let Some(at) = found {
            deposits.entries.remove(at);
            deposits.post();
        }
    }

    /// The length and descriptor of each value that this lane's predecessor left.
    pub fn inheritance(&self) -> Vec<(u64, OwnedFd)> {
        let mut deposits = self.open();
        for exported_memory in
            descriptors::receive(&deposits.lifeline, &mut [0]).unwrap_or_default()
        {
            deposits.inherited = ExportedMemory(exported_memory).contents();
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
    pub fn worker(predecessor: Option<ExportedMemory>) -> (ExportedMemory, [ExportHandle; 2]) {
        let ((exported_memory, inlet), (near, far)) =
            (ExportedMemory::new().unwrap(), UnixStream::pair().unwrap());
        predecessor
            .iter()
            .for_each(|old| descriptors::send(&near, &[0], &[old.0.as_fd()]).unwrap());
        let mut export_handles = ExportHandle::all(
            ExportedMemory(exported_memory.0.try_clone().unwrap()),
            inlet,
            far.into(),
        );
        (exported_memory, [(); 2].map(|()| export_handles.next().unwrap()))
    }

    /// Deposits a stand-in for memory, and gives what tells whether anything still holds that.
    fn deposit(export_handle: &ExportHandle, len: u64) -> impl Fn() -> bool + use<> {
        let (memory, watch) = UnixStream::pair().unwrap();
        export_handle.mark(len, len, true, || Some(memory.try_clone().unwrap().into()));
        // Another test's child may hold a copy for a moment, between its fork and its exec.
        watch.set_read_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
        move || (&watch).read(&mut [0]).is_err()
    }

    fn lens(export_handle: &ExportHandle) -> Vec<u64> {
        export_handle.inheritance().into_iter().map(|(len, _)| len).collect()
    }

    #[test]
    fn each_lane_inherits_the_largest_values_that_it_had_and_only_once() {
        let (exported_memory, [first, second]) = worker(None);
        let most = MOST_SALVAGED as u64;
        (1..=most + 2).for_each(|len| _ = deposit(&first, len));
        first.mark(1, 1, true, || panic!("it is too small to be exported again"));
        (3..=5).for_each(|len| _ = deposit(&second, len));
        for (len, holds_value) in [(4, false), (5, false), (4, true)] {
            second.mark(len, len, holds_value, || panic!("it was exported before"));
        }
        second.withdraw(3);
        drop((first, second));
        let (_, [first, second]) = worker(Some(exported_memory));
        assert_eq!((lens(&second), lens(&first)), (vec![4], (3..=most + 2).collect()));
        assert!(lens(&first).is_empty());
    }

    #[test]
    fn memory_is_held_no_longer_than_it_can_be_of_use() {
        let (exported_memory, [export_handle, other]) = worker(None);
        let (withdrawn, kept) = (deposit(&export_handle, 1), deposit(&export_handle, 2));
        export_handle.withdraw(1);
        drop((export_handle, other));
        assert_eq!((withdrawn(), kept()), (false, true));
        // This one ends before it has looked.
        let (exported_memory, _) = worker(Some(exported_memory));
        assert!(!kept());

        let (exported_memory, [export_handle, _]) = worker(Some(exported_memory));
        let (kept, _forked_copy) =
            (deposit(&export_handle, 3), exported_memory.0.try_clone().unwrap());
        drop(export_handle);
        exported_memory.clear();
        assert!(!kept());
    }
}
