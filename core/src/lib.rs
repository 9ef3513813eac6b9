//! Tercet's scheduler. Events go in and commands come out; it does no I/O and reads no clock.
//!
//! [`Engine`] is the front. Behind it, small machines share one `Site`: `calls` serves the queue,
//! `launch` takes one sequence to its verdict, `replay` rebuilds what was lost, `upkeep` makes
//! checkpoints and scrubs, and `probation` tries quarantined lanes. Each looks at the state and
//! does what is due, so the order and grouping of events do not matter.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod advice;
#[cfg(feature = "inject")]
mod amnesty;
mod buffers;
mod calls;
mod command;
mod element;
mod engine;
mod error;
mod evidence;
mod execution;
mod failure;
mod flaws;
mod health;
mod ids;
mod kernels;
mod lanes;
mod launch;
mod layout;
mod loading;
mod padding;
mod placement;
mod probation;
mod protocol;
mod range;
mod record;
mod replacement;
mod replay;
mod retest;
mod signature;
mod site;
mod store;
mod table;
mod topology;
mod transfer;
mod upkeep;
mod variable;
mod work;

pub use buffers::Description;
pub use command::{Call, Command, Done, Event, LaunchRequest, Notice, Sequence, Task};
pub use element::{Element, Scalar};
pub use engine::{Engine, Usage};
pub use error::Error;
pub use evidence::{Evidence, ProbationProgress, QuarantineBasis, StrikeReason};
pub use failure::Failure;
pub use ids::{BufferId, DeviceId, KernelId, LaneId, Ticket, ValueId, WorkerId};
pub use kernels::{EligibleLanes, Numerics};
pub use layout::{Member, StructLayout};
pub use padding::{Padding, Probe};
pub use protocol::{Answer, Built, ByteRanges, Comparison, Field, MOST_SALVAGED, Reply, Run};
pub use range::{Ceiling, Limits, Range, Shape};
pub use record::{Diagnosis, Digests, Entry, Part, Record};
pub use signature::{Param, ParamKind, Signature, Type};
pub use table::Table;
pub use topology::{Device, Lane, Share, Topology, Unit};
pub use variable::{Variable, VariableUse};
pub use work::{Access, Arg, Operand, Step, StructValue, Version, Work};
