//! The worker's side of [`prebuild`](crate::prebuild).

use super::local_memory::may_leave_uncleared;
use crate::link::CompileRequest;
use std::sync::Arc;
use tercet_backends::{Form, Format, Prebuilt};
use tercet_core::Failure;

pub(crate) fn compile(request: &CompileRequest) -> Result<Prebuilt, Failure> {
    let CompileRequest { backend, architecture, present, code } = request;
    let backend = tercet_backends::backend(backend)?;
    let built = backend.prebuild(code, architecture, present.as_ref());
    let (format, mut image) = built.map_err(|failure| code.explain(failure))?;
    image.uncleared_local = may_leave_uncleared(&Form::Source(Arc::clone(code)));
    let built_for = format.architecture_of(&image.bytes).map_err(Failure::build)?;
    // A compiler may settle for an older GPU than it was asked for, and its output says so. A
    // cubin's header does not show a suffix, as in `sm_90a`.
    let architecture = match format {
        Format::Cubin | Format::Ptx if !architecture.starts_with(&built_for) => built_for,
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
