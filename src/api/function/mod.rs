//! Functions as the user gives them: libraries, models and plain `fn`s.
//!
//! - `files` reads a library or a model, with the files that it needs.
//! - `signature` reads the parameters that are declared for a library function.

mod files;
mod signature;

use super::source::{Contents, Source};
use crate::error::{Error, Result};
use std::path::Path;
use tercet_backends::{Function, FunctionKind, Invocation};

impl Source {
    /// An ONNX model, with any files of weights that it names. It runs on the CPU.
    pub fn onnx(name: impl Into<String>, path: impl AsRef<Path>) -> Result<Self> {
        Self::named(name).read_function(FunctionKind::Onnx, Contents::File(path.as_ref()), &[])
    }

    /// A C function in a shared library, which runs on the CPU. `signature` declares each of its
    /// parameters, such as `const f32* x`, `f32 y[n][3]` or `u32 n`.
    pub fn library(
        name: impl Into<String>,
        path: impl AsRef<Path>,
        signature: &[&str],
    ) -> Result<Self> {
        let file = Contents::File(path.as_ref());
        Self::named(name).read_function(FunctionKind::Library, file, signature)
    }

    /// The same for a function that takes pointers to a GPU's memory, and runs on CUDA lanes.
    pub fn cuda_library(
        name: impl Into<String>,
        path: impl AsRef<Path>,
        signature: &[&str],
    ) -> Result<Self> {
        let file = Contents::File(path.as_ref());
        Self::named(name).read_function(FunctionKind::CudaLibrary, file, signature)
    }

    /// A plain `fn`. Unlike a [closure](Self::rust) it runs in worker processes, so a hang or a
    /// crash is survived. `main` has not run there, and statics are as they were compiled.
    pub fn function(
        name: impl Into<String>,
        body: fn(&mut Invocation<'_>) -> Result<(), Box<dyn std::error::Error>>,
    ) -> Result<Self> {
        Ok(Self::named(name).with_function(tercet_worker::plain_function(body)?))
    }

    pub(super) fn read_function(
        self,
        kind: FunctionKind,
        contents: Contents<'_>,
        signature: &[&str],
    ) -> Result<Self> {
        let mut function = Function::new(kind, files::read(kind, contents)?);
        if kind.is_library() {
            (function.params, function.returns_code) =
                signature::parse(signature, kind.address_space()).map_err(Error::invalid)?;
        }
        Ok(self.with_function(function))
    }
}
