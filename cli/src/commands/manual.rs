//! `tercet completions` and `tercet man`, which describe the command to other programs.

use crate::output::Output;
use serde_json::json;
use std::path::PathBuf;
use tercet_job::{Error, Result};

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct Man {
    /// Write `tercet.1` and a page for each command into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn completions(args: &Completions, mut command: clap::Command) -> Result<Output> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "tercet", &mut script);
    printed(script)
}

pub fn man(args: &Man, command: clap::Command) -> Result<Output> {
    let command = command.disable_help_subcommand(true);
    let Some(folder) = &args.out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page).map_err(Error::internal)?;
        return printed(page);
    };
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|error| Error::host(format!("cannot write to {}: {error}", folder.display())))?;
    Ok(Output::new(&json!({ "ok": true }), ""))
}

fn printed(text: Vec<u8>) -> Result<Output> {
    let text = String::from_utf8(text).map_err(Error::internal)?;
    Ok(Output::new(&json!({ "ok": true, "text": text }), text))
}
