//! Which kernels are tried on which lanes: wherever a run could place them.

use crate::cancellation::{Cancellation, Registration};
use crate::error::{Error, Result};
use crate::execution::{PreparedJob, kernel};
use crate::job_file::{Job, LaunchSpec, Vote};
use std::collections::{BTreeMap, BTreeSet};
use tercet::{ErrorKind, Runtime};

/// A runtime of one lane, and the kernels that could be placed on that lane.
pub struct SoloLane {
    id: String,
    runtime: Runtime,
    kernels: BTreeSet<String>,
    _registration: Registration,
}

/// The job, ready to run on one lane.
pub struct JobOnLane<'a> {
    pub id: &'a str,
    pub prepared: PreparedJob<'a>,
}

/// Builds the kernels as a run would, so that what only a compiler finds counts too.
pub fn solo_lanes(
    job: &Job,
    runtime: &Runtime,
    cancellation: &Cancellation,
) -> Result<Vec<SoloLane>> {
    let kernels = kernel::load_all(runtime, &job.kernels)?;
    let names: Vec<_> = job.launches.iter().map(LaunchSpec::kernel_name).collect();
    let launches_per_vote = match job.vote {
        Vote::Each => 1,
        Vote::End => names.len().max(1),
    };
    let mut lanes = Vec::<SoloLane>::new();
    for names in names.chunks(launches_per_vote) {
        let voted = names.iter().map(|&name| kernels.get(name).ok_or_else(|| Error::lost(name)));
        for id in runtime.lanes_for(&voted.collect::<Result<Vec<_>>>()?)? {
            let kernels = names.iter().copied().map(String::from);
            if let Some(lane) = lanes.iter_mut().find(|lane| lane.id == id) {
                lane.kernels.extend(kernels);
            } else {
                let runtime = runtime.solo(&id)?;
                let _registration = cancellation.register(&runtime)?;
                lanes.push(SoloLane { id, runtime, kernels: kernels.collect(), _registration });
            }
        }
    }
    Ok(lanes)
}

impl SoloLane {
    /// Leaves out each kernel that the lane turns out not to support, as a run would.
    /// `None` if that leaves no kernel.
    pub fn prepare<'a>(
        &'a self,
        job: &'a Job,
        cancellation: &Cancellation,
    ) -> Result<Option<JobOnLane<'a>>> {
        cancellation.check()?;
        let mut kernels = BTreeMap::new();
        for name in &self.kernels {
            match kernel::load(&self.runtime, job.kernels.get(name)?) {
                Ok(kernel) => drop(kernels.insert(name.clone(), kernel)),
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                Err(error) => return Err(error),
            }
        }
        if kernels.is_empty() {
            return Ok(None);
        }
        let prepared = PreparedJob::with_kernels(job, &self.runtime, kernels, cancellation)?;
        Ok(Some(JobOnLane { id: &self.id, prepared }))
    }
}
