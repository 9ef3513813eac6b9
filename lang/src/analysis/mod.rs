//! Passes over the typed tree. Each finds one fact about a [`Program`], changes nothing, and says
//! in its own file what it guarantees.

mod features;
mod footprint;
mod interior;
mod local_memory;
mod program;
mod ranges;
mod signature;

pub(crate) use features::Features;
pub(crate) use footprint::own_item_sizes;
pub(crate) use interior::{Bound, Interior};
pub(crate) use local_memory::{LocalMemory, local_memory};
pub(crate) use program::Program;
pub(crate) use ranges::Ranges;
pub(crate) use signature::signature;
