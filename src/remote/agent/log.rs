//! The events that an agent logs.

use crate::remote::protocol::{ClientId, CloseReason};
use tracing::dispatcher::{Dispatch, get_default, with_default};

/// The logger of the thread that started the agent. The connection's thread has logging turned off,
/// since the NATS library would log passwords.
#[derive(Clone)]
pub(super) struct Log(Dispatch);

impl Log {
    pub fn of_this_thread() -> Self {
        Self(get_default(Clone::clone))
    }

    pub fn client_joined(&self, client: &ClientId) {
        let (event, client) = ("client_joined", client.name());
        with_default(&self.0, || tracing::info!(event, client, "{client} joined"));
    }

    pub fn client_gone(&self, client: &ClientId, reason: CloseReason) {
        let (event, client, what) = ("client_gone", client.name(), reason.said_of_client());
        with_default(&self.0, || match reason {
            CloseReason::Left | CloseReason::AgentStops => {
                tracing::info!(event, client, ?reason, "{client} {what}");
            }
            CloseReason::TimedOut | CloseReason::ProtocolError => {
                tracing::warn!(event, client, ?reason, "{client} {what}");
            }
        });
    }

    pub fn network_problem(&self, message: &str) {
        with_default(&self.0, || tracing::warn!(event = "network", message));
    }

    /// The agent has stopped serving for good.
    pub fn agent_failed(&self, cause: &std::io::Error) {
        let (event, kind) = ("agent_failed", cause.kind());
        with_default(&self.0, || tracing::error!(event, ?kind, "{cause}"));
    }
}
