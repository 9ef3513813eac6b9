//! The runtime through its public API, on real workers.
#![cfg(feature = "inject")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

#[macro_use]
mod support;

mod api;
mod blame;
mod campaign;
mod changing;
mod comments;
mod compiles;
mod core_dumps;
mod cores;
mod drivers;
mod embedded;
mod examples;
mod flawed_kernels;
mod fresh_workers;
mod guarantees;
mod health;
mod host_limits;
#[cfg(feature = "nats")]
mod hosts;
mod images;
mod layouts;
mod masking;
mod memory_errors;
mod memory_trials;
mod models;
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
mod storm;
mod stragglers;
mod symbols;
mod tolerance;
mod transfers;
mod unedited;
