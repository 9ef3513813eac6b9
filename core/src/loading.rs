//! Loading a kernel: planning where it runs, and building it there before any launch waits.

use crate::kernels::{Build, Terms, strictest};
use crate::launch::{LATE_FACTOR, LEAST_LATE};
use crate::placement::{Lanes, Plan};
use crate::site::Site;
use crate::{Error, Failure, KernelId, Lane, Notice, Unit, WorkerId};
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{Blame, ErrorKind, HealthState};

/// Builds that may die with their workers before the kernel's load fails.
const MOST_CRASHED_BUILDS: u32 = 6;
/// Once a quorum has built it, a load waits for the other lanes for at most this part of its time.
const PATIENCE_DIVISOR: u32 = 4;
/// The least that it waits for a lane that is unlike those.
const COLD_BUILD: Duration = Duration::from_secs(10);
/// The most lanes or devices that one error explains.
const MOST_REASONS: usize = 8;

#[derive(Debug)]
pub(crate) struct Loading {
    kernel: KernelId,
    terms: Option<Arc<Terms>>,
    /// How many lanes there were to plan with.
    lanes: usize,
    crashed_builds: u32,
    /// Lanes that failed to build it. Their hosts are passed over, to see what the others do.
    doubted: Vec<(Lane, Failure)>,
    /// The load's error, if too few hosts are left.
    first_failure: Option<Failure>,
    began: Duration,
    deadline: Duration,
    /// When enough lanes for a quorum had built it.
    quorum_at: Option<Duration>,
}

impl Loading {
    pub fn new(kernel: KernelId, began: Duration, deadline: Duration) -> Self {
        let (terms, lanes, crashed_builds, doubted, first_failure, quorum_at) = Default::default();
        Self {
            kernel,
            terms,
            lanes,
            crashed_builds,
            doubted,
            first_failure,
            began,
            deadline,
            quorum_at,
        }
    }

    pub fn poll(&mut self, site: &mut Site) -> Option<Result<(), Error>> {
        loop {
            match self.step(site) {
                Ok(Some(true)) => break,
                Ok(Some(false)) => return None,
                Ok(None) => {}
                Err(error) => return Some(Err(error)),
            }
        }
        site.kernels.entry(self.kernel).and_modify(|kernel| kernel.terms = self.terms.take());
        Some(Ok(()))
    }

    /// Whether the load is done; `None` if the lanes must be chosen again.
    fn step(&mut self, site: &mut Site) -> Result<Option<bool>, Error> {
        let lanes = site.topology.lanes.len();
        if core::mem::replace(&mut self.lanes, lanes) != lanes {
            self.terms = None;
        }
        let terms = match &self.terms {
            Some(terms) => Arc::clone(terms),
            None => Arc::clone(self.terms.insert(site.plan(&[self.kernel])?)),
        };
        let (plan, rules) = (&terms.plan, &terms.rules.redundancy);
        let barred = |lane| site.kernels.get(&self.kernel).is_some_and(|k| !k.suits(lane));
        if plan.lanes().any(barred) {
            self.terms = None;
            return Ok(None);
        }
        self.doubted
            .retain(|(lane, failure)| site.blame_host(lane, self.kernel, failure).is_none());
        let doubted = |lane: &Lane| self.doubted.iter().any(|(other, _)| other.host == lane.host);
        let usable = |lane: &Lane| site.is_usable(lane, &terms.kernels) && !doubted(lane);
        let rested = |lane: &Lane| usable(lane) && site.resting(lane).is_none();
        let pool = plan.pool(rules.quorum(), rested).or_else(|| plan.pool(rules.quorum(), usable));
        let shortage = || site.shortage(&terms);
        let pool =
            pool.ok_or_else(|| self.first_failure.take().map_or_else(shortage, Error::from))?;
        // The third lane of a pair is made ready too, so that a tie does not wait for a compiler.
        let wanted = if rules.replicas == 2 { rules.max_replicas().min(3) } else { rules.replicas };
        let mut lanes = Lanes::new();
        plan.top_up(pool, &mut lanes, wanted, rested);
        plan.top_up(pool, &mut lanes, wanted, usable);

        let mut building = Lanes::new();
        for lane in &lanes {
            let failure = match site.bring_kernel(lane, self.kernel) {
                Ok(built) => {
                    building.extend((!built).then_some(*lane));
                    continue;
                }
                Err(failure) if failure.kind == ErrorKind::Unsupported => return Ok(None),
                Err(failure)
                    if matches!(failure.kind, ErrorKind::WorkerLost | ErrorKind::KernelFault)
                        && self.crashed_builds < MOST_CRASHED_BUILDS =>
                {
                    self.crashed_builds += 1;
                    return Ok(None);
                }
                Err(failure) if failure.kind == ErrorKind::DeviceLost => return Ok(None),
                Err(failure) if failure.kind == ErrorKind::KernelFault => {
                    let why = "it crashed while loading the kernel; an image from another tool may be damaged";
                    Failure { message: site.topology.refusal(lane, why), ..failure }
                }
                Err(failure) => failure,
            };
            let mut told = failure.clone();
            if plan.lanes().any(|other| other.host != lane.host) {
                told.message =
                    format!("{}\n(on {})", told.message.trim_end(), site.lane_name(lane));
            }
            self.first_failure.get_or_insert(told);
            self.doubted.push((*lane, failure));
            return Ok(None);
        }
        // A short program would end before a lane on probation could join any of its launches.
        let mut on_trial = false;
        for lane in plan.lanes() {
            let build = site.kernels.get(&self.kernel).and_then(|it| it.builds.get(&lane.id));
            if !matches!(build, Some(Build::Failed(_))) && site.enlist(lane) {
                on_trial |=
                    site.bring_kernel(lane, self.kernel) == Ok(false) || site.is_on_trial(lane);
            }
        }
        if lanes.len() - building.len() < rules.quorum() {
            self.quorum_at = None;
            return Ok(Some(false));
        }
        let is_awaited = building.iter().any(|lane| !site.lanes.is_behind(lane.id));
        Ok(Some(!(is_awaited || on_trial) || self.gives_up_on(site, &building, &terms)))
    }

