//! The error of a call.

use super::failure::Failure;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use tercet_policies::{Blame, ErrorKind, Guarantee};

/// Why a call failed, who is to blame, and what state it left.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What failed.
    pub kind: ErrorKind,
    /// Who is to blame.
    pub blame: Blame,
    /// What state is left.
    pub guarantee: Guarantee,
    /// What happened, for a person.
    pub message: String,
    /// The code that the kernel reported.
    pub code: Option<u32>,
    /// The step of the sequence that was refused, and the argument if one is at fault.
    pub place: Option<(usize, Option<usize>)>,
    /// The operand that a kernel misused, until the message names it.
    pub operand: Option<u32>,
    /// The names of the buffers that were lost, under the `basic` guarantee.
    pub lost: Vec<Arc<str>>,
}

impl Error {
    /// An error that changed nothing.
    pub fn new(kind: ErrorKind, blame: Blame, message: impl Into<String>) -> Self {
        Self {
            kind,
            blame,
            guarantee: Guarantee::Strong,
            message: message.into(),
            code: None,
            place: None,
            operand: None,
            lost: Vec::new(),
        }
    }

    /// One of Tercet's own checks failed.
    pub fn internal(message: impl Into<String>) -> Self {
        Self {
            guarantee: Guarantee::None,
            ..Self::new(ErrorKind::Internal, Blame::Runtime, message)
        }
    }

    /// Something that Tercet keeps in the caller's process has changed, as by a flipped bit.
    pub fn damaged(what: &str) -> Self {
        Self::internal(alloc::format!("Tercet's memory in this process is damaged: {what}"))
    }

    /// The caller withdrew the call.
    pub fn cancelled(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Cancelled, Blame::Caller, message)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { code: failure.code, ..Self::new(failure.kind, failure.blame, failure.message) }
    }
}
