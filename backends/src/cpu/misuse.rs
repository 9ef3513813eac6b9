//! The failure for a call that breaks a lane's contract, after a bug or a bit flip in the worker.

use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// `what` completes "a CPU lane was asked for".
pub(super) fn misuse(what: &str) -> Failure {
    Failure::fatal(ErrorKind::Internal, Blame::Runtime, format!("a CPU lane was asked for {what}"))
}
