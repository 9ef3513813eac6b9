//! What the scheduler keeps for its callers: buffers, their values, kernels, and the replay log.
//!
//! A value never changes, so a commit is one swap and a rollback is nothing. A value that the host
//! does not hold points at the logged launch that produced it, and that launch at its inputs. A
//! host copy cuts this chain, which is all that a checkpoint is.
//!
//! Whoever needs a value or a kernel holds a pin: a `ValuePin` or a `PinnedSpec`. A pin cannot be
//! copied, and `unpin` consumes it, so nothing is released twice. A pin that is dropped instead
//! keeps its value or kernel for ever, which fails the simulator's check for leaks.
//!
//! | File | Holds |
//! |---|---|
//! | `buffers` | The caller's buffers, and the commit |
//! | `pinned_spec` | The pin on a launch's kernels and inputs |
//! | `values` | `Store`: all values, their pins, and their links to the log |
//! | `value` | Where the copies of one value are |
//! | `log` | The committed launches that may have to run again |
//! | `kernels`, `kernel` | The loaded kernels; one kernel's builds and limits |
//! | `spec` | All that is needed to run a launch, now or again |

mod buffers;
mod kernel;
mod kernels;
mod log;
mod pinned_spec;
mod spec;
mod value;
mod values;

pub use buffers::Description;
pub(crate) use buffers::{Buffer, Buffers};
pub(crate) use kernel::{Build, Kernel};
pub use kernel::{EligibleLanes, Numerics};
pub(crate) use kernels::Kernels;
pub(crate) use log::LoggedLaunch;
pub(crate) use pinned_spec::PinnedSpec;
pub(crate) use spec::{LaunchPolicy, LaunchSpec, SharedPolicy};
pub(crate) use value::{Holding, HostCopy, Value, contents_lost};
pub(crate) use values::{Store, ValuePin};
