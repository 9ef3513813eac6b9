//! The `tercet` command: it parses, calls the library, and prints.
#![forbid(unsafe_code)]

mod array;
mod commands;
mod compiler_log;
mod device_id;
mod draft;
mod duration;
mod execution;
mod interrupt;
mod job;
mod monitoring;
mod network;
mod options;
mod out_folder;
mod output;
mod problem;
mod qualify;
mod ranking;
mod receipt;
mod text_file;
mod unused_tables;

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
use commands::Command;
use options::Options;
use output::Output;
use problem::Problem;
use std::process::ExitCode;
use tercet::policy::ambiguous_comma;

/// Runs compute kernels on several lanes, votes on the outputs, and gives a verified result or a
/// typed error.
#[derive(Parser)]
#[command(name = "tercet", version)]
struct Call {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    tercet::keep_exit_statuses();
    match Call::try_parse().map_err(name_readings) {
        Ok(Call { command, options }) => {
            options.log.into_iter().for_each(monitoring::LogFormat::start);
            command.execute(&options).unwrap_or_else(Output::from).print(options.json)
        }
        Err(usage) if usage.use_stderr() && asks_for_json() => {
            let message = usage.to_string();
            Output::from(Problem::invalid(message.trim_start_matches("error: ").trim_end()))
                .print(true)
        }
        Err(usage) => usage.exit(),
    }
}

/// Where an option's value was refused and has an ambiguous comma, gives that as the reason.
fn name_readings(usage: clap::Error) -> clap::Error {
    let explained = || {
        let readings = ambiguous_comma(&usage.get(ContextKind::InvalidValue)?.to_string())?;
        let option = usage.get(ContextKind::InvalidArg)?;
        let message = format!("invalid value for '{option}': {readings}\n");
        Some(clap::Error::raw(ErrorKind::ValueValidation, message))
    };
    explained().unwrap_or(usage)
}

/// A call that does not parse still owes a JSON document if it asked for one.
fn asks_for_json() -> bool {
    std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
}
