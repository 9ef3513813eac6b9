//! A kernel before and after it is compiled.

use serde::{Deserialize, Serialize};
use tercet_core::Signature;
use tercet_policies::named_enum;
use tercet_voter::Digest;

named_enum! {
    /// The forms in which a kernel can be given. A lane takes the first that it can build.
    pub enum Language {
        /// CUDA C++, unedited.
        Cuda = "cuda",
        /// OpenCL C, unedited.
        OpenCl = "opencl",
        /// The subset of OpenCL C that every backend builds to the same results.
        Portable = "portable",
        /// A Rust closure.
        Rust = "rust",
    }
}

/// One form of a kernel, with all that a lane needs to build it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Code {
    /// What `text` is written in.
    pub language: Language,
    /// The function to launch.
    pub entry: String,
    /// What compiler messages call the text: its path, or the kernel's name.
    pub origin: String,
    /// The source, with its own headers already in place. For a closure, its key.
    pub text: String,
    /// Macros, as names and replacement texts. Each name is an identifier, each text one line.
    pub defines: Vec<(String, String)>,
}

impl Code {
    /// Identifies the code in ballots and receipts.
    pub fn digest(&self) -> Digest {
        let defines = self.defines.iter().flat_map(|(name, text)| [name.as_str(), text]);
        let mut hasher = blake3::Hasher::new();
        for field in [self.language.name(), &self.entry, &self.text].into_iter().chain(defines) {
            hasher.update(&(field.len() as u64).to_le_bytes()).update(field.as_bytes());
        }
        hasher.finalize().into()
    }
}

/// A compiled kernel. A fresh worker on the same device can load it without a compiler.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The symbol to launch.
    pub symbol: String,
    /// The parameters, as the compiler laid them out. `None` for a closure.
    pub signature: Option<Signature>,
    /// The code could write through a `const` parameter, by a cast for instance.
    pub may_discard_const: bool,
    /// Machine code in the backend's own format.
    pub bytes: Vec<u8>,
}
