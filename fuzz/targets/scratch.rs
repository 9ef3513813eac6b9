//! The folder in which a target's files lie, which `scripts/fuzz` makes and fills.

use std::path::PathBuf;

pub fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TERCET_FUZZ_FOLDER").expect("run scripts/fuzz")).join(name)
}

pub fn write(name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = path(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    path
}

/// `data`, with an underscore for each of `marks`. It keeps a path from leaving the folder.
pub fn without(marks: &[u8], data: &[u8]) -> Vec<u8> {
    data.iter().map(|byte| if marks.contains(byte) { b'_' } else { *byte }).collect()
}
