//! How two values of one buffer are compared.

use super::element::Element;
use super::layout::Field;
use alloc::sync::Arc;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use tercet_voter::{Difference, Tolerance};

/// How two values of one buffer are to be compared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    /// What the buffer holds.
    pub element: Element,
    /// For structs, their fields. Bytes between those are padding, and may differ.
    pub fields: Option<Arc<[Field]>>,
    /// How far floats may differ. With `None`, only in the NaNs that unlike devices make.
    pub tolerance: Option<Tolerance>,
}

impl Comparison {
    /// Adds to `difference` how two slices of whole elements differ.
    pub fn apply(&self, difference: &mut Difference, a: &[u8], b: &[u8]) {
        let compare = |difference: &mut Difference, element: Element, a: &[u8], b: &[u8]| match self
            .tolerance
        {
            Some(tolerance) => difference.compare(tolerance, element.format(), a, b),
            None => difference.compare_but_for_nans(element.format(), a, b),
        };
        let Some(fields) = &self.fields else { return compare(difference, self.element, a, b) };
        let size = (self.element.size() as usize).max(1);
        for (a, b) in a.chunks(size).zip(b.chunks(size)) {
            for field in fields.iter() {
                match a.get(field.bytes()).zip(b.get(field.bytes())) {
                    Some((a, b)) => compare(difference, field.element, a, b),
                    None => difference.unbridgeable += 1,
                }
            }
        }
    }
}

/// The places where two buffers differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByteRanges {
    /// Half-open byte ranges, in order; at most [`Self::MOST`]. If there are more, the last one
    /// is stretched to cover them.
    pub ranges: Vec<[u64; 2]>,
    /// How many bytes differ.
    pub bytes: u64,
}

impl ByteRanges {
    /// The most ranges listed.
    pub const MOST: usize = 16;

    /// Adds the differences between two pieces that start `offset` bytes into their buffers.
    /// Pieces must come in order.
    pub fn compare(&mut self, offset: u64, a: &[u8], b: &[u8]) {
        if a == b {
            return;
        }
        for (at, _) in (offset..).zip(a.iter().zip(b)).filter(|(_, (a, b))| a != b) {
            self.bytes += 1;
            let full = self.ranges.len() >= Self::MOST;
            match self.ranges.last_mut() {
                Some([_, end]) if *end == at || full => *end = at + 1,
                _ => self.ranges.push([at, at + 1]),
            }
        }
    }
}
