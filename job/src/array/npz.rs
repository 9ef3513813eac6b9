//! NumPy's `.npz` format: a zip archive of `.npy` files.

use super::format::malformed;
use super::npy;
use super::selection::Selection;
use super::storage::Storage;
use std::fs::File;
use std::io::{self, BufReader, Read};
use zip::ZipArchive;

/// Deflate cannot expand its input more than this.
const BEST_COMPRESSION: u64 = 1032;

/// Finds the selected entry, and reads its header.
pub(super) fn locate(file: &File, selection: &Selection<'_>) -> io::Result<Storage> {
    let len = file.metadata()?.len();
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|error| {
        malformed(format!("its {len} bytes are truncated, or are not an .npz file: {error}"))
    })?;
    let names = archive
        .file_names()
        .map(|name| name.map(|name| name.strip_suffix(".npy").unwrap_or(&name).to_owned()));
    let index = selection.position_in(&names.collect::<Result<Vec<_>, _>>()?)?;
    let entry = archive.by_index(index)?;
    let size = entry.size();
    if size > len.saturating_mul(BEST_COMPRESSION) {
        return Err(malformed(format!("its {len} bytes cannot hold an entry of {size}")));
    }
    Ok(Storage { entry: Some(index), ..npy::locate(entry, size)? })
}

/// Appends the `len` bytes at `offset` of an entry, which must end there.
pub(super) fn read(
    file: &File,
    entry: usize,
    offset: u64,
    len: u64,
    bytes: &mut Vec<u8>,
) -> io::Result<()> {
    let mut archive = ZipArchive::new(BufReader::new(file))?;
    let mut entry = archive.by_index(entry)?;
    io::copy(&mut entry.by_ref().take(offset), &mut io::sink())?;
    entry.by_ref().take(len).read_to_end(bytes)?;
    // Only a read at the end checks the CRC.
    match entry.read(&mut [0])? {
        0 => Ok(()),
        _ => Err(malformed("an entry is longer than its archive says")),
    }
}
