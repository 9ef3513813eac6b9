//! Knows which guarded headers the compiler is sure to have read, so that they need no second
//! copy. In a large project those copies would multiply beyond any limit.
//!
//! No condition is evaluated. A header counts as read until the branch that includes it ends.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use tercet_lang::lex::words_and_marks;

/// An `#ifndef` around a whole file, whose macro the file defines at once.
pub(super) struct Guard {
    name: String,
    /// The numbers of the lines that open and close it.
    pub lines: [usize; 2],
}

impl Guard {
    /// `lines` has the number and any directive of each line that is not blank.
    pub fn of<'a>(mut lines: impl Iterator<Item = (usize, &'a str)>) -> Option<Self> {
        let (first, condition) = lines.next()?;
        let (["ifndef", name]
        | ["if", "!", "defined", name]
        | ["if", "!", "defined", "(", name, ")"]) = *words_and_marks(condition)
        else {
            return None;
        };
        words_and_marks(lines.next()?.1).starts_with(&["define", name]).then_some(())?;
        let mut depth = 0_usize;
        let (last, directive) = lines.find(|(_, directive)| {
            let ends =
                depth == 0 && (directive.starts_with("el") || directive.starts_with("endif"));
            depth += usize::from(directive.starts_with("if"));
            depth = depth.saturating_sub(directive.starts_with("endif").into());
            ends
        })?;
        (directive.starts_with("endif") && lines.next().is_none())
            .then(|| Self { name: name.into(), lines: [first, last] })
    }
}

struct Header {
    file: PathBuf,
    /// Its guard's macro, or `None` for `#pragma once`.
    guard: Option<String>,
    /// How many branches were open where it was included.
    depth: usize,
}

#[derive(Default)]
pub(super) struct Included {
    headers: Vec<Header>,
    depth: usize,
    /// The file that defines each macro, or `None` if several do, or the kernel's `defines`.
    definers: HashMap<String, Option<PathBuf>>,
}

impl Included {
    pub fn new(defines: &[(String, String)]) -> Self {
        let definers = defines.iter().map(|(name, _)| (name.clone(), None)).collect();
        Self { definers, ..Self::default() }
    }

    pub fn has(&self, file: &Path) -> bool {
        self.headers.iter().any(|header| header.file == file)
    }

    /// Notes that `file` is being included. Gives its guard back if what that encloses is sure to
    /// be read, now or earlier. That is not so if another file may have defined the macro.
    pub fn add(&mut self, file: &Path, once: bool, guard: Option<Guard>) -> Option<Guard> {
        if (once || guard.is_some()) && !self.has(file) {
            let name = guard.as_ref().filter(|_| !once).map(|guard| guard.name.clone());
            self.headers.push(Header { file: file.into(), guard: name, depth: self.depth });
        }
        guard.filter(|it| self.definers.get(&it.name).is_none_or(|by| by.as_deref() == Some(file)))
    }

    /// Takes in one directive of `file`.
    pub fn follow(&mut self, directive: &str, file: &Path) {
        match *words_and_marks(directive) {
            ["if" | "ifdef" | "ifndef", ..] => self.depth += 1,
            [word, ..] if word == "endif" || word.starts_with("el") => {
                self.headers.retain(|header| header.depth < self.depth);
                self.depth = self.depth.saturating_sub((word == "endif").into());
            }
            ["define", name, ..] => {
                let definer = self.definers.entry(name.into()).or_insert_with(|| Some(file.into()));
                definer.take_if(|other| other != file);
            }
            ["undef", name, ..] => self.headers.retain(|it| it.guard.as_deref() != Some(name)),
            _ => {}
        }
    }
}
