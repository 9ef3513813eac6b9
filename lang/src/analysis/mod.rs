//! Passes over the typed tree. Each finds one fact about a [`Program`], changes nothing, and says
//! in its own file what it guarantees.

mod barriers;
mod bounds;
mod check;
mod features;
mod footprint;
mod interior;
mod local_memory;
mod lockstep;
mod program;
mod ranges;
mod signature;
mod storage;
mod uniformity;

pub(crate) use barriers::Barriers;
pub(crate) use bounds::{Bounds, Safe};
pub(crate) use check::{Check, check_of};
pub(crate) use features::Features;
pub(crate) use footprint::own_item_sizes;
pub(crate) use interior::{Bound, Interior};
pub(crate) use local_memory::{LocalMemory, local_memory};
pub(crate) use lockstep::refuse_lockstep;
pub(crate) use program::Program;
pub(crate) use ranges::{Ranges, counter_test};
pub(crate) use signature::signature;
pub(crate) use storage::{Storage, Storages};
pub(crate) use uniformity::Uniformity;
