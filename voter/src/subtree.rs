//! A value's BLAKE3 digest, from hashes of its pieces that were taken apart: on several threads,
//! or by a GPU's work-groups.
//!
//! Each piece must be a subtree of BLAKE3's tree. So all pieces but the last have one length, which
//! is a power of two and at least [`blake3::CHUNK_LEN`], and the last is neither longer nor empty.

use crate::Digest;
use blake3::Hasher;
use blake3::hazmat::{HasherExt, Mode, merge_subtrees_non_root, merge_subtrees_root};
use core::ops::Range;

/// The hash of a subtree. It depends on where in the value the subtree lies.
pub type Hash = blake3::hazmat::ChainingValue;

/// Computes the hash of one child of a node.
pub type Child<'a> = &'a (dyn Fn() -> Hash + Sync);

/// The hash of the piece that starts at byte `offset` of its value.
pub fn hash(piece: &[u8], offset: usize) -> Hash {
    hash_with(offset, |hasher| _ = hasher.update(piece))
}

/// Like [`hash`], for a piece whose bytes `feed` gives to the hasher.
pub fn hash_with(offset: usize, feed: impl FnOnce(&mut Hasher)) -> Hash {
    let mut hasher = Hasher::new();
    feed(hasher.set_input_offset(offset as u64));
    hasher.finalize_non_root()
}

/// The digest of a value of `pieces` pieces, where `hash_of` gives a piece's hash by its index.
///
/// `None` with fewer than two pieces, since BLAKE3 hashes the root unlike any other node.
pub fn merge(pieces: usize, hash_of: impl Fn(usize) -> Hash + Sync) -> Option<Digest> {
    merge_with(pieces, hash_of, |left, right| (left(), right()))
}

/// Like [`merge`], with `join` to compute each node's two children, which it may do in parallel.
pub fn merge_with(
    pieces: usize,
    hash_of: impl Fn(usize) -> Hash + Sync,
    join: impl Fn(Child<'_>, Child<'_>) -> (Hash, Hash) + Sync,
) -> Option<Digest> {
    let (left, right) = (pieces >= 2).then(|| children(0..pieces, &hash_of, &join))?;
    Some(merge_subtrees_root(&left, &right, Mode::Hash).into())
}

/// The two children of the node over `pieces`, of which there are at least two.
fn children(
    pieces: Range<usize>,
    hash_of: &(impl Fn(usize) -> Hash + Sync),
    join: &(impl Fn(Child<'_>, Child<'_>) -> (Hash, Hash) + Sync),
) -> (Hash, Hash) {
    let node = |pieces: Range<usize>| {
        if pieces.len() == 1 {
            return hash_of(pieces.start);
        }
        let (left, right) = children(pieces, hash_of, join);
        merge_subtrees_non_root(&left, &right, Mode::Hash)
    };
    // The left child takes the largest power of two that leaves something for the right one.
    let middle = pieces.start + pieces.len().next_power_of_two() / 2;
    join(&|| node(pieces.start..middle), &|| node(middle..pieces.end))
}

#[cfg(test)]
mod tests {
    use super::*;
    use blake3::{BLOCK_LEN, CHUNK_LEN};

    #[test]
    fn merged_pieces_give_the_plain_digest_on_each_side_of_every_boundary() {
        let mut noise = [0; 34 * 4 * CHUNK_LEN];
        Hasher::new().finalize_xof().fill(&mut noise);
        for piece_len in [CHUNK_LEN, 2 * CHUNK_LEN, 4 * CHUNK_LEN] {
            let edges = [0, BLOCK_LEN, CHUNK_LEN];
            let boundaries = (0..=32).flat_map(|whole| edges.map(|edge| whole * piece_len + edge));
            for len in boundaries.flat_map(|at| at.saturating_sub(1)..=at + 1) {
                let (value, pieces) = (&noise[..len], len.div_ceil(piece_len));
                let hash_of = |at| hash(value.chunks(piece_len).nth(at).unwrap(), at * piece_len);
                let right_first = |left: Child<'_>, right: Child<'_>| {
                    let right = right();
                    (left(), right)
                };
                let expected = (len > piece_len).then(|| blake3::hash(value).into());
                assert_eq!(merge(pieces, hash_of), expected, "{len} in pieces of {piece_len}");
                assert_eq!(merge_with(pieces, hash_of, right_first), expected, "{len}");
            }
        }
    }
}
