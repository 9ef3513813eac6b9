//! What the tests share. This file opens runtimes.
//!
//! - `backends`: macros that run a test on each backend.
//! - `chain`: a workload with its reference result.
//! - `checks`: assertions on errors and reports.
//! - `processes`: workers' processes, and tests that need their own.

#[macro_use]
mod backends;
mod chain;
mod checks;
mod processes;

pub use backends::POCL;
pub use chain::Chain;
pub use checks::*;
pub use processes::*;

use std::sync::{Arc, Mutex};
use tercet::{Builder, Digest, Event, Image, Policy, Runtime, Source};

/// Short enough to wait out a hang, and long enough for a busy machine.
pub const QUICK: &str = "[deadline]\nattempt = '2s'\nlaunch = '60s'\n";

/// `devices` is a device filter, or `FILTER@BROKER` for the devices of the agent `far`.
pub fn builder(devices: &str, policy: &str) -> Builder {
    if let Some((devices, broker)) = devices.split_once('@') {
        let policy = format!("nats.agents = ['far']\nnats.silence = '20s'\n{policy}");
        return builder(devices, &policy).nats(broker);
    }
    Runtime::builder().policy(Policy::from_toml(policy).unwrap()).devices(devices).stateless()
}

pub fn open(devices: &str, policy: &str) -> Runtime {
    builder(devices, policy).open().unwrap()
}

/// `count` CPU workers that vote as separate devices.
pub fn virtual_devices(count: usize, policy: &str) -> Builder {
    builder("native,rust", policy).virtual_devices(count)
}

/// A portable kernel as an image whose proof always holds. It then has no checks of the accesses that
/// depend on the launch alone, like unedited code or an image of version 1.
pub fn unchecked(devices: &str, name: &str, text: &str) -> Source {
    let builder = open(devices.split('@').next().unwrap(), "");
    let image = builder.prebuild(&Source::portable(name, text)).unwrap().image.to_bytes();
    let [_, listing, code] = image.splitn(3, |byte| *byte == b'\n').collect::<Vec<_>>()[..] else {
        panic!()
    };
    let (before, after) = str::from_utf8(listing).unwrap().split_once("\"conditions\":[").unwrap();
    let listing = format!("{before}\"conditions\":[]{}\n", after.split_once(']').unwrap().1);
    let body = [listing.as_bytes(), code].concat();
    let first = format!("tercet-image 2 {}\n", Digest::of(&body));
    Source::named(name).image(Image::from_bytes(&[first.as_bytes(), &body].concat()).unwrap())
}

pub fn inject(rt: &Runtime, faults: &[&str]) {
    faults.iter().for_each(|fault| rt.inject(fault.parse().unwrap()).unwrap());
}

pub type Events = Arc<Mutex<Vec<Event>>>;

pub fn listening(builder: Builder) -> (Runtime, Events) {
    let events = Events::default();
    let log = Arc::clone(&events);
    (builder.listener(move |event| log.lock().unwrap().push(event.clone())).open().unwrap(), events)
}

/// A number from the environment, for running a test at a larger scale.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Builds a shared library from C.
pub fn cc(output: &std::path::Path, text: &str, options: &[&str]) {
    let (source, header) = (output.with_extension("c"), output.with_file_name("tercet_function.h"));
    std::fs::write(header, include_str!("../../../bindings/c/include/tercet_function.h")).unwrap();
    std::fs::write(&source, text).unwrap();
    let mut cc = std::process::Command::new(std::env::var("TERCET_CC").unwrap_or("cc".into()));
    cc.current_dir(output.parent().unwrap()).args(["-shared", "-fPIC", "-I.", "-o"]);
    assert!(cc.arg(output).arg(source).args(options).status().unwrap().success());
}
