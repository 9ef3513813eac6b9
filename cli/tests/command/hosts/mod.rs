//! `tercet agent` processes, and real brokers between them and their clients.

mod agent;
#[path = "../../../../tests/runtime/hosts/broker.rs"]
mod broker;
mod deployment;
mod failures;
mod jobs;
mod logins;
mod namespace;
mod open_brokers;
#[path = "../../../../tests/runtime/hosts/proxy.rs"]
mod proxy;
mod security;
mod users;
