//! The levels at which lanes count as independent.

use core::fmt;
use serde::{Deserialize, Serialize};

/// How far apart the lanes of a launch are. Wider levels compare greater.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Separation {
    /// The same compute units, separate memory.
    #[default]
    Shared,
    /// Disjoint compute units of one device.
    Partition,
    /// Separate devices.
    Device,
    /// Separate hosts.
    Host,
}

impl Separation {
    /// Every level, widest first.
    pub const WIDEST_FIRST: [Self; 4] = [Self::Host, Self::Device, Self::Partition, Self::Shared];

    /// The name used in policy files and receipts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::Partition => "partition",
            Self::Device => "device",
            Self::Host => "host",
        }
    }
}

impl fmt::Display for Separation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
