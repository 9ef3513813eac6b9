//! One module per command. Each has its `Args`, and an `execute` that returns what to print.

use crate::options::Options;
use crate::output::Output;
use crate::problem::Problem;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn execute(self, options: &Options) -> Result<Output, Problem> {
        match self {}
    }
}
