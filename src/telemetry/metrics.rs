//! Prometheus metrics. A launch only adds to counters that were looked up before.

use super::event::Event;
use crate::devices::Outage;
use crate::devices::inventory::{DeviceInfo, Inventory};
use crate::report::{Outcome, Verdict};
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use tercet_core::{LaneId, Record, Topology, Unit};
use tercet_policies::{Advice, HealthState, Reading, Throttling};

/// Kernels and sequences that get series of their own. Later ones share the empty name.
const MOST_KERNELS: usize = 256;

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.into())).collect()
}

/// Every series that counts. Clones share them.
#[derive(Clone)]
pub(crate) struct Families {
    launches: Counters,
    degraded: Counters,
    latency: Family<Labels, Histogram>,
    ballots: Counters,
    recoveries: Counters,
    errors: Counters,
    events: Counters,
}

/// The series of one kernel or sequence.
struct OfKernel {
    /// In the order of `Verdict::ALL`.
    launches: Vec<Counter>,
    degraded: Counter,
    latency: Histogram,
}

pub(crate) struct Metrics {
    families: Families,
    kernels: BTreeMap<SmallVec<[Arc<str>; 1]>, OfKernel>,
    ballots: BTreeMap<(LaneId, Outcome), Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        // From 4 µs to over four minutes.
        let histogram = || Histogram::new(exponential_buckets(4e-6, 2.0, 27));
        let families = Families {
            launches: Family::default(),
            degraded: Family::default(),
            latency: Family::new_with_constructor(histogram),
            ballots: Family::default(),
            recoveries: Family::default(),
            errors: Family::default(),
            events: Family::default(),
        };
        Self { families, kernels: BTreeMap::new(), ballots: BTreeMap::new() }
    }

    pub fn families(&self) -> Families {
        self.families.clone()
    }

    pub fn launch(&mut self, record: &Record, topology: &Topology) {
        let families = &self.families;
        let kernel = match self.kernels.get(&record.kernels) {
            Some(kernel) => kernel,
            None => {
                let has_room = self.kernels.len() < MOST_KERNELS;
                let names = if has_room { record.kernels.clone() } else { SmallVec::new() };
                self.kernels.entry(names).or_insert_with_key(|names| families.of(&names.join("+")))
            }
        };
        kernel.launches.get(Verdict::of(record) as usize).map(Counter::inc);
        if record.degraded {
            kernel.degraded.inc();
        }
        kernel.latency.observe((record.queued + record.to_quorum).as_secs_f64());
        for entry in &record.entries {
            let (lane, outcome) = (entry.lane.id, Outcome::of(record, entry));
            let counter = self.ballots.entry((lane, outcome)).or_insert_with(|| {
                let device = ("device", topology.name(Unit::Device(entry.lane.device)));
                let lane = ("lane", topology.name(Unit::Lane(lane)));
                let labels = labels([device, lane, ("outcome", outcome.name())]);
                families.ballots.get_or_create_owned(&labels)
            });
            counter.inc();
        }
    }

    pub fn error(&self, error: &tercet_core::Error) {
        let labels = labels([("kind", error.kind.name()), ("blame", error.blame.name())]);
        self.families.errors.get_or_create(&labels).inc();
    }

    pub fn event(&self, event: &Event) {
        if let Event::Recovering { kind, action, .. } = event {
            let labels = labels([("kind", kind.name()), ("action", action.name())]);
            self.families.recoveries.get_or_create(&labels).inc();
        }
        self.families.events.get_or_create(&labels([("event", &event.name())])).inc();
    }
}

impl Families {
    fn of(&self, name: &str) -> OfKernel {
        let kernel = ("kernel", name);
        let launches = Verdict::ALL.iter().map(|verdict| {
            self.launches.get_or_create_owned(&labels([kernel, ("verdict", verdict.name())]))
        });
        OfKernel {
            launches: launches.collect(),
            degraded: self.degraded.get_or_create_owned(&labels([kernel])),
            latency: self.latency.get_or_create_owned(&labels([kernel])),
        }
    }

