//! Runs Tercet and its peers side by side. docs/performance.md gives the method.

mod bench;
mod job;
mod measure;
mod peer;
mod rows;
mod table;
mod work;

use bench::Bench;
use std::process::ExitCode;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Something that a row needs is not on this machine.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
struct Absent(String);

const USAGE: &str = "usage: cargo bench -- [--json FILE] [--quick] [--list] [FILTER]...";

fn main() -> Result<ExitCode> {
    let (mut json, mut quick, mut list, mut filters) = (None, false, false, Vec::new());
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--json" => json = Some(args.next().ok_or(USAGE)?),
            "--quick" => quick = true,
            "--list" => list = true,
            // Cargo adds it.
            "--bench" => {}
            _ if arg.starts_with('-') => return Err(USAGE.into()),
            _ => filters.push(arg),
        }
    }
    let mut rows = rows::all();
    rows.retain(|row| filters.is_empty() || filters.iter().any(|part| row.name.contains(part)));
    if rows.is_empty() {
        return Err("no row's name contains a filter; --list shows them".into());
    }
    if list {
        rows.iter().for_each(|row| println!("{}", row.name));
        return Ok(ExitCode::SUCCESS);
    }

    let mut bench = Bench::new(quick)?;
    println!("{}\n", bench.results.hardware);
    for row in &rows {
        bench.run(row);
        // After each row, so that a run that is cut short keeps what it has.
        if let Some(path) = &json {
            std::fs::write(path, serde_json::to_string_pretty(&bench.results)?)?;
        }
    }
    let results = bench.results;
    print!("{}", table::markdown(&results.lines));
    for (heading, reasons) in [("Not run", &results.not_run), ("FAILED", &results.failed)] {
        for (why, rows) in reasons {
            println!("\n{heading}: {}\n  {why}", rows.join(", "));
        }
    }
    let is_sound = results.failed.is_empty() && !results.lines.is_empty();
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
