//! The real scheduler among modelled lanes. `docs/verification.md` says what is checked.
#![cfg(test)]

mod checkpoints;
mod client;
mod fleet;
mod halves;
mod hosts;
mod kernel;
mod ledger;
mod marks;
mod model;
mod oracle;
mod regressions;
mod rig;
mod salvage;
mod scenario;
mod script;
mod seeds;
mod station;
mod weather;
mod world;
