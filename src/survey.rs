//! What was found on this host, from which a layout is made for any policy.

use crate::filter::Filter;
use crate::layout::{Cores, Findings, Layout};
use tercet_backends::Cache;

pub(crate) struct Survey {
    pub findings: Findings,
    pub filter: Filter,
    pub virtual_devices: Option<usize>,
    pub cores: Cores,
    pub cache: Cache,
}

impl Survey {
    /// With each device divided into `split` lanes.
    pub fn layout(&self, split: usize) -> Layout {
        let Self { findings, filter, virtual_devices, cores, cache } = self;
        Layout::new(findings.clone(), filter, *virtual_devices, split, cores, cache.clone())
    }
}
