//! Arrays in files. In memory an array is always in C order and little-endian.

mod byte_order;
mod fortran;
mod layout;
mod npy;
mod npz;
mod tensors;

pub use layout::Layout;
pub use npy::header as npy_header;

use crate::problem::Problem;
use byte_order::Swap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use tercet::{Digest, ErrorKind, RawBuffer, Runtime};

/// A file format, as a file's name tells it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
    Raw,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Self::Npy,
            Some("npz") => Self::Npz,
            Some("safetensors") => Self::Safetensors,
            _ => Self::Raw,
        }
    }
}

/// Which array of a file is wanted.
pub enum Wanted<'a> {
    /// The one with this name.
    Named(&'a str),
    /// The only one, or else the one with this name.
    OnlyOr(&'a str),
    /// The whole file, which has no header.
    Raw(Layout),
}

/// An array whose header has been checked against its file's size. Its data is not read yet.
pub struct ArrayFile {
    path: PathBuf,
    file: File,
    stored: Stored,
}

/// How an array lies in its file.
struct Stored {
    layout: Layout,
    /// Its entry, if the file is a zip archive.
    entry: Option<usize>,
    /// Where its data starts in the file, or in that entry.
    offset: u64,
    fortran: bool,
    swap: Option<Swap>,
}

impl Stored {
    fn plain(layout: Layout, offset: u64) -> Self {
        Self { layout, entry: None, offset, fortran: false, swap: None }
    }
}

impl ArrayFile {
    pub fn open(path: &Path, wanted: Wanted<'_>) -> Result<Self, Problem> {
        let open = || {
            // Opening a pipe would wait for its writer.
            let metadata = fs::metadata(path)?;
            if !metadata.is_file() {
                return Err(malformed("it is not a regular file"));
            }
            let (file, len) = (File::open(path)?, metadata.len());
            let stored = match (wanted, Format::of(path)) {
                (Wanted::Raw(layout), _) => {
                    layout.expect_len(len).map(|()| Stored::plain(layout, 0))
                }
                (wanted, Format::Npz) => npz::locate(&file, &wanted),
                (wanted, Format::Safetensors) => tensors::locate(&file, len, &wanted),
                _ => npy::locate(&file, len),
            }?;
            Ok(Self { path: path.into(), file, stored })
        };
        open().map_err(|error| unreadable(path, &error))
    }

    pub fn layout(&self) -> &Layout {
        &self.stored.layout
    }

    /// A buffer that holds the array, and its digest.
    pub fn upload(&self, runtime: &Runtime, name: &str) -> Result<(RawBuffer, Digest), Problem> {
        let Stored { layout, entry: None, offset, fortran: false, swap: None } = &self.stored
        else {
            let bytes = self.read()?;
            return Ok((
                runtime.upload_bytes(name, self.layout().element(), &bytes)?,
                Digest::of(&bytes),
            ));
        };
        let uploaded =
            runtime.upload_file(name, layout.element(), layout.count(), &self.file, *offset);
        uploaded.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => {
                Problem::invalid(format!("{}: {}", self.path.display(), error.message()))
            }
            _ => error.into(),
        })
    }

    /// The array's bytes.
    pub fn read(&self) -> Result<Vec<u8>, Problem> {
        let Stored { layout, entry, offset, fortran, swap } = &self.stored;
        let read = || {
            let mut bytes = reserve(layout.len())?;
            let mut file = &self.file;
            if let Some(entry) = *entry {
                npz::read(file, entry, *offset, layout.len(), &mut bytes)?;
            } else {
                file.seek(SeekFrom::Start(*offset))?;
                file.take(layout.len()).read_to_end(&mut bytes)?;
            }
            layout.expect_len(bytes.len() as u64)?;
            if let Some(swap) = swap {
                swap.apply(&mut bytes);
            }
            if *fortran { fortran::to_c_order(bytes, layout) } else { Ok(bytes) }
        };
        read().map_err(|error| unreadable(&self.path, &error))
    }
}

impl Wanted<'_> {
    /// The wanted array's position among an archive's `names`.
    fn among(&self, names: &[String]) -> io::Result<usize> {
        let name = match self {
            Self::OnlyOr(_) if names.len() == 1 => return Ok(0),
            Self::Named(name) | Self::OnlyOr(name) => name,
            Self::Raw(_) => "",
        };
        names.iter().position(|other| other == name).ok_or_else(|| {
            let listed = names.iter().take(20).map(String::as_str).collect::<Vec<_>>().join(", ");
            malformed(format!(
                "it has no array called `{name}`; choose one of its {} with `array = \"NAME\"`: {listed}",
                names.len()
            ))
        })
    }
}

/// An empty vector with room for `len` bytes.
pub fn reserve(len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(len).unwrap_or(usize::MAX))?;
    Ok(bytes)
}

fn malformed(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

fn unreadable(path: &Path, error: &io::Error) -> Problem {
    let message = format!("cannot read {}: {error}", path.display());
    match error.kind() {
        io::ErrorKind::OutOfMemory => Problem::host(message),
        _ => Problem::invalid(message),
    }
}
