//! The ledger as this runtime obeys it: the file, and the changes that are not in it yet.

use super::scheduler::Scheduler;
use crate::devices::{LaneLayout, Outage};
use crate::ledger::{self, Contents, Edit, Entry, FlawedKernel, LedgerName, Probation, Strike};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tercet_core::{
    DeviceId, Engine, Error, Event, Evidence, Failure, ProbationProgress, QuarantineBasis,
    StrikeReason, Topology, Unit,
};
use tercet_policies::{Blame, ErrorKind};

/// While the file cannot be written, no more strikes are kept for it past this many changes.
const MOST_UNWRITTEN: usize = 4096;

/// The changes that the ledger's writer has yet to write, the oldest first.
#[derive(Clone, Default)]
pub(crate) struct Unwritten(Arc<Mutex<Vec<Edit>>>);

impl Unwritten {
    pub fn lock(&self) -> MutexGuard<'_, Vec<Edit>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The way to the thread that writes the file.
struct Writer {
    unwritten: Unwritten,
    wake: Box<dyn Fn() + Send>,
    /// The user named the ledger, so even a quarantine for an injected fault belongs in it.
    is_named: bool,
}

/// The scheduler is told of each quarantine in this view, whether or not the file has it yet.
pub(crate) struct LedgerView {
    layout: Arc<LaneLayout>,
    /// The file, with the unwritten changes applied.
    stored: Contents,
    /// What ends with this runtime, since it has no ledger or the fault was injected.
    transient: Contents,
    writer: Option<Writer>,
    /// Why the file is behind, or cannot be read.
    failure: Option<String>,
    /// The entry that the scheduler knows of, for each unit that is out of service.
    told: BTreeMap<Unit, Entry>,
    /// The ids among those that have not been announced.
    unannounced: BTreeSet<String>,
    quarantined_cores: BTreeSet<usize>,
    has_injected_faults: bool,
}

fn strictness(entry: &Entry) -> (bool, u32) {
    (entry.by_operator, entry.probation.map_or(u32::MAX, |it| it.relapses))
}

fn units(topology: &Topology) -> impl Iterator<Item = Unit> {
    let devices = (0..topology.devices.len() as u32).map(|id| Unit::Device(DeviceId(id)));
    devices.chain(topology.lanes.iter().map(|lane| Unit::Lane(lane.id)))
}

/// Whether the latest step of a probation was an agreement, and no relapse.
fn is_agreement(basis: &QuarantineBasis) -> bool {
    basis.probation.is_some_and(|it| it.agreed > 0)
}

fn age(moment: Timestamp) -> Duration {
    ledger::now().duration_since(moment).try_into().unwrap_or_default()
}

impl LedgerView {
    pub(super) fn new(layout: Arc<LaneLayout>) -> Self {
        Self {
            layout,
            stored: Contents::default(),
            transient: Contents::default(),
            writer: None,
            failure: None,
            told: BTreeMap::new(),
            unannounced: BTreeSet::new(),
            quarantined_cores: BTreeSet::new(),
            has_injected_faults: false,
        }
    }

    /// Starts from what the file holds. Changes go into `unwritten`, and `wake` calls the writer.
    pub fn connect(
        &mut self,
        stored: Contents,
        is_named: bool,
        wake: impl Fn() + Send + 'static,
        scheduler: &mut Scheduler,
        now: Duration,
    ) -> Unwritten {
        let unwritten = Unwritten::default();
        self.writer = Some(Writer { unwritten: unwritten.clone(), wake: Box::new(wake), is_named });
        self.stored = stored;
        self.inherit_evidence(&Topology::default(), scheduler, now);
        unwritten
    }

    /// Lets the writer's thread end once the result is dropped.
    pub(super) fn disconnect(&mut self) -> impl Sized + use<> {
        self.writer.take()
    }

    /// The cores that workers keep off.
    pub fn quarantined_cores(&self) -> &BTreeSet<usize> {
        &self.quarantined_cores
    }

    /// What is out of service, by its id in the ledger.
    pub fn outages(&self, engine: &Engine) -> Vec<Outage> {
        let (mut outages, topology) = (BTreeMap::new(), &self.layout.topology);
        for (&unit, Entry { id, since, reason, .. }) in &self.told {
            let Some((state, wait)) = engine.outage(unit) else { continue };
            let outage: &mut Outage = outages.entry(id).or_insert_with(|| {
                let probation_at = wait.and_then(|wait| ledger::now().checked_add(wait).ok());
                let next = Outage::next_step(id, state, probation_at);
                let (id, reason, devices) = (id.clone(), reason.clone(), Vec::new());
                Outage { id, devices, state, since: *since, reason, probation_at, next }
            });
            let lane = topology.lanes.iter().find(|lane| unit.covers(lane));
            let device = lane.map(|lane| topology.name(Unit::Device(lane.device)).to_owned());
            outage.devices.extend(device.filter(|it| !outage.devices.contains(it)));
        }
        outages.into_values().collect()
    }

