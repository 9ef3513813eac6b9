//! A job or policy file, kept so that problems can point into it.

use crate::problem::{Place, Problem};
use miette::NamedSource;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

const MOST_BYTES: u64 = 16 << 20;

/// A text file, without its byte-order mark.
pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let refuse =
            |why: &dyn Display| Problem::invalid(format!("cannot read {}: {why}", path.display()));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(&error))?;
        if bytes.len() as u64 > MOST_BYTES {
            return Err(refuse(&format_args!("it is larger than {} MiB", MOST_BYTES >> 20)));
        }
        let text =
            str::from_utf8(&bytes).map_err(|error| refuse(&error).help("save it as UTF-8"))?;
        Ok(Self { path: path.into(), text: text.trim_start_matches('\u{feff}').into() })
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
