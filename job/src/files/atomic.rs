//! Replacing a file in one step.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A file that is written beside its destination and then renamed, so that nobody reads half of
/// it. Dropping it unpublished leaves the destination as it was.
#[derive(Debug)]
pub struct AtomicFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    /// Prepares to replace whatever is at `path`.
    pub(crate) fn replacing_anything(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        Ok(Self { file, path })
    }

    /// Prepares to write `path`. Only a regular file may be there, since the rename would replace
    /// a link such as `/dev/stdout`.
    pub fn create(path: &Path) -> io::Result<Self> {
        match path.symlink_metadata() {
            Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
            _ => Self::replacing_anything(path),
        }
    }

    /// Writes `bytes`, and moves the file to its destination.
    pub fn publish(mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        Ok(self.file.persist(&self.path).map(drop)?)
    }

    /// As `publish`, and the file outlasts a power cut.
    pub(crate) fn publish_durably(mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.file.as_file().sync_all()?;
        self.file.persist(&self.path)?;
        File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()
    }
}
