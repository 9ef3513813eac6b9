//! NumPy's `.npy` format, versions 1 to 3.

use super::{Layout, Stored, byte_order, malformed};
use npyz::{NpyHeader, Order};
use std::io::{self, Read};

const MAGIC: &[u8] = b"\x93NUMPY";
const MOST_HEADER_BYTES: u32 = 1 << 17;
/// The header's parser backtracks, so its time doubles with each level.
const MOST_NESTING: usize = 12;

/// Reads the header of an `.npy` file of `len` bytes.
pub(super) fn locate(file: impl Read, len: u64) -> io::Result<Stored> {
    let (text, offset) = header_text(file, len)?;
    if nesting(&text) > MOST_NESTING {
        return Err(malformed(format!("its header nests more than {MOST_NESTING} brackets")));
    }
    // npyz reads all text as UTF-8, which is right for version 3 alone.
    let header = NpyHeader::from_reader(&*framed(3, text.trim_end()))?;
    if header.uses_pickled_array() {
        return Err(malformed(
            "it holds pickled Python objects (dtype object); save numbers, with `astype`",
        ));
    }
    let (dtype, swap) = byte_order::little_endian(&header.dtype())?;
    let layout = Layout::of_numpy(&dtype, header.shape())?;
    layout.expect_len(len.saturating_sub(offset))?;
    Ok(Stored { layout, entry: None, offset, fortran: header.order() == Order::Fortran, swap })
}

/// The header's text, and where the data starts.
fn header_text(mut file: impl Read, len: u64) -> io::Result<(String, u64)> {
    let mut offset = 0;
    let mut next = |count: u32| {
        offset += u64::from(count);
        if offset > len {
            let why = format!("its header takes at least {offset} bytes, but it holds {len}");
            return Err(malformed(format!("it is truncated: {why}")));
        }
        if count > MOST_HEADER_BYTES {
            let why = format!("its header has {count} bytes; the limit is {MOST_HEADER_BYTES}");
            return Err(malformed(why));
        }
        let mut bytes = vec![0; count as usize];
        file.read_exact(&mut bytes).map(|()| bytes)
    };
    let start = next(8)?;
    let version = match (start.strip_prefix(MAGIC), start.first()) {
        (Some(&[version @ 1..=3, 0]), _) => version,
        (Some(&[major, minor]), _) => {
            return Err(malformed(format!(".npy version {major}.{minor} is not known")));
        }
        (_, Some(0x80)) => return Err(malformed("it is a pickle; save it with `numpy.save`")),
        _ => return Err(malformed("it is not an .npy file")),
    };
    let size = next(if version == 1 { 2 } else { 4 })?;
    let text = next(size.iter().rfold(0, |size, &byte| size << 8 | u32::from(byte)))?;
    let text = match version {
        3 => String::from_utf8(text).map_err(|_| malformed("its header is not UTF-8"))?,
        _ => text.into_iter().map(char::from).collect(),
    };
    Ok((text, offset))
}

/// How deep the brackets outside strings go.
fn nesting(text: &str) -> usize {
    let (mut depth, mut deepest, mut quote) = (0usize, 0, None);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(_), '\\') => _ = chars.next(),
            (Some(open), _) if c == open => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// What precedes the data of an array with this layout.
pub fn header(layout: &Layout) -> Vec<u8> {
    let shape: String = layout.shape().iter().map(|size| format!("{size}, ")).collect();
    let (descr, shape) = (layout.descr(), shape.trim_end());
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape}), }}");
    framed(if text.is_ascii() && text.len() < 65_000 { 1 } else { 3 }, &text)
}

/// `text` as a header, padded so that the data starts at a multiple of 64 bytes.
fn framed(version: u8, text: &str) -> Vec<u8> {
    let size_bytes = if version == 1 { 2 } else { 4 };
    let before = MAGIC.len() + 2 + size_bytes;
    let end = (before + text.len() + 1).next_multiple_of(64);
    let mut header = [MAGIC, &[version, 0]].concat();
    header.extend((end - before).to_le_bytes().iter().take(size_bytes).chain(text.as_bytes()));
    header.resize(end - 1, b' ');
    header.push(b'\n');
    header
}
