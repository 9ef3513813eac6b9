//! A lane or device that is out of service.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::fmt;
use tercet_policies::HealthState;

/// A lane or device that casts no votes, whoever took it out and whenever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outage {
    /// Its id in the ledger, which a release takes.
    pub id: String,
    /// The devices of this runtime that are out because of it, wholly or in part.
    pub devices: Vec<String>,
    /// `Quarantined`, or `Probation` once it runs beside the others.
    pub state: HealthState,
    /// When it was taken out.
    pub since: Timestamp,
    /// Why.
    pub reason: String,
    /// When its probation is due. `None` on probation, and if it waits for an operator.
    pub probation_at: Option<Timestamp>,
    /// What happens next, for a person.
    pub next: String,
}

impl Outage {
    pub(crate) fn next_step(
        id: &str,
        state: HealthState,
        probation_at: Option<Timestamp>,
    ) -> String {
        match (state, probation_at) {
            (HealthState::Probation, _) => {
                "it is on probation, and votes again once enough of its answers have agreed".into()
            }
            (_, Some(time)) => format!("from {time:.0} on, it is tested and put on probation"),
            _ => format!("it stays out until `tercet quarantine release {id}` has tested it"),
        }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, since, reason, next, .. } = self;
        let reason = reason.replace(char::is_control, " ");
        write!(f, "{id} is out of service since {since:.0} ({reason}); {next}")
    }
}
