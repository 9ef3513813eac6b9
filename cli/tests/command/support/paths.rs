//! Where the command and the repository are.

use std::path::PathBuf;

fn from_env(name: &str, default: &str) -> PathBuf {
    std::path::absolute(std::env::var_os(name).unwrap_or(default.into())).unwrap()
}

pub fn binary() -> PathBuf {
    from_env("TERCET_TEST_BIN", env!("CARGO_BIN_EXE_tercet"))
}

/// The absolute path of a file of the repository.
pub fn in_repository(path: &str) -> String {
    let root = from_env("TERCET_TEST_ROOT", concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    root.join(path).to_str().unwrap().into()
}
