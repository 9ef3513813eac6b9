//! What is held against lanes, devices and kernels.
//!
//! This layer only keeps the evidence. `tercet_policies` judges it, and `operations::sanctions`
//! acts on it. A lane votes only while every unit that it is part of is in service. Strikes and
//! kernels' flaws lapse after the policy's window; the latch never does.
//!
//! | File | Holds |
//! |---|---|
//! | `table` | `Health`: the units' records, the sensors' advice, the breaker and the latch |
//! | `record` | One unit's strikes, quarantine and probation |
//! | `flaws` | The evidence against kernels |
//! | `samples` | A verified launch of each function, for testing idle lanes |
//! | `retests` | The lanes that must pass a test in a fresh worker before their next launch |

mod flaws;
mod record;
mod retests;
mod samples;
mod table;

pub(crate) use flaws::{Flaw, KernelFlaws};
pub(crate) use record::{HealthRecord, ProbationStep, Suspicion};
pub(crate) use retests::RetestQueue;
pub(crate) use samples::{KeptLaunch, Samples};
pub(crate) use table::Health;
