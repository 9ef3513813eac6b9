//! The report: one HTML file, which loads nothing and runs no script.

use super::plots::{self, Histogram};
use super::{Document, text};
use crate::problem::Problem;
use askama::Template;
use std::fmt::Display;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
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

/// A file beside the report's place, so that an earlier report stays until the new one is whole.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

fn cannot_write(path: &Path, why: impl Display) -> String {
    format!("cannot write {}: {why}", path.display())
}

impl Draft {
    pub fn begin(path: &Path) -> Result<Self, Problem> {
        if path.exists() && !path.is_file() {
            return Err(Problem::invalid(cannot_write(path, "it is not a plain file")));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder.unwrap_or(Path::new(".")))
            .map_err(|why| Problem::invalid(cannot_write(path, why.kind())))?;
        Ok(Self { file, path: path.into() })
    }

    pub(super) fn publish(mut self, document: &Document) -> Result<(), Problem> {
        let page = Page { document, summary: &document.summary };
        let html = page.render().map_err(Problem::internal)?;
        let written = self.file.write_all(html.as_bytes());
        let placed = written.and_then(|()| Ok(self.file.persist(&self.path)?));
        placed.map(drop).map_err(|why| Problem::host(cannot_write(&self.path, why)))
    }
}
