//! Settings for a longer or a different run.

/// A number from the environment.
pub(super) fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("bad {name}")))
}
