//! The shared libraries that a kernel runs.

use super::kernel::Kernel;
use serde::{Deserialize, Serialize};
use tercet_voter::Digest;
use tercet_worker::{FileIdentity, LinkedLibrary};

/// A shared library that some lane has loaded for a kernel, from a file that Tercet does not keep.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Library {
    /// Its path on the lane's host.
    pub file: String,
    /// The digest of that file. `None` for a large, shared one on another host.
    pub blake3: Option<Digest>,
    /// Each lane runs its own copy. If not, lanes on one host run the same pages.
    pub private: bool,
}

impl Kernel {
    /// The libraries that its lanes have loaded for it. This reads and hashes those that are large
    /// and shared, which a GPU's libraries often are.
    pub fn libraries(&self) -> Vec<Library> {
        let found = self.0.runtime.shared.with(|driver, _| driver.libraries(self.id()).to_vec());
        let mut libraries: Vec<_> = found.iter().filter_map(describe).collect();
        libraries.sort();
        libraries.dedup();
        libraries
    }
}

fn describe(library: &LinkedLibrary) -> Option<Library> {
    let path = library.path.as_ref()?;
    let hash = || {
        path.metadata().ok().filter(|about| FileIdentity::of(about) == library.file)?;
        let file = std::fs::File::open(path).ok()?;
        Some(blake3::Hasher::new().update_reader(file).ok()?.finalize().into())
    };
    let (file, private) = (path.display().to_string(), library.is_private);
    Some(Library { file, blake3: library.blake3.or_else(hash), private })
}