    /// True once the lanes that are still building have had twice the time of a quorum again.
    /// Launches then go on without them until they have caught up.
    fn gives_up_on(&mut self, site: &mut Site, building: &Lanes, terms: &Terms) -> bool {
        let quorum_at = *self.quorum_at.get_or_insert(site.now);
        let took = quorum_at.saturating_sub(self.began);
        // Another compiler or another host may have no cache where the quorum had one.
        let kernel = site.kernels.get(&self.kernel);
        let has_built =
            |lane: &&Lane| kernel.is_some_and(|it| it.lane_limits.contains_key(&lane.id));
        let has_twin = |lane: &Lane| {
            terms.plan.lanes().filter(has_built).any(|it| it.host == lane.host && it.is_like(lane))
        };
        let have_twins = building.iter().all(has_twin);
        let patience = took.saturating_mul(2).max(if have_twins { LEAST_LATE } else { COLD_BUILD });
        let patience = patience.min(self.deadline.saturating_sub(quorum_at) / PATIENCE_DIVISOR);
        if !site.reached(quorum_at.saturating_add(patience)) {
            return false;
        }
        let hung_after = took.saturating_mul(LATE_FACTOR).max(LEAST_LATE);
        for lane in building {
            site.lanes.leave_behind(lane.id);
            if have_twins {
                site.lanes.limit_build(lane.id, hung_after.max(terms.rules.deadline.attempt));
            }
        }
        true
    }
}

impl Site {
    /// What a sequence of these loaded kernels runs under.
    pub fn terms(&self, kernels: &[KernelId]) -> Result<Arc<Terms>, Error> {
        let own = |id| self.kernels.get(id)?.terms.as_ref();
        let not_loaded = || Failure::invalid("the kernel is not loaded");
        let first = kernels.first().and_then(own).ok_or_else(not_loaded)?;
        if kernels.len() == 1 {
            return Ok(Arc::clone(first));
        }
        let all = kernels.iter().map(own).collect::<Option<Vec<_>>>().ok_or_else(not_loaded)?;
        if all.iter().all(|terms| terms.plan == first.plan && terms.rules == first.rules) {
            let (rules, plan) = (first.rules.clone(), first.plan.clone());
            return Ok(Arc::new(Terms { kernels: kernels.into(), rules, plan }));
        }
        self.plan(kernels)
    }

    /// Bars a kernel from a compiler that refused it, if another host has built it. Gives the bar.
    pub fn blame_host(&mut self, lane: &Lane, id: KernelId, failure: &Failure) -> Option<Failure> {
        let is_refusal = matches!(failure.kind, ErrorKind::Build | ErrorKind::Resources)
            && !failure.fatal
            && !failure.is_host_limit()
            && self.lanes.lost(lane).is_none();
        let kernel = self.kernels.get(&id).filter(|_| is_refusal)?;
        let mut others = self.topology.lanes.iter().filter(|other| other.host != lane.host);
        others.find(|other| kernel.lane_limits.contains_key(&other.id))?;
        let why = format!(
            "it cannot build `{}`, though another host can: {}",
            kernel.name,
            failure.message.trim_end()
        );
        let why = self.topology.refusal(lane, &why);
        self.notify(Notice::BuildFailed(lane.id, why.clone()));
        let bar = Failure::new(ErrorKind::Unsupported, Blame::Host, why);
        self.bar_alike(lane, id, &bar);
        Some(bar)
    }

    /// Bars a kernel from all lanes of one device and backend.
    pub fn bar_alike(&mut self, lane: &Lane, id: KernelId, bar: &Failure) {
        let Some(kernel) = self.kernels.get_mut(&id) else { return };
        let alike = |other: &&Lane| (other.device, other.backend) == (lane.device, lane.backend);
        let barred = self.topology.lanes.iter().filter(alike);
        kernel.builds.extend(barred.map(|lane| (lane.id, Build::Barred(bar.clone()))));
    }

