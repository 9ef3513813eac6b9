//! Large values in pieces, which several threads move and hash at once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use tercet_voter::{Digest, parity, subtree};
use tercet_worker::UrgentService;

pub(crate) const PIECE_LEN: usize = tercet_worker::StagingArea::SLOT_LEN;

/// Copying alone keeps a device's link busy with this many threads, and copying and hashing with this.
const MOST_SENDERS: usize = 6;
const MOST_RECEIVERS: usize = 24;
const SMALLEST_PAGE: usize = 4096;

/// The cores that large values may use. Threads on all of them would hold up urgent work, even at
/// the lowest priority, so beside that they get a quarter.
pub(super) fn cores(beside_urgent_work: bool) -> usize {
    let all = std::thread::available_parallelism().map_or(1, usize::from);
    if beside_urgent_work { all.div_ceil(4) } else { all }
}

/// Hands `send` each piece with its number, until it fails.
pub(crate) fn scatter<E: Send>(bytes: &[u8], send: impl Fn(usize, &[u8]) -> Result<(), E> + Sync) {
    // Three lanes usually take a value at the same time.
    let threads = (cores(UrgentService::exists()) / 3).min(MOST_SENDERS);
    let _ = share_out(threads, bytes.chunks(PIECE_LEN), send);
}

/// Has `fill` make each piece of `copy`, given its number, and gives the digest and the parity of
/// what it made. Once a piece is hashed, `confirm` is given it too.
pub(crate) fn gather<E: Send>(
    copy: &mut [u8],
    fill: impl Fn(usize, &mut [u8]) -> Result<(), E> + Sync,
    confirm: impl Fn(usize, &[u8]) -> Result<(), E> + Sync,
) -> Result<(Digest, u64), E> {
    if copy.len() <= PIECE_LEN {
        fill(0, copy)?;
        let (parity, digest) = (parity::of(copy, 0), Digest::of(copy));
        return confirm(0, copy).map(|()| (digest, parity));
    }
    let mut hashes = vec![subtree::Hash::default(); copy.len().div_ceil(PIECE_LEN)];
    let all = AtomicU64::new(0);
    // The lanes, and other callers, go on working.
    let threads = (3 * cores(UrgentService::exists())).div_ceil(4).min(MOST_RECEIVERS);
    share_out(threads, copy.chunks_mut(PIECE_LEN).zip(&mut hashes), |number, (piece, hash)| {
        // The kernel clears new pages now, and not while `fill` holds up others.
        piece.iter_mut().step_by(SMALLEST_PAGE).for_each(|byte| *byte = 0);
        fill(number, piece)?;
        all.fetch_xor(parity::of(piece, 0), Relaxed);
        *hash = subtree::hash(piece, number * PIECE_LEN);
        confirm(number, piece)
    })?;
    Ok((merged_digest(copy, &hashes), all.into_inner()))
}

/// Has this thread, and others if they can be had, take the pieces in order, until `work` fails.
/// They are not a pool's, since they wait for a lane or a disk, which may hang.
fn share_out<T, E: Send>(
    threads: usize,
    pieces: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(usize, T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let threads = threads.min(pieces.len());
    let left = Mutex::new(Ok(pieces.enumerate()));
    let lock = || left.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || lock().as_mut().ok()?.next();
    let take_pieces = || {
        if let Err(cause) = std::iter::from_fn(next).try_for_each(|(at, piece)| work(at, piece)) {
            *lock() = Err(cause);
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            let _ = std::thread::Builder::new()
                .name("tercet-copy".into())
                .spawn_scoped(scope, take_pieces);
        }
        take_pieces();
    });
    left.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
}

/// The digest of `value`, given the hash of each of its pieces.
pub(crate) fn merged_digest(value: &[u8], hashes: &[subtree::Hash]) -> Digest {
    let merged = subtree::merge(hashes.len(), |at| hashes.get(at).copied().unwrap_or_default());
    merged.unwrap_or_else(|| Digest::of(value))
}
