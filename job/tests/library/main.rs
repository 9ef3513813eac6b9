//! Tests of `tercet-job` through its public interface. The command's tests cover each format and
//! each message.
#![cfg(test)]

#[cfg(feature = "inject")]
mod injection;
mod kernels;
mod loading;
mod running;
mod support;
