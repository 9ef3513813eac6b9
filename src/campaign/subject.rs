//! What a campaign was run on, so that its findings can be tied to that.

use crate::devices::Machine;
use crate::driver::KernelCode;
use crate::{Digest, Runtime};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use tercet_core::LaneId;

/// When a campaign ran, where, and on what.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Subject {
    /// When it began, in UTC, such as `2030-01-31T12:00:00Z`.
    pub date: String,
    /// The name of the machine that ran it.
    pub machine: String,
    /// The models of the devices that vote on the first launch.
    pub devices: Vec<String>,
    /// The digest of the policy as it was given, which a receipt has too.
    pub policy: Digest,
    /// The kernels that the workload keeps loaded.
    pub kernels: Vec<KernelDigests>,
}

/// One kernel of a [`Subject`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelDigests {
    /// Its name.
    pub name: String,
    /// As [`Kernel::digests`](crate::Kernel::digests) gives them.
    pub digests: BTreeMap<String, Digest>,
}

impl Subject {
    /// `runtime` has run the workload on `lanes`, under a `policy` that was changed for the trials.
    pub(super) fn of(runtime: &Runtime, lanes: &[LaneId], policy: Digest) -> Self {
        let (shared, layout) = (&runtime.0.shared, runtime.0.shared.layout());
        let models = lanes.iter().filter_map(|&lane| Some(layout.offer(lane)?.name.clone()));
        let kernels = shared.with(|driver, _| {
            let describe = |code: &KernelCode| KernelDigests {
                name: code.name.to_string(),
                digests: code.digests(),
            };
            driver.kernels().map(describe).collect()
        });
        Self {
            date: format!("{:.0}", jiff::Timestamp::now()),
            machine: Machine::here().name,
            devices: Vec::from_iter(models.collect::<BTreeSet<_>>()),
            policy,
            kernels,
        }
    }
}
