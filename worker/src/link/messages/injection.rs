//! One firing of a fault, as it travels to the lane.

use super::fault_kind::FaultKind;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// One piece of damage, to be done during the next request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Injection {
    /// The id of the fault that it comes from, if any.
    pub(crate) fault: Option<u64>,
    /// What it does.
    pub(crate) kind: FaultKind,
    /// Chooses the place and the bits. Neighbouring values choose neighbouring places.
    pub(crate) draw: u64,
    /// Which of a sequence's launches is struck, by a fault that strikes only one.
    pub(crate) step: u64,
    /// How long a delay or a lost device lasts.
    pub(crate) duration: Duration,
    /// An upload is damaged once its digest was checked, as if nothing checked it.
    pub(crate) unchecked: bool,
}
