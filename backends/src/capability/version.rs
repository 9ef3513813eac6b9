//! Versions, which are compared as numbers and never as text.

use serde::{Deserialize, Serialize};
use std::fmt;

/// `major.minor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version {
    /// Before the point.
    pub major: u32,
    /// After the point. 3.10 is later than 3.9.
    pub minor: u32,
}

impl Version {
    /// `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Reads `major.minor` and nothing else.
    pub fn parse(text: &str) -> Option<Self> {
        let number = |digits: &str| digits.parse().ok().filter(|_| !digits.starts_with('+'));
        let (major, minor) = text.split_once('.')?;
        Some(Self::new(number(major)?, number(minor)?))
    }

    /// Reads `<prefix><major>.<minor>`, and ignores the vendor's text after a space. OpenCL's
    /// prefixes are `OpenCL `, `OpenCL C ` and `SPIR-V_`.
    pub fn after(prefix: &str, text: &str) -> Option<Self> {
        Self::parse(text.strip_prefix(prefix)?.split(' ').next()?)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not a version such as `3.0`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn opencl(text: &str) -> Option<Version> {
        Version::after("OpenCL ", text)
    }

    #[test]
    fn real_and_future_versions_are_read_in_order() {
        let texts = ["OpenCL 1.2", "OpenCL 3.0 CUDA", "OpenCL 3.1 x", "OpenCL 3.10", "OpenCL 10.0"];
        let read = texts.map(|text| opencl(text).unwrap());
        assert_eq!(read.map(|v| (v.major, v.minor)), [(1, 2), (3, 0), (3, 1), (3, 10), (10, 0)]);
        assert!(read.is_sorted_by(|a, b| a < b));
        assert_eq!(Version::after("OpenCL C ", "OpenCL C 1.2 PoCL 3.1"), Some(Version::new(1, 2)));
    }

    #[test]
    fn text_outside_the_grammar_is_no_version() {
        for rest in
            ["", "3", "3.", ".0", "3.0.1", "3.0x", "+3.0", "3.-1", " 3.0", "C 1.2", "4294967296.0"]
        {
            assert_eq!(opencl(&format!("OpenCL {rest}")), None, "{rest}");
        }
        assert_eq!(opencl("Vendor 2.0 OpenCL 1.2"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_vendors_text_changes_nothing(major: u32, minor: u32, vendor in "( [ -~]{0,12})?( 9\\.9)?") {
            let text = format!("OpenCL {major}.{minor}{vendor}");
            prop_assert_eq!(opencl(&text), Some(Version::new(major, minor)));
        }

        #[test]
        fn the_order_is_that_of_the_numbers(a in (0..13_u32, 0..13_u32), b in (0..13_u32, 0..13_u32)) {
            let read = |(major, minor)| opencl(&format!("OpenCL {major}.{minor} x")).unwrap();
            prop_assert_eq!(read(a).cmp(&read(b)), a.cmp(&b));
        }

        #[test]
        fn whatever_is_accepted_is_what_was_written(rest in "[1-9.+ é-]{0,5}") {
            if let Some(version) = opencl(&format!("OpenCL {rest}")) {
                let written = format!("{version} ");
                let whole = rest + " ";
                prop_assert!(whole.starts_with(&written));
            }
        }
    }
}
