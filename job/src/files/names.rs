//! The names of the files in an output folder.

use std::fmt;
use std::path::{Component, Path, PathBuf};

/// The name of a successful run's receipt in its output folder.
pub const RECEIPT: &str = "receipt.json";
/// The name of a failed run's receipt in its output folder.
pub const FAILED_RECEIPT: &str = "receipt.failed.json";
/// The subfolder in which new files are written before they move in.
pub(super) const STAGING: &str = ".tercet-partial";

/// The name of a saved array: a path that stays inside the folder.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SavedName(PathBuf);

impl SavedName {
    pub fn new(name: &str) -> Result<Self, String> {
        let path: PathBuf =
            Path::new(name).components().filter(|part| *part != Component::CurDir).collect();
        let inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if !inside {
            Err(format!("{name} would lie outside the output folder"))
        } else if [RECEIPT, FAILED_RECEIPT, STAGING].iter().any(|own| path.starts_with(own)) {
            Err(format!("the name {name} is kept for the receipt"))
        } else if name.contains('\0') || !["npy", "bin", "raw"].iter().any(|e| extension == *e) {
            Err(format!("{name:?} must end in .npy, or in .bin or .raw for raw binary"))
        } else {
            Ok(Self(path))
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl fmt::Display for SavedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}
