//! One architecture's code in an image, and the source that it came from.

use serde::{Deserialize, Serialize};
use tercet_backends::{Code, Language, Prebuilt};
use tercet_voter::Digest;

/// The code for one architecture.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(super) prebuilt: Prebuilt,
    /// `None` if another tool made it.
    pub(super) made_from: Option<Provenance>,
}

impl Part {
    pub fn compiled(prebuilt: Prebuilt, from: &Code) -> Self {
        Self { prebuilt, made_from: Some(Provenance::of(from)) }
    }
}

/// The source behind a part, so that the two cannot drift apart unnoticed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Provenance {
    pub language: Language,
    pub entry: String,
    pub defines: Vec<(String, String)>,
    pub text: Digest,
    pub fast: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub device_floats: bool,
}

impl Provenance {
    pub fn of(code: &Code) -> Self {
        // Those lines hold paths, which change when a folder is moved.
        let lines: Vec<_> = code.text.lines().filter(|line| !line.starts_with("#line ")).collect();
        let Code { language, entry, defines, fast, device_floats, .. } = code.clone();
        Self {
            language,
            entry,
            defines,
            fast,
            device_floats,
            text: Digest::of(lines.join("\n").as_bytes()),
        }
    }
}
