//! The `rust` backend.

mod number;

pub use number::Number;
