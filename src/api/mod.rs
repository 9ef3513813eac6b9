//! What programs call. Each call becomes an `Operation`, which the driver queues and serves.
//!
//! Each file adds its own methods to the types before it, so that none imports a later one:
//! `inner`, `operation`, `runtime`, `image`, `source`, `buffer`, `typed_buffer`, `kernel`, `launch`,
//! `cycle`, and then the rest.

mod buffer;
mod builder;
mod callback_gate;
mod checked;
mod cycle;
mod device_array;
pub mod dynamic;
mod function;
mod image;
#[cfg(feature = "inject")]
pub mod inject;
mod inner;
mod kernel;
mod launch;
mod libraries;
mod limits;
mod literal;
mod operation;
mod pending;
mod prebuild;
mod runtime;
pub(crate) mod solo;
mod source;
mod transaction;
mod typed_buffer;

pub use buffer::{Operand, RawBuffer, Scratch};
pub use builder::Builder;
pub use cycle::Cycle;
pub use image::Image;
pub use kernel::Kernel;
pub use launch::{Launch, Outputs, Probe, Sequence, Sizes};
pub use libraries::Library;
pub use limits::LaneLimits;
pub use pending::{Canceller, Pending};
pub use prebuild::Prebuild;
pub use runtime::Runtime;
pub use source::Source;
pub use transaction::Transaction;
pub use typed_buffer::Buffer;
