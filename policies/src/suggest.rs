use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

/// Advice for a name that is not among `known`: the likely one, or else all of them.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match closest(name, &known) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("use one of: {}", known.join(", ")),
    }
}

#[cfg(feature = "toml")]
fn closest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.chars().take(64).collect::<String>().to_lowercase();
    let scored = known.iter().map(|near| (strsim::jaro_winkler(&name, near), *near));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, near)| near)
}

/// Measuring likeness needs `std`.
#[cfg(not(feature = "toml"))]
fn closest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    known.iter().copied().find(|near| near.eq_ignore_ascii_case(name))
}
