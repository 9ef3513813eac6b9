//! `tercet init`.

use crate::output::Output;
use std::path::PathBuf;
use tercet::ErrorKind;
use tercet_job::{Result, write_template};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write into, which is made if need be
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn execute(args: &Args) -> Result<Output> {
    let names = write_template(&args.dir).map_err(|error| match error.kind() {
        ErrorKind::InvalidInput => error.with_help("name another folder: `tercet init DIR`"),
        _ => error,
    })?;
    let text = format!(
        "Wrote {} in {}. From that folder, run:\n\n    \
         tercet run job.toml --policy policy.toml --inject bitflip:lane=1",
        names.join(", "),
        args.dir.join("").display()
    );
    Ok(Output::new(&serde_json::json!({ "ok": true, "files": names }), text))
}
