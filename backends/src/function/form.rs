//! A function as plain data.

use crate::capability::{AddressSpace, Need};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;
use tercet_core::Param;
use tercet_policies::named_enum;
use tercet_voter::Digest;

named_enum! {
    /// What a function is made of.
    #[non_exhaustive]
    pub enum FunctionKind {
        /// A C function in a shared library, which takes pointers to a GPU's memory.
        CudaLibrary = "cuda_library",
        /// A pickled Python callable that works on a GPU.
        CudaPython = "cuda_python",
        /// A C function in a shared library.
        Library = "library",
        /// An ONNX model.
        Onnx = "onnx",
        /// A pickled Python callable.
        Python = "python",
        /// A plain `fn` of the calling program.
        RustFn = "rust_fn",
    }
}

impl FunctionKind {
    /// Whether it is a C function, which has an entry point and declared parameters.
    pub fn is_library(self) -> bool {
        matches!(self, Self::Library | Self::CudaLibrary)
    }

    /// Where its buffers must lie.
    pub fn address_space(self) -> AddressSpace {
        match self {
            Self::CudaLibrary | Self::CudaPython => AddressSpace::Cuda,
            _ => AddressSpace::Host,
        }
    }
}

/// One form of a function, with all that a lane needs to load it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// What it is made of.
    pub kind: FunctionKind,
    /// Which function of a library or of the program it is.
    pub entry: String,
    /// A library function's parameters, as the user declared them.
    pub params: Vec<Declared>,
    /// Whether a library function returns an `int` that is 0 for success.
    pub returns_code: bool,
    /// Its own file, and then those that it needs.
    pub files: Vec<FunctionFile>,
    /// What it asks of a device.
    pub needs: Vec<Need>,
}

/// A library, a model or its weights.
#[derive(Clone, Serialize, Deserialize)]
pub struct FunctionFile {
    /// What the function's other files call it.
    pub path: PathBuf,
    /// The digest of its contents.
    pub digest: Digest,
    /// Its contents. They travel after the message, since they can be gigabytes.
    #[serde(skip)]
    pub bytes: Arc<Vec<u8>>,
}

/// One parameter of a library function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Declared {
    /// One that the caller gives an argument for. A buffer may have its dimensions declared.
    Passed(Param, Option<Vec<Dim>>),
    /// A pointer to the `tercet_call` of `tercet_function.h`.
    Call,
    /// The lane's CUDA stream.
    Stream,
}

/// The declared size of one dimension.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dim {
    /// Exactly this.
    Fixed(u64),
    /// The same as every other dimension of this name, and as the integer parameter of this name.
    Named(String),
}

impl Function {
    /// A function of these files, with no entry point and no declared parameters.
    pub fn new(kind: FunctionKind, files: Vec<FunctionFile>) -> Self {
        let (entry, params, needs) = Default::default();
        Self { kind, entry, params, returns_code: true, files, needs }
    }

    /// Identifies it in ballots and receipts. Moving its folder changes nothing.
    pub fn digest(&self) -> Digest {
        let Self { kind, entry, params, returns_code, files, needs } = self;
        let files: Vec<_> = files.iter().map(|file| file.digest).collect();
        let all = (kind, entry, params, returns_code, files, needs);
        Digest::of(&postcard::to_stdvec(&all).unwrap_or_default())
    }
}

impl FunctionFile {
    /// A file with these contents.
    pub fn new(path: PathBuf, bytes: Vec<u8>) -> Self {
        Self { path, digest: Digest::of(&bytes), bytes: Arc::new(bytes) }
    }
}

impl std::fmt::Debug for FunctionFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.path.display(), self.digest)
    }
}
