//! Opening an array file of any format, and reading its data.

use super::format::{Format, malformed};
use super::layout::Layout;
use super::selection::Selection;
use super::storage::Storage;
use super::{fortran, npy, npz, safetensors};
use crate::error::{Error, Result};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tercet::policy::lfs_pointer;
use tercet::{Blame, Digest, ErrorKind, RawBuffer, Runtime};

/// An array whose header has been checked against its file's size. Its data is not read yet.
pub struct ArrayFile {
    path: PathBuf,
    /// Locked while it is read, since threads would share its position.
    file: Mutex<File>,
    storage: Storage,
}

impl std::hash::Hash for ArrayFile {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        (&self.path, &self.storage).hash(hasher);
    }
}

impl ArrayFile {
    /// Opens the file, whose extension tells its format, and reads the array's header.
    pub fn open(path: impl AsRef<Path>, selection: Selection<'_>) -> Result<Self> {
        let path = path.as_ref();
        let open = || {
            // Opening a pipe would wait for its writer.
            let metadata = fs::metadata(path)?;
            if !metadata.is_file() {
                return Err(malformed("it is not a regular file"));
            }
            let (file, len) = (File::open(path)?, metadata.len());
            let mut start = [0; 64];
            let count = file.read_at(&mut start, 0)?;
            if let Some(why) = start.get(..count).and_then(lfs_pointer) {
                return Err(malformed(why));
            }
            let storage = match (selection, Format::of(path)) {
                (Selection::Raw(layout), _) => {
                    layout.expect_len(len).map(|()| Storage::plain(layout, 0))
                }
                (selection, Format::Npz) => npz::locate(&file, &selection),
                (selection, Format::Safetensors) => safetensors::locate(&file, len, &selection),
                _ => npy::locate(&file, len),
            }?;
            Ok(Self { path: path.into(), file: Mutex::new(file), storage })
        };
        open().map_err(|error| unreadable(path, error))
    }

    /// The array's element type and shape.
    pub fn layout(&self) -> &Layout {
        &self.storage.layout
    }

    /// Makes a buffer called `name` that holds the array, and gives the array's digest too.
    pub fn upload(&self, runtime: &Runtime, name: &str) -> Result<(RawBuffer, Digest)> {
        // Data that needs no conversion is read by the runtime itself, which saves a copy.
        let Storage { layout, entry: None, offset, fortran: false, swap: None } = &self.storage
        else {
            // The array has no digest, so only a second reading shows a flip in the first.
            let digest = Digest::of(&self.read()?);
            return upload_checked(runtime, name, self.layout(), &self.read()?, digest);
        };
        let uploaded =
            runtime.upload_file(name, layout.element(), layout.count(), &self.file(), *offset);
        uploaded.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => {
                Error::invalid(format!("{}: {}", self.path.display(), error.message()))
                    .with_source(error)
            }
            _ => error.into(),
        })
    }

    /// The array's bytes.
    pub fn read(&self) -> Result<Vec<u8>> {
        let Storage { layout, entry, offset, fortran, swap } = &self.storage;
        let read = || {
            let mut bytes = layout.allocate()?;
            let mut file = &*self.file();
            if let Some(entry) = *entry {
                npz::read(file, entry, *offset, layout.byte_len(), &mut bytes)?;
            } else {
                file.seek(SeekFrom::Start(*offset))?;
                file.take(layout.byte_len()).read_to_end(&mut bytes)?;
            }
            layout.expect_len(bytes.len() as u64)?;
            if let Some(swap) = swap {
                swap.apply(&mut bytes);
            }
            if *fortran { fortran::to_c_order(bytes, layout) } else { Ok(bytes) }
        };
        read().map_err(|error| unreadable(&self.path, error))
    }

    fn file(&self) -> MutexGuard<'_, File> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes a buffer of `bytes`, and fails if they did not have `digest` all the while.
pub(crate) fn upload_checked(
    runtime: &Runtime,
    name: &str,
    layout: &Layout,
    bytes: &[u8],
    digest: Digest,
) -> Result<(RawBuffer, Digest)> {
    let buffer = runtime.upload_bytes(name, layout.element(), bytes)?;
    let changed = format!("the data for `{name}` changed while it was being read");
    let changed = || Error::new(ErrorKind::Mismatch, Blame::Host, changed);
    (Digest::of(bytes) == digest).then_some((buffer, digest)).ok_or_else(changed)
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    let message = format!("cannot read {}: {cause}", path.display());
    match cause.kind() {
        io::ErrorKind::OutOfMemory => Error::host(message).with_source(cause),
        _ => Error::invalid(message).with_source(cause),
    }
}
