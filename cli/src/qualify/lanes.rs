//! Which kernels are tried on which lanes: wherever `run` could place them.

use super::Subject;
use crate::execution::{Execution, build, named};
use crate::interrupt::Interrupt;
use crate::job::{Job, Vote};
use crate::problem::Problem;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tercet::{ErrorKind, Runtime};

/// One lane alone, and the kernels that could be placed on it.
pub struct SoloLane {
    id: String,
    runtime: Runtime,
    kernels: BTreeSet<String>,
}

/// Loads the kernels as `run` would, so that what only a compiler finds counts too.
pub fn solo_lanes(job: &Job, runtime: &Runtime) -> Result<Vec<SoloLane>, Problem> {
    let kernels = build::kernels(runtime, job)?;
    let names: Vec<_> = job.launches.iter().map(|launch| launch.kernel.get_ref()).collect();
    let per_vote = match job.vote {
        Vote::Each => 1,
        Vote::End => names.len().max(1),
    };
    let mut lanes = Vec::<SoloLane>::new();
    for names in names.chunks(per_vote) {
        let voted = names.iter().map(|name| named(&kernels, name));
        for id in runtime.lanes_for(&voted.collect::<Result<Vec<_>, _>>()?)? {
            let kernels = names.iter().copied().cloned();
            match lanes.iter_mut().find(|lane| lane.id == id) {
                Some(lane) => lane.kernels.extend(kernels),
                None => lanes.push(SoloLane {
                    runtime: runtime.solo(&id)?,
                    id,
                    kernels: kernels.collect(),
                }),
            }
        }
    }
    Ok(lanes)
}

impl SoloLane {
    /// Leaves out each kernel that the lane turns out not to support, as `run` would.
    pub fn prepare<'a>(
        &'a self,
        job: &'a Arc<Job>,
        interrupt: &Interrupt,
    ) -> Result<Subject<'a>, Problem> {
        interrupt.cancels(&self.runtime)?;
        let mut kernels = BTreeMap::new();
        for name in &self.kernels {
            match build::kernel(&self.runtime, &job.file, name, named(&job.kernels, name)?) {
                Ok(kernel) => drop(kernels.insert(name.clone(), kernel)),
                Err(problem) if problem.report().kind == ErrorKind::Unsupported => {}
                Err(problem) => return Err(problem),
            }
        }
        let execution = Execution::with_kernels(job, &self.runtime, interrupt, kernels)?;
        Ok(Subject { lane: &self.id, execution })
    }
}
