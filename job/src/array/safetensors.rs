//! The safetensors format: a length, a JSON header, then each tensor's bytes.

use super::format::malformed;
use super::layout::Layout;
use super::selection::Selection;
use super::storage::Storage;
use safetensors::tensor::Metadata;
use std::fs::File;
use std::io::{self, BufReader, Read};
use tercet::Element;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// Reads the header of a file of `len` bytes, and finds the selected tensor.
pub(super) fn locate(mut file: &File, len: u64, selection: &Selection<'_>) -> io::Result<Storage> {
    let mut size = [0; 8];
    file.read_exact(&mut size).map_err(|_| malformed(format!("it is truncated at {len} bytes")))?;
    let size = u64::from_le_bytes(size);
    if size > len.saturating_sub(8).min(MAX_HEADER_BYTES) {
        return Err(malformed(format!(
            "it is truncated, or is not safetensors: it has {len} bytes, and claims a header of {size}"
        )));
    }
    let header: Metadata = serde_json::from_reader(BufReader::new(file.take(size)))
        .map_err(|error| malformed(format!("its header is damaged: {error}")))?;
    let start = 8 + size;
    Layout::new(Element::U8, &[header.data_len() as u64])?.expect_len(len.saturating_sub(start))?;

    let names = header.offset_keys();
    let tensor = names.get(selection.position_in(&names)?).and_then(|name| header.info(name));
    let tensor = tensor.ok_or(io::ErrorKind::NotFound)?;
    let dtype = tensor.dtype.to_string();
    let element = Element::from_name(&dtype.to_lowercase())
        .ok_or_else(|| malformed(format!("no kernel can take its dtype {dtype}; convert it")))?;
    let shape: Vec<_> = tensor.shape.iter().map(|&size| size as u64).collect();
    Ok(Storage::plain(Layout::new(element, &shape)?, start + tensor.data_offsets.0 as u64))
}
