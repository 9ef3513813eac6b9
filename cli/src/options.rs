//! The options that all commands share.

use crate::monitoring::LogFormat;
use crate::network::Network;
use crate::problem::Problem;
use clap::Args;
use std::path::PathBuf;
use tercet::policy::PolicyFile;
use tercet::{BACKENDS, Builder, Ledger, Policy, Runtime};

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
    pub fn load_policy(&self) -> Result<Policy, Problem> {
        let Some(path) = &self.policy else { return Ok(Policy::default()) };
        Ok(PolicyFile::load(path, Some(BACKENDS))?.policy)
    }

    /// The ledger that a runtime with these choices would use.
    pub fn ledger(&self) -> Result<Ledger, Problem> {
        let dir = self.state.clone().or_else(Ledger::named_dir).or_else(Ledger::default_dir);
        let homeless = || Problem::invalid("there is no home folder").help("give `--state DIR`");
        dir.map(Ledger::at).ok_or_else(homeless)
    }

    /// A runtime with these choices, ready to open. It gives no heartbeat: a look at the devices
    /// must neither arm a watchdog nor feed it on another process's behalf.
    pub fn runtime(&self, mut policy: Policy) -> Builder {
        policy.heartbeat.path = None;
        self.beating_runtime(policy)
    }

    /// The same, with the policy's heartbeat.
    pub fn beating_runtime(&self, mut policy: Policy) -> Builder {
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
