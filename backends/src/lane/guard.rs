//! The padding around each buffer. Its first bytes after the buffer's end are the guard.

use tercet_core::Padding;

/// The least length of a guard, which is checked after each launch.
pub const GUARD_LEN: usize = 256;

/// The byte that pads a buffer until a launch asks for another.
pub const FIRST_PADDING: u8 = Padding::nth_byte(0);

/// Whether `guard` holds nothing but `padding`.
pub fn is_intact(guard: &[u8], padding: u8) -> bool {
    // Comparing the guard with itself, shifted by one byte, is one call of `memcmp`.
    guard.split_first().is_none_or(|(&first, rest)| first == padding && guard.starts_with(rest))
}
