//! `tercet init`.

use crate::output::Output;
use crate::problem::Problem;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const FILES: [(&str, &str); 3] = [
    ("job.toml", include_str!("job.toml")),
    ("kernels.cl", include_str!("kernels.cl")),
    ("policy.toml", include_str!("policy.toml")),
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write into, which is made if need be
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn execute(args: &Args) -> Result<Output, Problem> {
    fs::create_dir_all(&args.dir).map_err(|error| refusal(&args.dir, &error))?;
    let mut made = Vec::new();
    for (name, text) in FILES {
        let path = args.dir.join(name);
        let created = File::create_new(&path).inspect(|_| made.push(path.clone()));
        if let Err(error) = created.and_then(|mut file| file.write_all(text.as_bytes())) {
            made.iter().for_each(|path| _ = fs::remove_file(path));
            return Err(refusal(&path, &error));
        }
    }
    let names = FILES.map(|(name, _)| name);
    let text = format!(
        "Wrote {} in {}. From that folder, run:\n\n    \
         tercet run job.toml --policy policy.toml --inject bitflip:lane=1",
        names.join(", "),
        args.dir.join("").display()
    );
    Ok(Output::new(&serde_json::json!({ "ok": true, "files": names }), text))
}

fn refusal(path: &Path, error: &io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::AlreadyExists => {
            Problem::invalid(format!("{} exists, so nothing was written", path.display()))
                .help("name another folder: `tercet init DIR`")
        }
        _ => Problem::host(format!("cannot write {}: {error}", path.display())),
    }
}
