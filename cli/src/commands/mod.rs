//! One module per command. Each has its `Args`, and an `execute` that returns what to print.

mod policy;
mod verify;

use crate::options::Options;
use crate::output::Output;
use crate::problem::Problem;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Check a policy file, or print its schema
    #[command(subcommand)]
    Policy(policy::Args),
    /// Vote again on a receipt's ballots, and check the files beside it
    Verify(verify::Args),
}

impl Command {
    pub fn execute(self, options: &Options) -> Result<Output, Problem> {
        match self {
            Self::Policy(args) => policy::execute(args, options),
            Self::Verify(args) => verify::execute(&args),
        }
    }
}
