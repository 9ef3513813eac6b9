//! Builds a job's kernel, and points at the cause if that fails.

use crate::compiler_log::first_error;
use crate::job;
use crate::problem::Problem;
use crate::text_file::TextFile;
use std::collections::BTreeMap;
use tercet::{Format, Image, Kernel, Runtime, Source};

pub fn kernels(runtime: &Runtime, job: &job::Job) -> Result<BTreeMap<String, Kernel>, Problem> {
    let all = job.kernels.iter();
    all.map(|(name, it)| Ok((name.clone(), kernel(runtime, &job.file, name, it)?))).collect()
}

pub fn kernel(
    runtime: &Runtime,
    job: &TextFile,
    name: &str,
    kernel: &job::Kernel,
) -> Result<Kernel, Problem> {
    let source = source_and_images(job, name, kernel)?;
    runtime.kernel(source).map_err(|error| locate(error, job, kernel))
}

/// The kernel without its images.
pub fn source(job: &TextFile, name: &str, kernel: &job::Kernel) -> Result<Source, Problem> {
    let source = kernel.entry.iter().fold(Source::named(name), Source::entry);
    let source = kernel.tolerance.into_iter().fold(source, Source::tolerance);
    let source = if kernel.fast_floats { source.fast_floats() } else { source };
    let mut source = kernel.needs.iter().copied().fold(source, Source::needs);
    for (name, text) in &kernel.defines {
        source = source.define(name, text);
    }
    for (language, path) in &kernel.files {
        let added = source.file(*language, path.get_ref());
        source = added.map_err(|error| Problem::from(error).at(job.place(path.span())))?;
    }
    Ok(source)
}

pub fn source_and_images(
    job: &TextFile,
    name: &str,
    kernel: &job::Kernel,
) -> Result<Source, Problem> {
    let own = kernel.image.iter().map(|path| (path, Image::load(path.get_ref())));
    let foreign = kernel.foreign.iter().map(|(format, path)| {
        let image = Image::load_foreign(*format, path.get_ref(), &kernel.signature);
        let processor = kernel.processor.as_ref().filter(|_| *format == Format::Native);
        (
            path,
            image.and_then(|image| {
                processor.into_iter().try_fold(image, |image, it| image.for_processor(it))
            }),
        )
    });
    own.chain(foreign).try_fold(source(job, name, kernel)?, |source, (path, image)| {
        Ok(source.image(image.map_err(|error| Problem::from(error).at(job.place(path.span())))?))
    })
}

/// Points at the line of source that an error blames, or else at the kernel's table.
pub fn locate(error: tercet::Error, job: &TextFile, kernel: &job::Kernel) -> Problem {
    let mut files = kernel.files.iter();
    let place = files.find_map(|(_, path)| first_error(error.message(), path.get_ref()));
    Problem::from(error).at(place.unwrap_or_else(|| job.place(kernel.span.clone())))
}
