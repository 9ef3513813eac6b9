//! A file that is written beside its place and then renamed, so that nobody reads half of it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Dropping it leaves the place as it was.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    /// For whatever is at `path` now.
    pub fn over(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        Ok(Self { file, path })
    }

    /// For a regular file or none, since the rename would replace a link such as `/dev/stdout`.
    pub fn over_file(path: &Path) -> io::Result<Self> {
        match path.symlink_metadata() {
            Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
            _ => Self::over(path),
        }
    }

    pub fn publish(mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        Ok(self.file.persist(&self.path).map(drop)?)
    }

    /// As `publish`, and it outlasts a power cut.
    pub fn publish_durably(mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.file.as_file().sync_all()?;
        self.file.persist(&self.path)?;
        File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()
    }
}
