//! The worker's side of [`prebuild`](crate::prebuild).

use super::local_memory::may_leave_uncleared;
use crate::link::CompileRequest;
use std::sync::Arc;
use tercet_backends::{Form, Format, Prebuilt};
use tercet_core::Failure;

pub(crate) fn compile(request: &CompileRequest) -> Result<Prebuilt, Failure> {
    let CompileRequest { backend, architecture, present, code } = request;
    let backend = tercet_backends::backend(backend)?;
    let (format, mut image) = backend.prebuild(code, architecture, present.as_ref())?;
    image.uncleared_local = may_leave_uncleared(&Form::Source(Arc::clone(code)));
    let built_for = format.architecture_of(&image.bytes).map_err(Failure::build)?;
    // A compiler may settle for an older GPU than it was asked for, and its output says so.
    let architecture = match format {
        Format::Cubin | Format::Ptx => built_for,
        _ => architecture.clone(),
    };
    Ok(Prebuilt {
        format,
        architecture,
        needs: code.needs.clone(),
        needs_strict_floats: false,
        image,
    })
}
