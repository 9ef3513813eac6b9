//! Makes a job's buffers on a runtime, with their initial contents.

use crate::array::{Layout, upload_checked};
use crate::cancellation::Cancellation;
use crate::error::{Error, Result};
use crate::files::TextFile;
use crate::job_file::{BufferSpec, InitialContents};
use tercet::dynamic::{AnyBuffer, check_kept};
use tercet::voter::Checksummed;
use tercet::{Digest, RawBuffer, Runtime};

/// The buffer, and the digest of its contents if they come from a `file` or a `fill`.
pub fn create(
    runtime: &Runtime,
    job_file: &TextFile,
    name: &str,
    spec: &BufferSpec,
    cancellation: &Cancellation,
) -> Result<(AnyBuffer, Option<Digest>)> {
    let layout = &spec.layout;
    let (buffer, digest) = if spec.is_scratch() {
        (AnyBuffer::Scratch(runtime.scratch(name, layout.element(), layout.count())?), None)
    } else {
        let (runtime, file, name, spec) =
            (runtime.clone(), job_file.clone(), name.to_owned(), Checksummed::new(spec.clone()));
        let (buffer, digest) = cancellation.wait_for(move || {
            upload(&runtime, &file, &name, &spec)
                .and_then(|made| Ok(check_kept(&spec, "the job").map(|()| made)?))
                .map_err(|error| error.at(file.location(spec.span.clone())))
        })?;
        (AnyBuffer::Voted(buffer), digest)
    };
    buffer.set_shape(layout.shape())?;
    layout.members().map_or(Ok(()), |members| buffer.set_layout(members))?;
    Ok((buffer, digest))
}

fn upload(
    runtime: &Runtime,
    job_file: &TextFile,
    name: &str,
    BufferSpec { layout, initial, .. }: &BufferSpec,
) -> Result<(RawBuffer, Option<Digest>)> {
    match initial {
        InitialContents::Zeros | InitialContents::Scratch | InitialContents::Resizable { .. } => {
            Ok((runtime.zero_bytes(name, layout.element(), layout.count())?, None))
        }
        InitialContents::Fill(element) => {
            let bytes = || filled(layout, element).map_err(Error::io);
            let digest = Digest::of(&bytes()?);
            Ok((upload_checked(runtime, name, layout, &bytes()?, digest)?.0, Some(digest)))
        }
        InitialContents::File(array) => match array.get_ref().upload(runtime, name) {
            Ok((buffer, digest)) => Ok((buffer, Some(digest))),
            Err(error) => Err(error.at(job_file.location(array.span()))),
        },
    }
}

/// An array of copies of `element`. `slice::repeat` would abort where memory is short.
fn filled(layout: &Layout, element: &[u8]) -> std::io::Result<Vec<u8>> {
    let (mut bytes, len) = (layout.allocate()?, layout.byte_len() as usize);
    bytes.extend(element.iter().take(len));
    while bytes.len() < len {
        bytes.extend_from_within(..bytes.len().min(len - bytes.len()));
    }
    Ok(bytes)
}
