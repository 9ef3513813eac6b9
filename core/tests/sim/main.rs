//! The real scheduler among simulated lanes. `docs/reference/verification.md` says what is checked.
//!
//! | Files | Job |
//! |---|---|
//! | `seeds`, `simulation` | Plays a range of seeds; plays one |
//! | `scenario`, `client`, `fault_plan` | A seed's machine and policy, its calls, and its faults |
//! | `harness` | Joins the engine to the simulated lanes, as the driver does to real ones |
//! | `sim_lane`, `kernel`, `fault` | A simulated lane, what it computes, and what can go wrong on it |
//! | `oracle`, `ledger`, `coverage` | The checks, and the count of the branches that were reached |
//! | `model` | The model check |
//! | `script` | Drives the harness by hand, for the tests in all other files |
#![cfg(test)]

mod checkpoints;
mod client;
mod coverage;
mod damage;
mod fault;
mod fault_plan;
mod fleet;
mod halves;
mod harness;
mod hosts;
mod kernel;
mod ledger;
mod model;
mod oracle;
mod overlap;
mod regressions;
mod salvage;
mod scenario;
mod script;
mod seeds;
mod sim_lane;
mod simulation;
