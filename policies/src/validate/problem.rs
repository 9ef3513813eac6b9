//! What is wrong with a policy, where, and what would fix it.

use super::keys::dotted;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

/// Where a problem is in a policy's text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Byte offsets into [`PolicyError::text`].
    pub span: Range<usize>,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
}

/// One thing that is wrong, or doubtful, in a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The dotted key, such as `kernels.blur.redundancy.quorum`. Empty if no key is at fault.
    pub key: String,
    /// What is wrong.
    pub message: String,
    /// What would fix it.
    pub fix: String,
    /// Where it is, if the policy came from text.
    pub place: Option<Place>,
}

impl Problem {
    pub(crate) fn new(path: &[&str], message: impl ToString, fix: impl ToString) -> Self {
        let (message, fix) = (message.to_string(), fix.to_string());
        Self { key: dotted(path), message, fix, place: None }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.key.is_empty() {
            write!(f, "{}: ", self.key)?;
        }
        write!(f, "{}; {}", self.message, self.fix)
    }
}

/// Why a policy was refused: every problem found, one to a line when displayed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PolicyError {
    /// The file's path, if the policy came from one.
    pub file: Option<String>,
    /// The text that the problems' places point into; empty for a policy built in code.
    pub text: String,
    /// Never empty.
    pub problems: Vec<Problem>,
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, problem) in self.problems.iter().enumerate() {
            if at > 0 {
                f.write_str("\n")?;
            }
            f.write_str(self.file.as_deref().unwrap_or("policy"))?;
            if let Some(Place { line, column, .. }) = problem.place {
                write!(f, ":{line}:{column}")?;
            }
            write!(f, ": {problem}")?;
        }
        Ok(())
    }
}

impl core::error::Error for PolicyError {}
