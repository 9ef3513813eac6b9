//! Chooses the lanes of an attempt, and adds more to break a tie.

use super::attempts::Attempts;
use crate::operations::SchedulerState;
use crate::protocol::{
    Command, Entry, Failure, Lane, Operand, Padding, Probe, Record, Topology, Work,
};
use crate::store::LaunchSpec;
use crate::workers::LaneList;
use alloc::format;
use tercet_policies::HealthState;

/// The lanes of one attempt come from one pool of the plan, are distinct members, and each have
/// another padding.
#[derive(Debug)]
pub(super) struct Placer {
    /// The pool of the latest attempt.
    pool: usize,
    /// The latest attempt's two lanes each have half of their device.
    on_halves: bool,
    /// Lanes that later attempts use only if there are no others.
    avoided: LaneList,
    probe: Option<Probe>,
}

impl Placer {
    pub fn new(probe: Option<Probe>) -> Self {
        Self { pool: 0, on_halves: false, avoided: LaneList::new(), probe }
    }

    pub fn avoid(&mut self, lanes: impl IntoIterator<Item = Lane>) {
        self.avoided.extend(lanes);
    }

    pub fn is_on_halves(&self) -> bool {
        self.on_halves
    }

    /// The lanes for the next attempt, among those that are `allowed`. `None` if they are too few.
    pub fn choose(
        &mut self,
        state: &SchedulerState,
        spec: &LaunchSpec,
        record: &Record,
        allowed: impl Fn(&Lane) -> bool,
    ) -> Option<LaneList> {
        let (plan, rules) = (spec.plan(), &spec.rules().redundancy);
        let usable = |lane: &Lane| allowed(lane) && state.is_usable(lane, spec.kernels());
        let prompt = |lane: &Lane| usable(lane) && !state.lanes.is_behind(spec.queue_on(lane));
        let unavoided = |lane: &Lane| !self.avoided.contains(lane);
        let fresh_pool = plan.pool(rules.quorum(), |lane| usable(lane) && unavoided(lane));
        let pool = fresh_pool.or_else(|| plan.pool(rules.quorum(), usable))?;

        let mut lanes = LaneList::new();
        plan.top_up(pool, &mut lanes, rules.replicas, |lane| prompt(lane) && unavoided(lane));
        plan.top_up(pool, &mut lanes, rules.replicas, prompt);
        // A lane that is behind is waited for only when the launch cannot do without it.
        let needed = if record.attempts == 0 { rules.quorum() } else { rules.replicas };
        plan.top_up(pool, &mut lanes, needed, usable);
        self.pool = pool;
        Some(lanes)
    }

    /// The latest attempt's lanes, followed by the fewest more that could still give the leading
    /// answer a quorum. `None` if there are no such lanes.
    pub fn widened(
        &self,
        state: &SchedulerState,
        spec: &LaunchSpec,
        record: &Record,
    ) -> Option<LaneList> {
        let answers = || record.last_attempt().filter_map(Entry::digests);
        let leading = answers().map(|a| answers().filter(|b| a == *b).count()).max()?;
        let mut lanes: LaneList = record.placed().collect();
        let (placed, rules) = (lanes.len(), &spec.rules().redundancy);
        let is_split = leading < answers().count();
        let could_win =
            |&total: &usize| leading + (total - placed) >= rules.quorum().max(total / 2 + 1);
        let total = (placed + 1..=rules.max_replicas()).find(could_win);
        let total = total.filter(|_| is_split || placed < 3)?;
        let usable = |lane: &Lane| state.is_usable(lane, spec.kernels());
        let preferred = |lane: &Lane| usable(lane) && state.health.should_wait(lane).is_none();
        spec.plan().top_up(self.pool, &mut lanes, total, preferred);
        spec.plan().top_up(self.pool, &mut lanes, total, usable);
        (lanes.len() >= total).then_some(lanes)
    }

    pub fn begin_attempt(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        attempts: &mut Attempts,
        lanes: &[Lane],
    ) {
        self.on_halves = attempts.record().attempts == 0 && may_take_halves(state, spec, lanes);
        attempts.begin(state.now());
        self.add_lanes(state, spec, attempts, lanes);
    }

    pub fn add_lanes(
        &self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        attempts: &mut Attempts,
        lanes: &[Lane],
    ) {
        state.out.push(Command::Placed(spec.number, lanes.iter().map(|lane| lane.id).collect()));
        let is_first_launch = state.kernels.any(spec, |kernel| !kernel.has_won_a_vote());
        for &lane in lanes {
            state.lanes.note_vote(&lane, spec.plan().separation());
            let others = attempts.record().last_attempt().map(|entry| entry.padding);
            let byte = state.lanes.pad_apart(lane.id, others, is_first_launch);
            let padding = Padding { byte, probe: self.probe.clone() };
            attempts.add_lane(lane, self.on_halves, padding, spec.rules().redundancy.replicas);
        }
    }
}

/// The halves take in every partition's compute units, so no partition may be in doubt.
fn may_take_halves(state: &SchedulerState, spec: &LaunchSpec, lanes: &[Lane]) -> bool {
    let [a, b] = lanes else { return false };
    let is_sound = |lane: &Lane| {
        state.is_usable(lane, spec.kernels())
            && state.health.state(lane, state.now()) == HealthState::Healthy
    };
    // What a function sets up on a lane belongs to that lane's own partition. Only a lane's first
    // queue has a half.
    spec.rules().redundancy.replicas == 2
        && spec.queue == 0
        && spec.work.shapes.is_empty()
        && state.topology.halves.contains(&[a.id, b.id])
        && state.topology.lanes.iter().filter(|lane| lane.worker == a.worker).all(is_sound)
}

/// Refuses at once what could only end with a device, or the host, out of memory.
pub(super) fn check_memory(
    topology: &Topology,
    work: &Work,
    lanes: &[Lane],
) -> Result<(), Failure> {
    let copies =
        |it: &Operand| u64::from(it.base.is_some()) + u64::from(it.shadow.is_some() || it.scratch);
    let sizes = work.operands.iter().map(|operand| operand.len.saturating_mul(copies(operand)));
    let per_lane = sizes.fold(0, u64::saturating_add);
    for lane in lanes {
        let sharing = lanes.iter().filter(|other| other.device == lane.device).count();
        let needed = per_lane.saturating_mul(sharing as u64);
        let device = topology.devices.get(lane.device.0 as usize);
        if let Some(device) = device.filter(|device| needed > device.memory) {
            return Err(Failure::resources(format!(
                "the launch needs {needed} bytes on {} ({per_lane} for each of {sharing} lanes), \
                 which has {}",
                device.name, device.memory
            )));
        }
    }
    Ok(())
}
