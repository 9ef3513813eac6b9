//! The runtime through its public API, on real workers.
//!
//! Each module tests one subject, which its first line states. `support` has what they share, and
//! its `on_every_backend!` turns one function into a test for each backend.
#![cfg(feature = "inject")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

#[macro_use]
mod support;

mod api;
mod blame;
mod campaign;
mod changing_input;
mod comments;
mod compiles;
mod concurrency;
mod core_dumps;
mod cores;
mod drivers;
mod embedded;
mod examples;
mod fault_models;
mod flawed_kernels;
mod fresh_workers;
mod functions;
mod guarantees;
mod health;
mod host_limits;
#[cfg(feature = "nats")]
mod hosts;
mod images;
mod journal;
mod layouts;
mod masking;
mod memory_errors;
mod memory_trials;
mod monitoring;
mod nans;
mod policies;
mod probation;
mod quarantine;
mod released;
mod salvage;
mod scenarios;
mod selection;
mod sequences;
mod soak;
mod stragglers;
mod symbols;
mod tolerance;
mod transfers;
mod unedited;
mod unlike_lanes;
mod upsets;
