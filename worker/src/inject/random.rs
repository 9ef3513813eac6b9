//! Random choices that are the same in every run.

/// A number that depends on `words` alone, and looks random.
pub fn random(words: [u64; 4]) -> u64 {
    let hash = blake3::hash(words.map(u64::to_le_bytes).as_flattened());
    hash.as_bytes().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}