    /// The counts and the devices' health, as OpenMetrics text, or as the text of this `file`.
    pub fn encode(self, inventory: &Inventory, sound: bool, file: Option<&str>) -> String {
        let label = file.map(|name| ("file".into(), name.to_owned().into()));
        let mut registry = Registry::with_prefix_and_labels("tercet", label.into_iter());
        let up: Gauge = Gauge::default();
        up.set(sound.into());
        registry.register("sound", "Whether the runtime takes launches", up);
        let degraded: Gauge = Gauge::default();
        degraded.set((!inventory.out_of_service.is_empty()).into());
        registry.register("degraded", "Whether a lane or device is out of service", degraded);
        let since = Family::<Labels, Gauge>::default();
        for Outage { id, state, since: time, .. } in &inventory.out_of_service {
            let labels = labels([("id", id), ("state", state.name())]);
            since.get_or_create(&labels).set(time.as_second());
        }
        registry.register(
            "out_of_service_since_seconds",
            "When the lane or device was taken out of service",
            since,
        );
        registry.register("launches", "Launches, by how their vote ended", self.launches);
        registry.register("degraded_launches", "Launches short of lanes", self.degraded);
        registry.register("launch_seconds", "From a launch's call to its result", self.latency);
        registry.register("ballots", "Lanes' parts in votes", self.ballots);
        registry.register("recoveries", "Actions taken after failed attempts", self.recoveries);
        registry.register("errors", "Calls that failed", self.errors);
        registry.register("events", "Events, as the listener gets them", self.events);
        register_health(&mut registry, &inventory.devices);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode_registry(&mut text, &registry).and_then(|()| encode_eof(&mut text));
        if file.is_some() { in_classic_format(text) } else { text }
    }
}

/// In Prometheus's older format, a counter's `HELP` and `TYPE` have its whole name.
fn in_classic_format(text: String) -> String {
    let counters =
        text.lines().filter_map(|it| it.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    let rename =
        |text: String, name| text.replace(&format!(" {name} "), &format!(" {name}_total "));
    counters.fold(text.clone(), rename)
}

type Measure = fn(&Reading) -> Option<f64>;

const MEASURES: [(&str, &str, Measure); 10] = [
    ("load_ratio", "How busy it is", |r| Some(f64::from(r.load_percent?) / 100.0)),
    ("memory_used_bytes", "Memory in use", |r| Some(r.memory_used? as f64)),
    ("memory_bytes", "Memory in all", |r| Some(r.memory_total? as f64)),
    ("temperature_celsius", "Temperature", |r| Some(r.temperature_c?.into())),
    ("power_watts", "Power drawn", |r| Some(r.power_mw? as f64 / 1000.0)),
    ("throttled", "Whether heat or its board throttles the device", |r| {
        Some((r.throttling? > Throttling::PowerCap).into())
    }),
    ("ecc_corrected", "Corrected memory errors", |r| Some(r.ecc_corrected? as f64)),
    ("ecc_uncorrected", "Uncorrected memory errors", |r| Some(r.ecc_uncorrected? as f64)),
    ("pcie_replays", "Packets sent again", |r| Some(r.pcie_replays? as f64)),
    ("remapped_rows", "Rows of memory replaced", |r| {
        r.remapped_rows.map(|rows| rows.corrected as f64 + rows.uncorrected as f64)
    }),
];

fn register_health(registry: &mut Registry, devices: &[DeviceInfo]) {
    let mut gauges = |name: &str, help: &str, of: &dyn Fn(&DeviceInfo) -> Vec<(Labels, f64)>| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for device in devices {
            for (more, value) in of(device) {
                family.get_or_create(&[labels([("device", &device.id)]), more].concat()).set(value);
            }
        }
        registry.register(format!("device_{name}"), help, family);
    };
    let flag = |label, name, set: bool| (labels([(label, name)]), f64::from(set));
    let plain = |value: Option<f64>| value.into_iter().map(|value| (Vec::new(), value)).collect();
    gauges("state", "1 for the device's current health state", &|device| {
        let flag = |state: &HealthState| flag("state", state.name(), *state == device.health.state);
        HealthState::ALL.iter().map(flag).collect()
    });
    gauges("advice", "1 for the action that the device's sensors call for", &|device| {
        let flag = |one: &Advice| flag("advice", one.name(), *one == device.health.advice);
        Advice::ALL.iter().map(flag).collect()
    });
    gauges("reading_age_seconds", "Time since its last reading", &|device| {
        plain(device.health.age_ms.map(|age| age as f64 / 1000.0))
    });
    for (name, help, measure) in MEASURES {
        gauges(name, help, &|DeviceInfo { health, .. }| {
            plain(health.reading.as_ref().filter(|_| !health.stale).and_then(measure))
        });
    }
}
