//! The options that all commands share.

use clap::Args;
use std::path::PathBuf;

/// They may stand before or after the command's name.
#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub struct Options {
    /// Print one JSON document on standard output, on failure too
    #[arg(long, global = true)]
    pub json: bool,
    /// The policy file [default: three replicas, a quorum of two]
    #[arg(long, global = true, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Backends or device ids to use, separated by commas; `!x` excludes
    #[arg(long, global = true, value_name = "FILTER", env = "TERCET_DEVICES")]
    pub devices: Option<String>,
    /// The folder of the quarantine ledger [default: the user's state folder]
    #[arg(long, global = true, value_name = "DIR", env = "TERCET_STATE")]
    pub state: Option<PathBuf>,
    /// Replace the machine's devices with N CPU workers that count as separate devices
    #[arg(long, global = true, value_name = "N")]
    pub virtual_devices: Option<usize>,
}