    /// Lets a worker try again what its host was blamed for.
    pub fn forgive_host(&mut self, worker: WorkerId) {
        for lane in self.topology.lanes.iter().filter(|lane| lane.worker == worker) {
            for kernel in self.kernels.values_mut() {
                if kernel.suits(lane) && !kernel.runs_on(lane) {
                    kernel.builds.insert(lane.id, Build::Due);
                }
            }
        }
    }

    /// Plans each loaded kernel again, since there are more lanes. No separation is lowered.
    pub fn plan_anew(&mut self) {
        for id in self.kernels.keys().copied().collect::<Vec<_>>() {
            let Ok(new) = self.plan(&[id]) else { continue };
            let old = self.kernels.get_mut(&id).and_then(|kernel| kernel.terms.as_mut());
            if let Some(old) = old.filter(|old| old.plan.separation <= new.plan.separation) {
                *old = new;
            }
        }
    }

    fn plan(&self, ids: &[KernelId]) -> Result<Arc<Terms>, Error> {
        let kernels = || ids.iter().filter_map(|id| self.kernels.get(id));
        let rules = strictest(kernels().map(|kernel| self.policy.rules_for(&kernel.name)));
        let rules = rules.ok_or_else(|| Failure::invalid("the kernel was dropped"))?;
        let lanes = || self.topology.lanes.iter();
        let mut able: Vec<Lane> =
            lanes().filter(|lane| kernels().all(|kernel| kernel.suits(lane))).copied().collect();
        able.sort_by_key(|lane| kernels().filter_map(|kernel| kernel.rank(lane)).sum::<u32>());
        let planned = match kernels().any(|kernel| kernel.numerics.fast) {
            true => Plan::among_like_lanes(&self.topology, &rules.redundancy, &able),
            false => Plan::new(&self.topology, &rules.redundancy, &able),
        };
        let why = match planned {
            Ok(plan) => return Ok(Arc::new(Terms { kernels: ids.into(), rules, plan })),
            Err(why) => why,
        };
        let names = kernels().map(|kernel| &*kernel.name).collect::<Vec<_>>().join("+");
        let mut message = format!("`{names}` cannot be placed: {why}");
        let mut reasons: Vec<&str> =
            lanes().filter_map(|lane| kernels().find_map(|kernel| kernel.refusal(lane))).collect();
        reasons.dedup();
        reasons.truncate(MOST_REASONS);
        reasons.extend(Some(&*self.topology.exclusions).filter(|text| !text.is_empty()));
        reasons.iter().for_each(|reason| message += &format!("\n- {reason}"));
        let barred = lanes().any(|lane| kernels().any(|kernel| kernel.bar(lane.id).is_some()));
        let kind =
            if able.is_empty() || barred { ErrorKind::Unsupported } else { ErrorKind::NoDevice };
        Err(Error::new(kind, Blame::Caller, message))
    }

    /// Whether a lane may vote on these kernels now.
    pub fn is_usable(&self, lane: &Lane, kernels: &[KernelId]) -> bool {
        self.health.is_serving(lane)
            && self.lanes.lost(lane).is_none()
            && kernels.iter().all(|id| self.kernels.get(id).is_some_and(|k| k.runs_on(lane)))
    }

    /// The error for when too few of a plan's lanes are left, naming what became of the others.
    pub fn shortage(&self, terms: &Terms) -> Error {
        let (mut kind, mut blame, mut reasons) = (ErrorKind::NoDevice, Blame::Hardware, Vec::new());
        for lane in terms.plan.lanes() {
            let resting = self.resting(lane).filter(|_| self.health.is_serving(lane));
            if resting.is_none() && self.is_usable(lane, &terms.kernels) {
                continue;
            }
            let name = self.lanes.get(lane.id).map_or(Unit::Lane(lane.id), |state| state.unit);
            let name = self.topology.name(name);
            let bar = terms.kernels.iter().find_map(|id| self.kernels.get(id)?.bar(lane.id));
            let reason = match (self.lanes.lost(lane), bar) {
                (Some(lost), _) => {
                    if lost.kind == ErrorKind::DeviceLost {
                        kind = lost.kind;
                    }
                    blame = lost.blame;
                    format!("{name} is lost ({lost})")
                }
                (None, Some(bar)) => bar.message.clone(),
                _ if let Some(concern) = resting => {
                    let device = self.topology.name(Unit::Device(lane.device));
                    format!("{device} should wait, since {concern}")
                }
                _ if self.health.state(lane, self.now) == HealthState::Probation => {
                    format!("{name} is on probation")
                }
                _ => format!("{name} is quarantined"),
            };
            if !reasons.contains(&reason) && reasons.len() < MOST_REASONS {
                reasons.push(reason);
            }
        }
        let (quorum, separation) = (terms.rules.redundancy.quorum(), terms.plan.separation);
        let message = match reasons.is_empty() {
            true => String::from("it was pausing before a retry"),
            false => format!(
                "too few lanes are left for a quorum of {quorum} at `{separation}` separation: {}",
                reasons.join("; ")
            ),
        };
        Error::new(kind, blame, message)
    }
}
