//! Why a row has no figure.

pub type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Something that a row needs is not on this machine. Any other error is a failure.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Absent(pub String);
