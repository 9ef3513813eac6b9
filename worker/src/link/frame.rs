//! How messages and values are laid out in a link's byte streams.
//!
//! A frame is a little-endian `u32` length, and that many bytes. A message is one frame, in
//! `postcard`'s encoding. A value from a lane is a series of data frames. A value from the parent
//! follows its request with no framing, since the request gives its length.

/// The most bytes of a value in one data frame, and in one step of any other copy through a ring.
pub const DATA_FRAME_LEN: usize = 256 << 10;

/// Set in the length of a data frame.
pub(super) const DATA_FLAG: u32 = 1 << 31;

/// The longest message. Only a kernel's image comes near it.
pub(super) const LONGEST_MESSAGE: usize = 256 << 20;

/// The offset and size of each piece, when `len` bytes are cut into pieces of `piece_len`.
pub(super) fn pieces(len: u64, piece_len: usize) -> impl Iterator<Item = (u64, usize)> {
    (0..len).step_by(piece_len).map(move |at| (at, (len - at).min(piece_len as u64) as usize))
}

/// A message's frame, reusing the allocation of `frame`. `None` if the message is too long.
pub(super) fn encode(message: &impl serde::Serialize, mut frame: Vec<u8>) -> Option<Vec<u8>> {
    frame.clear();
    frame.extend([0; 4]);
    let mut frame = postcard::to_extend(message, frame).ok()?;
    let (length, body) =
        frame.split_first_chunk_mut().filter(|(_, body)| body.len() <= LONGEST_MESSAGE)?;
    *length = (body.len() as u32).to_le_bytes();
    Some(frame)
}
