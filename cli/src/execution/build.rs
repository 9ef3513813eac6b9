//! Builds a job's kernel, and points at the cause if that fails.

use crate::job;
use crate::problem::{Place, Problem};
use crate::text_file::TextFile;
use std::path::Path;
use tercet::{Format, Image, Kernel, Runtime, Source};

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

/// The place in `path` that a compiler's log blames first, as `path:3:7` or as `path(3)`.
fn first_error(log: &str, path: &Path) -> Option<Place> {
    let errors = log.lines().filter(|line| !line.contains("warning") && !line.contains("note:"));
    let mut places = errors.filter_map(|line| {
        let (_, rest) = line.split_once(path.to_str()?)?;
        let mut numbers = rest.strip_prefix([':', '('])?.split([':', ')']).map(str::parse::<usize>);
        Some((numbers.next()?.ok()?, numbers.next().and_then(Result::ok)))
    });
    let ((line, column), file) = (places.next()?, TextFile::read(path).ok()?);
    let mut lines = file.text.split_inclusive('\n');
    let start: usize = lines.by_ref().take(line.checked_sub(1)?).map(str::len).sum();
    let text = lines.next()?.trim_end();
    let column = column.and_then(|column| column.checked_sub(1)).filter(|&at| at < text.len());
    let from = text.floor_char_boundary(column.unwrap_or(text.len() - text.trim_start().len()));
    Some(file.place(start + from..start + text.len()))
}
