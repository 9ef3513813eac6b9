//! Runs Tercet and its peers side by side. docs/reference/performance.md gives the method.
//!
//! - `rows/`: what is measured, and the targets. Start here to add a row.
//! - `bench`: the state that rows share. `measure`: timing in interleaved rounds.
//! - `work`, `kernels`, `reference`: the workloads, their source, and their right results.
//! - `on_tercet`, `peer`: a workload on Tercet, and in one of the programs in `peers/`.
//! - `table`, `plot`: the results as Markdown, JSON and SVG.

mod bench;
mod error;
mod kernels;
mod measure;
mod on_tercet;
mod peer;
mod plot;
mod reference;
mod rows;
mod table;
mod work;

use bench::Bench;
use error::Result;
use std::process::ExitCode;
use table::Results;

const USAGE: &str = "usage: cargo bench -- [--json FILE] [--svg FILE] [--from FILE]... [--quick] \
                     [--list] [FILTER]...";

#[derive(Default)]
struct Options {
    json: Option<String>,
    svg: Option<String>,
    /// The `--json` files of earlier runs, to be shown instead of running anything.
    from: Vec<String>,
    quick: bool,
    list: bool,
    filters: Vec<String>,
}

impl Options {
    fn given() -> Result<Self> {
        let mut options = Self::default();
        // Cargo adds `--bench`.
        let mut args = std::env::args().skip(1).filter(|arg| arg != "--bench");
        while let Some(arg) = args.next() {
            match arg.as_str() {
                "--json" => options.json = Some(args.next().ok_or(USAGE)?),
                "--svg" => options.svg = Some(args.next().ok_or(USAGE)?),
                "--from" => options.from.push(args.next().ok_or(USAGE)?),
                "--quick" => options.quick = true,
                "--list" => options.list = true,
                _ if arg.starts_with('-') => return Err(USAGE.into()),
                _ => options.filters.push(arg),
            }
        }
        Ok(options)
    }

    fn wants(&self, row: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|part| row.contains(part))
    }

    fn run(&self, rows: &[rows::Row]) -> Result<Results> {
        let mut bench = Bench::new(self.quick)?;
        for row in rows {
            bench.run(&row.name, &row.measure);
            // After each row, so that a run that is cut short keeps what it has.
            if let Some(path) = &self.json {
                std::fs::write(path, serde_json::to_string_pretty(&bench.results)?)?;
            }
        }
        Ok(bench.results)
    }

    fn load(&self, path: &str) -> Result<Results> {
        let read = || -> Result<Results> { Ok(serde_json::from_slice(&std::fs::read(path)?)?) };
        let mut results = read().map_err(|why| format!("{path}: {why}"))?;
        results.lines.retain(|line| self.wants(&line.row));
        Ok(results)
    }
}

fn main() -> Result<ExitCode> {
    if let Ok(role) = std::env::var(rows::hosts::ROLE_VARIABLE) {
        return rows::hosts::run_role(&role).map(|()| ExitCode::SUCCESS);
    }
    let (options, mut rows) = (Options::given()?, rows::all());
    rows.retain(|row| options.wants(&row.name));
    if rows.is_empty() {
        return Err("no row's name contains a filter; --list shows them".into());
    }
    if options.list {
        rows.iter().for_each(|row| println!("{}", row.name));
        return Ok(ExitCode::SUCCESS);
    }
    let runs = match options.from.as_slice() {
        [] => vec![options.run(&rows)?],
        paths => paths.iter().map(|path| options.load(path)).collect::<Result<_>>()?,
    };
    runs.iter().for_each(|run| println!("{run}"));
    if let Some(path) = &options.svg {
        std::fs::write(path, plot::svg(&runs))?;
    }
    let is_sound = runs.iter().all(|run| run.failed.is_empty() && !run.lines.is_empty());
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
