//! Tercet's scheduler. Events go in and commands come out; it does no I/O and reads no clock.
//!
//! Start at [`Engine`]. The crate is built in layers, and a module imports only from the layers
//! below its own. From the top:
//!
//! | Layer | Job |
//! |---|---|
//! | `engine` | The public face, and the order of the steps in one pass |
//! | `calls` | The queue of calls |
//! | `launch` | One launch, from admission until its last lane has answered |
//! | `operations` | Logic that spans the parts below: transfers, builds, sanctions, maintenance |
//! | `health` | What is held against lanes and kernels |
//! | `store` | Buffers, values, kernels and the replay log, and the pins that keep them |
//! | `workers` | Workers, their lanes, the lanes' unanswered tasks, and placement |
//! | `protocol` | Plain data that crosses the engine's boundary |
//! | `timer`, `table` | Time, and a hash table |
//!
//! `health`, `store` and `workers` hold the parts of the state. Each part has private fields and
//! keeps its own invariants. The machines above them look at that state, not at events: each does
//! what is due whenever it is polled, so the order and grouping of events do not matter.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod calls;
mod engine;
mod health;
mod launch;
mod operations;
mod protocol;
mod store;
mod table;
mod timer;
mod workers;

pub use engine::{Engine, Usage};
pub use protocol::*;
pub use store::{Description, EligibleLanes, Numerics};
pub use table::Table;
