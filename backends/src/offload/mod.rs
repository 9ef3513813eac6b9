//! What the CUDA and OpenCL backends share: padding, zeroing, copying, comparing and BLAKE3, all
//! done on the device by *helper kernels*. A backend implements [`Queue`], and [`Offload`] makes a
//! lane of it.
//!
//! | File | Job |
//! |---|---|
//! | `queue` | The trait that a backend implements |
//! | `lane` | The lane built on that trait |
//! | `placement` | Keeps the buffers that a kernel gets far from all others |
//! | `plan` | Splits hashing between launches, work-groups and the host, and reads the results |
//! | `spares` | Prepares the next launch's shadows while this launch's are hashed |
//! | `compare` | Compares two buffers of floats within a tolerance |
//! | `helpers` | The helper kernels' names and source |
//! | `dialect`, `dialect.cl` | The macros that let one source build as CUDA C++ and as OpenCL C |
//! | `kernels.cl`, `compare.cl` | The helper kernels |
//! | `chunks.cl`, `blake3.cl` | Their hashing |
//!
//! Editing a `.cl` file makes `cuda/helpers.ptx` stale, and a test then says how to remake it.

mod compare;
mod dialect;
mod helpers;
mod lane;
mod placement;
mod plan;
mod queue;
mod spares;

pub(crate) use dialect::{GROUP, dialect};
pub(crate) use helpers::{FOR_HELPERS, Helper, helper_source};
pub(crate) use lane::Offload;
pub(crate) use plan::{RECORD_LEN, RESULTS_LEN, TAG_AT};
pub(crate) use queue::{LenOf, MIN_PADDING, Queue, wide_padding};
#[cfg(feature = "cuda")]
pub(crate) use {
    helpers::bind,
    plan::{InspectPlan, InspectTask, MAX_TASKS},
    queue::queue_reset,
};
