//! The report: one HTML file, which loads nothing and runs no script.

use super::document::Document;
use super::plots::{self, Histogram};
use super::text;
use askama::Template;
use std::path::Path;
use tercet::campaign::{Outcome, Summary};
use tercet_job::{AtomicFile, Error, Result};

#[derive(Template)]
#[template(path = "campaign.html")]
struct Page<'a> {
    document: &'a Document,
    summary: &'a Summary,
}

impl Page<'_> {
    fn is_bad(&self) -> bool {
        let Summary { protected, claim, .. } = self.summary;
        protected.counts.silent > 0 || claim.iter().any(|ruling| !ruling.met)
    }
}

/// Where the report goes. An earlier report stays until the new one is whole.
pub struct Destination<'a> {
    file: AtomicFile,
    path: &'a Path,
}

impl<'a> Destination<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let file = AtomicFile::create(path).map_err(|error| {
            Error::invalid(format!("cannot write {}: {error}", path.display())).with_source(error)
        })?;
        Ok(Self { file, path })
    }

    pub fn publish(self, document: &Document) -> Result<()> {
        let page = Page { document, summary: &document.summary };
        let html = page.render().map_err(Error::internal)?;
        self.file.publish(html.as_bytes()).map_err(|error| Error::cannot_write(self.path, error))
    }
}
