//! The error of every public call.

use crate::devices::Rank;
use crate::ledger::LedgerError;
use crate::receipt::Receipt;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use tercet_backends::HostLimit;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind, Guarantee, PolicyError};
use tercet_worker::without_worker_output;

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, who is to blame, and what state it left.
///
/// Its message is complete. Where a file, the operating system or a library was the cause,
/// [`source`](std::error::Error::source) gives that error too, for a program to inspect.
#[derive(Clone, Debug)]
pub struct Error {
    detail: Box<tercet_core::Error>,
    receipt: Option<Receipt>,
    ranking: Option<Box<[Rank]>>,
    /// The cause is only ever read, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.detail.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}

impl Error {
    pub(crate) fn new(mut detail: Box<tercet_core::Error>, receipt: Option<Receipt>) -> Self {
        use ErrorKind::{InvalidInput, NoDevice, Resources, Unsupported, WorkerLost};
        // A limit can strike in any system call, so it is told from other causes here, once.
        if matches!(detail.kind, InvalidInput | NoDevice | Resources | Unsupported | WorkerLost)
            && let Some(limit) = HostLimit::in_message(&without_worker_output(&detail.message))
        {
            let Failure { kind, blame, message, .. } = limit.failure(&detail.message);
            (detail.kind, detail.blame, detail.message) = (kind, blame, message);
        }
        Self { detail, receipt, ranking: None, source: None }
    }

    /// Keeps the error that caused this one as its [`source`](std::error::Error::source).
    pub fn with_source(self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(cause.into()))), ..self }
    }

    /// A [`host`](Self::host) error that says what `failed`, and quotes and keeps the cause.
    pub(crate) fn from_host(failed: &str, cause: std::io::Error) -> Self {
        Self::host(format!("{failed}: {cause}")).with_source(cause)
    }

    pub(crate) fn with_ranking(self, ranking: Vec<Rank>) -> Self {
        Self { ranking: Some(ranking.into()), ..self }
    }

    pub(crate) fn of(kind: ErrorKind, blame: Blame, message: impl Into<String>) -> Self {
        tercet_core::Error::new(kind, blame, message).into()
    }

    /// An `invalid_input` error, for code that checks arguments on the runtime's behalf. If it
    /// quotes an `io::Error` that a limit of the host caused, it is a [`host`](Self::host) error.
    pub fn invalid(message: impl Into<String>) -> Self {
        Failure::invalid(message).into()
    }

    /// A `resources` error that blames the host. It names the limit behind a quoted `io::Error`.
    pub fn host(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Resources, Blame::Host, message)
    }

    /// An `internal` error, for code that catches a panic on the runtime's behalf.
    pub fn internal(message: &str) -> Self {
        tercet_core::Error::internal(message).into()
    }

    /// What failed.
    pub fn kind(&self) -> ErrorKind {
        self.detail.kind
    }

    /// Who is to blame, as far as experiments show.
    pub fn blame(&self) -> Blame {
        self.detail.blame
    }

    /// What state is left.
    pub fn guarantee(&self) -> Guarantee {
        self.detail.guarantee
    }

    /// What happened, for a person.
    pub fn message(&self) -> &str {
        &self.detail.message
    }

    /// The code that the kernel wrote to its status argument.
    pub fn code(&self) -> Option<u32> {
        self.detail.code
    }

    /// Which launch of a sequence was refused, from 0.
    pub fn step(&self) -> Option<usize> {
        Some(self.detail.place?.0)
    }

    /// The launch and the position of the argument that was refused, both from 0.
    pub fn argument(&self) -> Option<(usize, usize)> {
        let (step, argument) = self.detail.place?;
        Some((step, argument?))
    }

    /// The names of the buffers that were lost. Empty unless the guarantee is `basic`.
    pub fn lost_buffers(&self) -> impl Iterator<Item = &str> {
        self.detail.lost.iter().map(|name| &**name)
    }

    /// How each device stood with a kernel that could not be loaded.
    pub fn ranking(&self) -> Option<&[Rank]> {
        self.ranking.as_deref()
    }

    /// The record of the launch, if it got as far as being placed.
    pub fn receipt(&self) -> Option<&Receipt> {
        self.receipt.as_ref()
    }
}

impl From<tercet_core::Error> for Error {
    fn from(detail: tercet_core::Error) -> Self {
        Self::new(Box::new(detail), None)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        tercet_core::Error::from(failure).into()
    }
}

impl From<PolicyError> for Error {
    fn from(error: PolicyError) -> Self {
        Self::invalid(error.to_string()).with_source(error)
    }
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        let kind = match error {
            LedgerError::Damaged { .. } | LedgerError::Newer { .. } => ErrorKind::InvalidInput,
            _ => ErrorKind::Resources,
        };
        Self::of(kind, Blame::Host, error.to_string()).with_source(error)
    }
}
