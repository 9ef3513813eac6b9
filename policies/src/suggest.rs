//! "Did you mean ...?" for a misspelt name.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

/// Advice for a name that is not among `known`: the likely one, or else all of them.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match near_miss(name, &known) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("use one of: {}", known.join(", ")),
    }
}

/// The one of `known` that `name` may be a misspelling of.
#[cfg(feature = "toml")]
pub fn near_miss<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let plain = |name: &str| name.chars().take(64).collect::<String>().to_lowercase();
    let name = plain(name);
    let scored = known.iter().filter_map(|&near| {
        let other = plain(near);
        let score = strsim::jaro_winkler(&name, &other);
        // Jaro-Winkler scores a single typo in a short name too low.
        let is_one_slip = name.len() > 2 && strsim::osa_distance(&name, &other) == 1;
        (score > 0.8 || is_one_slip).then_some((score, near))
    });
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, near)| near)
}

/// The one of `known` that differs from `name` only in case. Measuring likeness needs `std`.
#[cfg(not(feature = "toml"))]
pub fn near_miss<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    known.iter().copied().find(|near| near.eq_ignore_ascii_case(name))
}
