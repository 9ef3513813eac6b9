//! Opening a runtime: its options, and the search for its devices.

use super::inner::{RuntimeInner, Setup};
use super::runtime::Runtime;
use crate::background::{Heartbeat, OnBeat, OpenLedger, SensorPaths, Systemd};
use crate::devices::{
    Candidate, Cores, Filter, Selection, Selector, Survey, in_order_of, unused_gpus,
};
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::telemetry::{Event, Listener};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use tercet_backends::Cache;
use tercet_policies::{Blame, ErrorKind, Policy};
use tercet_worker::Worker;

/// The most virtual devices. Each may become a process.
const MOST_VIRTUAL_DEVICES: usize = 64;

/// Where the ledger is.
#[derive(Debug, Default)]
enum State {
    #[default]
    Usual,
    Named(PathBuf),
    Nowhere,
}

/// The choices that go into a [`Runtime`].
#[derive(Default)]
#[must_use = "a builder does nothing until it is opened"]
pub struct Builder {
    pub(crate) policy: Policy,
    devices: Option<String>,
    nats: Option<String>,
    state: State,
    cache: Option<Cache>,
    selector: Option<Result<Selector>>,
    virtual_devices: Option<usize>,
    listener: Option<Listener>,
    on_beat: Option<OnBeat>,
    pub(crate) systemd: bool,
    interrupt: Option<fn() -> bool>,
    sensor_paths: SensorPaths,
    after_start: Vec<Action>,
}

type Action = Box<dyn FnOnce(&Runtime) -> Result<()> + Send>;

impl Runtime {
    /// A runtime with this policy, on all devices.
    pub fn open(policy: Policy) -> Result<Self> {
        Self::builder().policy(policy).open()
    }

    /// For more choices than the policy.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// The policy, from a file or made in code.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Backends and device ids to use, separated by commas; `!x` excludes. The default is
    /// `TERCET_DEVICES`, or else all.
    pub fn devices(self, filter: &str) -> Self {
        Self { devices: Some(filter.into()), ..self }
    }

    /// Uses the lanes of the agents at these NATS brokers, separated by commas, in place of this
    /// host's. The default is `TERCET_NATS`, or else the policy's `[nats] servers`; `""` is none.
    /// It needs the `nats` feature.
    pub fn nats(self, addresses: &str) -> Self {
        Self { nats: Some(addresses.into()), ..self }
    }

