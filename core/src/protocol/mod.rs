//! The plain data that crosses the engine's boundary: from the caller, to the driver, and between
//! the driver and the lanes.
//!
//! Nothing here depends on the scheduler's state. Whatever is `Serialize` travels to workers and to
//! other hosts, so changing it changes the wire protocol.
//!
//! | File | Holds |
//! |---|---|
//! | `command` | Calls and events, which go in; commands, tasks and notices, which come out |
//! | `sequence` | Launches as their caller gives them, and their checksum |
//! | `outbox` | The commands that the driver has yet to take |
//! | `reply` | A lane's replies |
//! | `work`, `fields` | A sequence of launches, bound to values, and the order to run it; its digest |
//! | `record`, `evidence` | What happened in a launch; what is kept for later runtimes |
//! | `error`, `failure` | Why a call failed; what went wrong on one lane |
//! | `signature`, `param` | A kernel's parameters and variables, and the check of arguments |
//! | `comparison` | How two values are compared |
//! | `element`, `layout`, `range`, `padding` | Number types, structs, ranges, bytes around buffers |
//! | `dims` | The shapes of buffers |
//! | `topology`, `ids` | Devices and lanes; the ids of everything |

mod command;
mod comparison;
mod dims;
mod element;
mod error;
mod evidence;
mod failure;
mod fields;
mod ids;
mod layout;
mod outbox;
mod padding;
mod param;
mod range;
mod record;
mod reply;
mod sequence;
mod signature;
mod topology;
mod work;

pub use command::{Call, Command, Done, Event, Notice, Task};
pub use comparison::{ByteRanges, Comparison};
pub(crate) use dims::ENCODED_LEN;
pub use dims::{Dims, MOST_DIMS, encode_shapes, len_of_shape};
pub use element::{Element, Scalar};
pub use error::Error;
pub use evidence::{Evidence, ProbationProgress, QuarantineBasis, StrikeReason};
pub use failure::Failure;
pub use ids::{
    BufferId, DeviceId, IdCounter, KernelId, LaneId, QueueId, Ticket, ValueId, WorkerId,
};
pub use layout::{Field, Member, StructLayout};
pub(crate) use outbox::Outbox;
pub use padding::{Padding, Probe};
pub use param::{Param, ParamKind, Type, Variable, VariableUse};
pub use range::{Ceiling, Limits, Range, Shape};
pub use record::{Diagnosis, Digests, Entry, Part, Record};
pub use reply::{Answer, Built, MOST_SALVAGED, Reply};
pub(crate) use sequence::checksum_of_call;
pub use sequence::{LaunchRequest, Sequence, Transfers};
pub use signature::Signature;
pub use topology::{Device, Lane, Share, SharedDevice, Topology, Unit};
pub use work::{Access, Arg, Operand, Run, Step, StructValue, Version, Work};
