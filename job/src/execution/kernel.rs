//! Builds a job's kernels, and points at the cause if that fails.

use super::compiler_log::first_compiler_error;
use crate::error::{Error, Result};
use crate::job_file::{KernelSpec, Kernels};
use std::collections::BTreeMap;
use tercet::dynamic::{Contents, Foreign};
use tercet::{Kernel, Runtime, Source};

pub fn load_all(runtime: &Runtime, kernels: &Kernels) -> Result<BTreeMap<String, Kernel>> {
    kernels.iter().map(|spec| Ok((spec.name.clone(), load(runtime, spec)?))).collect()
}

pub fn load(runtime: &Runtime, spec: &KernelSpec) -> Result<Kernel> {
    runtime.kernel(source_and_images(spec)?).map_err(|error| locate(error, spec))
}

/// The kernel without its images.
pub fn source(spec: &KernelSpec) -> Result<Source> {
    let source = spec.entry.iter().fold(Source::named(&spec.name), Source::entry);
    let source = spec.tolerance.into_iter().fold(source, Source::tolerance);
    let source = if spec.fast_floats { source.fast_floats() } else { source };
    let source = if spec.device_floats { source.device_floats() } else { source };
    let mut source = spec.needs.iter().copied().fold(source, Source::needs);
    for (name, text) in &spec.defines {
        source = source.define(name, text);
    }
    // A job that keeps only its image may have lost the folders with the source.
    for path in spec.include.iter().filter(|_| !spec.sources.is_empty()) {
        let added = source.include(path.get_ref());
        source =
            added.map_err(|error| spec.file.at_path(error.into(), path.span(), path.get_ref()))?;
    }
    for (language, path) in &spec.sources {
        let added = source.file(*language, path.get_ref());
        source =
            added.map_err(|error| spec.file.at_path(error.into(), path.span(), path.get_ref()))?;
    }
    Ok(source)
}

pub fn source_and_images(spec: &KernelSpec) -> Result<Source> {
    let signature: Vec<_> = spec.signature.iter().map(String::as_str).collect();
    let description = Foreign { signature: &signature, processor: spec.processor.as_deref() };
    let own = spec.image.iter().map(|path| ("image", path));
    let foreign = spec.foreign.iter().map(|(format, path)| (format.name(), path));
    let functions = spec.functions.iter().map(|(key, path)| (*key, path));
    own.chain(foreign).chain(functions).try_fold(source(spec)?, |source, (kind, path)| {
        let added = source.form(kind, Contents::File(path.get_ref()), description);
        added.map_err(|error| spec.file.at_path(error.into(), path.span(), path.get_ref()))
    })
}

/// Points at the line of source that a compiler complains of, or else at the kernel's table.
pub fn locate(error: tercet::Error, spec: &KernelSpec) -> Error {
    let mut sources = spec.sources.iter();
    let line = sources.find_map(|(_, path)| first_compiler_error(error.message(), path.get_ref()));
    Error::from(error).at(line.unwrap_or_else(|| spec.file.location(spec.span.clone())))
}
