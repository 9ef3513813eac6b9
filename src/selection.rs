//! Which devices a kernel prefers. The filter has already removed those that it may not use.

use crate::filter::Filter;
use crate::inventory::Health;
use crate::layout::Layout;
use crate::{Kernel, Result, Runtime, Source};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use tercet_backends::{Capabilities, DeviceKind, Form};
use tercet_core::{EligibleLanes, Lane, LaneId, Topology, Unit};
use tercet_policies::HealthState;

/// From this load on, a device ranks below those that are less busy.
const BUSY_PERCENT: u32 = 90;

/// A device through one backend, as a [selector](crate::Builder::selector) sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// The name of the kernel that is being placed.
    pub kernel: &'a str,
    /// The device's id, or the instance's where a card has several.
    pub device: &'a str,
    /// The physical device's id, which is `device` unless that is an instance.
    pub card: &'a str,
    /// Its model.
    pub name: &'a str,
    /// Its sort.
    pub kind: DeviceKind,
    /// Bytes of memory.
    pub memory: u64,
    /// The backend's name.
    pub backend: &'a str,
    /// What it can do through that backend.
    pub capabilities: &'a Capabilities,
}

pub(crate) type Selector = Box<dyn Fn(&Candidate<'_>) -> i64 + Send + Sync>;

/// Scores by the first term of `list` that would admit a candidate if it were a filter.
pub(crate) fn in_order_of(list: &str) -> Result<Selector> {
    let terms = list.split(',').filter(|term| !term.trim().is_empty());
    let terms = terms.map(Filter::parse).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |it| {
        terms
            .iter()
            .skip_while(|term| !term.admits_instance(it.backend, it.card, it.device))
            .count() as i64
    }))
}

/// What one runtime ranks by, besides the devices themselves.
#[derive(Default)]
pub(crate) struct Selection {
    selector: Option<Selector>,
    /// The one lane that may be used, if it is being tested.
    only: Option<LaneId>,
    /// Each device's load when it was first ranked. Later readings would count this runtime's own
    /// work, and drive its next kernel away from its buffers.
    loads: Mutex<BTreeMap<String, Option<u32>>>,
}

impl Selection {
    pub fn only(lane: LaneId) -> Self {
        Self { only: Some(lane), ..Self::default() }
    }

    pub fn new(selector: Option<Selector>) -> Self {
        Self { selector, ..Self::default() }
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Selection").finish_non_exhaustive()
    }
}

/// How a device stands with one kernel through one backend. The scores are in the order in which
/// they count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rank {
    /// Its place, from 1. `None` if it cannot run the kernel.
    pub rank: Option<usize>,
    /// The device's id, or the instance's where a card has several.
    pub device: String,
    /// What the user's selector gave it, if there is one.
    pub selector: Option<i64>,
    /// The form that it tries first: a language, or an image's format and architecture.
    pub form: Option<String>,
    /// Whether that is an image.
    pub prebuilt: bool,
    /// Its health.
    pub health: HealthState,
    /// How busy it was before this runtime used it, if that is known.
    pub load_percent: Option<u32>,
    /// Its sort.
    pub kind: DeviceKind,
    /// The backend's name.
    pub backend: String,
    /// What sets it below the one before it, or why it cannot run the kernel.
    pub reason: String,
}

impl Rank {
    /// Each score, the lower the better, with what it means to lose on it.
    fn scores(&self) -> [(Reverse<i64>, &'static str); 7] {
        let against = |is_so: bool| Reverse(-i64::from(is_so));
        let backend = tercet_backends::backend_names().position(|name| name == self.backend);
        [
            (against(self.form.is_none()), ""),
            (Reverse(self.selector.unwrap_or(0)), "the selector scores it lower"),
            (against(!self.prebuilt), "it has no image that fits, and must compile"),
            // A device that is out of service keeps its rank, so that its absence never lowers the
            // separation and its return needs no new ranking. Placement passes over it.
            (against(self.health == HealthState::Suspect), "its health is in doubt"),
            (against(self.load_percent >= Some(BUSY_PERCENT)), "it is busy"),
            (Reverse(-(self.kind as i64)), "its kind of device is preferred less"),
            (Reverse(-(backend.unwrap_or(0) as i64)), "its backend is preferred less"),
        ]
    }

    fn lanes<'a>(&'a self, topology: &'a Topology) -> impl Iterator<Item = &'a Lane> {
        topology.lanes.iter().filter(|lane| {
            topology.name(Unit::Device(lane.instance)) == self.device
                && topology.backend(lane) == self.backend
        })
    }

    fn explain(&self, before: Option<&Self>) -> String {
        let decisive = before.map(|before| {
            let mut scores = self.scores().into_iter().zip(before.scores());
            scores
                .find(|(own, other)| own != other)
                .map_or("it ties, and was found later", |it| it.0.1)
        });
        let why = decisive.unwrap_or("it scores best");
        match self.health {
            state @ (HealthState::Quarantined | HealthState::Probation | HealthState::Lost) => {
                format!("{why}; it is passed over while `{state}`")
            }
            _ => why.into(),
        }
    }
}

impl Runtime {
    /// Every device and backend, in the order in which this kernel would take them, without
    /// building it. What only a compiler can find is in [`Kernel::ranking`].
    pub fn rank(&self, source: &Source) -> Result<Vec<Rank>> {
        Ok(self.rank_forms(&source.name, &source.forms()?, true))
    }

