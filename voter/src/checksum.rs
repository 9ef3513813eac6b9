//! Checksums for what a process keeps in its own memory. They find flipped bits at a few cycles a
//! word. They resist no attacker, and differ between builds, so none is ever stored or sent.

use core::hash::{Hash, Hasher};
use core::ops::Deref;

/// Each step can be undone given either of its inputs, so a change to one word always shows.
struct WordHasher(u64);

impl Hasher for WordHasher {
    #[inline]
    fn finish(&self) -> u64 {
        // Mixed, so that checksums can be added up.
        let mixed = (self.0 ^ self.0 >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 29
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.write_u64(u64::from_le_bytes(word)));
        if !rest.is_empty() {
            self.write_u64(rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = self.0.rotate_left(23).wrapping_add(word);
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u8(&mut self, byte: u8) {
        self.write_u64(byte.into());
    }
}

/// The checksum of all that `value` hashes.
#[inline]
pub fn checksum(value: impl Hash) -> u64 {
    let mut hasher = WordHasher(1);
    value.hash(&mut hasher);
    hasher.finish()
}

/// A value that never changes, with its checksum. Check it after use, so that a flip during the
/// use is found too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Checksummed<T> {
    value: T,
    checksum: u64,
}

impl<T: Hash> Checksummed<T> {
    /// Takes the value's checksum.
    pub fn new(value: T) -> Self {
        Self { checksum: checksum(&value), value }
    }

    /// Whether the value still has it.
    pub fn is_intact(&self) -> bool {
        // The compiler must not conclude that nothing has written to the value.
        checksum(core::hint::black_box(&self.value)) == self.checksum
    }
}

impl<T> Deref for Checksummed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flip_at_every_length_is_found() {
        for len in 1..=33 {
            for bit in 0..8 * len {
                let mut bytes = [0u8; 33];
                let before = checksum(&bytes[..len]);
                bytes[bit / 8] ^= 1 << (bit % 8);
                assert_ne!(checksum(&bytes[..len]), before, "bit {bit} of {len} bytes");
            }
        }
        let mut kept = Checksummed::new((7u8, 9u64));
        assert!(kept.is_intact());
        kept.value.1 ^= 1 << 63;
        assert!(!kept.is_intact());
    }
}
