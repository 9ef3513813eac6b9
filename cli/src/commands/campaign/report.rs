//! The report: one HTML file, which loads nothing and runs no script.

use super::plots::{self, Histogram};
use super::{Document, text};
use crate::draft::Draft;
use crate::problem::Problem;
use askama::Template;
use std::io;
use std::path::Path;
use tercet::campaign::{Outcome, Summary};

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

/// Where the report goes. An earlier one stays until the new one is whole.
pub struct Destination<'a> {
    draft: Draft,
    path: &'a Path,
}

fn cannot_write(path: &Path, why: io::Error) -> String {
    format!("cannot write {}: {why}", path.display())
}

impl<'a> Destination<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Problem> {
        let draft =
            Draft::over_file(path).map_err(|why| Problem::invalid(cannot_write(path, why)))?;
        Ok(Self { draft, path })
    }

    pub(super) fn publish(self, document: &Document) -> Result<(), Problem> {
        let page = Page { document, summary: &document.summary };
        let html = page.render().map_err(Problem::internal)?;
        self.draft
            .publish(html.as_bytes())
            .map_err(|why| Problem::host(cannot_write(self.path, why)))
    }
}
