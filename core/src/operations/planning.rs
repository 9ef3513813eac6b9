//! Which lanes a kernel may use and under which rules, and why too few of those lanes are left.

use super::state::SchedulerState;
use crate::protocol::{Error, Failure, KernelId, Lane, Unit};
use crate::store::{Kernel, LaunchPolicy, SharedPolicy};
use crate::workers::Plan;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use tercet_policies::{Blame, ErrorKind, HealthState, Rules};
use tercet_voter::Checksummed;

/// The most lanes or devices that one error explains.
const MOST_REASONS: usize = 8;

/// The policy for a sequence of these loaded kernels.
pub(crate) fn policy_for(
    state: &SchedulerState,
    kernels: &[KernelId],
) -> Result<SharedPolicy, Error> {
    let own = |&id| state.kernels.get(id)?.policy();
    if !state.kernels.each(kernels).all(Kernel::is_intact) {
        return Err(Error::damaged("a kernel's settings have changed"));
    }
    let not_loaded = || Failure::invalid("the kernel is not loaded");
    let first = kernels.first().and_then(own).ok_or_else(not_loaded)?;
    if kernels.len() == 1 {
        return Ok(Arc::clone(first));
    }
    let all = kernels.iter().map(own).collect::<Option<Vec<_>>>().ok_or_else(not_loaded)?;
    if all.iter().all(|policy| policy.plan == first.plan && policy.rules == first.rules) {
        let (rules, plan) = (first.rules.clone(), first.plan.clone());
        return Ok(Arc::new(Checksummed::new(LaunchPolicy {
            kernels: kernels.into(),
            rules,
            plan,
        })));
    }
    plan(state, kernels)
}

/// Plans each loaded kernel again, since there are more lanes.
pub(crate) fn replan_all(state: &mut SchedulerState) {
    for id in state.kernels.iter().map(|(id, _)| id).collect::<Vec<_>>() {
        if let (Ok(new), Some(kernel)) = (plan(state, &[id]), state.kernels.get_mut(id)) {
            kernel.replan(new);
        }
    }
}

/// Makes a new plan on the lanes that suit all these kernels, whatever the lanes' health.
pub(crate) fn plan(state: &SchedulerState, ids: &[KernelId]) -> Result<SharedPolicy, Error> {
    let (topology, kernels) = (&state.topology, || state.kernels.each(ids));
    let rules = strictest(kernels().map(|kernel| state.policy.rules_for(kernel.name())));
    let rules = rules.ok_or_else(|| Failure::invalid("the kernel was dropped"))?;
    if !(state.policy.is_intact() && topology.is_intact()) {
        return Err(Error::damaged("the policy or a lane has changed"));
    }
    let lanes = || topology.lanes.iter();
    let mut able: Vec<Lane> =
        lanes().filter(|lane| kernels().all(|kernel| kernel.suits(lane))).copied().collect();
    able.sort_by_key(|lane| kernels().filter_map(|kernel| kernel.rank(lane)).sum::<u32>());
    let planned = match kernels().any(|kernel| kernel.numerics().needs_like_lanes()) {
        true => Plan::among_like_lanes(topology, &rules.redundancy, &able),
        false => Plan::new(topology, &rules.redundancy, &able),
    };
    let why = match planned {
        Ok(plan) => {
            return Ok(Arc::new(Checksummed::new(LaunchPolicy {
                kernels: ids.into(),
                rules,
                plan,
            })));
        }
        Err(why) => why,
    };
    let names = kernels().map(|kernel| &**kernel.name()).collect::<Vec<_>>().join("+");
    let mut message = format!("`{names}` cannot be placed: {why}");
    let mut reasons: Vec<&str> =
        lanes().filter_map(|lane| kernels().find_map(|kernel| kernel.refusal(lane))).collect();
    reasons.dedup();
    reasons.truncate(MOST_REASONS);
    reasons.extend(Some(&*topology.exclusions).filter(|text| !text.is_empty()));
    reasons.iter().for_each(|reason| message += &format!("\n- {reason}"));
    let barred = lanes().any(|lane| kernels().any(|kernel| kernel.bar(lane.id).is_some()));
    let kind = if able.is_empty() || barred { ErrorKind::Unsupported } else { ErrorKind::NoDevice };
    Err(Error::new(kind, Blame::Caller, message))
}

/// The rules for a sequence: those of its most demanding kernel, with the widest separation,
/// the highest priority and the longest deadlines that any of its kernels has.
fn strictest<'a>(all: impl Iterator<Item = &'a Rules> + Clone) -> Option<Rules> {
    let demand = |rules: &&Rules| (rules.redundancy.quorum(), rules.redundancy.replicas);
    let mut strictest = all.clone().max_by_key(demand)?.clone();
    for rules in all {
        let (redundancy, deadline) = (&mut strictest.redundancy, &mut strictest.deadline);
        redundancy.separation = redundancy.separation.max(rules.redundancy.separation);
        if redundancy.backends.is_empty() && rules.redundancy.replicas == redundancy.replicas {
            redundancy.backends.clone_from(&rules.redundancy.backends);
        }
        strictest.schedule.priority = strictest.schedule.priority.max(rules.schedule.priority);
        deadline.attempt = deadline.attempt.max(rules.deadline.attempt);
        deadline.launch = deadline.launch.max(rules.deadline.launch);
    }
    Some(strictest)
}

/// The error for when too few of a plan's lanes are left. It names what became of the others.
pub(crate) fn shortage(state: &SchedulerState, policy: &LaunchPolicy) -> Error {
    let (mut kind, mut blame, mut reasons) = (ErrorKind::NoDevice, Blame::Hardware, Vec::new());
    for lane in policy.plan.lanes() {
        let concern = state.health.should_wait(lane).filter(|_| state.health.is_serving(lane));
        if concern.is_none() && state.is_usable(lane, &policy.kernels) {
            continue;
        }
        let name = state.topology.name(state.lanes.unit_of(lane));
        let bar = state.kernels.each(&policy.kernels).find_map(|kernel| kernel.bar(lane.id));
        let reason = match (state.workers.lost(lane.worker), bar) {
            (Some(lost), _) => {
                if lost.kind == ErrorKind::DeviceLost {
                    kind = lost.kind;
                }
                blame = lost.blame;
                format!("{name} is lost ({lost})")
            }
            (None, Some(bar)) => bar.message.clone(),
            _ if let Some(concern) = concern => {
                let device = state.topology.name(Unit::Device(lane.device));
                format!("{device} should wait, since {concern}")
            }
            _ if state.health.state(lane, state.now()) == HealthState::Probation => {
                format!("{name} is on probation")
            }
            _ => format!("{name} is quarantined"),
        };
        if !reasons.contains(&reason) && reasons.len() < MOST_REASONS {
            reasons.push(reason);
        }
    }
    let (quorum, separation) = (policy.rules.redundancy.quorum(), policy.plan.separation());
    let message = match reasons.is_empty() {
        true => String::from("it was pausing before a retry"),
        false => format!(
            "too few lanes are left for a quorum of {quorum} at `{separation}` separation: {}",
            reasons.join("; ")
        ),
    };
    Error::new(kind, blame, message)
}
