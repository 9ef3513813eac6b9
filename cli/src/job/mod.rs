//! A job file, checked as far as it can be without a compiler.

mod buffers;
mod kernels;
mod launches;
mod number;
mod syntax;

pub use buffers::{Buffer, Start};
pub use kernels::Kernel;
pub use launches::{Argument, Launch};
pub use syntax::{Access, Vote};

use crate::array::Layout;
use crate::out_folder::SavedName;
use crate::problem::Problem;
use crate::text_file::TextFile;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use syntax::{Document, Name};

/// What `tercet run` runs. Every name in it refers to something.
pub struct Job {
    pub file: TextFile,
    pub kernels: BTreeMap<String, Kernel>,
    pub buffers: BTreeMap<String, Buffer>,
    pub launches: Vec<Launch>,
    pub repeat: u64,
    pub vote: Vote,
}

impl Job {
    /// Reads the job file, and the headers of its arrays.
    pub fn load(path: &Path) -> Result<Self, Problem> {
        let (file, document) = parse(path)?;
        if document.launch.is_empty() {
            return Err(file.invalid(0..0, "the job has no `[[launch]]`"));
        }
        let repeat = match &document.run.repeat {
            Some(repeat) if *repeat.get_ref() == 0 => {
                return Err(file.invalid(repeat.span(), "`repeat` must be at least 1"));
            }
            given => given.as_ref().map_or(1, |repeat| *repeat.get_ref()),
        };
        let kernels = kernels::check(&file, &document.kernels)?;
        let launches = launches::check(&file, &document, repeat)?;
        let buffers = buffers::check(&file, &document.buffers, &launches)?;
        Ok(Self { file, kernels, buffers, launches, repeat, vote: document.run.vote })
    }

    /// Reads only the kernels, which can be built where the arrays are not.
    pub fn load_kernels(path: &Path) -> Result<(TextFile, BTreeMap<String, Kernel>), Problem> {
        let (file, document) = parse(path)?;
        kernels::check(&file, &document.kernels).map(|kernels| (file, kernels))
    }

    /// The buffers to save: each one's name, its layout and its file.
    pub fn saved(&self) -> impl Iterator<Item = (&str, &Layout, &SavedName)> {
        let buffers = self.buffers.iter();
        buffers.filter_map(|(name, buffer)| Some((&**name, &buffer.layout, buffer.save.as_ref()?)))
    }

    /// The positions of the launches that are the last to write a saved buffer.
    pub fn last_writers(&self) -> BTreeSet<usize> {
        let mut last = BTreeMap::new();
        for (at, launch) in self.launches.iter().enumerate() {
            last.extend(launch.buffers().filter(|arg| arg.0 != Access::In).map(|arg| (arg.1, at)));
        }
        self.saved().filter_map(|(name, ..)| last.get(name).copied()).collect()
    }
}

fn parse(path: &Path) -> Result<(TextFile, Document), Problem> {
    let file = TextFile::read(path)?;
    file.toml().map(|document| (file, document))
}

/// Says that the table `[table]` has no `name`.
fn undefined<T>(table: &str, name: &str, known: &BTreeMap<Name, T>) -> String {
    let names: Vec<_> = known.keys().take(20).map(|name| format!("`{name}`")).collect();
    let names =
        if names.is_empty() { "is empty".into() } else { format!("has {}", names.join(", ")) };
    format!("`{name}` is not in `[{table}]`, which {names}")
}
