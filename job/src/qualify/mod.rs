//! Experiments that show whether a job's kernels can be voted on.
//!
//! Each launch runs on each of its lanes alone, several times, from the same contents: those that
//! the first lane's results led to. So a difference always belongs to the kernel that made it.
//!
//! `qualification` goes through the launches and the `lanes`. An `experiment` runs one launch on
//! one lane. `hidden_inputs`, `outputs` and `failure` each vary an experiment to answer one
//! question, and put the answer in the kernel's `findings`.

mod experiment;
mod failure;
mod findings;
mod hidden_inputs;
mod lanes;
mod outputs;
mod qualification;

pub use findings::{Findings, Unwritten};
pub use qualification::{Qualification, qualify};
