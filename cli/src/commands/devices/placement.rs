//! `tercet devices --job`: a kernel's ranking of the devices, and its limits on each lane.

use crate::output::table;
use tercet::Rank;
use tercet_job::{LanePlacement, Placement};

pub fn describe(kernel: &str, Placement { ranking, lanes, unplaced, .. }: &Placement) -> String {
    let heading = ["RANK", "DEVICE", "BACKEND", "FORM", "HEALTH", "LOAD", "WHY"];
    let ranking = table(heading, ranking.iter().map(rank_row));
    let heading = ["LANE", "WORK-GROUP", "SUB-GROUPS", "LOCAL BYTES", "GROUPS AT ONCE"];
    let loaded = lanes.iter().filter(|lane| lane.limits.unsupported.is_none());
    let limits = unplaced.clone().unwrap_or_else(|| table(heading, loaded.map(lane_row)));
    format!("\n\nKernel `{kernel}`\n{}\n\n{limits}", ranking.trim_end())
}

fn rank_row(rank: &Rank) -> [String; 7] {
    let form = rank.form.as_ref().and_then(|form| form.split(' ').next());
    let kind = if rank.prebuilt { "image" } else { "source" };
    [
        or_dash(rank.rank),
        rank.device.clone(),
        rank.backend.clone(),
        or_dash(form.map(|form| format!("{form} {kind}"))),
        rank.health.to_string(),
        or_dash(rank.load_percent.map(|percent| format!("{percent}%"))),
        rank.reason.clone(),
    ]
}

fn lane_row(LanePlacement { limits, concurrent, .. }: &LanePlacement) -> [String; 5] {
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
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
