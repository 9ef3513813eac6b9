//! The `tercet` command: it parses its arguments, calls `tercet` or `tercet-job`, and prints.
#![forbid(unsafe_code)]

mod commands;
mod device_id;
mod diagnostic;
mod faults;
mod job;
mod logging;
mod metrics;
mod network;
mod options;
mod output;
mod signals;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use commands::Command;
use options::Options;
use output::Output;
use std::process::ExitCode;
use tercet::policy::ambiguous_comma;
use tercet_job::Error;

const VERSION: &str = match cfg!(feature = "inject") {
    true => env!("CARGO_PKG_VERSION"),
    false => concat!(env!("CARGO_PKG_VERSION"), " (without fault injection)"),
};

/// Runs compute kernels on several lanes, votes on the outputs, and gives a verified result or a
/// typed error.
#[derive(Parser)]
#[command(name = "tercet", version = VERSION)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    tercet::keep_exit_statuses();
    match CommandLine::try_parse().map_err(explain_comma) {
        Ok(CommandLine { command, options }) => {
            options.log.into_iter().for_each(logging::LogFormat::start);
            command
                .execute(&options, CommandLine::command)
                .unwrap_or_else(Output::from)
                .print(options.json)
        }
        Err(usage) if usage.use_stderr() && asks_for_json() => {
            let message = usage.to_string();
            Output::from(Error::invalid(message.trim_start_matches("error: ").trim_end()))
                .print(true)
        }
        Err(usage) => usage.exit(),
    }
}

/// Where an option's value was refused and has an ambiguous comma, gives that as the reason.
fn explain_comma(usage: clap::Error) -> clap::Error {
    let explained = || {
        let readings = ambiguous_comma(&usage.get(ContextKind::InvalidValue)?.to_string())?;
        let option = usage.get(ContextKind::InvalidArg)?;
        let message = format!("invalid value for '{option}': {readings}\n");
        Some(clap::Error::raw(ErrorKind::ValueValidation, message))
    };
    explained().unwrap_or(usage)
}

/// A command line that does not parse still gets a JSON document if it asks for one.
fn asks_for_json() -> bool {
    std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
}
