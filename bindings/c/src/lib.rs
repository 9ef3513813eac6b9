//! Tercet's C interface. `include/tercet.h` is generated from this crate, comments and all.
//!
//! Every function has one safety contract, which the header states: each pointer is null, or is
//! valid for its type and count until the call returns.
//!
//! - `runtime`, `kernel`, `buffer`, `launch`, `pending`, `transaction`: the functions, by what they
//!   act on.
//! - `listener`, `acceptance`: the callbacks.
//! - `handle`: the table from the numbers that C holds to Rust's objects.
//! - `error`: statuses, the last error, and the guard that every function runs in.
//! - `pointer`: checked access to the caller's texts and arrays.
#![expect(non_camel_case_types, reason = "these are the names in C")]

mod acceptance;
mod buffer;
mod error;
mod handle;
mod kernel;
mod launch;
mod listener;
mod pending;
mod pointer;
mod runtime;
mod transaction;
