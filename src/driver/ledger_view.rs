//! The ledger as this runtime obeys it: the file, and the changes that are not in it yet.

use super::Driver;
use super::clerk::Errand;
use crate::ledger::{self, Contents, Edit, Entry, FlawedKernel, Place, Probation, Strike};
use crate::{Error, Result};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tercet_core::{
    DeviceId, Event, Evidence, ProbationProgress, QuarantineBasis, StrikeReason, Topology, Unit,
};
use tercet_policies::{Blame, ErrorKind};

/// While the file cannot be written, no more strikes are kept for it past this many changes.
const MOST_UNWRITTEN: usize = 4096;

/// The changes that the clerk has yet to write, the oldest first.
#[derive(Clone, Default)]
pub(super) struct Unwritten(Arc<Mutex<Vec<Edit>>>);

impl Unwritten {
    pub fn lock(&self) -> MutexGuard<'_, Vec<Edit>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct LedgerView {
    stored: Contents,
    /// What ends with this runtime, since it has no ledger or the fault was injected.
    transient: Contents,
    pub(super) unwritten: Unwritten,
    /// The user named the ledger, so even a quarantine for an injected fault belongs in it.
    pub(super) is_named: bool,
    /// Why the file is behind, or cannot be read.
    pub failure: Option<String>,
    /// The entry that the engine knows of, for each unit that is out of service.
    told: BTreeMap<Unit, Entry>,
    /// The cores that workers keep off.
    pub quarantined_cores: BTreeSet<usize>,
}

impl LedgerView {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.stored.quarantined.iter().chain(&self.transient.quarantined)
    }

    /// The strictest entry that keeps a place out of service.
    fn against(&self, place: &Place) -> Option<Entry> {
        let all = self.stored.against(place).chain(self.transient.against(place));
        all.max_by_key(|entry| strictness(entry)).cloned()
    }
}

fn strictness(entry: &Entry) -> (bool, u32) {
    (entry.by_operator, entry.probation.map_or(u32::MAX, |it| it.relapses))
}

fn units(topology: &Topology) -> impl Iterator<Item = Unit> {
    let devices = (0..topology.devices.len() as u32).map(|id| Unit::Device(DeviceId(id)));
    devices.chain(topology.lanes.iter().map(|lane| Unit::Lane(lane.id)))
}

/// Whether the latest step of a probation was an agreement, and no relapse.
fn is_shadow_run(grounds: &QuarantineBasis) -> bool {
    grounds.probation.is_some_and(|it| it.agreed > 0)
}

fn age(moment: Timestamp) -> Duration {
    ledger::now().duration_since(moment).try_into().unwrap_or_default()
}

impl Driver {
    pub(super) fn ledger_was_read(&mut self, mut stored: Contents, now: Duration) {
        self.ledger.unwritten.lock().iter().for_each(|edit| stored.apply(edit));
        self.ledger.stored = stored;
        self.obey_ledger(None, now);
    }

    /// Tells the engine what earlier runtimes found out about the units that `known` lacks.
    pub(super) fn inherit_evidence(&mut self, known: &Topology, now: Duration) {
        self.obey_ledger(None, now);
        let (layout, stored) = (Arc::clone(&self.layout), self.ledger.stored.clone());
        let old: BTreeSet<_> = units(known).collect();
        for unit in units(&layout.topology).filter(|unit| !old.contains(unit)) {
            let place = layout.own_place(unit);
            for strike in stored.strikes.iter().filter(|strike| strike.concerns(&place)) {
                let &Strike { cause, kernel, repeatable, at, .. } = strike;
                let evidence = Evidence::Strike(unit, StrikeReason { cause, kernel, repeatable });
                self.handle(Event::Inherited { evidence, age: age(at) }, now);
            }
        }
        // Last, since they end the quarantines that rest on them.
        for flaw in &stored.flawed_kernels {
            let unit = flaw.id.as_ref().and_then(|id| layout.topology.unit(id));
            let evidence = Evidence::FlawedKernel(flaw.kernel, unit);
            self.handle(Event::Inherited { evidence, age: age(flaw.at) }, now);
        }
    }

    /// Tells the engine of each quarantine that has begun or ended, but for one that it `imposed`.
    fn obey_ledger(&mut self, imposed: Option<Unit>, now: Duration) {
        let layout = Arc::clone(&self.layout);
        let cores = self.ledger.entries().flat_map(|entry| &entry.cores).copied().collect();
        let cores_before = std::mem::replace(&mut self.ledger.quarantined_cores, cores);
        for unit in units(&layout.topology) {
            let view = &mut self.ledger;
            let entry = view.against(&layout.place_within(unit, &view.quarantined_cores));
            let told = match &entry {
                Some(entry) => view.told.insert(unit, entry.clone()),
                None => view.told.remove(&unit),
            };
            if told.as_ref().map(strictness) != entry.as_ref().map(strictness)
                && imposed != Some(unit)
            {
                self.handle(ruling(unit, entry), now);
            }
        }
        if cores_before != self.ledger.quarantined_cores {
            for lane in
                layout.topology.lanes.iter().filter(|it| self.posts.contains_key(&it.worker))
            {
                let cores = |without| layout.spec_without(lane.worker, without).map(|it| it.cores);
                if cores(&cores_before) != cores(&self.ledger.quarantined_cores) {
                    self.engine.replace_worker(lane);
                    self.stale = true;
                }
            }
        }
    }

