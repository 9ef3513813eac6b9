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
/// be installed. Workers look there for NVIDIA's compilers and for ONNX Runtime.
pub const WHEELS_VARIABLE: &str = "TERCET_PYTHON_PATH";

/// The folders in which Python packages may be installed: the caller's own, and those of the
/// active environment.
pub fn python_packages() -> Vec<std::path::PathBuf> {
    use std::env::{split_paths, var_os};
    let mut folders: Vec<_> = var_os(WHEELS_VARIABLE).iter().flat_map(split_paths).collect();
    for prefix in ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(var_os) {
        let entries = std::path::Path::new(&prefix).join("lib").read_dir().into_iter().flatten();
        let pythons =
            entries.flatten().filter(|it| it.file_name().as_encoded_bytes().starts_with(b"python"));
        folders.extend(pythons.map(|python| python.path().join("site-packages")));
    }
    folders
}
