//! A job, claim or receipt file, kept so that problems can point into it.

use crate::problem::{Place, Problem};
use miette::NamedSource;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use tercet::Digest;
use tercet::policy::syntax_advice;

const MOST_BYTES: u64 = 16 << 20;

/// A text file, without its byte-order mark.
pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
    /// Of the file as it is on disk.
    pub digest: Digest,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        Self::read_at_most(path, MOST_BYTES)
    }

    pub fn read_at_most(path: &Path, limit: u64) -> Result<Self, Problem> {
        let refuse =
            |why: &dyn Display| Problem::invalid(format!("cannot read {}: {why}", path.display()));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(&error))?;
        if bytes.len() as u64 > limit {
            return Err(refuse(&format_args!("it is larger than {} MiB", limit >> 20)));
        }
        let text =
            str::from_utf8(&bytes).map_err(|error| refuse(&error).help("save it as UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}').into();
        Ok(Self { path: path.into(), text, digest: Digest::of(&bytes) })
    }

    /// Reads the text as TOML.
    pub fn toml<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let span = |error: &toml::de::Error| error.span().unwrap_or_default();
        let document = toml::Deserializer::parse(&self.text).map_err(|error| {
            let advice = syntax_advice(&self.text, span(&error).start);
            advice.into_iter().fold(self.invalid(span(&error), error.message()), Problem::help)
        })?;
        T::deserialize(document).map_err(|error| self.invalid(span(&error), error.message()))
    }

    /// Where a path that this file gives leads.
    pub fn beside(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(&self.path).join(path)
    }

    /// The bytes `span` of the text.
    pub fn place(&self, span: Range<usize>) -> Place {
        Place { source: NamedSource::new(self.path.display().to_string(), self.text.clone()), span }
    }

    /// An `invalid_input` problem at the bytes `span`.
    pub fn invalid(&self, span: Range<usize>, message: impl Display) -> Problem {
        Problem::invalid(message).at(self.place(span))
    }
}