    /// Ranks the devices that pass the filter, for each kernel: the highest score first. Tercet's
    /// own scores break its ties. No score removes a device, and a panic counts as the lowest.
    pub fn selector(self, score: impl Fn(&Candidate<'_>) -> i64 + Send + Sync + 'static) -> Self {
        Self { selector: Some(Ok(Box::new(score))), ..self }
    }

    /// A [`selector`](Self::selector) from backends and device ids, separated by commas, the
    /// preferred first.
    pub fn prefer(self, list: &str) -> Self {
        Self { selector: Some(in_order_of(list).map_err(Error::from)), ..self }
    }

    /// The folder of the quarantine ledger. The default is `TERCET_STATE`, or else the user's
    /// state folder.
    pub fn state(self, dir: impl Into<PathBuf>) -> Self {
        Self { state: State::Named(dir.into()), ..self }
    }

    /// Uses no ledger: quarantines last only as long as the runtime.
    pub fn stateless(self) -> Self {
        Self { state: State::Nowhere, ..self }
    }

    /// The folder in which compiled kernels are kept. The default is `TERCET_CACHE`, or else the
    /// user's cache folder.
    pub fn cache(self, dir: impl Into<PathBuf>) -> Self {
        Self { cache: Some(Cache::at(dir.into())), ..self }
    }

    /// Keeps no compiled kernels on disk, and reads none.
    pub fn no_cache(self) -> Self {
        Self { cache: Some(Cache::default()), ..self }
    }

    /// Replaces the machine's devices with CPU workers that count as separate devices, for trying
    /// a policy without the hardware.
    pub fn virtual_devices(self, count: usize) -> Self {
        Self { virtual_devices: Some(count), ..self }
    }

    /// Has `listener` told of faults and recovery, in order, on a thread of its own.
    pub fn listener(self, listener: impl FnMut(&Event) + Send + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), ..self }
    }

    /// Has `on_beat` called with a rising count, every `[heartbeat] interval`, for as long as the
    /// runtime is responsive and takes launches. It runs on a thread of its own.
    pub fn heartbeat(self, on_beat: impl FnMut(u64) + Send + 'static) -> Self {
        Self { on_beat: Some(Box::new(on_beat)), ..self }
    }

    /// Has the heartbeat tell systemd that the service is ready and alive, whatever the policy's
    /// `[heartbeat] systemd` says. It does nothing in a program that systemd has not started.
    pub fn systemd(self) -> Self {
        Self { systemd: true, ..self }
    }

    /// Has a thread that waits in a blocking call ask `is_interrupted` every 50 ms. A yes cancels
    /// the call, which is then wholly done or not at all. The function may use the runtime.
    pub fn interrupt(self, is_interrupted: fn() -> bool) -> Self {
        Self { interrupt: Some(is_interrupted), ..self }
    }

    /// The NVML library to read cards with. The default is `TERCET_NVML`, or else the system's.
    /// If one is named, each virtual device takes the readings of the card with its number.
    pub fn nvml(mut self, library: impl Into<PathBuf>) -> Self {
        self.sensor_paths.nvml = Some(library.into());
        self
    }

    /// The folder whose `sys` and `proc` the kernel's sensors are read from. The default is
    /// `TERCET_SYSROOT`, or else `/`.
    pub fn sysroot(mut self, folder: impl Into<PathBuf>) -> Self {
        self.sensor_paths.root = Some(folder.into());
        self
    }

    /// Has `action` done before the runtime is handed out. If it fails, the runtime does not open.
    #[cfg_attr(not(feature = "inject"), expect(dead_code))]
    pub(super) fn after_start(
        mut self,
        action: impl FnOnce(&Runtime) -> Result<()> + Send + 'static,
    ) -> Self {
        self.after_start.push(Box::new(action));
        self
    }

    /// Finds the devices, and reads the ledger and the cards' health.
    /// Workers start when a kernel is loaded. The policy's heartbeat path is opened last.
    pub fn open(mut self) -> Result<Runtime> {
        let brokers = self.brokers()?;
        #[cfg(feature = "nats")]
        let access = crate::remote::BrokerAccess::new(&brokers, &self.policy.nats)?;
        let is_local =
            brokers.is_empty() || self.policy.nats.local || self.virtual_devices.is_some();
        let ledger =
            self.ledger().map(|(ledger, named)| OpenLedger::read(ledger, named)).transpose()?;
        let (survey, probes) = self.survey(|_| is_local)?;
        let split = self.policy.lanes_per_device();
        let mut layout = survey.layout(split);
        layout.unlisted_gpus = unused_gpus::unlisted(&survey, &self.sensor_paths().sysroot());
        #[cfg(feature = "nats")]
        let joined = access.map(|access| crate::remote::join(access, &self.policy, &mut layout));
        #[cfg(feature = "nats")]
        let joined = joined.transpose()?;
        layout.check_not_empty()?;
        layout.selection = Arc::new(Selection::new(self.selector.take().transpose()?));
        let spare_cores =
            survey.cores.usable.saturating_sub(split.max(self.virtual_devices.unwrap_or(0)));
        let sensor_paths = Some(self.sensor_paths());
        let systemd = self.connect_systemd();
        let Self { policy, listener, on_beat, interrupt, .. } = self;
        let setup = Setup {
            policy,
            layout,
            spare_cores,
            ledger,
            listener,
            interrupt,
            sensor_paths,
            probes,
        };
        let runtime = Runtime(RuntimeInner::start(setup)?);
        #[cfg(feature = "nats")]
        joined.into_iter().try_for_each(|joined| joined.follow(&runtime.0.shared))?;
        self.after_start.into_iter().try_for_each(|action| action(&runtime))?;
        // Last, since it may arm a watchdog, which a failure would then leave to fire.
        if let Some(heartbeat) = Heartbeat::start(&runtime.0.shared, on_beat, systemd)? {
            runtime.0.keep(heartbeat);
        }
        Ok(runtime)
    }

    /// Offers the devices to other hosts' runtimes, as the agent with this name. Of the policy it
    /// takes `[nats]` and `[workers]`; clients bring their own.
    #[cfg(feature = "nats")]
    pub fn agent(mut self, name: &str, caps: crate::remote::Caps) -> Result<crate::remote::Agent> {
        tercet_policies::check_agent_name(name).map_err(Error::invalid)?;
        let access = crate::remote::BrokerAccess::new(&self.brokers()?, &self.policy.nats)?;
        let access = access.ok_or_else(|| Error::invalid("an agent needs a broker's address"))?;
        // A closure cannot leave its program.
        let (survey, probes) = self.survey(|backend| backend != "rust")?;
        let (sources, ledger) = (self.sensor_paths(), self.ledger().map(|(ledger, _)| ledger));
        crate::remote::Agent::start(
            name,
            caps,
            access,
            crate::remote::LocalDevices { survey, sources, ledger },
            probes,
            self.connect_systemd(),
        )
    }

    fn connect_systemd(&self) -> Option<Systemd> {
        (self.systemd || self.policy.heartbeat.systemd).then(Systemd::connect)?
    }

    /// The brokers' addresses, once the policy has been found sound.
    fn brokers(&self) -> Result<String> {
        self.policy.validate_for(tercet_backends::known_backend_names())?;
        let brokers = self.nats.clone().or_else(|| text_from_environment("TERCET_NATS"));
        let brokers =
            brokers.unwrap_or_else(|| self.policy.nats.servers.join(",")).trim().to_owned();
        if !brokers.is_empty() && !cfg!(feature = "nats") {
            let message = "NATS brokers are configured, but this build lacks the `nats` feature";
            return Err(Error::of(ErrorKind::Unsupported, Blame::Caller, message));
        }
        Ok(brokers)
    }

    /// The ledger, and whether the user named it.
    fn ledger(&self) -> Option<(Ledger, bool)> {
        let (dir, named) = match &self.state {
            State::Named(dir) => (dir.clone(), true),
            State::Usual => Ledger::named_dir()
                .map(|dir| (dir, true))
                .or_else(|| Some((Ledger::default_dir()?, false)))?,
            State::Nowhere => return None,
        };
        Some((Ledger::at(dir), named))
    }

    fn sensor_paths(&self) -> SensorPaths {
        let SensorPaths { nvml, root } = self.sensor_paths.clone();
        SensorPaths {
            nvml: nvml.or_else(|| from_environment("TERCET_NVML").map(Into::into)),
            root: root.or_else(|| from_environment("TERCET_SYSROOT").map(Into::into)),
        }
    }

    /// Asks the `wanted` backends for their devices. The probes have yet to be reaped.
    fn survey(&mut self, wanted: impl Fn(&str) -> bool) -> Result<(Survey, Vec<Worker>)> {
        let Self { policy, virtual_devices, .. } = &*self;
        tercet_worker::check_worker_program()?;
        if virtual_devices.is_some_and(|count| !(1..=MOST_VIRTUAL_DEVICES).contains(&count)) {
            return Err(Error::invalid(format!(
                "there can be 1 to {MOST_VIRTUAL_DEVICES} virtual devices"
            )));
        }
        let filter = self.devices.clone().or_else(|| text_from_environment("TERCET_DEVICES"));
        let filter = Filter::parse(&filter.unwrap_or_default())?;
        let mut cores = Cores::new(tercet_worker::secure_settings(&policy.workers)?);
        cores.replicas = policy.rules.redundancy.replicas;
        let mut probes = Vec::new();
        let findings = tercet_worker::probe(
            |name| wanted(name) && filter.may_admit(name),
            policy.workers.start,
            |probe| probes.push(probe),
        );
        let mut findings = findings.inspect_err(|_| probes.iter_mut().for_each(Worker::reap))?;
        crate::devices::rocm::add_addresses(&mut findings, &self.sensor_paths().sysroot());
        let (virtual_devices, cache) =
            (*virtual_devices, self.cache.take().unwrap_or_else(Cache::usual));
        Ok((Survey { findings, filter, virtual_devices, cores, cache }, probes))
    }
}

fn from_environment(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn text_from_environment(name: &str) -> Option<String> {
    from_environment(name).map(|value| value.to_string_lossy().into())
}
