//! A span of a text file, for an error to point at.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A span of a job, policy, claim or source file, with the text to quote it from.
#[derive(Clone)]
#[non_exhaustive]
pub struct Location {
    /// The file's path, as it was given.
    pub file: String,
    /// All of the file's text.
    pub text: Arc<str>,
    /// The bytes of `text` that are meant.
    pub span: Range<usize>,
}

impl Location {
    /// The line and the column at which the span starts, both from 1.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = self.text.get(..self.span.start).unwrap_or(&self.text);
        let column = before.chars().rev().take_while(|&c| c != '\n').count();
        (before.matches('\n').count() + 1, column + 1)
    }

    /// `message`, after `file:line:column` and above the line that it is about.
    pub(crate) fn annotate(&self, message: &str) -> String {
        let (line, _) = self.line_and_column();
        let quoted = self.text.lines().nth(line - 1).unwrap_or_default().trim();
        format!("{self:?}: {message}\n| {quoted:.200}")
    }
}

/// Shows `file:line:column`, and leaves the text out.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.line_and_column();
        write!(f, "{}:{line}:{column}", self.file)
    }
}
