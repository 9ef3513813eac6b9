//! The names of the architectures that images are built for.

use crate::Version;

/// The architectures of native libraries, each family's oldest first, with the compiler's option
/// for each. A processor runs those of its family up to its own.
pub(crate) const PROCESSORS: [&[(&str, &str)]; 2] = [
    &[
        ("x86-64", "-march=x86-64"),
        ("x86-64-v2", "-march=x86-64-v2"),
        ("x86-64-v3", "-march=x86-64-v3"),
        ("x86-64-v4", "-march=x86-64-v4"),
    ],
    &[("aarch64", "-march=armv8-a")],
];

/// Whether a processor runs code that is built for `architecture`.
pub(super) fn runs(processor: &str, architecture: &str) -> bool {
    PROCESSORS.iter().any(|family| {
        let from_there_on = family.iter().skip_while(|(name, _)| *name != architecture);
        from_there_on.map(|(name, _)| *name).any(|name| name == processor)
    })
}

/// The compute capability in `sm_90` or `compute_90`, and any letters after it.
pub(crate) fn compute_capability(architecture: &str) -> Option<(Version, &str)> {
    let name = architecture.strip_prefix("sm_").or(architecture.strip_prefix("compute_"))?;
    let digits = name.trim_end_matches(char::is_alphabetic);
    let number: u16 = digits.parse().ok()?;
    Some((Version::new((number / 10).into(), (number % 10).into()), name.get(digits.len()..)?))
}
