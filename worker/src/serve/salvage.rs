//! Taking over the buffers that a lane's predecessor left on the device.
//!
//! Each is copied, and the copy hashed: a killed worker's kernel may go on writing for a while, and
//! must not reach memory that is in use. The scheduler decides which digests it wants.

use super::digest::hash;
use super::values::{StoredValue, ValueCache};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};
use tercet_backends::Lane;
use tercet_core::{Failure, Reply, ValueId};
use tercet_policies::ErrorKind;

/// How long to wait for memory on a full device, where the predecessor's may not be freed yet.
const MEMORY_WAIT: Duration = Duration::from_millis(250);

/// Copies and hashes each inherited buffer, and gives the reply to the lane's start.
pub(super) fn salvage(
    lane: &mut dyn Lane,
    values: &mut ValueCache,
    inherited: Vec<(u64, OwnedFd)>,
) -> Result<Reply, Failure> {
    let (began, mut digests) = (Instant::now(), Vec::new());
    for (len, descriptor) in inherited {
        let memory = loop {
            match values.borrow(lane, len) {
                Err(full) if full.kind == ErrorKind::Resources && began.elapsed() < MEMORY_WAIT => {
                    std::thread::sleep(MEMORY_WAIT / 50)
                }
                memory => break memory,
            }
        };
        let stored = memory.and_then(|memory| {
            let digest = lane.import(memory, descriptor.as_fd()).and_then(|()| hash(lane, memory));
            let stored = digest.map(|digest| StoredValue { memory, len, digest });
            stored.inspect_err(|_| values.give_back(lane, memory, len))
        });
        match stored {
            Ok(stored) => {
                values.put(lane, ValueId::salvaged(digests.len()), stored);
                digests.push(stored.digest);
            }
            Err(failure) if failure.fatal => return Err(failure),
            Err(_) => {}
        }
    }
    Ok(if digests.is_empty() { Reply::Passed } else { Reply::Salvaged(digests) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::exported_memory::tests::worker;
    use std::fs::File;
    use std::os::fd::BorrowedFd;
    use std::os::unix::fs::FileExt;
    use tercet_backends::{Binding, BufferExports, Inspection, Memory, Program, Programs};
    use tercet_core::Range;
    use tercet_voter::Digest;

    /// A device whose buffers are files. It has no room for one of 13 bytes.
    #[derive(Default)]
    struct Files(Vec<File>);

    fn contents(file: &File) -> Vec<u8> {
        let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
        file.read_exact_at(&mut bytes, 0).map(|()| bytes).unwrap()
    }

    impl Lane for Files {
        fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
            if len == 13 {
                return Err(Failure::resources("full"));
            }
            self.0.push(tempfile::tempfile().unwrap());
            Ok(Memory(self.0.len() - 1))
        }

        fn import(&mut self, memory: Memory, from: BorrowedFd<'_>) -> Result<(), Failure> {
            self.write(memory, 0, &contents(&from.try_clone_to_owned().unwrap().into()))
        }

        fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
            self.0[memory.0].write_all_at(bytes, offset).unwrap();
            Ok(())
        }

        fn inspect(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
            for inspection in inspections {
                inspection.digest = Digest::of(&contents(&self.0[inspection.memory.0]));
                inspection.guard_intact = true;
            }
            Ok(())
        }

        fn free(&mut self, _: Memory) {}

        fn protects_inputs(&self) -> bool {
            false
        }

        fn programs(&mut self) -> &mut dyn Programs {
            panic!("salvage needs no kernel")
        }

        fn read(&mut self, _: Memory, _: u64, _: &mut [u8]) -> Result<(), Failure> {
            panic!("nothing must leave the device")
        }

        fn reset(&mut self, _: Memory, _: Option<Memory>) -> Result<(), Failure> {
            panic!("salvage needs no reset")
        }

        fn launch(&mut self, _: Program, _: &Range, _: &[Binding<'_>]) -> Result<(), Failure> {
            panic!("salvage needs no kernel")
        }
    }

    #[test]
    fn inherited_buffers_are_hashed_afresh_and_the_old_worker_cannot_change_them() {
        let (exported_memory, [exports, _]) = worker(None);
        exports.mark(9, 13, true, &|| Some(tempfile::tempfile().unwrap().into()));
        let mut old = Files::default();
        let [sound, damaged] = [b"one", b"two"].map(|bytes| {
            let memory = old.allocate(3).unwrap();
            exports
                .mark(memory.0 as u64, 3, true, &|| Some(old.0[memory.0].try_clone().ok()?.into()));
            old.write(memory, 0, bytes).map(|()| memory).unwrap()
        });
        old.write(damaged, 1, b"o").unwrap();

        let (_, [exports, _]) = worker(Some(exported_memory));
        let (mut new, inherited) = (Files::default(), exports.take_inherited());
        let mut values = ValueCache::default();
        let found = [b"one", b"too"].map(|bytes| Digest::of(bytes));
        assert_eq!(salvage(&mut new, &mut values, inherited), Ok(Reply::Salvaged(found.into())));
        old.write(sound, 0, b"x").unwrap();
        let first = values.get(ValueId::salvaged(0)).unwrap();
        assert_eq!(hash(&mut new, first.memory), Ok(found[0]));
    }
}
