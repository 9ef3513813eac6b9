//! The program that a campaign runs in each trial.

use crate::{Builder, Error, Runtime};

/// Writes every buffer's starting contents, runs the launches, and gives the bytes of the outputs.
pub type Run<'a, E> = Box<dyn FnMut() -> Result<Vec<u8>, E> + 'a>;

/// What a campaign tests.
pub trait Workload: Sync {
    /// Any error of a [`Run`] counts as a detected fault.
    type Error: From<Error> + std::fmt::Display + Send;

    /// The policy and the devices. A campaign opens several runtimes, none with a ledger.
    fn builder(&self) -> Builder;

    /// Builds the kernels and makes the buffers, once for many trials.
    fn prepare<'a>(&'a self, runtime: &'a Runtime) -> Result<Run<'a, Self::Error>, Self::Error>;

    /// For a mix with upsets: a program that calls [`serve`](super::serve) with this same workload,
    /// and leaves its standard input to that.
    fn child(&self) -> Option<std::process::Command> {
        None
    }

    /// Called after each trial, from any thread. An error ends the campaign.
    fn progress(&self, _done: u64, _planned: u64) -> Result<(), Self::Error> {
        Ok(())
    }
}
