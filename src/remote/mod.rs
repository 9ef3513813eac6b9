//! Lanes on other hosts, over NATS.
//!
//! A client and an agent keep one reliable [`stream`] between them, and relay the worker protocol
//! over it. Neither trusts the other, or the broker, with more than a bounded amount of memory.

mod access;
mod agent;
mod broker;
mod catalogue;
mod client;
mod holdings;
mod protocol;
mod seal;
mod stream;
mod user_key;
mod vetting;

pub(crate) use access::Access;
pub(crate) use agent::Estate;
pub use agent::{Agent, Caps};
pub(crate) use client::join;
