//! The report: one HTML file, which loads nothing and runs no script.

use super::plots::{self, Histogram};
use super::text;
use crate::{AtomicFile, Error, Result};
use askama::Template;
use std::path::Path;
use tercet::Digest;
use tercet::campaign::Summary;

/// What a report says besides the [`Summary`].
#[derive(Clone, Copy, Debug)]
pub struct Heading<'a> {
    /// The job's file, or another name for the workload.
    pub name: &'a str,
    /// The digest of the job's file, if there is one.
    pub job: Option<Digest>,
    /// The policy's file, if there is one.
    pub policy: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "campaign.html")]
struct Page<'a> {
    heading: Heading<'a>,
    summary: &'a Summary,
}

impl Page<'_> {
    fn is_bad(&self) -> bool {
        let Summary { protected, claim, .. } = self.summary;
        protected.counts.silent > 0 || claim.iter().any(|ruling| !ruling.met)
    }
}

/// A page for a browser. An earlier report stays until the new one is whole.
pub struct Report<'a> {
    file: AtomicFile,
    path: &'a Path,
}

impl<'a> Report<'a> {
    /// Call this before the trials, so that a path that cannot be written is refused at once.
    pub fn open(path: &'a Path) -> Result<Self> {
        let file = AtomicFile::create(path).map_err(|error| {
            Error::invalid(format!("cannot write {}: {error}", path.display())).with_source(error)
        })?;
        Ok(Self { file, path })
    }

    /// Writes the page.
    pub fn publish(self, heading: Heading<'_>, summary: &Summary) -> Result<()> {
        let html = Page { heading, summary }.render().map_err(Error::internal)?;
        self.file.publish(html.as_bytes()).map_err(|error| Error::cannot_write(self.path, error))
    }
}
