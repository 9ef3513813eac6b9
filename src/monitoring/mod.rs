//! Watching the devices, and letting others watch the runtime.

mod heartbeat;
mod metrics;
mod monitor;
mod post;
mod watch;

pub(crate) use heartbeat::{OnBeat, Pulse};
pub(crate) use metrics::Metrics;
pub(crate) use watch::{Sources, Watch};
