//! Large values in pieces, which several threads move and hash at once.

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use std::sync::{Mutex, PoisonError};
use tercet_voter::Digest;

pub(crate) const PIECE: usize = tercet_worker::StagingArea::PIECE;

/// Copying alone keeps a device's link busy with this many threads, and copying and hashing with this.
const MOST_SENDERS: usize = 6;
const MOST_RECEIVERS: usize = 24;
const SMALLEST_PAGE: usize = 4096;

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Hands `send` each piece with its number, until it fails.
pub(crate) fn scatter<E: Send>(bytes: &[u8], send: impl Fn(usize, &[u8]) -> Result<(), E> + Sync) {
    // Three lanes usually take a value at the same time.
    let _ = share_out((cores() / 3).min(MOST_SENDERS), bytes.chunks(PIECE), send);
}

/// Has `fill` make each piece of `copy`, given its number, and gives the digest of what it made.
pub(crate) fn gather<E: Send>(
    copy: &mut [u8],
    fill: impl Fn(usize, &mut [u8]) -> Result<(), E> + Sync,
) -> Result<Digest, E> {
    if copy.len() <= PIECE {
        return fill(0, copy).map(|()| Digest::of(copy));
    }
    let mut subtrees = vec![ChainingValue::default(); copy.len().div_ceil(PIECE)];
    // The lanes, and other callers, go on working.
    let threads = (3 * cores()).div_ceil(4).min(MOST_RECEIVERS);
    share_out(threads, copy.chunks_mut(PIECE).zip(&mut subtrees), |number, (piece, subtree)| {
        // The kernel clears new pages now, and not while `fill` holds up others.
        piece.iter_mut().step_by(SMALLEST_PAGE).for_each(|byte| *byte = 0);
        fill(number, piece)?;
        *subtree = hasher_of(number).update(piece).finalize_non_root();
        Ok(())
    })?;
    Ok(root(&subtrees))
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
    let toil = || {
        if let Err(cause) = std::iter::from_fn(next).try_for_each(|(at, piece)| work(at, piece)) {
            *lock() = Err(cause);
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            let _ =
                std::thread::Builder::new().name("tercet-haul".into()).spawn_scoped(scope, toil);
        }
        toil();
    });
    left.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
}

/// A hasher for the subtree that the piece with this number is.
pub(crate) fn hasher_of(piece: usize) -> blake3::Hasher {
    let mut hasher = blake3::Hasher::new();
    hasher.set_input_offset(piece as u64 * PIECE as u64);
    hasher
}

/// The digest of a value of two pieces or more.
pub(crate) fn root(subtrees: &[ChainingValue]) -> Digest {
    fn halves(subtrees: &[ChainingValue]) -> [ChainingValue; 2] {
        let (left, right) = subtrees.split_at(subtrees.len().next_power_of_two() / 2);
        [left, right].map(|half| match half {
            [] | [_] => half.first().copied().unwrap_or_default(),
            _ => {
                let [left, right] = halves(half);
                hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
            }
        })
    }
    let [left, right] = halves(subtrees);
    hazmat::merge_subtrees_root(&left, &right, Mode::Hash).into()
}
