//! Rows that time the `tercet` command from its start to its end.

use crate::bench::Bench;
use crate::error::{Absent, Result};
use crate::measure::{Figure, timed};
use crate::on_tercet::Backend;
use crate::table::{Line, Target, Unit};
use std::path::{Path, PathBuf};
use std::process::Command;

fn time(bench: &mut Bench, args: &[&str], runs: usize, most_seconds: f64) -> Result<()> {
    let beside = std::env::current_exe()?.with_file_name("../tercet");
    let program = std::env::var_os("TERCET_TEST_BIN").map_or(beside, PathBuf::from);
    if !program.exists() {
        let why = "the command is missing: run `cargo build --release`, or set TERCET_TEST_BIN";
        return Err(Absent(why.into()).into());
    }
    let (folder, mut command) = (tempfile::tempdir()?, Command::new(program.canonicalize()?));
    command.args(args).current_dir(&folder);
    command.env("TERCET_STATE", folder.path()).env("XDG_CACHE_HOME", folder.path());
    let mut run = || match command.output()? {
        output if output.status.success() => Ok(()),
        output => Err(String::from_utf8_lossy(&output.stderr).into()),
    };
    let first = timed(&mut run)?;
    let later = (0..bench.times(runs)).map(|_| timed(&mut run)).collect::<Result<_>>()?;
    let line = Line::new(args.first().unwrap_or(&""), Unit::Seconds, Figure::of(later));
    bench.report(line.target(Target::AtMost(most_seconds)));
    bench.report(Line::new("its first time", Unit::Seconds, first));
    Ok(())
}

pub fn example(bench: &mut Bench) -> Result<()> {
    let root = std::env::var("TERCET_TEST_ROOT").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let job = Path::new(&root).join("examples/edges/job.toml").canonicalize()?;
    time(bench, &["run", &job.to_string_lossy(), "--devices", "native"], 9, 0.15)
}

pub fn devices(bench: &mut Bench) -> Result<()> {
    // The target is for a machine with a GPU.
    bench.runtime(Backend::Cuda, "")?;
    time(bench, &["devices"], 3, 1.0)
}
