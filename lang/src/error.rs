//! Why a kernel is refused, and where.

use std::fmt;
use std::sync::Arc;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A line of the user's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// The source's origin, or the file that a `#line` named.
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: usize,
}

impl Position {
    /// Refuses the source with a message about this line.
    pub(crate) fn refuse<T>(&self, problem: impl fmt::Display) -> Result<T> {
        Err(Error::Invalid { position: self.clone(), problem: problem.to_string() })
    }

    /// Refuses valid source, because a target lacks what this line uses.
    pub(crate) fn lacks<T>(&self, feature: &'static str) -> Result<T> {
        Err(Error::Unsupported { feature, position: self.clone() })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Why a kernel was not translated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The source is not in the portable language. Every target gives the same message.
    #[error("{position}: error: {problem}")]
    Invalid {
        /// Where the problem shows.
        position: Position,
        /// What is wrong, in words for the kernel's author.
        problem: String,
    },
    /// The source has no kernel of the entry's name.
    #[error("{origin}: error: there is no __kernel named `{entry}`; it has {}", listed(kernels))]
    NoSuchKernel {
        /// The source's origin.
        origin: String,
        /// The name that was asked for.
        entry: String,
        /// The kernels that the source has.
        kernels: Vec<String>,
    },
    /// The kernel is valid, but uses a feature that this target lacks.
    #[error("{position}: error: this target lacks {feature}")]
    Unsupported {
        /// What the target lacks.
        feature: &'static str,
        /// The first use.
        position: Position,
    },
}

fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { format!("`{}`", names.join("`, `")) }
}

/// The message for a construct of C or OpenCL C that the portable language leaves out.
pub(crate) fn outside_subset(what: &str) -> String {
    format!("{what} is not in the portable subset; a kernel given as `opencl` or `cuda` may use it")
}
