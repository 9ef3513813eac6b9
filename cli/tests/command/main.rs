//! Tests of the `tercet` binary, from outside.
//!
//! `TERCET_TEST_BIN` and `TERCET_TEST_ROOT` name the binary and the repository, for a test program
//! that runs on another machine than built it.
#![cfg(test)]

mod arrays;
mod bad_input;
mod campaign;
mod cards;
mod commas;
mod degraded;
mod device_floats;
mod devices;
mod diagnose;
mod examples;
mod faults;
mod health;
mod hidden_inputs;
mod host_limits;
mod hosts;
mod images;
mod includes;
mod jobs;
mod journal;
mod layouts;
mod mistaken_files;
mod monitoring;
mod one_lane;
mod outputs;
mod policy;
mod printing;
mod qualify;
mod quarantine;
mod released;
mod setup;
mod signals;
mod support;
mod unused_gpus;
mod verify;
mod workloads;
