//! How the devices rank for each kernel of a job, and what its launches may ask of them.

use crate::error::Result;
use crate::execution::kernel;
use crate::job_file::{Job, KernelSpec};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use tercet::{ErrorKind, Kernel, LaneLimits, Rank, Runtime};

/// Where one kernel would run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Placement {
    /// Each device's rank for the kernel, with the reason.
    pub ranking: Vec<Rank>,
    /// The kernel's lanes. Empty if it cannot be placed.
    pub lanes: Vec<LanePlacement>,
    /// Why the kernel cannot be placed, if it cannot.
    pub unplaced: Option<String>,
}

/// What one lane allows a kernel.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct LanePlacement {
    /// The limits of a launch.
    #[serde(flatten)]
    pub limits: LaneLimits,
    /// One entry for each kind of work-group that the job launches.
    pub concurrent: Vec<ConcurrentGroups>,
}

/// How many work-groups of one kind a lane runs at once.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ConcurrentGroups {
    /// The work-items of each group.
    pub work_group_size: u64,
    /// The bytes of work-group memory that the launch's arguments ask for.
    pub local_memory: u64,
    /// How many such groups run at once.
    pub groups: u64,
}

/// Where each kernel of `job` would run, by name. The kernels are built as for a run, so the
/// answer includes what only a compiler finds.
pub fn placements(job: &Job, runtime: &Runtime) -> Result<BTreeMap<String, Placement>> {
    job.kernels.iter().map(|spec| Ok((spec.name.clone(), place(job, spec, runtime)?))).collect()
}

fn place(job: &Job, spec: &KernelSpec, runtime: &Runtime) -> Result<Placement> {
    let source = kernel::source_and_images(spec)?;
    let before_building = runtime.rank(&source).map_err(|error| kernel::locate(error, spec))?;
    match runtime.kernel(source) {
        Ok(kernel) => {
            let (ranking, lanes) = (kernel.ranking(), lanes(job, &spec.name, &kernel));
            Ok(Placement { ranking, lanes, unplaced: None })
        }
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::NoDevice) => {
            let ranking = error.ranking().map_or(before_building, <[Rank]>::to_vec);
            Ok(Placement { ranking, lanes: Vec::new(), unplaced: Some(error.message().into()) })
        }
        Err(error) => Err(kernel::locate(error, spec)),
    }
}

fn lanes(job: &Job, name: &str, kernel: &Kernel) -> Vec<LanePlacement> {
    let launches = job.launches.iter().filter(|launch| launch.kernel_name() == name);
    let kinds: BTreeSet<_> = launches
        .filter_map(|launch| Some((kernel.work_group_size(launch.shape?)?, launch.local_memory())))
        .collect();
    let lane = |limits: LaneLimits| {
        let concurrent = kinds.iter().map(|&(work_group_size, local_memory)| {
            let groups = limits.concurrent_groups(work_group_size, local_memory);
            ConcurrentGroups { work_group_size, local_memory, groups }
        });
        LanePlacement { concurrent: concurrent.collect(), limits }
    };
    kernel.limits().into_iter().map(lane).collect()
}
