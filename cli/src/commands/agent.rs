//! `tercet agent`.

use crate::logging::LogFormat;
use crate::options::Options;
use crate::output::Output;
use crate::signals::cancel_on_signal;
use bytesize::ByteSize;
use serde_json::json;
use std::num::NonZeroUsize;
use std::time::Duration;
use tercet::Caps;
use tercet_job::{Error, Result};

/// How often the command checks whether the agent should stop, or has stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// What clients call this host: letters, digits, `-` and `_`
    #[arg(long, value_name = "NAME")]
    name: String,
    /// The most that one client's buffers may take [default: half of the largest device's memory]
    #[arg(long, value_name = "SIZE")]
    client_memory: Option<ByteSize>,
    /// How many clients may have workers at once [default: 16]
    #[arg(long, value_name = "N")]
    clients: Option<NonZeroUsize>,
}

pub fn execute(args: &Args, options: &Options) -> Result<Output> {
    // An agent always logs, since it has no other way to report its clients.
    options.log.unwrap_or(LogFormat::Text).start();
    let cancellation = cancel_on_signal()?;
    let mut caps = Caps::default();
    caps.client_memory = args.client_memory.map(|size| size.0);
    caps.clients = args.clients.map_or(caps.clients, NonZeroUsize::get);
    let (builder, name) = (options.runtime(options.load_policy()?).systemd(), args.name.clone());
    let agent = cancellation.wait_for(move || Ok(builder.agent(&name, caps)?))?;
    let (devices, brokers) = (agent.devices().join(", "), agent.brokers());
    tracing::info!(event = "agent_ready", message = format!("offering {devices} at {brokers}"));
    while cancellation.check().is_ok() {
        if !agent.is_serving() {
            let ended = || Error::host("the agent's connection has ended");
            return Err(agent.refusal().map_or_else(ended, Error::from));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    let document = json!({ "ok": true, "name": args.name, "devices": agent.devices() });
    Ok(Output::new(&document, format!("agent `{}` has stopped", args.name)))
}
