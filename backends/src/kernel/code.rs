//! A kernel's source.

use crate::capability::{Language, Need};
use serde::{Deserialize, Serialize};
use tercet_voter::Digest;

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
    /// What it asks of a device.
    pub needs: Vec<Need>,
    /// The compiler may fuse a multiply and an add.
    pub fast: bool,
    /// A device without strict floats may run it, with its own arithmetic.
    pub device_floats: bool,
}

impl Code {
    /// The names and numbers in its text and its defines.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let texts = self.defines.iter().map(|(_, text)| text).chain([&self.text]);
        texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'))
    }

    /// Whether its text shows signs that work-items could race. A closure has no text to show any.
    pub fn may_race(&self) -> bool {
        self.language != Language::Rust && tercet_lang::may_race(&self.text)
    }

    /// The first line of what an OpenCL compiler is given.
    #[cfg(feature = "opencl")]
    pub(crate) fn contraction_pragma(&self) -> String {
        format!("#pragma OPENCL FP_CONTRACT {}\n", if self.fast { "ON" } else { "OFF" })
    }

    /// Identifies the code in ballots and receipts.
    pub fn digest(&self) -> Digest {
        let defines = self.defines.iter().flat_map(|(name, text)| [name.as_str(), text]);
        let needs: Vec<_> = self.needs.iter().map(|need| format!("#needs {need}")).collect();
        let defines =
            defines.chain(needs.iter().map(String::as_str)).chain(self.fast.then_some("#fast"));
        let defines = defines.chain(self.device_floats.then_some("#device"));
        let mut hasher = blake3::Hasher::new();
        for field in [self.language.name(), &self.entry, &self.text].into_iter().chain(defines) {
            hasher.update(&(field.len() as u64).to_le_bytes()).update(field.as_bytes());
        }
        hasher.finalize().into()
    }
}

/// Why a kernel that only reads such a variable must bind it.
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) fn written_by_another_kernel(name: &str) -> String {
    format!("another kernel of the file writes `{name}`, and each kernel has its own copy")
}
