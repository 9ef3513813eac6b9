//! What was found on this host, from which a layout is made for any policy.

use super::cards::ProbeResults;
use super::cores::Cores;
use super::filter::Filter;
use super::layout::LaneLayout;
use tercet_backends::Cache;

pub(crate) struct Survey {
    pub findings: ProbeResults,
    pub filter: Filter,
    pub virtual_devices: Option<usize>,
    pub cores: Cores,
    pub cache: Cache,
}

impl Survey {
    /// With each device divided into `split` lanes.
    pub fn layout(&self, split: usize) -> LaneLayout {
        let Self { findings, filter, virtual_devices, cores, cache } = self;
        LaneLayout::new(findings.clone(), filter, *virtual_devices, split, cores, cache.clone())
    }
}
