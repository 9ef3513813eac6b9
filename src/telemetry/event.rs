//! What a listener is told, and how each event is logged.

use jiff::Timestamp;
use serde::Serialize;
use std::fmt;
use tercet_core::{Notice, Topology, Unit};
use tercet_policies::{Action, Advice, Blame, Cause, ErrorKind, Finding, Sanction};
use tracing::Level;

/// What filters of a log know events by.
pub(super) const TARGET: &str = "tercet::event";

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
    /// This lane could not open another queue, so fewer calls overlap, and urgent ones may wait.
    QueueRefused { lane: String, message: String },
    /// This kernel was loaded on a CPU, while a GPU is present that cannot run it.
    CpuFallback { kernel: String, message: String },
    /// A strike was given.
    Strike { id: String },
    /// A strike was withdrawn, because the kernel proved to be at fault.
    StrikeTakenBack { id: String },
    /// A lane or device was quarantined, or sent back from probation.
    Quarantined { id: String, reason: String },
    /// A lane or device is out of service, so votes have fewer lanes to choose from. This follows
    /// each quarantine, and comes at the start for each that the ledger holds.
    Degraded { id: String, since: Timestamp, reason: String, next: String },
    /// A lane or device now runs beside the others without voting.
    Probation { id: String },
    /// A lane or device is back in service.
    Released { id: String },
    /// Too many quarantines came at once, and launches are stopped.
    CommonCause,
    /// The buffer with this name cannot be rebuilt.
    BufferLost { name: String },
    /// A launch failed whose `Pending` was dropped.
    UnclaimedError { kind: ErrorKind, message: String },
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
    /// The journal cannot be written. Launches go on, and it is tried again every second.
    JournalFailed { message: String },
    /// An agent joined, or came back, after the runtime had opened.
    AgentJoined { name: String },
    /// Something is wrong with a broker or an agent. Each message is given once.
    Network { message: String },
    /// The listener fell behind, and missed this many events.
    Missed { count: u64 },
}

impl Event {
    /// Its `event` field in JSON.
    pub fn name(&self) -> String {
        serde_json::json!(self).get("event").and_then(|name| name.as_str()).unwrap_or("").into()
    }

    /// `ERROR` if something is lost or stopped, `INFO` for a step back to normal, and else `WARN`.
    pub fn level(&self) -> Level {
        match self {
            Self::BufferLost { .. }
            | Self::UnclaimedError { .. }
            | Self::CommonCause
            | Self::Latched { .. }
            | Self::LedgerFailed { .. }
            | Self::HeartbeatFailed { .. }
            | Self::JournalFailed { .. } => Level::ERROR,
            Self::Advised { advice: Advice::Use, .. }
            | Self::WorkerReplaced { .. }
            | Self::StrikeTakenBack { .. }
            | Self::Probation { .. }
            | Self::Released { .. }
            | Self::AgentJoined { .. } => Level::INFO,
            _ => Level::WARN,
        }
    }

    /// Logs the fields that it has in JSON, with a list of lanes as one string.
    pub(super) fn log(&self) {
        let event = self.name();
        // `tracing` needs each level as a constant.
        macro_rules! log {
            ($($fields:tt)*) => {
                match self.level() {
                    Level::ERROR => tracing::error!(target: TARGET, event, $($fields)*),
                    Level::WARN => tracing::warn!(target: TARGET, event, $($fields)*),
                    _ => tracing::info!(target: TARGET, event, $($fields)*),
                }
            };
        }
        match self {
            Self::BufferLost { name } | Self::AgentJoined { name } => log!(name),
            Self::UnclaimedError { kind, message } => log!(%kind, message),
            Self::CommonCause => log!(),
            Self::Latched { reason } => log!(reason),
            Self::LedgerFailed { message }
            | Self::HeartbeatFailed { message }
            | Self::JournalFailed { message }
            | Self::Network { message } => log!(message),
            Self::Recovering { launch, kind, action } => log!(launch, %kind, %action),
            Self::Finding { lane, blame, cause, sanction } => log!(lane, %blame, %cause, %sanction),
            Self::WorkerLost { lanes, kind, message } => {
                log!(lanes = lanes.join(","), %kind, message)
            }
            Self::BuildFailed { lane, message } | Self::QueueRefused { lane, message } => {
                log!(lane, message)
            }
            Self::CpuFallback { kernel, message } => log!(kernel, message),
            Self::Degraded { id, since, reason, next } => log!(id, %since, reason, next),
            Self::Quarantined { id, reason } | Self::Stale { id, reason } => log!(id, reason),
            Self::Advised { id, advice, reason } => log!(id, %advice, reason),
            Self::Xid { id, xid } => log!(id, xid),
            Self::Missed { count } => log!(count),
            Self::WorkerReplaced { lanes } => log!(lanes = lanes.join(",")),
            Self::Strike { id }
            | Self::StrikeTakenBack { id }
            | Self::Probation { id }
            | Self::Released { id } => log!(id),
        }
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
            Notice::QueueRefused(lane, message) => {
                Self::QueueRefused { lane: id(Unit::Lane(lane)), message }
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

/// One line for a person. What a worker printed cannot pass for another line of the log.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Recovering { launch, kind, action } => {
                format!("an attempt of launch {launch} failed with {kind}; next step: {action}")
            }
            Self::Finding { lane, blame, cause, sanction } => {
                format!("{lane} went wrong (cause: {cause}, blame: {blame}, sanction: {sanction})")
            }
            Self::WorkerLost { lanes, message, .. } => {
                format!("the worker of {} was lost: {message}", lanes.join(", "))
            }
            Self::WorkerReplaced { lanes } => {
                format!("the worker of {} was replaced with a fresh one", lanes.join(", "))
            }
            Self::BuildFailed { lane, message } => {
                format!("{lane} cannot build a kernel: {message}")
            }
            Self::QueueRefused { lane, message } => {
                format!("{lane} cannot open another queue: {message}")
            }
            Self::Strike { id } => format!("{id} got a strike"),
            Self::StrikeTakenBack { id } => {
                format!("a strike of {id} was taken back, since the kernel was at fault")
            }
            Self::Quarantined { id, reason } => format!("{id} was quarantined: {reason}"),
            Self::Degraded { id, since, reason, next } => {
                format!("degraded: {id} is out of service since {since:.0} ({reason}); {next}")
            }
            Self::Probation { id } => format!("{id} is on probation: it runs, but does not vote"),
            Self::Released { id } => format!("{id} is back in service"),
            Self::CommonCause => {
                "launches are stopped: so many quarantines at once suggest a common cause".into()
            }
            Self::BufferLost { name } => format!("the buffer `{name}` is lost; write it again"),
            Self::UnclaimedError { kind, message } => {
                format!("a launch that nobody waited for failed with {kind}: {message}")
            }
            Self::Latched { reason } => format!("the runtime has stopped for good: {reason}"),
            Self::Advised { id, advice, reason } => {
                let reason = reason.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
                format!("the advice for {id} is now `{advice}`{reason}")
            }
            Self::Xid { id, xid } => format!("the driver of {id} reported Xid {xid}"),
            Self::Stale { id, reason } => format!("the readings of {id} have stopped: {reason}"),
            Self::AgentJoined { name } => format!("the agent {name} has joined"),
            Self::Missed { count } => format!("the log fell behind, and missed {count} events"),
            Self::CpuFallback { message, .. }
            | Self::LedgerFailed { message }
            | Self::HeartbeatFailed { message }
            | Self::JournalFailed { message }
            | Self::Network { message } => message.clone(),
        };
        f.write_str(&text.replace(char::is_control, " "))
    }
}
