//! Choosing the lanes of an attempt, and widening it.

use super::{Launch, Next, Phase, Seat, Shadow};
use crate::execution::Execution;
use crate::placement::Lanes;
use crate::site::Site;
use crate::{Entry, Error, Failure, Lane, Part, Unit};
use alloc::format;
use core::time::Duration;
use tercet_policies::{Action, Blame, ErrorKind, HealthState};
use tercet_voter::Separation;

impl Launch {
    pub(super) fn place(&mut self, site: &mut Site, not_before: Duration, patient: bool) -> Next {
        if site.health.breaker.is_open(site.now) {
            let message = "launches are stopped: so many lanes failed at once that the cause must be \
                           common to them (power, cooling, the driver or the host)";
            return Next::Fail(Error::new(ErrorKind::NoDevice, Blame::Host, message));
        }
        if !site.reached(not_before) {
            return Next::Wait;
        }
        let Some(lanes) = self.choose_rested(site, patient) else {
            let shortage = site.shortage(&self.job.terms);
            return if patient { Next::Wait } else { self.recover(site, shortage) };
        };
        if let Err(failure) = self.check_memory(site, &lanes) {
            self.avoided.extend(lanes);
            return self.recover(site, failure.into());
        }
        self.begin_attempt(site, &lanes);
        Next::Again
    }

    fn begin_attempt(&mut self, site: &mut Site, lanes: &[Lane]) {
        self.on_halves = self.record.attempts == 0 && self.may_take_halves(site, lanes);
        self.record.attempts += 1;
        self.record.winner = None;
        self.reconciliation.begin_attempt();
        self.experiment = None;
        self.record.degraded = lanes.len() < self.job.terms.rules.redundancy.replicas;
        (self.phase, self.attempt_began) = (Phase::Voting, site.now);
        self.seat(site, lanes);
        if self.record.attempts == 1 && !site.health.cases.is_empty() {
            self.invite_probationers(site);
        }
    }

    /// The halves take in every partition's compute units, so none of those may be in doubt.
    fn may_take_halves(&self, site: &Site, lanes: &[Lane]) -> bool {
        let ([a, b], terms) = (lanes, &self.job.terms) else { return false };
        let is_sound = |lane: &Lane| {
            site.is_usable(lane, &terms.kernels)
                && site.health.state(lane, site.now) == HealthState::Healthy
        };
        terms.rules.redundancy.replicas == 2
            && site.topology.halves.contains(&[a.id, b.id])
            && site.topology.lanes.iter().filter(|lane| lane.worker == a.worker).all(is_sound)
    }

    /// A device that should rest is used only if there is no quorum without it, and the policy
    /// would sooner fail than wait.
    fn choose_rested(&mut self, site: &Site, patient: bool) -> Option<Lanes> {
        self.choose(site, |lane| site.resting(lane).is_none()).or_else(|| {
            let waits = patient || self.next_action(ErrorKind::NoDevice) == Action::Wait;
            if waits { None } else { self.choose(site, |_| true) }
        })
    }

    fn choose(&mut self, site: &Site, allowed: impl Fn(&Lane) -> bool) -> Option<Lanes> {
        let (plan, rules) = (&self.job.terms.plan, &self.job.terms.rules.redundancy);
        let usable = |lane: &Lane| allowed(lane) && site.is_usable(lane, &self.job.terms.kernels);
        let prompt = |lane: &Lane| usable(lane) && !site.lanes.is_behind(lane.id);
        let welcome = |lane: &Lane| !self.avoided.contains(lane);
        let fresh_pool = plan.pool(rules.quorum(), |lane| usable(lane) && welcome(lane));
        let pool = fresh_pool.or_else(|| plan.pool(rules.quorum(), usable))?;

        let mut lanes = Lanes::new();
        plan.top_up(pool, &mut lanes, rules.replicas, |lane| prompt(lane) && welcome(lane));
        plan.top_up(pool, &mut lanes, rules.replicas, prompt);
        // A lane that is behind is waited for only when the launch cannot do without it.
        let needed = if self.record.attempts == 0 { rules.quorum() } else { rules.replicas };
        plan.top_up(pool, &mut lanes, needed, usable);
        self.pool = pool;
        Some(lanes)
    }