    pub(crate) fn rank_forms(&self, kernel: &str, forms: &[Form], to_explain: bool) -> Vec<Rank> {
        let layout = &self.0.shared.layout();
        let has_closure = forms.iter().any(Form::is_closure);
        let mut ranks = Vec::new();
        for (backend, offer) in
            layout.offers.iter().filter(|it| has_closure || !it.1.runs_closures())
        {
            let candidate = Candidate {
                kernel,
                device: &offer.id,
                card: offer.device_id(),
                name: &offer.name,
                kind: offer.kind,
                memory: offer.memory,
                backend,
                capabilities: &offer.capabilities,
            };
            let ask = |selector: &Selector| catch_unwind(AssertUnwindSafe(|| selector(&candidate)));
            let suiting = Form::suiting(forms, offer);
            let form = suiting.as_ref().ok().and_then(|forms| forms.first());
            ranks.push(Rank {
                rank: None,
                device: offer.id.clone(),
                selector: layout.selection.selector.as_ref().map(|it| ask(it).unwrap_or(i64::MIN)),
                form: form.map(Form::name),
                prebuilt: matches!(form, Some(Form::Image(_))),
                health: HealthState::Unknown,
                load_percent: None,
                kind: offer.kind,
                backend: (*backend).into(),
                reason: suiting.err().map(|failure| failure.message).unwrap_or_default(),
            });
        }
        if to_explain || has_choice(&ranks) {
            self.add_health(&mut ranks);
        }
        number(ranks)
    }

    fn add_health(&self, ranks: &mut [Rank]) {
        let devices = self.inventory().devices;
        let loads = &self.0.shared.layout().selection.loads;
        let mut loads = loads.lock().unwrap_or_else(PoisonError::into_inner);
        for device in devices {
            let Health { state, reading, .. } = device.health;
            let load =
                *loads.entry(device.id.clone()).or_insert(reading.and_then(|it| it.load_percent));
            let instances = device.instances.into_iter().map(|it| (it.id, it.state));
            for (id, state) in [(device.id, state)].into_iter().chain(instances) {
                for rank in ranks.iter_mut().filter(|rank| rank.device == id) {
                    (rank.health, rank.load_percent) = (state, load);
                }
            }
        }
    }
}

/// Whether several devices can run the kernel. If not, it need not wait for their first readings.
fn has_choice(ranks: &[Rank]) -> bool {
    let mut able = ranks.iter().filter(|rank| rank.form.is_some()).map(|rank| &rank.device);
    able.next().is_some_and(|first| able.any(|other| other != first))
}

/// Sorts, and gives a place and its reason to each that can run the kernel.
fn number(mut ranks: Vec<Rank>) -> Vec<Rank> {
    ranks.sort_by_cached_key(Rank::scores);
    let mut before = None;
    for (place, rank) in (1..).zip(ranks.iter_mut().filter(|rank| rank.form.is_some())) {
        (rank.rank, rank.reason) = (Some(place), rank.explain(before));
        before = Some(rank);
    }
    ranks
}

/// A ranking lane by lane, for the scheduler.
pub(crate) fn eligible(ranks: &[Rank], layout: &Layout) -> EligibleLanes {
    let Layout { topology, selection, .. } = layout;
    let mut eligible = EligibleLanes::default();
    for rank in ranks {
        for lane in rank.lanes(topology).filter(|it| selection.only.is_none_or(|id| id == it.id)) {
            match rank.rank {
                Some(_) => eligible.ranked.push(lane.id),
                None => eligible.unfit.push((lane.id, topology.refusal(lane, &rank.reason))),
            }
        }
    }
    eligible
}

impl Kernel {
    /// How the devices rank for it, less those that turned out to be unable to build it.
    pub fn ranking(&self) -> Vec<Rank> {
        let (shared, mut ranks) = (&self.0.owner.shared, self.0.ranking.clone());
        let topology = &shared.layout().topology;
        if !has_choice(&ranks) {
            Runtime(Arc::clone(&self.0.owner)).add_health(&mut ranks);
        }
        shared.with(|driver, _| {
            for rank in ranks.iter_mut().filter(|rank| rank.form.is_some()) {
                let refusal = |lane: &Lane| {
                    let why = driver.engine.limits(self.0.id, lane.id)?.err()?;
                    Some(why.strip_prefix(&topology.refusal(lane, "")).unwrap_or(why).to_owned())
                };
                let refusals: Option<Vec<_>> = rank.lanes(topology).map(refusal).collect();
                if let Some(reason) = refusals.and_then(|mut all| all.pop()) {
                    (rank.rank, rank.form, rank.prebuilt, rank.reason) =
                        (None, None, false, reason);
                }
            }
        });
        number(ranks)
    }
}
