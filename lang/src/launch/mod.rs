//! What a backend must know to launch a translated kernel.
//!
//! A kernel that has [`Checks`] comes in up to two variants. The one with the kernel's symbol checks
//! every access that is not safe in all launches. The one with [`PROVED`] after the symbol leaves
//! out more checks, and may run only where the [`Proof`] holds.
//!
//! Both take further arguments, after all others:
//!
//! 1. for each pointer parameter, a `ulong`: the size in bytes of what it points to;
//! 2. a `uint` that tells this launch from others which share the record;
//! 3. a pointer to the record: global memory for one [`Fault`].
//!
//! At a check that fails, a C or CUDA work-item stops. An OpenCL one cannot. It goes on with the
//! object's first item in place of the one outside, so it may still write where it should not.

mod fault;
pub(crate) mod interval;
pub(crate) mod proof;

pub use fault::Fault;
pub(crate) use fault::{Mistake, Object, Site};
pub use proof::{Input, Proof, Prover};

use serde::{Deserialize, Serialize};

/// What follows the kernel's symbol in that of its proved variant.
pub const PROVED: &str = "_proved";

/// In CUDA, each `__local` parameter starts at a multiple of this, as a `double16` needs.
pub const LOCAL_ALIGNMENT: u32 = 128;

/// What precedes the kernel's symbol in that of a function which [`Target::C`](crate::Target::C)
/// describes.
pub const OWN_ITEMS: &str = "tercet_own_items_of_";

/// Facts about a translation that its compiled code does not tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchInfo {
    /// From `reqd_work_group_size`.
    pub required_group: Option<[u32; 3]>,
    /// Set if the text is C that runs whole work-groups, with their memory on the stack.
    pub group_limits: Option<GroupLimits>,
    /// `None` if no launch can make the kernel leave an array or divide by zero.
    pub checks: Option<Checks>,
}

/// What a work-group may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupLimits {
    /// Work-items.
    pub size: u32,
    /// Bytes for its `__local` parameters.
    pub local_memory: u64,
}

/// The checks in a translation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checks {
    /// `None` if there is no proved variant.
    pub proof: Option<Proof>,
    /// The proved variant has checks too, such as of an index that it loads from memory.
    pub proved_can_fault: bool,
    pub(crate) sites: Vec<Site>,
    pub(crate) objects: Vec<Object>,
}
