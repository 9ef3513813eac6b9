//! What the ledger holds, and how that is written down.

use super::LedgerError;
use crate::Digest;
use crate::policy::{MAX_DURATION, Quarantine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::Path;

pub(super) const VERSION: u64 = 1;
pub(super) const MAX_ENTRIES: usize = 1024;
const MAX_STRIKES: usize = 1024;

/// A device or lane that is out of service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// The device's or lane's id.
    pub id: String,
    /// Why it was taken out.
    pub reason: String,
    /// When it was taken out.
    pub since: Timestamp,
}

/// One fault that was blamed on a device or lane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Strike {
    /// The device's or lane's id.
    pub id: String,
    /// When it happened.
    pub at: Timestamp,
}

/// Everything in a ledger, in the order in which it was recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contents {
    /// What is out of service.
    pub quarantined: Vec<Entry>,
    /// Recent strikes. Which of them still count is for each reader's policy to say.
    pub strikes: Vec<Strike>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document<C> {
    version: u64,
    blake3: Digest,
    contents: C,
}

impl Contents {
    /// The entry for `id`, if it is quarantined.
    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.quarantined.iter().find(|entry| entry.id == id)
    }

    /// Adds a strike, and drops those that no policy could count.
    pub(super) fn add_strike(&mut self, new: Strike) {
        let strikes = &mut self.strikes;
        strikes.retain(|old| new.at.duration_since(old.at).unsigned_abs() <= MAX_DURATION);
        let own: Vec<_> = (0..).zip(&*strikes).filter(|(_, old)| old.id == new.id).collect();
        if let Some(&(oldest, _)) = own.first().filter(|_| own.len() >= Quarantine::MAX_STRIKES) {
            strikes.remove(oldest);
        }
        strikes.push(new);
        strikes.drain(..strikes.len().saturating_sub(MAX_STRIKES));
    }

    fn checksum(&self) -> serde_json::Result<Digest> {
        serde_json::to_vec(self).map(|compact| Digest::of(&compact))
    }

    pub(super) fn encode(&self) -> serde_json::Result<String> {
        let document = Document { version: VERSION, blake3: self.checksum()?, contents: self };
        serde_json::to_string_pretty(&document).map(|text| text + "\n")
    }

    pub(super) fn decode(bytes: &[u8], path: &Path) -> Result<Self, LedgerError> {
        #[derive(Deserialize)]
        struct Version {
            version: u64,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |error: serde_json::Error| LedgerError::damaged(path, error);
        let Version { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > VERSION {
            return Err(LedgerError::Newer { path: path.into(), version });
        }
        let document: Document<Self> = serde_json::from_slice(bytes).map_err(damaged)?;
        if version != VERSION || document.contents.checksum().map_err(damaged)? != document.blake3 {
            return Err(LedgerError::damaged(path, "its checksum or version is wrong"));
        }
        Ok(document.contents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strike(id: impl ToString, second: i64) -> Strike {
        Strike { id: id.to_string(), at: Timestamp::from_second(second).unwrap() }
    }

    #[test]
    fn one_noisy_lane_does_not_push_out_the_strikes_of_others() {
        let mut contents = Contents::default();
        contents.add_strike(strike("quiet", 0));
        (1..=2000).for_each(|second| contents.add_strike(strike("noisy", second)));
        assert_eq!(contents.strikes.len(), 1 + Quarantine::MAX_STRIKES);
        assert_eq!(contents.strikes[..2], [strike("quiet", 0), strike("noisy", 1969)]);
    }

    #[test]
    fn strikes_are_bounded_in_number_and_age() {
        let mut contents = Contents::default();
        (0..2000).for_each(|id| contents.add_strike(strike(id, id)));
        assert_eq!(contents.strikes.len(), MAX_STRIKES);
        let next_year = strike("cpu", 2000 + MAX_DURATION.as_secs() as i64);
        contents.add_strike(next_year.clone());
        assert_eq!(contents.strikes, [next_year]);
    }
}
