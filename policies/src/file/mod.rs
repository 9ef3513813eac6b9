//! Policy files.
//!
//! - `keys`: the table of every key. To add one, add its field and a line there, its check in
//!   `validate/tables.rs`, and its row in `docs/reference/policy.md`. `describe` says what that does to digests.
//! - `value`: how each type of value is written.
//! - `reader`: from TOML to a `Policy`, with every problem and its line.
//! - `defaults`: adapts the values that were left out to those that were written.
//! - `describe`: a policy as JSON, its digest, and the schema.
//! - `syntax_advice`: hints for text that is not TOML.

mod defaults;
mod describe;
mod keys;
mod reader;
mod syntax_advice;
mod value;

pub use syntax_advice::syntax_advice;

use crate::{Policy, PolicyError, Problem};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A policy that was accepted, with the warnings about its text.
#[derive(Clone, Debug)]
pub struct PolicyFile {
    /// The policy in force.
    pub policy: Policy,
    /// The text that the warnings' places point into.
    pub text: String,
    /// What is allowed, but may not do what its author expects.
    pub warnings: Vec<Problem>,
}

impl PolicyFile {
    /// Reads a policy's text. Given `backends`, it refuses the name of any other.
    pub fn parse(text: &str, backends: Option<&[&str]>) -> Result<Self, PolicyError> {
        let text = text.trim_start_matches('\u{feff}');
        let reader::Parsed { policy, errors, warnings } = reader::parse(text, backends);
        let text = crate::without_secrets(text);
        match errors.is_empty() {
            true => Ok(Self { policy, text, warnings }),
            false => Err(PolicyError { file: None, text, problems: errors }),
        }
    }

    /// Reads a policy file, as [`parse`](Self::parse) reads text.
    pub fn load(path: impl AsRef<Path>, backends: Option<&[&str]>) -> Result<Self, PolicyError> {
        let path = path.as_ref();
        read_text(path)
            .map_err(|problem| PolicyError { problems: [problem].into(), ..Default::default() })
            .and_then(|text| Self::parse(&text, backends))
            .map_err(|error| PolicyError { file: Some(path.display().to_string()), ..error })
    }
}

fn read_text(path: &Path) -> Result<String, Problem> {
    let unreadable =
        |error: io::Error| Problem::new(&[], error, "name a policy file that can be read");
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map_err(unreadable)?;
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Problem::new(&[], "the file is too large", "a policy holds at most 1 MiB"));
    }
    String::from_utf8(bytes).map_err(|_| Problem::new(&[], "not UTF-8 text", "save it as UTF-8"))
}

impl Policy {
    /// Reads a policy from TOML. Empty text gives the default policy.
    pub fn from_toml(text: &str) -> Result<Self, PolicyError> {
        PolicyFile::parse(text, None).map(|file| file.policy)
    }

    /// Reads a policy file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        PolicyFile::load(path, None).map(|file| file.policy)
    }
}
