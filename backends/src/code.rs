//! A kernel before and after it is compiled.

use crate::Need;
use serde::{Deserialize, Serialize};
use tercet_core::{Failure, Signature};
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
    /// What it asks of a device.
    pub needs: Vec<Need>,
    /// The compiler may fuse a multiply and an add.
    pub fast: bool,
}

impl Code {
    /// The names and numbers in its text and its defines.
    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        let texts = self.defines.iter().map(|(_, text)| text).chain([&self.text]);
        texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'))
    }

    /// The first line of what an OpenCL compiler is given.
    pub(crate) fn contraction_pragma(&self) -> String {
        format!("#pragma OPENCL FP_CONTRACT {}\n", if self.fast { "ON" } else { "OFF" })
    }

    /// Identifies the code in ballots and receipts.
    pub fn digest(&self) -> Digest {
        let defines = self.defines.iter().flat_map(|(name, text)| [name.as_str(), text]);
        let needs: Vec<_> = self.needs.iter().map(|need| format!("#needs {need}")).collect();
        let defines =
            defines.chain(needs.iter().map(String::as_str)).chain(self.fast.then_some("#fast"));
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

/// A compiled kernel. A fresh worker on the same device can load it without a compiler.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The symbol to launch.
    pub symbol: String,
    /// The parameters, as the compiler laid them out. `None` for a closure.
    pub signature: Option<Signature>,
    /// The code could write through a `const` parameter, by a cast for instance.
    pub may_discard_const: bool,
    /// It was built ahead of time from source whose work-group memory Tercet does not clear.
    pub uncleared_local: bool,
    /// All work-groups of a launch must run at once.
    pub cooperative: bool,
    /// Machine code in the backend's own format.
    pub bytes: Vec<u8>,
}

impl Image {
    pub(crate) fn lacks_its_symbol(&self) -> Failure {
        let symbol = &self.symbol;
        Failure::invalid(format!("the image has no kernel `{symbol}`; give its symbol as `entry`"))
    }

    /// Checks the signature, which a user may have declared, against what a driver tells: the
    /// number of parameters, and why the one at some position cannot be of some kind.
    #[cfg(any(feature = "cuda", feature = "opencl"))]
    pub(crate) fn confirm_signature(
        &self,
        has_local_params: bool,
        count: usize,
        objection: impl Fn(usize, tercet_core::ParamKind) -> Option<String>,
    ) -> Result<(), Failure> {
        use tercet_core::ParamKind;
        let params = self.signature.as_ref().map_or(&[][..], |signature| &signature.params);
        let is_passed = |kind: &ParamKind| has_local_params || *kind != ParamKind::Local;
        let params: Vec<_> = params.iter().map(|param| param.kind).filter(is_passed).collect();
        let problem = match params.len() {
            declared if declared != count => {
                Some(format!("it has {count} parameters, not {declared}"))
            }
            _ => params.iter().enumerate().find_map(|(at, kind)| {
                let is = objection(at, *kind)?;
                Some(format!("parameter {} is {is}, not {kind}", at + 1))
            }),
        };
        let refusal = |problem| format!("the signature does not fit the image: {problem}");
        problem.map_or(Ok(()), |problem| Err(Failure::invalid(refusal(problem))))
    }
}
