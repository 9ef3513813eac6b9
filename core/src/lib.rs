//! Tercet's scheduler. Events go in and commands come out; it does no I/O and reads no clock.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod element;
mod failure;
mod ids;
mod protocol;
mod range;
mod signature;
mod work;

pub use element::{Element, Scalar};
pub use failure::Failure;
pub use ids::{BufferId, DeviceId, KernelId, LaneId, Ticket, ValueId, WorkerId};
pub use protocol::{Answer, Built, ByteRanges, Reply, Run};
pub use range::{Limits, Range, Shape};
pub use signature::{Param, ParamKind, Signature, Type};
pub use work::{Access, Arg, Operand, Step, Version, Work};
