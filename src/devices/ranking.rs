//! Which devices a kernel prefers. The filter has already removed those that it may not use.

use super::inventory::{DeviceInfo, Health};
use super::layout::LaneLayout;
use super::selection::Candidate;
use serde::Serialize;
use std::cmp::Reverse;
use tercet_backends::{DeviceKind, Form, Offer};
use tercet_core::{EligibleLanes, Engine, KernelId, Lane, Topology, Unit};
use tercet_policies::HealthState;

/// From this load on, a device ranks below those that are less busy.
const BUSY_PERCENT: u32 = 90;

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

    pub(super) fn lanes<'a>(&'a self, topology: &'a Topology) -> impl Iterator<Item = &'a Lane> {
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

/// Every device and backend, with the form of the kernel that it would take. They have no health
/// and no place yet.
pub(crate) fn candidates(layout: &LaneLayout, kernel: &str, forms: &[Form]) -> Vec<Rank> {
    let has_closure = forms.iter().any(Form::is_closure);
    let offers = layout.offers.iter().filter(|(_, offer)| has_closure || !offer.runs_closures());
    let rank = |(backend, offer): &(&str, Offer)| {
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
        let suiting = Form::suiting(forms, offer);
        let form = suiting.as_ref().ok().and_then(|forms| forms.first());
        Rank {
            rank: None,
            device: offer.id.clone(),
            selector: layout.selection.score(&candidate),
            form: form.map(Form::name),
            prebuilt: matches!(form, Some(Form::Image(_))),
            health: HealthState::Unknown,
            load_percent: None,
            kind: offer.kind,
            backend: (*backend).into(),
            reason: suiting.err().map(|failure| failure.message).unwrap_or_default(),
        }
    };
    offers.map(rank).collect()
}

pub(crate) fn add_health(ranks: &mut [Rank], devices: Vec<DeviceInfo>, layout: &LaneLayout) {
    for device in devices {
        let Health { state, reading, .. } = device.health;
        let load = layout.selection.first_load(&device.id, reading.and_then(|it| it.load_percent));
        let instances = device.instances.into_iter().map(|it| (it.id, it.state));
        for (id, state) in [(device.id, state)].into_iter().chain(instances) {
            for rank in ranks.iter_mut().filter(|rank| rank.device == id) {
                (rank.health, rank.load_percent) = (state, load);
            }
        }
    }
}

/// Takes the place from each candidate whose lanes have all refused to build the kernel.
pub(crate) fn add_refusals(ranks: &mut [Rank], kernel: KernelId, engine: &Engine) {
    let topology = engine.topology();
    for rank in ranks.iter_mut().filter(|rank| rank.form.is_some()) {
        let refusal = |lane: &Lane| {
            let why = engine.limits(kernel, lane.id)?.err()?;
            Some(why.strip_prefix(&topology.refusal(lane, "")).unwrap_or(why).to_owned())
        };
        let refusals: Option<Vec<_>> = rank.lanes(topology).map(refusal).collect();
        if let Some(reason) = refusals.and_then(|mut all| all.pop()) {
            (rank.rank, rank.form, rank.prebuilt, rank.reason) = (None, None, false, reason);
        }
    }
}

/// Whether several devices can run the kernel. If not, it need not wait for their first readings.
pub(crate) fn has_choice(ranks: &[Rank]) -> bool {
    let mut able = ranks.iter().filter(|rank| rank.form.is_some()).map(|rank| &rank.device);
    able.next().is_some_and(|first| able.any(|other| other != first))
}

/// Sorts, and gives a place and its reason to each that can run the kernel.
pub(crate) fn sorted(mut ranks: Vec<Rank>) -> Vec<Rank> {
    ranks.sort_by_cached_key(Rank::scores);
    let mut before = None;
    for (place, rank) in (1..).zip(ranks.iter_mut().filter(|rank| rank.form.is_some())) {
        (rank.rank, rank.reason) = (Some(place), rank.explain(before));
        before = Some(rank);
    }
    ranks
}

/// A ranking lane by lane, for the scheduler.
pub(crate) fn eligible(ranks: &[Rank], layout: &LaneLayout) -> EligibleLanes {
    let LaneLayout { topology, selection, .. } = layout;
    let mut eligible = EligibleLanes::default();
    for rank in ranks {
        for lane in rank.lanes(topology).filter(|it| selection.allows(it.id)) {
            match rank.rank {
                Some(_) => eligible.ranked.push(lane.id),
                None => eligible.unfit.push((lane.id, topology.refusal(lane, &rank.reason))),
            }
        }
    }
    eligible
}
