//! `tercet devices --job`: how the devices rank for each kernel, and what its launches may ask.

use crate::execution::build::{locate, source_and_images};
use crate::job::{Argument, Job, Launch};
use crate::output::{Output, table};
use crate::problem::Problem;
use crate::unused_tables::warn_of_near_misses;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use tercet::{ErrorKind, Inventory, LaneLimits, Rank, Runtime};

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    inventory: &'a Inventory,
    kernels: BTreeMap<String, Placement>,
}

#[derive(Serialize)]
struct Placement {
    ranking: Vec<Rank>,
    lanes: Vec<Lane>,
    /// Why the kernel cannot be placed, if it cannot.
    unplaced: Option<String>,
}

#[derive(Serialize)]
struct Lane {
    #[serde(flatten)]
    limits: LaneLimits,
    /// For each sort of work-group that the job launches.
    concurrent: Vec<Concurrent>,
}

#[derive(Serialize)]
struct Concurrent {
    work_group_size: u64,
    local_memory: u64,
    groups: u64,
}

/// The list of devices, which reads as `text`, and after it what concerns the job if one is named.
pub fn with_job(
    job: Option<&Path>,
    runtime: &Runtime,
    inventory: &Inventory,
    mut text: String,
) -> Result<Output, Problem> {
    let Some(job) = job else { return Ok(Output::new(inventory, text)) };
    let job = Job::load(job)?;
    warn_of_near_misses(runtime.policy(), &job.kernels);
    let kernels = place(&job, runtime)?;
    text.extend(kernels.iter().map(|(name, placement)| placement.describe(name)));
    Ok(Output::new(&Document { inventory, kernels }, text))
}

/// Loads each kernel as a run would, so that what only a compiler finds is in the answer.
fn place(job: &Job, runtime: &Runtime) -> Result<BTreeMap<String, Placement>, Problem> {
    let mut placements = BTreeMap::new();
    for (name, kernel) in &job.kernels {
        let source = source_and_images(&job.file, name, kernel)?;
        let mut ranking =
            runtime.rank(&source).map_err(|error| locate(error, &job.file, kernel))?;
        let launches = || job.launches.iter().filter(|launch| launch.kernel.get_ref() == name);
        let (mut lanes, mut unplaced) = (Vec::new(), None);
        match runtime.kernel(source) {
            Ok(loaded) => {
                ranking = loaded.ranking();
                let sort = |launch: &Launch| {
                    Some((loaded.work_group_size(launch.shape)?, local_memory(launch)))
                };
                let sorts: BTreeSet<_> = launches().filter_map(sort).collect();
                lanes.extend(loaded.limits().into_iter().map(|limits| {
                    let concurrent = sorts.iter().map(|&(work_group_size, local_memory)| {
                        let groups = limits.concurrent_groups(work_group_size, local_memory);
                        Concurrent { work_group_size, local_memory, groups }
                    });
                    Lane { concurrent: concurrent.collect(), limits }
                }));
            }
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::NoDevice) => {
                ranking = error.ranking().map_or(ranking, <[Rank]>::to_vec);
                unplaced = Some(error.message().into());
            }
            Err(error) => return Err(locate(error, &job.file, kernel)),
        }
        placements.insert(name.clone(), Placement { ranking, lanes, unplaced });
    }
    Ok(placements)
}

fn local_memory(launch: &Launch) -> u64 {
    let asked = |arg| if let &Argument::Local(bytes) = arg { u64::from(bytes) } else { 0 };
    launch.args.iter().map(|arg| asked(arg.get_ref())).sum()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

impl Placement {
    fn describe(&self, kernel: &str) -> String {
        let rank = |it: &Rank| {
            let form = it.form.as_ref().and_then(|form| form.split(' ').next());
            let load = it.load_percent.map(|percent| format!("{percent}%"));
            let [device, backend, why] = [&it.device, &it.backend, &it.reason].map(String::clone);
            let form =
                form.map(|form| format!("{form} {}", if it.prebuilt { "image" } else { "source" }));
            [
                or_dash(it.rank),
                device,
                backend,
                or_dash(form),
                it.health.to_string(),
                or_dash(load),
                why,
            ]
        };
        let heading = ["RANK", "DEVICE", "BACKEND", "FORM", "HEALTH", "LOAD", "WHY"];
        let mut text =
            format!("\n\nKernel `{kernel}`\n{}", table(heading, self.ranking.iter().map(rank)));
        let lane = |Lane { limits, concurrent }: &Lane| {
            let size = Some(limits.work_group_size).filter(|size| *size < u32::MAX);
            let at_once = concurrent.iter().map(|it| match it.local_memory {
                0 => format!("{} of {}", it.groups, it.work_group_size),
                bytes => format!("{} of {} with {bytes} B", it.groups, it.work_group_size),
            });
            let sub_groups = (limits.sub_groups > 0)
                .then(|| format!("{} of {}", limits.sub_groups, limits.sub_group_size));
            [
                limits.lane.clone(),
                size.map_or("any".into(), |size| size.to_string()),
                or_dash(sub_groups),
                limits.local_memory.to_string(),
                at_once.collect::<Vec<_>>().join(", "),
            ]
        };
        let heading = ["LANE", "WORK-GROUP", "SUB-GROUPS", "LOCAL BYTES", "GROUPS AT ONCE"];
        let loaded = self.lanes.iter().filter(|lane| lane.limits.unsupported.is_none());
        text = text.trim_end().to_owned() + "\n\n";
        text + &self.unplaced.clone().unwrap_or_else(|| table(heading, loaded.map(lane)))
    }
}