    /// Keeps what the engine has found out.
    pub(super) fn record(&mut self, evidence: Evidence, now: Duration) {
        let (layout, bad, at) = (&self.layout, &self.ledger.quarantined_cores, ledger::now());
        // It has not run on cores that were quarantined already.
        let struck = |unit| {
            let mut place = layout.own_place(unit);
            place.cores.retain(|core| !bad.contains(core));
            place
        };
        match evidence {
            Evidence::Strike(unit, StrikeReason { cause, kernel, repeatable }) => {
                let Place { id, cores } = struck(unit);
                self.edit_ledger(Edit::Strike(Strike { id, at, cores, cause, kernel, repeatable }));
            }
            Evidence::Quarantine(
                unit,
                reason,
                QuarantineBasis { kernel, refutable, probation },
            ) => {
                let (Place { id, cores }, since, by_operator) = (struck(unit), at, false);
                let probation = probation.map(|ProbationProgress { relapses, agreed }| Probation {
                    since,
                    relapses,
                    agreed,
                });
                let entry =
                    Entry { id, reason, since, cores, by_operator, refutable, kernel, probation };
                self.edit_ledger(Edit::Quarantine(entry));
                self.obey_ledger(Some(unit), now);
            }
            Evidence::Probation(unit, grounds) => {
                self.edit_ledger(Edit::Probation(layout.place_within(unit, bad), grounds, at));
                if !is_shadow_run(&grounds) {
                    self.obey_ledger(Some(unit), now);
                }
            }
            Evidence::Release(unit) => {
                let place = layout.place_within(unit, bad);
                let grounds = self.ledger.told.remove(&unit).map(|entry| entry.grounds());
                self.edit_ledger(Edit::Release(place, grounds.unwrap_or_default()));
                self.obey_ledger(None, now);
            }
            Evidence::TakeBack(kernel) => self.edit_ledger(Edit::TakeBack(kernel)),
            Evidence::FlawedKernel(kernel, unit) => {
                let id = unit.map(|unit| layout.topology.name(unit).into());
                self.edit_ledger(Edit::FlawedKernel(FlawedKernel { kernel, at, id }));
            }
        }
    }

    fn edit_ledger(&mut self, edit: Edit) {
        #[cfg(feature = "inject")]
        let injected = self.injector.was_used();
        #[cfg(not(feature = "inject"))]
        let injected = false;
        let view = &mut self.ledger;
        // An injected fault is no evidence against the hardware or a kernel in any later run.
        let lasts = match &edit {
            _ if !injected => true,
            Edit::Strike(_) | Edit::TakeBack(_) | Edit::FlawedKernel(_) => false,
            Edit::Quarantine(_) | Edit::Probation(..) | Edit::Release(..) => view.is_named,
            Edit::Remove(id) => view.stored.entry(id).is_some(),
        };
        let clerk = self.clerk.as_ref().filter(|_| lasts);
        if clerk.is_none() || matches!(edit, Edit::Release(..) | Edit::Remove(_)) {
            view.transient.apply(&edit);
        }
        let Some(clerk) = clerk else { return };
        view.stored.apply(&edit);
        let is_routine = matches!(&edit, Edit::Probation(_, grounds, _) if is_shadow_run(grounds));
        let mut unwritten = view.unwritten.lock();
        if unwritten.len() < MOST_UNWRITTEN || !(is_routine || matches!(edit, Edit::Strike(_))) {
            unwritten.push(edit);
        }
        // Shadow runs can wait for the clerk's next round.
        if !is_routine {
            let _ = clerk.send(Errand::Write);
        }
    }

    /// What must be tested before `id` is released: lanes on all its cores, or else the unit itself.
    pub fn units_to_release(&self, id: &str, named: Result<Unit>) -> Result<Vec<Unit>> {
        let LedgerView { stored, transient, quarantined_cores, .. } = &self.ledger;
        let mut untested = &stored.present_cores(id) | &transient.present_cores(id);
        if untested.is_empty() {
            let unit = named?;
            let other = self.ledger.against(&self.layout.place_within(unit, quarantined_cores));
            return match other.filter(|entry| entry.id != id) {
                Some(Entry { id: other, .. }) => Err(Error::invalid(format!(
                    "`{id}` runs on cores that are quarantined as `{other}`; release that"
                ))),
                None => Ok(self.layout.with_other_cores(unit)),
            };
        }
        let mut tested = Vec::new();
        let own = named.ok();
        for unit in own.into_iter().chain(units(&self.layout.topology)) {
            let place = self.layout.place_within(unit, quarantined_cores);
            if place.cores.iter().filter(|core| untested.remove(core)).count() > 0 {
                tested.push(unit);
            }
        }
        if untested.is_empty() {
            return Ok(tested);
        }
        let message = format!(
            "`{id}` names the cores {untested:?}, and no lane of this runtime runs on those alone; \
             `tercet quarantine release` can test them"
        );
        Err(Error::of(ErrorKind::NoDevice, Blame::Caller, message))
    }

    /// Drops the entries of an id that an operator has released.
    pub fn remove_from_ledger(&mut self, id: &str, tested: &[Unit], now: Duration) {
        self.edit_ledger(Edit::Remove(id.into()));
        self.ledger.told.retain(|unit, _| !tested.contains(unit));
        self.obey_ledger(None, now);
    }
}

fn ruling(unit: Unit, entry: Option<Entry>) -> Event {
    let age = entry.as_ref().and_then(|it| it.probation).map_or(Duration::ZERO, |it| age(it.since));
    let quarantine = |it: Entry| Evidence::Quarantine(unit, it.reason.clone(), it.grounds());
    Event::Inherited { evidence: entry.map_or(Evidence::Release(unit), quarantine), age }
}
