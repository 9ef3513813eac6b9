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
    use crate::serve::file_lane::Files;
    use tercet_backends::BufferExports;
    use tercet_voter::Digest;

    #[test]
    fn inherited_buffers_are_hashed_afresh_and_the_old_worker_cannot_change_them() {
        let (exported_memory, [exports, _]) = worker(None);
        exports.mark(9, Files::CAPACITY + 1, true, &|| Some(tempfile::tempfile().unwrap().into()));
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
