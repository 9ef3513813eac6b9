//! What a listener is told, and the thread that tells it.

use crossbeam::channel::{Sender, bounded};
use serde::Serialize;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tercet_core::{Notice, Topology, Unit};
use tercet_policies::{Action, Advice, Blame, Cause, ErrorKind, Finding, Sanction};

/// Events that may wait for a slow listener.
const BACKLOG: usize = 4096;
/// How long shutting down waits for those events to be told.
const FLUSH_LIMIT: Duration = Duration::from_millis(250);

/// Something that happened besides a plain result. An `id` names a lane or a device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Event {
    /// An attempt of the launch with this number failed, and the policy chose an action.
    Recovering { launch: u64, kind: ErrorKind, action: Action },
    /// Experiments explained a lane's fault.
    Finding { lane: String, blame: Blame, cause: Cause, sanction: Sanction },
    /// The worker that held these lanes died or was killed.
    WorkerLost { lanes: Vec<String>, kind: ErrorKind, message: String },
    /// The worker that held these lanes was replaced, to try one of them in a fresh worker.
    WorkerReplaced { lanes: Vec<String> },
    /// This lane cannot build a kernel that another host has built, and is left out of its votes.
    BuildFailed { lane: String, message: String },
    /// A strike was given.
    Strike { id: String },
    /// A strike was withdrawn, because the kernel proved to be at fault.
    StrikeTakenBack { id: String },
    /// It was quarantined, or sent back from probation.
    Quarantined { id: String, reason: String },
    /// It now runs beside the others without voting.
    Probation { id: String },
    /// It is back in service.
    Released { id: String },
    /// Too many quarantines came at once, and launches are stopped.
    CommonCause,
    /// The buffer with this name cannot be rebuilt.
    BufferLost { name: String },
    /// An internal check failed, and the runtime refuses all work.
    Latched { reason: String },
    /// The ledger cannot be read or written. What it lacks stays in force, and is tried again.
    LedgerFailed { message: String },
    /// A device's sensors call for something new.
    Advised { id: String, advice: Advice, reason: Option<String> },
    /// A device's driver reported this Xid.
    Xid { id: String, xid: u32 },
    /// A device's readings have stopped coming.
    Stale { id: String, reason: String },
    /// Beats cannot be written to the policy's path.
    HeartbeatFailed { message: String },
    /// An agent joined, or came back, after the runtime had opened.
    AgentJoined { name: String },
    /// Something is wrong with a broker or an agent. Each message is given once.
    Network { message: String },
    /// The listener fell behind, and missed this many events.
    Missed { count: u64 },
}

impl Event {
    /// Its `event` field in JSON.
    pub(crate) fn name(&self) -> String {
        serde_json::json!(self).get("event").and_then(|name| name.as_str()).unwrap_or("").into()
    }

    /// With the fields that it has in JSON, but a list of lanes as one string.
    fn log(&self) {
        let json = serde_json::json!(self);
        let text = |field| json.get(field).and_then(|value| value.as_str());
        let number = |field| json.get(field).and_then(|value| value.as_u64());
        let lanes = match self {
            Self::WorkerLost { lanes, .. } | Self::WorkerReplaced { lanes } => {
                Some(lanes.join(","))
            }
            _ => None,
        };
        macro_rules! log {
            ($($text:ident)*; $($number:ident)*) => {
                tracing::warn!($($text = text(stringify!($text)),)* $($number = number(stringify!($number)),)* lanes)
            };
        }
        log!(event id lane name kind action blame cause sanction advice reason message; launch xid count);
    }

    pub(crate) fn new(notice: Notice, topology: &Topology) -> Self {
        let id = |unit| topology.name(unit).to_owned();
        let lanes_of = |worker| {
            let held = topology.lanes.iter().filter(|lane| lane.worker == worker);
            held.map(|lane| id(Unit::Lane(lane.id))).collect()
        };
        match notice {
            Notice::Recovering { launch, kind, action } => {
                Self::Recovering { launch, kind, action }
            }
            Notice::Found(lane, Finding { blame, cause, sanction }) => {
                Self::Finding { lane: id(Unit::Lane(lane)), blame, cause, sanction }
            }
            Notice::WorkerLost(worker, failure) => Self::WorkerLost {
                lanes: lanes_of(worker),
                kind: failure.kind,
                message: failure.message,
            },
            Notice::WorkerReplaced(worker) => Self::WorkerReplaced { lanes: lanes_of(worker) },
            Notice::BuildFailed(lane, message) => {
                Self::BuildFailed { lane: id(Unit::Lane(lane)), message }
            }
            Notice::Strike(unit) => Self::Strike { id: id(unit) },
            Notice::StrikeTakenBack(unit) => Self::StrikeTakenBack { id: id(unit) },
            Notice::Quarantined(unit, reason) => Self::Quarantined { id: id(unit), reason },
            Notice::Probation(unit) => Self::Probation { id: id(unit) },
            Notice::Released(unit) => Self::Released { id: id(unit) },
            Notice::CommonCause => Self::CommonCause,
            Notice::BufferLost(name) => Self::BufferLost { name: name.to_string() },
            Notice::Latched(reason) => Self::Latched { reason },
        }
    }
}

pub(crate) type Listener = Box<dyn FnMut(&Event) + Send>;

/// Logs events and passes them to the listener, on a thread of their own: a listener that blocks
/// or panics holds up nothing else.
#[derive(Clone, Debug)]
pub(crate) struct Herald {
    events: Sender<Event>,
    missed: Arc<AtomicU64>,
    /// Events that are queued, or being told.
    untold: Arc<AtomicU64>,
}

impl Herald {
    pub fn start(mut listener: Option<Listener>) -> io::Result<Self> {
        let (events, inbox) = bounded(BACKLOG);
        let herald = Self { events, missed: Arc::default(), untold: Arc::default() };
        let (missed, untold) = (Arc::clone(&herald.missed), Arc::clone(&herald.untold));
        std::thread::Builder::new().name("tercet-events".into()).spawn(move || {
            for event in inbox {
                let count = missed.swap(0, Ordering::Relaxed);
                for event in
                    [event].into_iter().chain((count > 0).then_some(Event::Missed { count }))
                {
                    event.log();
                    let call = std::panic::AssertUnwindSafe(|| {
                        listener.iter_mut().for_each(|l| l(&event))
                    });
                    let _ = std::panic::catch_unwind(call);
                }
                untold.fetch_sub(1, Ordering::Release);
            }
        })?;
        Ok(herald)
    }

    /// One that tells nobody.
    pub fn mute() -> Self {
        Self { events: bounded(0).0, missed: Arc::default(), untold: Arc::default() }
    }

    pub fn announce(&self, event: Event) {
        self.untold.fetch_add(1, Ordering::Relaxed);
        if self.events.try_send(event).is_err() {
            self.untold.fetch_sub(1, Ordering::Relaxed);
            self.missed.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Lets the last events reach the log before the program ends.
    pub fn flush(&self) {
        let began = Instant::now();
        while self.untold.load(Ordering::Acquire) > 0 && began.elapsed() < FLUSH_LIMIT {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
