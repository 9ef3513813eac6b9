//! The parity of a buffer: one bit for each of the 64 places in a word. It finds any single flip at
//! the speed of memory, and so guards a copy between its hash and its hand-over.

use core::hint::black_box;

/// The bytes that are copied at a time.
const BLOCK: usize = 64;

/// The parity of bytes that lie `offset` bytes into their buffer. XOR joins those of its pieces.
pub fn of(bytes: &[u8], offset: usize) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let parity = words.iter().fold(0, |parity, &word| parity ^ u64::from_le_bytes(word));
    let rest = rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    (parity ^ rest).rotate_left(8 * (offset % 8) as u32)
}

/// Fills `to` from a slice of the same length, and gives the parity of what it read. Each byte is
/// read once, so this holds even if another thread changes `from`.
pub fn copy(to: &mut [u8], from: &[u8]) -> u64 {
    let ((blocks, rest), (from_blocks, from_rest)) = (to.as_chunks_mut(), from.as_chunks());
    let mut parities = [0; BLOCK / 8];
    for (to, from) in blocks.iter_mut().zip(from_blocks) {
        // Without this, the compiler reads the block once for the copy and once for the parity.
        let block: [u8; BLOCK] = black_box(*from);
        *to = block;
        let words = block.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        parities.iter_mut().zip(words).for_each(|(parity, word)| *parity ^= word);
    }
    let mut last = [0; BLOCK];
    last.iter_mut().zip(from_rest).for_each(|(to, from)| *to = *from);
    let last = black_box(last);
    rest.iter_mut().zip(last).for_each(|(to, from)| *to = from);
    parities.into_iter().fold(of(&last, 0), |all, own| all ^ own)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_is_the_same_however_the_bytes_are_cut_and_finds_every_flip() {
        let mut bytes = [0; 157];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        let (whole, mut copy) = (super::of(&bytes, 0), [0; 157]);
        assert_eq!((super::copy(&mut copy, &bytes), copy), (whole, bytes));
        for cut in 0..bytes.len() {
            assert_eq!(super::of(&bytes[..cut], 0) ^ super::of(&bytes[cut..], cut), whole);
        }
        for bit in 0..8 * bytes.len() {
            let mut struck = bytes;
            struck[bit / 8] ^= 1 << (bit % 8);
            assert_ne!(super::of(&struck, 0), whole);
        }
    }
}
