//! A job file, checked as far as it can be without a compiler.
//!
//! `syntax` is the file as it is written. `kernels`, `buffers` and `launches` each check one table
//! and turn it into specs, which keep their spans so that later errors can point into the file.

mod buffers;
mod job;
mod kernels;
mod launches;
mod numbers;
mod syntax;

pub use buffers::{BufferSpec, InitialContents};
pub use job::{Job, Launches};
pub use kernels::{KernelSpec, Kernels};
pub use launches::{Binding, BufferUse, LaunchSpec};
pub use syntax::Vote;
