//! What a kernel finds where it reads memory that nothing wrote.
//!
//! A vote sees only what differs between lanes, so each lane of a vote has other bytes there.

use core::ops::Range;
use serde::{Deserialize, Serialize};

/// The bytes around a run's buffers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Padding {
    /// The lane's own byte.
    pub byte: u8,
    /// Set in a run that tests whether a kernel's answer depends on such memory.
    pub probe: Option<Probe>,
}

/// Puts another byte in some regions, and fills work-group memory too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    /// The other byte.
    pub byte: u8,
    /// Where it goes. Each operand's number stands for what lies around that buffer, and the
    /// number after the last operand's for work-group memory.
    pub regions: Range<u32>,
    /// The run fails if it changes the static memory of a native library.
    pub checks_state: bool,
}

impl From<u8> for Padding {
    fn from(byte: u8) -> Self {
        Self { byte, probe: None }
    }
}

impl Padding {
    /// The byte that fills a region.
    pub fn of(&self, region: u32) -> u8 {
        let probe = self.probe.as_ref().filter(|probe| probe.regions.contains(&region));
        probe.map_or(self.byte, |probe| probe.byte)
    }

    /// The third lane's byte, once a kernel has won a vote. One lane needs zeros, since a kernel
    /// that tests against zero treats all other bytes alike. The first vote does without them:
    /// `max(x, 0)` makes the same of zeros and of the second byte, and would win on garbage.
    pub const LATER_THIRD: u8 = 0;

    /// The bytes that lanes get, the first of them by default. Repeated, the first three make a
    /// large, a large negative and a small float of any width, so few kernels map two of them to
    /// one result. None makes a NaN or an infinity, which would swallow the difference.
    pub const fn nth_byte(n: u8) -> u8 {
        n / 3
            + match n % 3 {
                0 => 0x47,
                1 => 0xc9,
                _ => 0x3e,
            }
    }
}
