//! Writes a program as text for a target's compiler.
//!
//! Every target is a dialect of C, so one [`Writer`](writer::Writer) writes the types, statements
//! and expressions for all. A target's own folder has its [`Dialect`](dialect::Dialect), says what
//! the target lacks, and puts the text together. `variants` decides which checks each copy of the
//! kernel has, and `checks` writes those.

mod c;
mod checks;
mod cuda;
mod dialect;
mod expression;
mod helpers;
mod local_memory;
mod opencl;
mod piece;
mod statement;
#[cfg(test)]
mod tests;
mod variants;
mod writer;

pub(crate) use c::emit as c;
pub(crate) use cuda::emit as cuda;
pub(crate) use opencl::emit as opencl;
