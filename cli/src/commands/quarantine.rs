//! `tercet quarantine`: shows and edits the ledger.

use crate::device_id::{device_of, parse_id, virtual_index};
use crate::options::Options;
use crate::output::{Output, table};
use clap::Subcommand;
use serde_json::json;
use tercet::ledger::Entry;
use tercet::{ErrorKind, Ledger, Runtime};
use tercet_job::{Error, Result};

#[derive(Subcommand)]
pub enum Args {
    /// List the devices and lanes that are out of service
    List,
    /// Take a device or lane out of service
    Add {
        /// `cpu`, `gpu:UUID`, `virtual:N` or `AGENT/ID`, or a lane's id as receipts give it
        #[arg(value_parser = parse_id)]
        id: String,
        /// Why, for the list
        #[arg(long, value_name = "TEXT", default_value = "added by an operator")]
        reason: String,
        /// The CPU cores to take out with a lane [default: those that it has to itself here]
        #[arg(long, value_name = "N,...", value_delimiter = ',')]
        cores: Vec<usize>,
    },
    /// Return a device or lane to service, if it passes the known-answer tests
    Release {
        /// An id from the list
        #[arg(value_parser = parse_id)]
        id: String,
        /// Drop the entry of a device that is no longer in this machine, with no test
        #[arg(long)]
        absent: bool,
    },
}

pub fn execute(args: Args, options: &Options) -> Result<Output> {
    let ledger = options.ledger()?;
    match args {
        Args::List => list(&ledger),
        Args::Add { id, reason, cores } => add(&ledger, &id, &reason, &cores, options),
        Args::Release { id, absent } => release(&ledger, &id, absent, options),
    }
}

fn list(ledger: &Ledger) -> Result<Output> {
    let contents = ledger.read()?;
    let row = |Entry { id, since, reason, cores, probation, .. }: &Entry| {
        let cores: Vec<_> = cores.iter().map(usize::to_string).collect();
        let cores = if cores.is_empty() { "-".into() } else { cores.join(",") };
        let waits_for = if probation.is_some() { "probation" } else { "an operator" };
        [id.clone(), cores, format!("{since:.0}"), waits_for.into(), reason.clone()]
    };
    let text = match contents.quarantined.is_empty() {
        true => format!("nothing is quarantined in {}", ledger.path().display()),
        false => table(
            ["ID", "CORES", "SINCE", "WAITS FOR", "REASON"],
            contents.quarantined.iter().map(row),
        ),
    };
    Ok(Output::new(&contents, text))
}

fn add(
    ledger: &Ledger,
    id: &str,
    reason: &str,
    given_cores: &[usize],
    options: &Options,
) -> Result<Output> {
    // Written first: the device may be so broken that looking for it takes long, or fails.
    let added = ledger.quarantine_cores(id, given_cores, reason)?;
    let mut text = format!("{id} {} quarantined", if added { "is now" } else { "was already" });
    let cores = open(id, &[], options).and_then(|runtime| Ok(runtime.cores(id)?));
    if let Some(cores) =
        cores.as_ref().ok().filter(|cores| added && given_cores.is_empty() && !cores.is_empty())
    {
        ledger.quarantine_cores(id, cores, reason)?;
        text += &format!(", with the cores {cores:?}");
    }
    let missing = cores.err();
    if let Some(why) = &missing {
        text += &format!("\nnote: it is not present now: {why}");
    }
    let document = json!({ "ok": true, "id": id, "added": added, "present": missing.is_none() });
    Ok(Output::new(&document, text))
}

fn release(ledger: &Ledger, id: &str, absent: bool, options: &Options) -> Result<Output> {
    let contents = ledger.read()?;
    if contents.entry(id).is_none() {
        let message = format!("{id} is not quarantined in {}", ledger.path().display());
        return Err(
            Error::invalid(message).with_help("`tercet quarantine list` shows what is quarantined")
        );
    }
    let cores = contents.present_cores(id).into_iter().filter_map(|core| core.try_into().ok());
    let cores: Vec<_> = cores.collect();
    let text = if absent {
        // With no filter, so that a device cannot skip its test by being left out.
        let unfiltered = Options { devices: Some(String::new()), ..options.clone() };
        let cores_are_gone =
            cores.is_empty() && contents.entry(id).is_some_and(|it| !it.cores.is_empty());
        if !cores_are_gone && open(id, &[], &unfiltered)?.health(device_of(id)).is_ok() {
            let error = Error::invalid(format!("{} is present", device_of(id)));
            return Err(error.with_help("leave `--absent` out, so that it is tested"));
        }
        ledger.release(id)?;
        format!("{id} is absent, and its entry is dropped")
    } else {
        open(id, &cores, options)?.release(id).map_err(|error| match error.kind() {
            ErrorKind::NoDevice => Error::from(error).with_help(
                "it stays quarantined; `--absent` drops the entry of a device that is gone",
            ),
            _ => Error::from(error).with_help("it stays quarantined"),
        })?;
        format!("{id} passed its known-answer tests, and is back in service")
    };
    Ok(Output::new(&json!({ "ok": true, "id": id, "tested": !absent }), text))
}

/// A runtime that has `id`, if the machine does. A virtual device needs no option to exist.
/// Its workers run on `cores`, if there are any, whatever this process's own affinity.
fn open(id: &str, cores: &[u16], options: &Options) -> Result<Runtime> {
    let implied = virtual_index(device_of(id)).map(|index| usize::from(index) + 1);
    let options =
        Options { virtual_devices: options.virtual_devices.or(implied), ..options.clone() };
    let mut policy = options.load_policy()?;
    if !cores.is_empty() {
        policy.workers.cores =
            cores.iter().copied().take(policy.workers.cores.capacity()).collect();
    }
    Ok(options.runtime(policy).open()?)
}
