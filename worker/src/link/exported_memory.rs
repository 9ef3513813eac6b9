//! Device memory that outlives its worker.
//!
//! A worker sends the descriptors of its largest buffers, in one message, to a socket whose
//! receiving end the parent also holds. While that message is unread, Linux keeps the memory alive.
//! The parent never reads it: it passes the socket to the next worker, or closes it.
//!
//! Which buffers hold values changes with every launch. So the message's first descriptor is a file
//! of labels, which the worker updates in place. Labels are only hints: what is salvaged is hashed.

use super::descriptors;
use memmap2::MmapMut;
use rustix::fs::{MemfdFlags, memfd_create};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tercet_backends::BufferExports;
use tercet_core::MOST_SALVAGED;

/// A lane's index in its worker, and the length of the value that a buffer holds, or 0.
type Label = [u64; 2];
type Labels = [Label; descriptors::MOST_PER_MESSAGE];

/// The parent's handle on the memory that a worker leaves. Dropping it may free that memory, and so
/// wait for a driver.
#[derive(Debug)]
pub struct ExportedMemory(pub(crate) OwnedFd);

impl ExportedMemory {
    /// An empty one, and the socket through which a worker fills it.
    pub(crate) fn new() -> io::Result<(Self, OwnedFd)> {
        let (sender, receiver) = UnixDatagram::pair()?;
        Ok((Self(receiver.into()), sender.into()))
    }

    /// Frees the memory, even if a process that was forked from this one holds the socket too.
    pub fn clear(self) {
        self.take_all();
    }

