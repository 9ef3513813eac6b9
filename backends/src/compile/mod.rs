//! What every backend needs around its compiler.
//!
//! - `checker`: repeats a compilation, so that one faulty run cannot reach a quorum of lanes.
//! - `cache`: keeps compilers' results on disk.
//! - `tool`: runs a compiler that is a separate program.

mod cache;
mod checker;
pub(crate) mod tool;

pub use cache::Cache;
pub use checker::{Compilation, CompileChecker, CompileFor};

/// The environment variable that lists, as `PATH` does, the folders in which Python packages may
/// be installed. The `cuda` backend looks there for NVIDIA's compiler.
pub const WHEELS_VARIABLE: &str = "TERCET_PYTHON_PATH";
