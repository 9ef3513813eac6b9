//! A failure on one lane.

use alloc::string::String;
use serde::{Deserialize, Serialize};
use tercet_policies::{Blame, ErrorKind};

/// What a backend saw go wrong on one lane. The scheduler decides what follows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// What failed.
    pub kind: ErrorKind,
    /// Whom the driver's own code points at, before any experiment.
    pub blame: Blame,
    /// The worker's state can no longer be trusted, so it must be replaced.
    pub fatal: bool,
    /// What happened, for a person, with the driver's code if there is one.
    pub message: String,
    /// The operand that a kernel misused, where that is known.
    pub operand: Option<u32>,
    /// The error code that a function returned.
    pub code: Option<u32>,
}

impl Failure {
    /// A failure that leaves the worker usable.
    pub fn new(kind: ErrorKind, blame: Blame, message: impl Into<String>) -> Self {
        Self { kind, blame, fatal: false, message: message.into(), operand: None, code: None }
    }

    /// A failure after which the worker must be replaced.
    pub fn fatal(kind: ErrorKind, blame: Blame, message: impl Into<String>) -> Self {
        Self { fatal: true, ..Self::new(kind, blame, message) }
    }

    /// The request was wrong.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, Blame::Caller, message)
    }

    /// The kernel does not compile; `log` is what the compiler said.
    pub fn build(log: impl Into<String>) -> Self {
        Self::new(ErrorKind::Build, Blame::Kernel, log)
    }

    /// The lane cannot do what was asked.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, Blame::Caller, message)
    }

    /// Memory or another resource ran out.
    pub fn resources(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Resources, Blame::Caller, message)
    }

    /// Whether an allocation failed only because the device is full.
    pub fn is_out_of_memory(&self) -> bool {
        self.kind == ErrorKind::Resources && !self.fatal
    }

    /// Whether a limit of the host caused it, which says nothing against a lane or a kernel.
    pub fn is_host_limit(&self) -> bool {
        (self.kind, self.blame) == (ErrorKind::Resources, Blame::Host)
    }
}
