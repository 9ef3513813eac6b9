//! Tercet runs a compute kernel on several lanes, votes on digests of the outputs, and returns
//! a verified result or a typed error, in bounded time.
//!
//! ```
//! use tercet::{Policy, Runtime, Source};
//!
//! const SAXPY: &str = "
//!     __kernel void saxpy(float a, __global const float *x, __global float *y) {
//!         size_t i = get_global_id(0);
//!         y[i] = a * x[i] + y[i];
//!     }";
//!
//! # fn main() -> tercet::Result<()> {
//! let rt = Runtime::open(Policy::default())?;
//! let saxpy = rt.kernel(Source::portable("saxpy", SAXPY))?;
//! let (x, y) = (rt.upload(&[1.0f32, 2.0])?, rt.upload(&[10.0f32, 20.0])?);
//! let receipt = saxpy.launch([2]).scalar(2.0f32).input(&x).in_out(&y).run()?; // or .await
//! assert_eq!(y.read()?, [12.0, 24.0]);
//! assert_eq!(receipt.report().verdict, tercet::report::Verdict::Unanimous);
//! # Ok(())
//! # }
//! ```
#![forbid(unsafe_code)]

// The modules from the bottom up. Each imports only from those that stand before it.
mod transport;

mod memory;

mod wait;

mod durable;

pub mod ledger;

mod devices;

pub mod report;

pub mod journal;

mod telemetry;

mod driver;

mod receipt;

mod error;

mod background;

#[cfg(feature = "nats")]
mod remote;

mod api;

pub mod diagnose;

#[cfg(feature = "inject")]
pub mod campaign;

#[cfg(feature = "inject")]
pub use api::inject;
pub use api::{
    Buffer, Builder, Canceller, Cycle, Image, Kernel, LaneLimits, Launch, Library, Operand,
    Outputs, Pending, Prebuild, Probe, RawBuffer, Runtime, Scratch, Sequence, Sizes, Source,
    Transaction, dynamic,
};
pub use devices::inventory::{self, Inventory};
pub use devices::{BACKENDS, Candidate, Outage, Rank, split_id};
pub use error::{Error, Result};
pub use ledger::{Ledger, LedgerError};
pub use memory::Bytes;
pub use receipt::Receipt;
#[cfg(feature = "nats")]
pub use remote::{Agent, Caps};
pub use telemetry::Event;
pub use tercet_backends::{
    AddressSpace, ArgumentError, Capabilities, DeviceArray, DeviceKind, Feature, Format,
    Invocation, Language, NativeIds, Need, Number, Progress, ProgressGuarantee, Scope, Standard,
    Version, available_host_memory,
};
pub use tercet_core::{
    ByteRanges, Comparison, Element, Field, Member, Scalar, Shape, StructLayout, Usage,
};
pub use tercet_policies as policy;
pub use tercet_policies::{
    Advice, Blame, ErrorKind, Guarantee, HealthState, Policy, Priority, Reading,
};
pub use tercet_voter as voter;
pub use tercet_voter::{Difference, Digest, Separation, Tolerance};
pub use tercet_worker::{find_wheels_in, keep_exit_statuses, without_worker_output};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/reference/concurrency.md")]
#[doc = include_str!("../docs/reference/devices.md")]
#[doc = include_str!("../docs/reference/embedded.md")]
#[doc = include_str!("../docs/reference/functions.md")]
#[doc = include_str!("../docs/reference/kernels.md")]
#[doc = include_str!("../docs/reference/monitoring.md")]
#[doc = include_str!("../docs/reference/rust.md")]
#[doc = include_str!("../docs/reference/images.md")]
#[doc = include_str!("../docs/reference/selection.md")]
struct ManualExamples;

#[cfg(all(doctest, feature = "nats"))]
#[doc = include_str!("../docs/reference/hosts.md")]
struct HostsExample;

#[cfg(all(doctest, feature = "inject"))]
#[doc = include_str!("../docs/reference/campaigns.md")]
struct CampaignExample;