    /// Empties the socket, and gives the buffers that held a value. A worker that died while it
    /// replaced its message left two messages, of which the second counts.
    fn take_all(&self) -> Vec<(Label, OwnedFd)> {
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

/// What a worker's lanes have exported, and what its predecessor left them.
#[derive(Debug)]
struct Exports {
    exported_memory: ExportedMemory,
    sender: OwnedFd,
    entries: Vec<Entry>,
    /// The labels of the unread message, if there is one.
    labels: Option<MmapMut>,
    /// The parent sends the predecessor's [`ExportedMemory`] on this, before any request, with the
    /// byte 0. Each slab comes with its id plus 1, before the first request that uses it.
    control_socket: OwnedFd,
    inherited: Vec<(Label, OwnedFd)>,
    slabs: BTreeMap<u8, Arc<OwnedFd>>,
}

impl Exports {
    fn receive_from_parent(&mut self) {
        let mut tag = [0];
        while let Ok(Some(sent)) =
            descriptors::receive(&self.control_socket, &mut tag).map(|mut it| it.pop())
        {
            match tag[0].checked_sub(1) {
                Some(id) => _ = self.slabs.insert(id, Arc::new(sent)),
                None => self.inherited = ExportedMemory(sent).take_all(),
            }
        }
    }

    /// If Linux refuses the new message, the next worker finds nothing and is sent its values.
    fn replace_message(&mut self) {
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
        descriptors::send(&self.sender, &[], &all).map(|()| labels)
    }
}

fn write_labels(file: &mut [u8], entries: &[Entry]) {
    let labels: &mut [Label] = bytemuck::try_cast_slice_mut(file).unwrap_or_default();
    for (label, entry) in labels.iter_mut().zip(entries) {
        *label = [entry.lane, if entry.holds_value { entry.len } else { 0 }];
    }
}

/// One lane's access to its worker's exports.
#[derive(Clone, Debug)]
pub(crate) struct LaneExports {
    exports: Arc<Mutex<Exports>>,
    lane: u64,
}

impl LaneExports {
    /// One for each lane, in their order.
    pub fn all(
        exported_memory: ExportedMemory,
        sender: OwnedFd,
        control_socket: OwnedFd,
    ) -> impl Iterator<Item = Self> {
        let (entries, inherited, labels, slabs) = Default::default();
        let exports =
            Exports { exported_memory, sender, entries, labels, control_socket, inherited, slabs };
        let exports = Arc::new(Mutex::new(exports));
        (0..).map(move |lane| Self { exports: Arc::clone(&exports), lane })
    }

    fn lock(&self) -> MutexGuard<'_, Exports> {
        self.exports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The length and descriptor of each value that this lane's predecessor left.
    pub fn take_inherited(&self) -> Vec<(u64, OwnedFd)> {
        let mut exports = self.lock();
        exports.receive_from_parent();
        let own = exports.inherited.extract_if(.., |([lane, _], _)| *lane == self.lane);
        own.map(|([_, len], descriptor)| (len, descriptor)).take(MOST_SALVAGED).collect()
    }

    /// The descriptor of a slab that the parent has sent.
    pub fn slab(&self, id: u8) -> Option<Arc<OwnedFd>> {
        let mut exports = self.lock();
        if !exports.slabs.contains_key(&id) {
            exports.receive_from_parent();
        }
        exports.slabs.get(&id).cloned()
    }
}

impl BufferExports for LaneExports {
    fn mark(&self, key: u64, len: u64, holds_value: bool, export: &dyn Fn() -> Option<OwnedFd>) {
        let lane = self.lane;
        let mut guard = self.lock();
        let Exports { entries, labels, .. } = &mut *guard;
        if let Some(entry) = entries.iter_mut().find(|it| (it.lane, it.key) == (lane, key)) {
            entry.holds_value = holds_value;
            return labels.iter_mut().for_each(|labels| write_labels(labels, entries));
        }
        let own = entries.iter().filter(|entry| entry.lane == lane);
        let smallest = own.clone().map(|entry| (entry.len, entry.key)).min();
        let evicted = smallest.filter(|_| own.count() >= MOST_SALVAGED);
        // Exporting calls the driver, which must not hold up other lanes.
        drop(guard);
        let wanted = holds_value && evicted.is_none_or(|(least, _)| len > least);
        if let Some(descriptor) = wanted.then(export).flatten() {
            evicted.into_iter().for_each(|(_, key)| self.withdraw(key));
            let mut exports = self.lock();
            exports.entries.push(Entry { lane, key, len, holds_value, descriptor });
            exports.replace_message();
        }
    }

    fn withdraw(&self, key: u64) {
        let mut exports = self.lock();
        let found = exports.entries.iter().position(|it| (it.lane, it.key) == (self.lane, key));
        if let Some(at) = found {
            exports.entries.remove(at);
            exports.replace_message();
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use std::io::Read;
    use std::os::unix::net::UnixStream;

    /// A new worker's exports, as the parent and each of its two lanes hold them.
    pub fn worker(predecessor: Option<ExportedMemory>) -> (ExportedMemory, [LaneExports; 2]) {
        let ((exported_memory, sender), (near, far)) =
            (ExportedMemory::new().unwrap(), UnixStream::pair().unwrap());
        predecessor
            .iter()
            .for_each(|old| descriptors::send(&near, &[0], &[old.0.as_fd()]).unwrap());
        let mut lanes = LaneExports::all(
            ExportedMemory(exported_memory.0.try_clone().unwrap()),
            sender,
            far.into(),
        );
        (exported_memory, [(); 2].map(|()| lanes.next().unwrap()))
    }

    /// Exports a socket in place of memory. The closure tells whether anything still holds it.
    fn export_stand_in(lane: &LaneExports, len: u64) -> impl Fn() -> bool + use<> {
        let (memory, watch) = UnixStream::pair().unwrap();
        lane.mark(len, len, true, &|| Some(memory.try_clone().unwrap().into()));
        // Another test's child may hold a copy for a moment, between its fork and its exec.
        watch.set_read_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
        move || (&watch).read(&mut [0]).is_err()
    }

    fn lens(lane: &LaneExports) -> Vec<u64> {
        lane.take_inherited().into_iter().map(|(len, _)| len).collect()
    }

    #[test]
    fn each_lane_inherits_the_largest_values_that_it_had_and_only_once() {
        let (exported_memory, [first, second]) = worker(None);
        let most = MOST_SALVAGED as u64;
        (1..=most + 2).for_each(|len| _ = export_stand_in(&first, len));
        first.mark(1, 1, true, &|| panic!("it is too small to be exported again"));
        (3..=5).for_each(|len| _ = export_stand_in(&second, len));
        for (len, holds_value) in [(4, false), (5, false), (4, true)] {
            second.mark(len, len, holds_value, &|| panic!("it was exported before"));
        }
        second.withdraw(3);
        drop((first, second));
        let (_, [first, second]) = worker(Some(exported_memory));
        assert_eq!((lens(&second), lens(&first)), (vec![4], (3..=most + 2).collect()));
        assert!(lens(&first).is_empty());
    }

    #[test]
    fn memory_is_held_no_longer_than_it_can_be_of_use() {
        let (exported_memory, [lane, other]) = worker(None);
        let (withdrawn, kept) = (export_stand_in(&lane, 1), export_stand_in(&lane, 2));
        lane.withdraw(1);
        drop((lane, other));
        assert_eq!((withdrawn(), kept()), (false, true));
        // This worker ends before it has taken what it inherited.
        let (exported_memory, _) = worker(Some(exported_memory));
        assert!(!kept());

        let (exported_memory, [lane, _]) = worker(Some(exported_memory));
        let (kept, _forked_copy) =
            (export_stand_in(&lane, 3), exported_memory.0.try_clone().unwrap());
        drop(lane);
        exported_memory.clear();
        assert!(!kept());
    }
}
