//! What a monitor is asked to read.

use crate::NativeIds;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;

/// Which device a monitor reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sensors {
    /// The host's processor and memory.
    Host,
    /// A card.
    Card(NativeIds),
    /// The card that NVML lists at this index.
    NvmlIndex(u32),
}

/// What a monitor is asked to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MonitorSpec {
    /// The device.
    pub sensors: Sensors,
    /// The time between readings.
    pub interval: Duration,
    /// The NVML library, if not the system's.
    pub nvml: Option<PathBuf>,
    /// The folder that holds `sys` and `proc`.
    pub root: PathBuf,
}
