//! The options that all commands share.

use crate::logging::LogFormat;
use crate::network::Network;
use clap::Args;
use std::path::{Path, PathBuf};
use tercet::policy::PolicyFile;
use tercet::{BACKENDS, Builder, Ledger, Policy, Runtime};
use tercet_job::{Error, Result};

/// They may stand before or after the command's name.
#[derive(Args, Clone)]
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
    /// Backends or device ids to rank first, the preferred first; the others stay in use
    #[arg(long, global = true, value_name = "LIST")]
    pub prefer: Option<String>,
    /// The folder of the quarantine ledger [default: TERCET_STATE, or the user's state folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// Replace the machine's devices with N CPU workers that count as separate devices
    #[arg(long, global = true, value_name = "N")]
    pub virtual_devices: Option<usize>,
    /// Log events, and any error, to standard error
    #[arg(long, global = true, value_name = "FORMAT")]
    pub log: Option<LogFormat>,
    #[command(flatten)]
    pub network: Network,
}

impl Options {
    /// The policy that `--policy` names, or the default.
    pub fn load_policy(&self) -> Result<Policy> {
        let Some(path) = &self.policy else { return Ok(Policy::default()) };
        Ok(load_policy_file(path)?.policy)
    }

    /// The ledger that a runtime with these options would use.
    pub fn ledger(&self) -> Result<Ledger> {
        let dir = self.state.clone().or_else(Ledger::named_dir).or_else(Ledger::default_dir);
        let no_home = || Error::invalid("there is no home folder").with_help("give `--state DIR`");
        dir.map(Ledger::at).ok_or_else(no_home)
    }

    /// A runtime with these options, ready to open. It has no heartbeat and no journal, so that a
    /// command which runs beside a controller does not speak for it.
    pub fn runtime(&self, policy: Policy) -> Builder {
        self.reporting_runtime(policy.without_reporting())
    }

    /// As `runtime`, with the policy's heartbeat and journal.
    pub fn reporting_runtime(&self, mut policy: Policy) -> Builder {
        self.network.apply(&mut policy.nats);
        let builder = Runtime::builder().policy(policy);
        let brokers = &self.network.nats;
        let builder = if brokers.is_empty() { builder } else { builder.nats(&brokers.join(",")) };
        let builder = self.devices.iter().map(String::as_str).fold(builder, Builder::devices);
        let builder = self.prefer.iter().map(String::as_str).fold(builder, Builder::prefer);
        let builder = self.state.iter().fold(builder, Builder::state);
        self.virtual_devices.into_iter().fold(builder, Builder::virtual_devices)
    }
}

/// Reads a policy file, which may name only the backends that the library knows.
pub fn load_policy_file(path: &Path) -> Result<PolicyFile> {
    Ok(PolicyFile::load(path, Some(BACKENDS))?)
}
