//! Runs the driver's compiler, and turns its log into a failure.

use super::commands::run_once;
use super::floats::Floats;
use super::log::relocate;
use super::objects::{Context, Program};
use crate::Feature;
use crate::capability::Unsupported;
use crate::host::build_failure;
use crate::sync::lock;
use opencl3::error_codes::CL_BUILD_PROGRAM_FAILURE;
use std::ffi::CStr;
use std::sync::Mutex;
use tercet_core::Failure;

/// Builds a user's source, and returns the log too.
pub(super) fn build_source(
    context: &Context,
    source: &str,
    options: &CStr,
) -> Result<(Program, String), Failure> {
    let built = build(context.source(source)?, options).and_then(|program| {
        let log = program.log()?;
        Ok((program, log))
    });
    let built =
        built.map_err(|failure| Failure { message: relocate(&failure.message, source), ..failure });
    // Without fp64 a `double` is an error, and a literal is quietly demoted, with a warning.
    let log = built.as_ref().map_or_else(|failure| &failure.message, |(_, log)| log);
    if !Floats::of(context.device).has_fp64 && (log.contains("fp64") || log.contains("'double")) {
        return Err(Unsupported::Used { feature: Feature::Fp64, evidence: log.clone() }.into());
    }
    built
}

pub(super) fn build(program: Program, options: &CStr) -> Result<Program, Failure> {
    match one_at_a_time(|| program.build(options)) {
        Ok(()) => Ok(program),
        Err(error) if error.code == CL_BUILD_PROGRAM_FAILURE => Err(build_failure(&program.log()?)),
        Err(error) => Err(error.into()),
    }
}

/// Builds `source`, runs its kernel `tercet_trial` once, and gives the word that the kernel writes.
pub(super) fn run_trial(context: &Context, source: &str) -> Result<u32, Failure> {
    let mut answer = [0; 4];
    run_once(context, build(context.source(source)?, c"")?.kernel("tercet_trial")?, &mut answer)?;
    Ok(u32::from_le_bytes(answer))
}

/// Lets only one of a worker's lanes use the driver's compiler at a time.
pub(super) fn one_at_a_time<T>(work: impl FnOnce() -> T) -> T {
    static COMPILER: Mutex<()> = Mutex::new(());
    let _lock = lock(&COMPILER);
    work()
}
