//! A buffer's contents, as a caller gets them.

use super::copy::{CACHED_LEN, HostBytes, parity_of, threads_for};
use super::parallel::PIECE_LEN;
use rayon::prelude::*;
use std::ops::Deref;
use std::sync::Arc;
use tercet_core::Error;
use tercet_voter::{Digest, parity};

/// A buffer's contents, just verified against their digest. They are aligned for any element.
#[derive(Clone, Debug)]
pub struct Bytes {
    bytes: Arc<HostBytes>,
    digest: Digest,
    shape: Option<Arc<[u64]>>,
}

impl Bytes {
    pub(crate) fn new(bytes: Arc<HostBytes>, digest: Digest) -> Self {
        Self { bytes, digest, shape: None }
    }

    pub(crate) fn with_shape(self, shape: Option<&[u64]>) -> Self {
        Self { shape: shape.map(Arc::from), ..self }
    }

    /// The shape that a resizable buffer had at this read. `None` for any other buffer.
    pub fn shape(&self) -> Option<&[u64]> {
        self.shape.as_deref()
    }

    /// The digest that was voted on, or that was taken at the upload.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Fills `to`, which the caller has checked to be as long, and checks what has arrived there.
    pub(crate) fn fill(&self, to: &mut [u8]) -> Result<(), Error> {
        let copy = |(to, from): (&mut [u8], &[u8])| {
            to.chunks_mut(CACHED_LEN).zip(from.chunks(CACHED_LEN)).fold(0, |all, (to, from)| {
                to.copy_from_slice(from);
                all ^ parity::of(std::hint::black_box(to), 0)
            })
        };
        let parity = match threads_for(to.len()) {
            Some(pool) => pool.install(|| {
                let pieces = to.par_chunks_mut(PIECE_LEN).zip(self.par_chunks(PIECE_LEN));
                pieces.map(copy).reduce(|| 0, |a, b| a ^ b)
            }),
            None => copy((to, self)),
        };
        self.check_parity(parity, to.len())
    }

    pub(crate) fn check_in_place(&self) -> Result<(), Error> {
        self.check_parity(parity_of(self), self.len())
    }

    fn check_parity(&self, parity: u64, len: usize) -> Result<(), Error> {
        let is_intact = self.bytes.is_sealed_as(self.digest, parity, len);
        is_intact.then_some(()).ok_or_else(|| Error::damaged("a result changed after its hash"))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::LARGE;

    #[test]
    fn a_copy_that_is_longer_than_what_was_hashed_is_refused() {
        let mut copy = HostBytes::zeroed(160).unwrap();
        let digest = copy.seal(Digest::of(&[0; 128]), 0, 128);
        assert!(Bytes::new(Arc::new(copy), digest).check_in_place().is_err());
    }

    #[test]
    fn a_flip_after_the_hash_is_found_in_place_and_in_a_copy() {
        for len in [5, CACHED_LEN + 3, LARGE + 3] {
            for flip in [0, 4] {
                let mut copy = HostBytes::zeroed(len as u64).unwrap();
                let digest = copy.hash_zeros().unwrap();
                copy.as_mut()[len - 1] ^= flip;
                let bytes = Bytes::new(Arc::new(copy), digest);
                assert_eq!(bytes.check_in_place().is_ok(), flip == 0, "{len}");
                assert_eq!(bytes.fill(&mut vec![7; len]).is_ok(), flip == 0, "{len}");
            }
        }
    }
}
