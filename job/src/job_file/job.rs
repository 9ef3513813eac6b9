//! A whole job.

use super::buffers::{self, BufferSpec};
use super::kernels::Kernels;
use super::launches::{self, LaunchSpec};
use super::numbers::Numbers;
use super::syntax::{Document, Vote};
use crate::error::{Error, Result, log_warning};
use crate::files::{SavedName, TextFile};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use tercet::voter::checksum;

/// A job file that has been read and checked: every name in it refers to something. Its array
/// files are open, but their data is read only when the job runs.
#[derive(Clone)]
pub struct Job {
    pub(crate) file: TextFile,
    pub(crate) kernels: Kernels,
    pub(crate) buffers: BTreeMap<String, BufferSpec>,
    /// Never empty.
    pub(crate) launches: Vec<LaunchSpec>,
    /// At least 1.
    pub(crate) repeat: u64,
    pub(crate) vote: Vote,
    pub(crate) checksum: u64,
}

impl Job {
    /// The digest of the job's file, as a receipt has it.
    pub fn digest(&self) -> tercet::Digest {
        self.file.digest
    }

    /// Reads the job file, and the headers of its arrays. Warnings are logged through `tracing`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with_warnings(path, log_warning)
    }

    /// As [`load`](Self::load), and gives `on_warning` each warning, such as of a rounded integer.
    pub fn load_with_warnings(path: impl AsRef<Path>, on_warning: impl Fn(&str)) -> Result<Self> {
        let file = TextFile::read(path.as_ref())?;
        let mut job = Self::parse(file.clone(), on_warning)?;
        // Only a second reading shows a bit that flipped during the first.
        job.checksum = Self::parse(file, |_| {})?.checksum;
        job.check().map(|()| job)
    }

    /// Fails if anything in it has changed since it was read. Call this after using it.
    pub(crate) fn check(&self) -> Result<()> {
        let is_intact = std::hint::black_box(self).present_checksum() == self.checksum;
        let damaged = || Error::damaged("the job has changed");
        (is_intact && self.file.is_intact()).then_some(()).ok_or_else(damaged)
    }

    fn present_checksum(&self) -> u64 {
        let Self { file, kernels, buffers, launches, repeat, vote, checksum: _ } = self;
        checksum((file, kernels, buffers, launches, repeat, vote))
    }

    fn parse(file: TextFile, on_warning: impl Fn(&str)) -> Result<Self> {
        let document: Document = file.toml()?;
        let repeat = repeat_of(&file, &document)?;
        let numbers = Numbers::new(&file, &on_warning);
        let kernels = Kernels::check(&file, &document)?;
        let launches = launches::check(&file, &numbers, &document, repeat)?;
        let buffers = buffers::check(&file, &numbers, &document.buffers, &launches)?;
        let vote = document.run.vote;
        let job = Self { file, kernels, buffers, launches, repeat, vote, checksum: 0 };
        Ok(Self { checksum: job.present_checksum(), ..job })
    }

    /// The job's `[kernels]` table.
    pub fn kernels(&self) -> &Kernels {
        &self.kernels
    }

    /// The buffers to save: each one's name and its file.
    pub(crate) fn saved(&self) -> impl Iterator<Item = (&str, &SavedName)> {
        let buffers = self.buffers.iter();
        buffers.filter_map(|(name, buffer)| Some((&**name, buffer.save.as_ref()?)))
    }

    /// The positions of the launches that are the last to write a saved buffer.
    pub(crate) fn last_writers(&self) -> BTreeSet<usize> {
        let mut last = BTreeMap::new();
        for (at, launch) in self.launches.iter().enumerate() {
            last.extend(launch.buffers().filter(|used| used.writes()).map(|used| (used.name, at)));
        }
        self.saved().filter_map(|(name, ..)| last.get(name).copied()).collect()
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("path", &self.file.path).finish_non_exhaustive()
    }
}

fn repeat_of(file: &TextFile, document: &Document) -> Result<u64> {
    if document.launch.is_empty() {
        return Err(file.invalid(0..0, "the job has no `[[launch]]`"));
    }
    match &document.run.repeat {
        Some(repeat) if *repeat.get_ref() == 0 => {
            Err(file.invalid(repeat.span(), "`repeat` must be at least 1"))
        }
        given => Ok(given.as_ref().map_or(1, |repeat| *repeat.get_ref())),
    }
}

/// What a job launches, read without its kernels' and its arrays' files.
pub struct Launches {
    pub specs: Vec<LaunchSpec>,
    pub repeat: u64,
    pub vote: Vote,
}

impl Launches {
    pub fn parse(file: &TextFile) -> Result<Self> {
        let document: Document = file.toml()?;
        let repeat = repeat_of(file, &document)?;
        let specs = launches::check(file, &Numbers::new(file, &|_| {}), &document, repeat)?;
        Ok(Self { specs, repeat, vote: document.run.vote })
    }
}
