//! The shapes of buffers, which functions are given and can give.

use super::element::Element;
use super::failure::Failure;
use alloc::format;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// A buffer's size in each dimension, the contiguous one last. A single number has none.
pub type Dims = SmallVec<[u64; 4]>;

/// The most dimensions that a function can give a buffer.
pub const MOST_DIMS: usize = 15;
/// The bytes that [`encode_shapes`] takes for each shape.
pub(crate) const ENCODED_LEN: usize = 8 * (1 + MOST_DIMS);

/// The bytes of a buffer that a function gives this shape.
pub fn len_of_shape(shape: &[u64], element: Element) -> Result<u64, Failure> {
    let len = shape.iter().try_fold(element.size().into(), |len: u64, &size| len.checked_mul(size));
    len.filter(|_| shape.len() <= MOST_DIMS).ok_or_else(|| {
        Failure::invalid(format!(
            "an output has at most {MOST_DIMS} dimensions and 2^64 bytes, but got the shape \
             {shape:?}"
        ))
    })
}

/// The contents of the output by which shapes are voted on. Each is its rank, and then its sizes.
pub fn encode_shapes(shapes: &[Dims]) -> Vec<u8> {
    let words = shapes.iter().flat_map(|shape| {
        let words = [shape.len() as u64].into_iter().chain(shape.iter().copied());
        words.chain(core::iter::repeat(0)).take(ENCODED_LEN / 8)
    });
    words.flat_map(u64::to_le_bytes).collect()
}
