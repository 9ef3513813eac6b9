//! A job, claim or receipt file, kept so that errors can point into it.

use crate::error::{Error, Result};
use crate::location::Location;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tercet::Digest;
use tercet::policy::{backslash_advice, syntax_advice};

const MAX_BYTES: u64 = 16 << 20;
const MARK: &str = "\u{feff}";

/// A text file, without its byte-order mark.
#[derive(Clone)]
pub struct TextFile {
    pub path: PathBuf,
    pub text: Arc<str>,
    /// The digest of the file as it is on disk.
    pub digest: Digest,
    /// How many byte-order marks it had.
    marks: usize,
}

/// By its digest, which [`TextFile::is_intact`] ties to the text.
impl std::hash::Hash for TextFile {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        (&self.path, self.digest).hash(hasher);
    }
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_at_most(path, MAX_BYTES)
    }

    pub fn read_at_most(path: &Path, limit: u64) -> Result<Self> {
        let refuse =
            |why: &dyn Display| Error::invalid(format!("cannot read {}: {why}", path.display()));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(&error).with_source(error))?;
        if bytes.len() as u64 > limit {
            return Err(refuse(&format_args!("it is larger than {} MiB", limit >> 20)));
        }
        let text = str::from_utf8(&bytes)
            .map_err(|error| refuse(&error).with_help("save it as UTF-8").with_source(error))?;
        let text: Arc<str> = text.trim_start_matches(MARK).into();
        let marks = (bytes.len() - text.len()) / MARK.len();
        Ok(Self { path: path.into(), text, digest: Digest::of(&bytes), marks })
    }

    /// Whether the text still has the file's digest.
    pub fn is_intact(&self) -> bool {
        Digest::of((MARK.repeat(self.marks) + &self.text).as_bytes()) == self.digest
    }

    /// Reads the text as TOML.
    pub fn toml<T: DeserializeOwned>(&self) -> Result<T> {
        let span = |error: &toml::de::Error| error.span().unwrap_or_default();
        let refuse = |error| self.invalid(span(&error), error.message()).with_source(error);
        let document = toml::Deserializer::parse(&self.text).map_err(|error| {
            let advice = syntax_advice(&self.text, span(&error).start);
            advice.into_iter().fold(refuse(error), Error::with_help)
        })?;
        T::deserialize(document).map_err(refuse)
    }

    /// Resolves a path that this file gives, which is relative to the file's folder.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(&self.path).join(path)
    }

    /// Points an error about the file at `path` to the bytes `span`, which name that file.
    pub fn at_path(&self, error: Error, span: Range<usize>, path: &Path) -> Error {
        let written = path.strip_prefix(self.resolve("")).unwrap_or(path);
        let advice = written.to_str().and_then(backslash_advice).filter(|_| !path.exists());
        advice.into_iter().fold(error.at(self.location(span)), Error::with_help)
    }

    /// The bytes `span` of the text.
    pub fn location(&self, span: Range<usize>) -> Location {
        Location { file: self.path.display().to_string(), text: Arc::clone(&self.text), span }
    }

    /// An `invalid_input` error at the bytes `span`.
    pub fn invalid(&self, span: Range<usize>, message: impl Display) -> Error {
        Error::invalid(message).at(self.location(span))
    }
}