    /// Refuses at once what could only end with a device, or the host, out of memory.
    fn check_memory(&self, site: &Site, lanes: &[Lane]) -> Result<(), Failure> {
        let copies = |o: &crate::Operand| {
            u64::from(o.base.is_some()) + u64::from(o.shadow.is_some() || o.scratch)
        };
        let sizes = self.job.work.operands.iter().map(|o| o.len.saturating_mul(copies(o)));
        let per_lane = sizes.fold(0, u64::saturating_add);
        for lane in lanes {
            let sharing = lanes.iter().filter(|other| other.device == lane.device).count();
            let needed = per_lane.saturating_mul(sharing as u64);
            let device = site.topology.devices.get(lane.device.0 as usize);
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

    fn seat(&mut self, site: &mut Site, lanes: &[Lane]) {
        let (attempt, as_device) =
            (self.record.attempts, self.record.separation >= Separation::Device);
        site.out.push_back(crate::Command::Placed(
            self.job.launch,
            lanes.iter().map(|l| l.id).collect(),
        ));
        let is_new = |id| site.kernels.get(id).is_some_and(|kernel| !kernel.has_won_a_vote);
        let is_first_launch = self.job.terms.kernels.iter().any(is_new);
        for &lane in lanes {
            if let Some(state) = site.lanes.get_mut(lane.id) {
                state.unit =
                    if as_device { Unit::Device(lane.instance) } else { Unit::Lane(lane.id) };
            }
            let others = self.record.last_attempt().map(|it| it.padding);
            let padding = site.lanes.pad_apart(lane.id, others, is_first_launch);
            let mut execution = Execution::vote(lane, attempt);
            execution.on_half = self.on_halves;
            execution.padding = Some(crate::Padding { byte: padding, probe: self.probe.clone() });
            self.record.entries.push(Entry {
                attempt,
                lane,
                generation: 0,
                padding,
                part: Part::Silent,
                endorsed: None,
                difference: None,
            });
            self.seats.push(Seat {
                execution: Some(execution),
                altered_input: false,
                blameless: false,
                judged: false,
            });
        }
    }

    fn invite_probationers(&mut self, site: &mut Site) {
        site.enlist_for(&self.job);
        for (unit, lane) in site.health.probationers(site.now) {
            let is_planned = self.job.terms.plan.lanes().any(|l| *l == lane);
            if is_planned && !site.lanes.is_behind(lane.id) && site.may_shadow(unit, &self.job) {
                // Under a tolerance its outputs are never proven, so it need not keep them.
                let execution = match self.job.tolerant {
                    true => Execution::probe(lane, None),
                    false => Execution::silent(lane),
                };
                self.shadows.push(Shadow { unit, execution, result: None, nans: None });
            }
        }
    }

    /// A pair has no lane to spare. When one has answered and the other takes too long, with what
    /// it must do before the kernel too, a third joins them. True if one did.
    pub(super) fn widen_past_straggler(&mut self, site: &mut Site) -> bool {
        let parts = || self.record.last_attempt().map(|entry| &entry.part);
        let is_stalled = matches!(self.phase, Phase::Voting)
            && parts().count() == 2
            && parts().any(|part| matches!(part, Part::Voted(_)))
            && parts().any(|part| *part == Part::Silent);
        let patience = self.job.terms.rules.deadline.attempt.min(site.time_allowed / 2);
        is_stalled
            && !self.on_halves
            && site.reached(self.attempt_began.saturating_add(patience))
            && self.widen(site)
    }

    /// Adds the fewest lanes that could still give the leading answer a quorum. True if it did.
    pub(super) fn widen(&mut self, site: &mut Site) -> bool {
        let answers = || self.record.last_attempt().filter_map(Entry::digests);
        let Some(leading) = answers().map(|a| answers().filter(|b| a == *b).count()).max() else {
            return false;
        };
        let mut lanes: Lanes = self.placed().collect();
        let (placed, rules) = (lanes.len(), &self.job.terms.rules.redundancy);
        let is_split = leading < answers().count();
        let could_win =
            |&total: &usize| leading + (total - placed) >= rules.quorum().max(total / 2 + 1);
        let Some(total) =
            (placed + 1..=rules.max_replicas()).find(could_win).filter(|_| is_split || placed < 3)
        else {
            return false;
        };
        let usable = |lane: &Lane| site.is_usable(lane, &self.job.terms.kernels);
        let rested = |lane: &Lane| usable(lane) && site.resting(lane).is_none();
        self.job.terms.plan.top_up(self.pool, &mut lanes, total, rested);
        self.job.terms.plan.top_up(self.pool, &mut lanes, total, usable);
        if lanes.len() < total {
            return false;
        }
        if self.on_halves {
            // No third lane is apart from both halves, so all vote anew on their own partitions.
            self.begin_attempt(site, &lanes);
            return true;
        }
        self.record.degraded &= total < rules.replicas;
        self.seat(site, lanes.get(placed..).unwrap_or_default());
        true
    }
}
