//! A job on a runtime: its kernels built, its buffers uploaded, its launches run.

mod buffer;
mod compiler_log;
pub mod kernel;
mod prepared;

#[cfg(fuzzing)]
pub use compiler_log::first_compiler_error;
pub use prepared::PreparedJob;
