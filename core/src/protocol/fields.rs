//! The digest of a list of fields. Each is length-prefixed, so no two lists give the same bytes.

use alloc::vec::Vec;
use tercet_voter::Digest;

/// The fields of a usual launch fit in this many bytes, and so need no allocation.
const INLINE: usize = 1024;

/// The bytes are those of `spilled`, followed by the first `len` of `inline`.
pub(super) struct Fields {
    spilled: Vec<u8>,
    inline: [u8; INLINE],
    len: usize,
}

impl Default for Fields {
    fn default() -> Self {
        Self { spilled: Vec::new(), inline: [0; INLINE], len: 0 }
    }
}

impl Fields {
    // Inlined, a field of a fixed size is two stores.
    #[inline(always)]
    pub fn push(&mut self, field: &[u8]) {
        let (prefix, end) = ((field.len() as u16).to_le_bytes(), self.len + 2 + field.len());
        match self.inline.get_mut(self.len..end).and_then(|it| it.split_first_chunk_mut()) {
            Some((head, body)) => {
                (*head, self.len) = (prefix, end);
                body.copy_from_slice(field);
            }
            None => self.spill(&[&prefix, field]),
        }
    }

    #[cold]
    fn spill(&mut self, more: &[&[u8]]) {
        self.spilled.extend(self.inline.iter().take(core::mem::take(&mut self.len)));
        more.iter().for_each(|bytes| self.spilled.extend_from_slice(bytes));
    }

    pub fn digest(&mut self) -> Digest {
        if self.spilled.is_empty() {
            return Digest::of(self.inline.get(..self.len).unwrap_or_default());
        }
        self.spill(&[]);
        Digest::of(&self.spilled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_that_of_the_prefixed_fields_whatever_their_size() {
        let (mut all, mut bytes) = (Vec::new(), Vec::new());
        for len in [0, 8, 300, INLINE - 316, 1, 2000, 3, INLINE - 3, INLINE - 2] {
            let field = alloc::vec![len as u8; len];
            bytes.extend((len as u16).to_le_bytes().iter().chain(&field));
            all.push(field);
            let mut fields = Fields::default();
            all.iter().for_each(|field| fields.push(field));
            assert_eq!(fields.digest(), Digest::of(&bytes));
        }
    }
}
