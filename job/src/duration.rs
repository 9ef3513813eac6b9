//! A length of time, as a user types it.

use std::time::Duration;
use tercet::policy::ambiguous_comma;

/// Reads a time above 0, such as `250ms` or `2s`. The error is the reason, for a person.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    ambiguous_comma(text).map_or(Ok(()), Err)?;
    let time = text.parse::<jiff::SignedDuration>().ok().filter(|time| time.is_positive());
    time.map(|time| time.unsigned_abs())
        .ok_or_else(|| format!("`{text}` is not a time above 0, such as `250ms` or `2s`"))
}
