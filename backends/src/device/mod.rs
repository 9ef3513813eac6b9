//! Devices as plain data, which crosses between processes and hosts.
//!
//! - `offer`: how a backend describes a device.
//! - `identity`: what tells one card from another.
//! - `spec`: what a worker is asked to open on a device.
//! - `form`: which of a kernel's forms a device takes.

mod form;
mod identity;
mod offer;
mod spec;

pub use form::Form;
pub use identity::{Identity, Slot};
pub use offer::{DeviceKind, Division, NativeIds, Offer};
pub use spec::{ProcessSettings, WorkerSpec};
