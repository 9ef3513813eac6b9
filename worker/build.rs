//! Hashes the source that defines the messages between a worker and its parent, so that two
//! programs of one version but of different source do not take each other for the same build.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

/// A published crate has only the first. There the version stands for the others.
const SOURCES: [&str; 6] =
    ["src", "../backends/src", "../core/src", "../lang/src", "../policies/src", "../voter/src"];

fn hash_files(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let mut entries: Vec<_> =
        path.read_dir()?.map(|it| Ok(it?.path())).collect::<io::Result<_>>()?;
    // Editors leave hidden files and dangling links about.
    entries.retain(|it| it.file_name().is_some_and(|it| !it.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    entries.iter().try_for_each(|entry| hash_files(entry, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in SOURCES.map(Path::new).into_iter().filter(|folder| folder.is_dir()) {
        println!("cargo::rerun-if-changed={}", folder.display());
        hash_files(folder, &mut hasher)?;
    }
    println!("cargo::rustc-env=TERCET_SOURCE_HASH={:016x}", hasher.finish());
    Ok(())
}
