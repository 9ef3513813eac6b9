//! Reads a library or a model, with the files that it needs. The runtime keeps these bytes, so
//! every worker gets the same function, whatever becomes of the files.

use crate::api::source::Contents;
use crate::error::{Error, Result};
use object::LittleEndian as LE;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64};
use object::read::elf::{Dyn, FileHeader};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use tercet_backends::{Format, FunctionFile, FunctionKind};
use tercet_core::Failure;

/// The most files of one function.
const MOST_FILES: usize = 4096;

pub(super) fn read(kind: FunctionKind, contents: Contents<'_>) -> Result<Vec<FunctionFile>> {
    let (path, bytes) = match contents {
        Contents::File(path) => (Some(path), read_file(path)?),
        Contents::Bytes(bytes) => (None, bytes.into()),
    };
    let origin = path.map_or_else(|| format!("the `{kind}`"), |path| path.display().to_string());
    let refusal = |why: String| Error::invalid(format!("{origin}: {why}"));
    if kind.is_library() {
        Format::Native.architecture_of(&bytes).map_err(refusal)?;
    }
    let mut files = vec![FunctionFile::new(path.map(normal).unwrap_or_default(), bytes)];
    let mut next = 0;
    while let Some(file) = files.get(next) {
        let needed = match (kind, path) {
            (FunctionKind::Onnx, _) if next == 0 => {
                weights_of(&file.bytes, path).map_err(refusal)?
            }
            (_, Some(_)) if kind.is_library() => libraries_beside(file).unwrap_or_default(),
            _ => Vec::new(),
        };
        for (name, path) in needed {
            if files.len() >= MOST_FILES {
                return Err(refusal(format!("it needs more than {MOST_FILES} files")));
            }
            if files.iter().all(|file| file.path != name) {
                files.push(FunctionFile::new(name, read_file(&path)?));
            }
        }
        next += 1;
    }
    Ok(files)
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause: std::io::Error| {
        Error::invalid(format!("cannot read {}: {cause}", path.display())).with_source(cause)
    };
    let about = path.metadata().map_err(unreadable)?;
    // Opening a pipe would wait for a writer.
    if !about.is_file() {
        return Err(unreadable(std::io::Error::other("it is not a regular file")));
    }
    if about.len() > tercet_backends::available_host_memory() {
        return Err(Failure::resources(format!("{} does not fit in memory", path.display())).into());
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    match tercet_policies::lfs_pointer(&bytes) {
        Some(why) => Err(unreadable(std::io::Error::other(why))),
        None => Ok(bytes),
    }
}

/// The path from the root, with no `..`.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if part == Component::ParentDir { _ = normal.pop() } else { normal.push(part) }
    }
    normal
}

/// The libraries that this one finds through `$ORIGIN`: the name and the path of each.
fn libraries_beside(
    FunctionFile { path, bytes, .. }: &FunctionFile,
) -> Option<Vec<(PathBuf, PathBuf)>> {
    let (folder, bytes) = (path.parent()?, &***bytes);
    let sections = FileHeader64::<LE>::parse(bytes).ok()?.sections(LE, bytes).ok()?;
    let (entries, link) = sections.dynamic(LE, bytes).ok()??;
    let strings = sections.strings(LE, bytes, link).ok()?;
    let texts = |tags: &'static [_]| {
        let found = entries.iter().filter(move |entry| tags.contains(&entry.d_tag(LE)));
        found.filter_map(move |entry| entry.string(LE, strings).ok())
    };
    let searched = texts(&[DT_RUNPATH, DT_RPATH]).flat_map(|list| list.split(|&it| it == b':'));
    let beside = |entry: &[u8]| {
        let rest = entry.strip_prefix(b"$ORIGIN").or_else(|| entry.strip_prefix(b"${ORIGIN}"))?;
        Some(folder.join(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest))))
    };
    let folders: Vec<_> = searched.filter_map(beside).collect();
    let find = |name| {
        let mut paths = folders.iter().map(|folder| folder.join(OsStr::from_bytes(name)));
        paths.find(|path| path.is_file()).map(|path| (normal(&path), path))
    };
    Some(texts(&[DT_NEEDED]).filter_map(find).collect())
}

/// The files of weights that a model names: the name and the path of each.
///
/// Tensors can lie at many depths of a model. So this looks for the bytes that protobuf makes of
/// their one common field, `external_data` (13), with the key `location` (1) and a value (2).
fn weights_of(model: &[u8], path: Option<&Path>) -> Result<Vec<(PathBuf, PathBuf)>, String> {
    const KEY: &[u8] = b"\x0a\x08location\x12";
    let location = |at: usize| {
        let (before, after) = (model.get(..at)?, model.get(at + KEY.len()..)?);
        matches!(before, [.., 0x6a, ..0x80] | [.., 0x6a, 0x80..=0xff, ..0x80]).then_some(())?;
        let name = match *after {
            [len @ ..0x80, ref rest @ ..] => rest.get(..len.into()),
            [low, high @ ..0x80, ref rest @ ..] => {
                rest.get(..usize::from(low & 0x7f) | usize::from(high) << 7)
            }
            _ => None,
        };
        name.map(|name| Path::new(OsStr::from_bytes(name)))
    };
    let names: BTreeSet<_> = memchr::memmem::find_iter(model, KEY).filter_map(location).collect();
    let find = |name: &Path| {
        let is_inside =
            name.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
        match path {
            Some(path) if is_inside => Ok((name.into(), path.with_file_name(name))),
            Some(_) => Err(format!("its weights, {name:?}, must lie in the model's own folder")),
            None => Err(format!("its weights are in {name:?}, so give the model as a file")),
        }
    };
    names.into_iter().map(find).collect()
}
