//! Reading devices' sensors. Each device has a monitor process, which may hang or crash with its
//! driver and harm nothing else. The sources only detect; the policy judges.
//!
//! This file has the monitor's loop, and `spec` its settings. The loop prefers `nvml`, for NVIDIA's
//! cards, and falls back to `sysfs`, which reads Linux's own files.

mod nvml;
mod spec;
mod sysfs;

pub use spec::{MonitorSpec, Sensors};

use serde::{Deserialize, Serialize};
use tercet_policies::Reading;

/// Readings after which NVML is asked again about a card that it could not find.
const READINGS_PER_TRY: usize = 60;

/// What a monitor sends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sensed {
    /// Where the reading comes from: `nvml` or `kernel`.
    pub source: String,
    /// What was read.
    pub reading: Reading,
    /// Why a better source could not be used.
    pub obstacle: Option<String>,
}

/// Reads a device's sensors over and over, until `report` fails.
pub fn watch_sensors<E>(
    spec: &MonitorSpec,
    mut report: impl FnMut(Sensed) -> Result<(), E>,
) -> Result<(), E> {
    let mut send = |source: &str, reading, obstacle| {
        report(Sensed { source: source.into(), reading, obstacle })
    };
    let mut kernel = sysfs::Source::new(spec);
    loop {
        let obstacle = match kernel.may_be_nvidia() {
            true => Some(nvml::watch(spec, |reading| send("nvml", reading, None))?),
            false => None,
        };
        for _ in 0..READINGS_PER_TRY {
            send("kernel", kernel.read(), obstacle.clone())?;
            std::thread::sleep(spec.interval);
        }
    }
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(spec: &MonitorSpec) {
    let mut source = sysfs::Source::new(spec);
    let _ = (source.may_be_nvidia(), source.read());
}
