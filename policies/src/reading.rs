//! What a device's sensors say, as plain data. `None` always means "cannot be read".

use crate::named_enum;
use serde::{Deserialize, Serialize};

/// Distinct Xid codes.
pub type Xids = heapless::Vec<u32, 32>;

named_enum! {
    /// What the driver itself says of a device, the best first.
    pub enum Availability {
        /// It takes work.
        Available = "available",
        /// It should take no new work for now.
        Draining = "draining",
        /// It, or the machine, must be reset.
        NeedsReset = "needs_reset",
        /// It no longer answers on its bus.
        Lost = "lost",
    }
}

named_enum! {
    /// Why a device's clocks are held down.
    pub enum Throttling {
        /// The clocks are not held down, or only because the device is idle or configured so.
        None = "none",
        /// It is at its power limit, which is normal under load.
        PowerCap = "power_cap",
        /// It is too hot.
        Thermal = "thermal",
        /// The board has forced a slowdown, for heat or a failing supply.
        Hardware = "hardware",
    }
}

/// Rows of memory that the device has replaced with spares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemappedRows {
    /// After corrected errors.
    pub corrected: u64,
    /// After uncorrected errors.
    pub uncorrected: u64,
    /// A replacement takes effect at the next reset.
    pub pending: bool,
    /// A replacement failed.
    pub failed: bool,
}

/// A device's sensor values at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// What the driver says of it.
    pub availability: Option<Availability>,
    /// How busy it is, from 0 to 100. A hung kernel reads as 100.
    pub load_percent: Option<u32>,
    /// Bytes of memory in use, by all processes.
    pub memory_used: Option<u64>,
    /// Bytes of memory in all.
    pub memory_total: Option<u64>,
    /// Degrees Celsius.
    pub temperature_c: Option<i32>,
    /// The temperature at which it protects itself.
    pub temperature_limit_c: Option<i32>,
    /// Milliwatts drawn.
    pub power_mw: Option<u64>,
    /// Milliwatts allowed.
    pub power_limit_mw: Option<u64>,
    /// Why its clocks are held down.
    pub throttling: Option<Throttling>,
    /// Memory errors that were corrected, since the driver was loaded.
    pub ecc_corrected: Option<u64>,
    /// Memory errors that were not corrected.
    pub ecc_uncorrected: Option<u64>,
    /// Packets that its PCIe link had to send again.
    pub pcie_replays: Option<u64>,
    /// Rows of memory that were replaced.
    pub remapped_rows: Option<RemappedRows>,
    /// The Xid events since the reading before.
    pub xids: Option<Xids>,
}

impl Reading {
    /// Whether any value was read that could have shown a fault. Load and memory use cannot.
    pub fn is_telling(&self) -> bool {
        self.availability > Some(Availability::Available)
            || self.temperature_c.is_some()
            || self.ecc_uncorrected.is_some()
            || self.remapped_rows.is_some()
    }
}
