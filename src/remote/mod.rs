//! Lanes on other hosts, over NATS.
//!
//! An *agent* offers its host's devices, and a *client* is a runtime that uses them. The two keep
//! one reliable stream between them, and relay the worker protocol over it. Neither trusts the
//! other, or the broker, with more than a bounded amount of memory. Each side has one thread for
//! its connection, which counts time in *ticks*, a twelfth of the policy's `silence` each.
//!
//! A request goes from the driver through `client::transport` and `client::session` to the broker,
//! and from there through `agent::session` and `agent::relay` to an ordinary worker's link.
//!
//! | Module | Job |
//! |---|---|
//! | `client/`, `agent/` | The two sides |
//! | `protocol` | Their messages and subjects |
//! | `inventory` | The devices that an agent offers |
//! | `resident_values` | Which values a remote lane holds |
//! | `stream` | Ordered, exactly-once delivery over packets that may be lost |
//! | `connection`, `broker` | The connection's thread, and sending and receiving packets on it |
//! | `broker_access`, `auth_check` | Addresses and credentials; refusing an open broker |
//! | `seal`, `user_key` | Checksums and encryption of packets; the key's file |
//! | `sanitize` | Making another host's text safe to print |

mod agent;
mod auth_check;
mod broker;
mod broker_access;
mod client;
mod connection;
mod inventory;
mod protocol;
mod resident_values;
mod sanitize;
mod seal;
mod stream;
mod user_key;

pub(crate) use agent::LocalDevices;
pub use agent::{Agent, Caps};
pub(crate) use broker_access::BrokerAccess;
pub(crate) use client::join;