    /// Those that have begun, or been prolonged, since the last call.
    pub(super) fn new_outages(&mut self, engine: &Engine) -> Vec<Outage> {
        if self.unannounced.is_empty() {
            return Vec::new();
        }
        let ids = std::mem::take(&mut self.unannounced);
        self.outages(engine).into_iter().filter(|outage| ids.contains(&outage.id)).collect()
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Notes why the file is behind, if it is. True if that is news.
    pub fn set_failure(&mut self, failure: Option<&str>) -> bool {
        let before = std::mem::replace(&mut self.failure, failure.map(String::from));
        before != self.failure
    }

    /// From now on, little of what the scheduler finds says anything about the hardware.
    #[cfg(feature = "inject")]
    pub(super) fn note_injection(&mut self) {
        self.has_injected_faults = true;
    }

    /// Takes what the file holds now.
    pub fn was_read(&mut self, mut stored: Contents, scheduler: &mut Scheduler, now: Duration) {
        if let Some(writer) = &self.writer {
            writer.unwritten.lock().iter().for_each(|edit| stored.apply(edit));
        }
        self.stored = stored;
        self.obey(None, scheduler, now);
    }

    pub(super) fn grow(
        &mut self,
        layout: Arc<LaneLayout>,
        scheduler: &mut Scheduler,
        now: Duration,
    ) {
        let old = std::mem::replace(&mut self.layout, layout);
        self.inherit_evidence(&old.topology, scheduler, now);
    }

    /// The strictest entry that keeps a lane or device out of service.
    fn against(&self, unit: Unit) -> Option<Entry> {
        let name = self.layout.ledger_name_within(unit, &self.quarantined_cores);
        let all = self.stored.against(&name).chain(self.transient.against(&name));
        all.max_by_key(|entry| strictness(entry)).cloned()
    }

    /// Tells the scheduler what earlier runtimes found out about the units that `known` lacks.
    fn inherit_evidence(&mut self, known: &Topology, scheduler: &mut Scheduler, now: Duration) {
        self.obey(None, scheduler, now);
        let (Self { layout, stored, .. }, old) = (&*self, units(known).collect::<BTreeSet<_>>());
        for unit in units(&layout.topology).filter(|unit| !old.contains(unit)) {
            let name = layout.ledger_name(unit);
            for strike in stored.strikes.iter().filter(|strike| strike.concerns(&name)) {
                let &Strike { cause, kernel, repeatable, at, .. } = strike;
                let evidence = Evidence::Strike(unit, StrikeReason { cause, kernel, repeatable });
                scheduler.handle(Event::Inherited { evidence, age: age(at) }, now);
            }
        }
        // Last, since a flawed kernel ends the quarantines that rest on it.
        for flaw in &stored.flawed_kernels {
            let unit = flaw.id.as_ref().and_then(|id| layout.topology.unit(id));
            let evidence = Evidence::FlawedKernel(flaw.kernel, unit);
            scheduler.handle(Event::Inherited { evidence, age: age(flaw.at) }, now);
        }
    }

    /// Tells the scheduler of each quarantine that has begun or ended, except one that it has just
    /// `imposed` itself, and replaces the workers whose cores that changes.
    fn obey(&mut self, imposed: Option<Unit>, scheduler: &mut Scheduler, now: Duration) {
        let entries = self.stored.quarantined.iter().chain(&self.transient.quarantined);
        let cores = entries.flat_map(|entry| &entry.cores).copied().collect();
        let cores_before = std::mem::replace(&mut self.quarantined_cores, cores);
        for unit in units(&self.layout.topology) {
            let entry = self.against(unit);
            let told = match &entry {
                Some(entry) => self.told.insert(unit, entry.clone()),
                None => self.told.remove(&unit),
            };
            if told.as_ref().map(strictness) != entry.as_ref().map(strictness) {
                self.unannounced.extend(entry.as_ref().map(|entry| entry.id.clone()));
                if imposed != Some(unit) {
                    scheduler.handle(standing(unit, entry), now);
                }
            }
        }
        if cores_before != self.quarantined_cores {
            for lane in &self.layout.topology.lanes {
                let cores = |bad| self.layout.spec_without(lane.worker, bad).map(|it| it.cores);
                if cores(&cores_before) != cores(&self.quarantined_cores) {
                    scheduler.engine_mut().replace_worker(lane);
                }
            }
        }
    }

    /// Keeps what the scheduler has found out.
    pub(super) fn record(&mut self, evidence: Evidence, scheduler: &mut Scheduler, now: Duration) {
        let (layout, bad, at) = (&self.layout, &self.quarantined_cores, ledger::now());
        // The lane has not run on cores that were quarantined already.
        let struck = |unit| {
            let mut name = layout.ledger_name(unit);
            name.cores.retain(|core| !bad.contains(core));
            name
        };
        match evidence {
            Evidence::Strike(unit, StrikeReason { cause, kernel, repeatable }) => {
                let LedgerName { id, cores, .. } = struck(unit);
                self.edit(Edit::Strike(Strike { id, at, cores, cause, kernel, repeatable }));
            }
            Evidence::Quarantine(
                unit,
                reason,
                QuarantineBasis { kernel, refutable, probation },
            ) => {
                let (LedgerName { id, cores, .. }, since, by_operator) = (struck(unit), at, false);
                let probation = probation.map(|ProbationProgress { relapses, agreed }| Probation {
                    since,
                    relapses,
                    agreed,
                });
                let entry =
                    Entry { id, reason, since, cores, by_operator, refutable, kernel, probation };
                self.edit(Edit::Quarantine(entry));
                self.obey(Some(unit), scheduler, now);
            }
            Evidence::Probation(unit, basis) => {
                self.edit(Edit::Probation(layout.ledger_name_within(unit, bad), basis, at));
                if !is_agreement(&basis) {
                    self.obey(Some(unit), scheduler, now);
                }
            }
            Evidence::Release(unit) => {
                let name = layout.ledger_name_within(unit, bad);
                let basis = self.told.remove(&unit).map(|entry| entry.basis());
                self.edit(Edit::Release(name, basis.unwrap_or_default()));
                self.obey(None, scheduler, now);
            }
            Evidence::TakeBack(kernel) => self.edit(Edit::TakeBack(kernel)),
            Evidence::FlawedKernel(kernel, unit) => {
                let id = unit.map(|unit| layout.topology.name(unit).into());
                self.edit(Edit::FlawedKernel(FlawedKernel { kernel, at, id }));
            }
        }
    }

    fn edit(&mut self, edit: Edit) {
        // An injected fault is no evidence against the hardware or a kernel in any later run.
        let lasts = |writer: &&Writer| match &edit {
            _ if !self.has_injected_faults => true,
            Edit::Strike(_) | Edit::TakeBack(_) | Edit::FlawedKernel(_) => false,
            Edit::Quarantine(_) | Edit::Probation(..) | Edit::Release(..) => writer.is_named,
            Edit::Remove(id) => self.stored.entry(id).is_some(),
        };
        let writer = self.writer.as_ref().filter(lasts);
        if writer.is_none() || matches!(edit, Edit::Release(..) | Edit::Remove(_)) {
            self.transient.apply(&edit);
        }
        let Some(writer) = writer else { return };
        self.stored.apply(&edit);
        let is_routine = matches!(&edit, Edit::Probation(_, basis, _) if is_agreement(basis));
        let mut unwritten = writer.unwritten.lock();
        if unwritten.len() < MOST_UNWRITTEN || !(is_routine || matches!(edit, Edit::Strike(_))) {
            unwritten.push(edit);
        }
        // Runs on probation can wait for the writer's next round.
        if !is_routine {
            (writer.wake)();
        }
    }

    /// What must be tested before `id` is released: lanes on all its cores, or else the unit itself.
    pub fn units_to_release(
        &self,
        id: &str,
        named: Result<Unit, Error>,
    ) -> Result<Vec<Unit>, Error> {
        let Self { stored, transient, quarantined_cores, .. } = self;
        let mut untested = &stored.present_cores(id) | &transient.present_cores(id);
        if untested.is_empty() {
            let unit = named?;
            let other = self.against(unit);
            return match other.filter(|entry| entry.id != id) {
                Some(Entry { id: other, .. }) => Err(Failure::invalid(format!(
                    "`{id}` runs on cores that are quarantined as `{other}`; release that id \
                     instead"
                ))
                .into()),
                None => Ok(self.layout.with_other_cores(unit)),
            };
        }
        let mut tested = Vec::new();
        let own = named.ok();
        for unit in own.into_iter().chain(units(&self.layout.topology)) {
            let name = self.layout.ledger_name_within(unit, quarantined_cores);
            if name.cores.iter().filter(|core| untested.remove(core)).count() > 0 {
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
        Err(Error::new(ErrorKind::NoDevice, Blame::Caller, message))
    }

    /// Drops the entries of an id that an operator has released.
    pub fn remove(&mut self, id: &str, tested: &[Unit], scheduler: &mut Scheduler, now: Duration) {
        self.edit(Edit::Remove(id.into()));
        self.told.retain(|unit, _| !tested.contains(unit));
        self.obey(None, scheduler, now);
    }
}

/// What the scheduler must hear of a unit that has this entry, or none.
fn standing(unit: Unit, entry: Option<Entry>) -> Event {
    let age = entry.as_ref().and_then(|it| it.probation).map_or(Duration::ZERO, |it| age(it.since));
    let quarantine = |it: Entry| Evidence::Quarantine(unit, it.reason.clone(), it.basis());
    Event::Inherited { evidence: entry.map_or(Evidence::Release(unit), quarantine), age }
}
