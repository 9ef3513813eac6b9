//! Loading and calling functions. Each kind is a thin adapter to [`Callable`].
//!
//! | File | Job |
//! |---|---|
//! | `callable` | What every kind of function is, once it is loaded on a lane |
//! | `library` | A C function in a shared library |
//! | `shared_library` | Loads a private copy of such a library, with those that it brings |
//! | `c_call`, `declared_shapes` | What a C function sees of a call; the shapes that it declares |
//! | `trampoline` | Calls a C function whose signature is known only at run time |
//! | `onnx` | An ONNX model, in ONNX Runtime |
//! | `plain` | A plain Rust `fn` of the calling program |
//!
//! The Python package brings its own adapter, since only a worker that is a Python interpreter can
//! use one.

mod c_call;
mod callable;
mod declared_shapes;
mod library;
#[cfg(feature = "onnx")]
mod onnx;
mod plain;
mod shared_library;
mod trampoline;

pub use callable::{Callable, Loaded, Loader, reported};
pub use plain::{PlainFn, plain_function};
pub use trampoline::MOST_PARAMS;

use std::sync::OnceLock;
use tercet_backends::{CallSite, Function, FunctionKind};
use tercet_core::Failure;

/// Set before a worker that is a Python interpreter begins to serve.
pub(crate) static PYTHON: OnceLock<Loader> = OnceLock::new();

/// Loads a function whose files have their contents.
pub(crate) fn load(function: Function, site: CallSite) -> Result<Loaded, Failure> {
    match function.kind {
        FunctionKind::Library | FunctionKind::CudaLibrary => library::load(function, site),
        #[cfg(feature = "onnx")]
        FunctionKind::Onnx => onnx::load(function, site),
        FunctionKind::RustFn => plain::load(&function),
        FunctionKind::Python | FunctionKind::CudaPython if let Some(load) = PYTHON.get() => {
            load(function, site)
        }
        FunctionKind::Python | FunctionKind::CudaPython => Err(Failure::unsupported(
            "its worker is not a Python interpreter; Python callables run only on this host",
        )),
        kind => Err(Failure::unsupported(format!("it was built without the `{kind}` feature"))),
    }
}
