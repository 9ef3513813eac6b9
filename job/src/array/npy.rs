//! NumPy's `.npy` format, versions 1 to 3.

use super::byte_order;
use super::format::malformed;
use super::layout::Layout;
use super::npy_dtype;
use super::storage::Storage;
use py_literal::Value;
use std::io::{self, Read};

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u32 = 1 << 17;
/// The header's parser backtracks, so its time doubles with each level.
const MAX_NESTING: usize = 12;
/// The most characters that the parser may read, counting those that it reads again. The longest
/// flat list of fields takes half of this.
const MAX_EFFORT: u64 = 24 * MAX_HEADER_BYTES as u64;

/// Reads the header of an `.npy` file of `len` bytes.
pub(super) fn locate(file: impl Read, len: u64) -> io::Result<Storage> {
    let (text, offset) = header_text(file, len)?;
    let text = plain_literal(&text);
    check_effort(&text)?;
    let header: Value =
        text.trim().parse().map_err(|why| malformed(format!("its header is damaged: {why}")))?;
    let entry = |key: &str| {
        let mut entries = header.as_dict().into_iter().flatten();
        let found = entries.rfind(|(name, _)| name.as_string().is_some_and(|name| name == key));
        found.map(|entry| &entry.1).ok_or_else(|| malformed(format!("its header has no `{key}`")))
    };
    let (dtype, shape) = (npy_dtype::dtype(entry("descr")?)?, npy_dtype::sizes(entry("shape")?)?);
    let fortran = entry("fortran_order")?.as_boolean();
    let fortran = fortran.ok_or_else(|| malformed("its `fortran_order` is not True or False"))?;
    if dtype.uses_pickled_array() {
        return Err(malformed(
            "it holds pickled Python objects (dtype object); save numbers, with `astype`",
        ));
    }
    let (dtype, swap) = byte_order::little_endian(&dtype)?;
    let layout = Layout::of_numpy(&dtype, &shape)?;
    layout.expect_len(len.saturating_sub(offset))?;
    Ok(Storage { layout, entry: None, offset, fortran, swap })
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
        if count > MAX_HEADER_BYTES {
            let why = format!("its header has {count} bytes; the limit is {MAX_HEADER_BYTES}");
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

/// `text` without what NumPy reads and the parser does not: Python 2's `3L` and `u'name'`, line
/// breaks and comments.
fn plain_literal(text: &str) -> String {
    let (mut plain, mut quote, mut chars) = (String::new(), None, text.chars().peekable());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(_), '\\') => plain.extend([c].into_iter().chain(chars.next())),
            (Some(open), _) => {
                quote = quote.filter(|_| c != open);
                plain.push(c);
            }
            (None, 'L') if plain.ends_with(|c: char| c.is_ascii_digit()) => {}
            (None, 'u' | 'U') if matches!(chars.peek(), Some('\'' | '"')) => {}
            (None, '#') => _ = chars.find(|&c| c == '\n'),
            (None, '\n' | '\r') => plain.push(' '),
            (None, _) => {
                quote = ['\'', '"'].contains(&c).then_some(c);
                plain.push(c);
            }
        }
    }
    plain
}

/// Refuses a header that would take its parser too long, or too deep.
fn check_effort(text: &str) -> io::Result<()> {
    // How often the parser may read what is inside each open bracket.
    let mut readings = Vec::new();
    let (mut effort, mut quote, mut chars) = (0, None, text.chars());
    while let Some(c) = chars.next() {
        let times = readings.last().copied().unwrap_or(1);
        match (quote, c) {
            (Some(_), '\\') => _ = chars.next(),
            (Some(open), _) if c == open => quote = None,
            // NumPy writes none, and one could hide brackets from this count.
            (None, '\'' | '"') if chars.clone().take(2).eq([c, c]) => {
                return Err(malformed("its header has a string in triple quotes"));
            }
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[') => readings.push(2 * times),
            (None, '{') => readings.push(3 * times),
            (None, ')' | ']' | '}') => _ = readings.pop(),
            _ => {}
        }
        if readings.len() > MAX_NESTING {
            return Err(malformed(format!("its header nests more than {MAX_NESTING} brackets")));
        }
        effort += times;
        if effort > MAX_EFFORT {
            return Err(malformed("its header is too long for how deeply it nests"));
        }
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_header_that_would_take_the_parser_hours_is_refused() {
        let nested = |open: &str, inner: &str| format!("{{'descr': {}{inner}", open.repeat(11));
        for (text, says) in [
            (nested("{", &"1,".repeat(30_000)), "too long for"),
            (nested("(", &"1,".repeat(30_000)), "too long for"),
            (format!("[''' ' ''', {}", "[".repeat(5000)), "triple quotes"),
        ] {
            let file = super::framed(3, &text);
            let refusal = super::locate(&*file, file.len() as u64).err().map(|e| e.to_string());
            assert!(refusal.is_some_and(|why| why.contains(says)), "{text:.40}");
        }
        let fields = "('', '<f4'), ".repeat(10_000);
        assert!(super::check_effort(&format!("{{'descr': [{fields}]}}")).is_ok());
        assert!(super::check_effort(&nested("(", "'name', '<f4'")).is_ok());
    }
}
