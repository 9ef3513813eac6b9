//! One module per command. Each has its `Args`, and an `execute` that returns what to print.

mod agent;
mod build;
#[cfg(feature = "inject")]
mod campaign;
mod devices;
mod diagnose;
mod init;
mod journal;
mod manual;
mod policy;
mod qualify;
mod quarantine;
mod run;
mod verify;

use crate::options::Options;
use crate::output::Output;
use clap::Subcommand;
use tercet_job::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Write a small working job to start from; no file is overwritten
    Init(init::Args),
    /// Run a job file, and save its verified outputs with a receipt
    Run(run::Args),
    /// Compile a job's kernels into images, so that their target needs no compiler
    Build(build::Args),
    /// List the devices with their health, and why any backend is unavailable
    Devices(devices::Args),
    /// Test each lane against answers computed on the host
    Diagnose(diagnose::Args),
    /// Try a job's kernels on each lane alone, to see whether they can be voted on
    Qualify(qualify::Args),
    /// Check a policy file, or print its schema
    #[command(subcommand)]
    Policy(policy::Args),
    /// List what is out of service, or add to it, or release it
    #[command(subcommand)]
    Quarantine(quarantine::Args),
    /// Inject many faults into a job, and measure how well its policy copes
    #[cfg(feature = "inject")]
    Campaign(campaign::Args),
    /// Check a journal, or a receipt and the files beside it
    Verify(verify::Args),
    /// Summarize a journal: what went wrong, where and when
    Journal(journal::Args),
    /// Offer this host's devices to other hosts, through a NATS broker
    Agent(agent::Args),
    /// Print a completion script for a shell
    Completions(manual::Completions),
    /// Print the man page, or write one for each command
    Man(manual::Man),
}

impl Command {
    /// `definition` describes the whole command line, for `completions` and `man`.
    pub fn execute(self, options: &Options, definition: fn() -> clap::Command) -> Result<Output> {
        match self {
            Self::Init(args) => init::execute(&args),
            Self::Run(args) => run::execute(&args, options),
            Self::Build(args) => build::execute(&args, options),
            Self::Devices(args) => devices::execute(&args, options),
            Self::Diagnose(args) => diagnose::execute(args, options),
            Self::Qualify(args) => qualify::execute(&args, options),
            Self::Policy(args) => policy::execute(args, options),
            Self::Quarantine(args) => quarantine::execute(args, options),
            #[cfg(feature = "inject")]
            Self::Campaign(args) => campaign::execute(&args, options),
            Self::Verify(args) => verify::execute(&args),
            Self::Journal(args) => journal::execute(args, options),
            Self::Agent(args) => agent::execute(&args, options),
            Self::Completions(args) => manual::completions(&args, definition()),
            Self::Man(args) => manual::man(&args, definition()),
        }
    }
}
