//! What one runtime ranks devices by, besides the devices themselves.

use super::filter::Filter;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use tercet_backends::{Capabilities, DeviceKind};
use tercet_core::{Failure, LaneId};

/// A device through one backend, as a [selector](crate::Builder::selector) sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// The name of the kernel that is being placed.
    pub kernel: &'a str,
    /// The device's id, or the instance's where a card has several.
    pub device: &'a str,
    /// The physical device's id, which is `device` unless that is an instance.
    pub card: &'a str,
    /// Its model.
    pub name: &'a str,
    /// Its sort.
    pub kind: DeviceKind,
    /// Bytes of memory.
    pub memory: u64,
    /// The backend's name.
    pub backend: &'a str,
    /// What it can do through that backend.
    pub capabilities: &'a Capabilities,
}

pub(crate) type Selector = Box<dyn Fn(&Candidate<'_>) -> i64 + Send + Sync>;

/// Scores by the first term of `list` that would admit a candidate if it were a filter.
pub(crate) fn in_order_of(list: &str) -> Result<Selector, Failure> {
    let terms = list.split(',').filter(|term| !term.trim().is_empty());
    let terms = terms.map(Filter::parse).collect::<Result<Vec<_>, _>>()?;
    Ok(Box::new(move |it| {
        terms
            .iter()
            .skip_while(|term| !term.admits_instance(it.backend, it.card, it.device))
            .count() as i64
    }))
}

#[derive(Default)]
pub(crate) struct Selection {
    selector: Option<Selector>,
    /// The one lane that may be used, if it is being tested.
    only: Option<LaneId>,
    /// Each device's load when it was first ranked. Later readings would count this runtime's own
    /// work, and drive its next kernel away from its buffers.
    loads: Mutex<BTreeMap<String, Option<u32>>>,
}

impl Selection {
    pub fn only(lane: LaneId) -> Self {
        Self { only: Some(lane), ..Self::default() }
    }

    pub fn new(selector: Option<Selector>) -> Self {
        Self { selector, ..Self::default() }
    }

    pub(super) fn allows(&self, lane: LaneId) -> bool {
        self.only.is_none_or(|only| only == lane)
    }

    /// What the user's selector gives a candidate. A panic counts as the lowest score.
    pub(super) fn score(&self, candidate: &Candidate<'_>) -> Option<i64> {
        let selector = self.selector.as_ref()?;
        Some(catch_unwind(AssertUnwindSafe(|| selector(candidate))).unwrap_or(i64::MIN))
    }

    /// The device's load when it was first ranked, which is `load` if that is now.
    pub(super) fn first_load(&self, device: &str, load: Option<u32>) -> Option<u32> {
        let mut loads = self.loads.lock().unwrap_or_else(PoisonError::into_inner);
        *loads.entry(device.into()).or_insert(load)
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Selection").finish_non_exhaustive()
    }
}
