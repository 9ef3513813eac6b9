//! `tercet devices`.

mod placement;

use crate::job::{load_job, warn_of_misspelt_tables};
use crate::metrics::with_metrics;
use crate::options::Options;
use crate::output::{Output, table};
use crate::signals::cancel_on_signal;
use bytesize::ByteSize;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tercet::inventory::{DeviceInfo, Health, Instance, Unavailable};
use tercet::{Advice, HealthState, Inventory, Runtime};
use tercet_job::{Error, Placement, Result, placements};

/// How often `--watch` prints.
const REFRESH: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Print the list every second until interrupted; with `--json`, one document a line
    #[arg(long)]
    watch: bool,
    /// Explain how the devices rank for each kernel of this job, and give its launch limits
    #[arg(long, value_name = "JOB", conflicts_with = "watch")]
    job: Option<PathBuf>,
    /// Keep Prometheus metrics in this file
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
}

pub fn execute(args: &Args, options: &Options) -> Result<Output> {
    let runtime = options.runtime(options.load_policy()?).open()?;
    with_metrics(args.metrics.as_deref(), &runtime, || match &args.job {
        Some(job) => list_with_job(&runtime, job),
        None if args.watch => watch(&runtime, options.json),
        None => {
            let inventory = runtime.inventory();
            Ok(Output::new(&inventory, describe(&inventory)))
        }
    })
}

fn list_with_job(runtime: &Runtime, job: &Path) -> Result<Output> {
    #[derive(Serialize)]
    struct Document {
        #[serde(flatten)]
        inventory: Inventory,
        kernels: BTreeMap<String, Placement>,
    }

    let (inventory, job) = (runtime.inventory(), load_job(job)?);
    warn_of_misspelt_tables(runtime.policy(), job.kernels());
    let kernels = placements(&job, runtime)?;
    let mut text = describe(&inventory);
    text.extend(kernels.iter().map(|(name, it)| placement::describe(name, it)));
    Ok(Output::new(&Document { inventory, kernels }, text))
}

fn watch(runtime: &Runtime, json: bool) -> Result<Output> {
    let cancellation = cancel_on_signal()?;
    let clear = if io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
    while cancellation.check().is_ok() {
        let (inventory, began) = (runtime.inventory(), Instant::now());
        let page = match json {
            true => serde_json::to_string(&inventory).map_err(Error::internal)?,
            false => format!("{clear}{:.0}\n{}\n", jiff::Timestamp::now(), describe(&inventory)),
        };
        match writeln!(io::stdout(), "{page}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            printed => printed.map_err(Error::io)?,
        }
        while began.elapsed() < REFRESH && cancellation.check().is_ok() {
            std::thread::sleep(REFRESH / 20);
        }
    }
    Ok(Output::default())
}

fn describe(inventory: &Inventory) -> String {
    let heading = [
        "ID", "NAME", "BACKENDS", "HEALTH", "ADVICE", "LOAD", "MEMORY", "TEMP", "POWER", "ECC",
        "AGE",
    ];
    let mut text = table(heading, inventory.devices.iter().flat_map(|it| rows(it, inventory)));
    for outage in &inventory.out_of_service {
        text += &format!("\ndegraded: {outage}");
    }
    for DeviceInfo { id, health, .. } in &inventory.devices {
        if let Some(reason) = &health.reason {
            text += &format!("\n{id}: {reason}");
        }
        if !health.recent_xids.is_empty() {
            text += &format!("\n{id}: recent Xids {:?}", health.recent_xids);
        }
    }
    for Unavailable { backend, reason } in &inventory.unavailable {
        // Trouble with one agent leaves the others in use.
        let state = if backend == "nats" { "" } else { " is unavailable" };
        text += &format!("\n{backend}{state}: {reason}");
    }
    text
}

/// A device's row, and below it one for each instance.
fn rows(device: &DeviceInfo, inventory: &Inventory) -> impl Iterator<Item = [String; 11]> {
    let instances = device.instances.iter().map(|Instance { id, name, memory, state }| {
        let (id, memory) = (format!("  {id}"), ByteSize(*memory).to_string());
        [&id, name, "", state.name(), "", "", &memory, "", "", "", ""].map(String::from)
    });
    let is_degraded = inventory.out_of_service.iter().any(|it| it.devices.contains(&device.id));
    [row(device, is_degraded)].into_iter().chain(instances)
}

fn row(
    DeviceInfo { id, name, memory, backends, health, .. }: &DeviceInfo,
    is_degraded: bool,
) -> [String; 11] {
    let Health { state, advice, age_ms, stale, .. } = health;
    let reading = health.reading.clone().unwrap_or_default();
    let cell = |value: Option<String>| value.unwrap_or("-".into());
    let used = reading.memory_used.map(|used| format!("{} of ", ByteSize(used)));
    let ecc = reading.ecc_corrected.zip(reading.ecc_uncorrected);
    let age = age_ms.map(|age| format!("{:.1} s", age as f64 / 1000.0));
    [
        id.clone(),
        name.clone(),
        backends.join(", "),
        if is_degraded && *state == HealthState::Suspect { "degraded" } else { state.name() }
            .into(),
        // The sensors know nothing of a quarantine.
        if is_degraded && *advice == Advice::Use { "see below" } else { advice.name() }.into(),
        cell(reading.load_percent.map(|load| format!("{load}%"))),
        format!(
            "{}{}",
            used.unwrap_or_default(),
            ByteSize(reading.memory_total.unwrap_or(*memory))
        ),
        cell(reading.temperature_c.map(|degrees| format!("{degrees} °C"))),
        cell(reading.power_mw.map(|power| format!("{:.0} W", power as f64 / 1000.0))),
        cell(ecc.map(|(corrected, uncorrected)| format!("{corrected}/{uncorrected}"))),
        cell(age) + if *stale { " (stale)" } else { "" },
    ]
}
