//! The crate's one error type.

use crate::location::Location;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::io;
use std::path::Path;
use std::sync::Arc;
use tercet::policy::{self, PolicyError};
use tercet::{Blame, ErrorKind, Guarantee, LedgerError};

/// The most mistakes in one file that an error lists.
pub(crate) const MAX_LISTED_MISTAKES: usize = 20;

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, and the place in a file that caused it.
///
/// `{error}` shows the message. `{error:#}` adds the location, the help and the related errors.
/// The cause, such as an [`io::Error`] or a [`tercet::Error`], is the error's `source()`.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    report: ErrorReport,
    location: Option<Location>,
    help: Option<String>,
    related: Vec<Error>,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

/// An error as plain data, as a receipt and the command's JSON hold it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrorReport {
    /// What failed.
    pub kind: ErrorKind,
    /// Who is to blame.
    pub blame: Blame,
    /// What state is left.
    pub guarantee: Guarantee,
    /// What happened, for a person.
    pub message: String,
    /// What the kernel wrote to its status argument.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<u32>,
}

impl Error {
    /// An error that left everything as it was.
    pub fn new(kind: ErrorKind, blame: Blame, message: impl Display) -> Self {
        let (guarantee, message) = (Guarantee::Strong, message.to_string());
        Self::from_report(ErrorReport { kind, blame, guarantee, message, code: None })
    }

    /// The call or one of its files is wrong.
    pub fn invalid(message: impl Display) -> Self {
        Self::like(&tercet::Error::invalid(message.to_string()))
    }

    /// The machine refused something, such as a write to a full disk.
    pub fn host(message: impl Display) -> Self {
        Self::like(&tercet::Error::host(message.to_string()))
    }

    /// Something that should not be possible.
    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, Blame::Runtime, message)
    }

    /// A [`host`](Self::host) error for a system call that failed.
    pub fn io(cause: io::Error) -> Self {
        Self::host(&cause).with_source(cause)
    }

    /// A [`host`](Self::host) error for a write to `path` that failed.
    pub fn cannot_write(path: &Path, cause: io::Error) -> Self {
        Self::host(format!("cannot write {}: {cause}", path.display())).with_source(cause)
    }

    /// For a name that was checked when the job was loaded, and yet refers to nothing.
    pub(crate) fn lost(name: &str) -> Self {
        Self::internal(format!("the job lost `{name}`"))
    }

    /// For a check that found this process's own memory changed.
    pub(crate) fn damaged(what: &str) -> Self {
        tercet::Error::from(tercet_core::Error::damaged(what)).into()
    }

    fn like(error: &tercet::Error) -> Self {
        let (kind, blame, guarantee) = (error.kind(), error.blame(), error.guarantee());
        let (message, code) = (error.message().into(), error.code());
        Self::from_report(ErrorReport { kind, blame, guarantee, message, code })
    }

    fn from_report(report: ErrorReport) -> Self {
        let related = Vec::new();
        Self(Box::new(Details { report, location: None, help: None, related, source: None }))
    }

    /// Points at the cause. A location that is set already is the more exact one, and stays.
    pub fn at(mut self, location: Location) -> Self {
        self.0.location.get_or_insert(location);
        self
    }

    /// Adds what to do about the error.
    pub fn with_help(mut self, help: impl Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Keeps the error that caused this one.
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Box::new(source));
        self
    }

    /// Adds an error that was found along with this one.
    pub fn and(mut self, related: Self) -> Self {
        self.0.related.push(related);
        self
    }

    /// What failed.
    pub fn kind(&self) -> ErrorKind {
        self.0.report.kind
    }

    /// Who is to blame.
    pub fn blame(&self) -> Blame {
        self.0.report.blame
    }

    /// What state is left.
    pub fn guarantee(&self) -> Guarantee {
        self.0.report.guarantee
    }

    /// The place in a file that caused the error.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// What to do about the error.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The errors that were found along with this one.
    pub fn related(&self) -> &[Self] {
        &self.0.related
    }

    /// The error as plain data. Its message is `{self:#}`.
    pub fn report(&self) -> ErrorReport {
        ErrorReport { message: format!("{self:#}"), ..self.0.report }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { report: ErrorReport { message, .. }, location, help, related, .. } = &*self.0;
        if !f.alternate() {
            return f.write_str(message);
        }
        match location {
            Some(location) => f.write_str(&location.annotate(message))?,
            None => f.write_str(message)?,
        }
        if let Some(help) = help {
            write!(f, "\nhelp: {help}")?;
        }
        related.iter().try_for_each(|error| write!(f, "\n{error:#}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl From<tercet::Error> for Error {
    fn from(error: tercet::Error) -> Self {
        Self::like(&error).with_source(error)
    }
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        tercet::Error::from(error).into()
    }
}

/// Each mistake in the policy becomes an error with its own location.
impl From<PolicyError> for Error {
    fn from(error: PolicyError) -> Self {
        let (file, text) = (error.file.as_deref().unwrap_or("policy"), Arc::from(&*error.text));
        let convert = |policy::Problem { key, message, fix, place }: &policy::Problem| {
            let what = if key.is_empty() { message.clone() } else { format!("{key}: {message}") };
            let mistake = match place {
                Some(place) => Self::invalid(what).at(Location {
                    file: file.into(),
                    text: Arc::clone(&text),
                    span: place.span.clone(),
                }),
                None => Self::invalid(format!("{file}: {what}")),
            };
            mistake.with_help(fix)
        };
        let listed = error.problems.iter().take(MAX_LISTED_MISTAKES).map(convert);
        let unlisted = error.problems.len().saturating_sub(MAX_LISTED_MISTAKES);
        let rest =
            (unlisted > 0).then(|| Self::invalid(format!("{file} has {unlisted} more problems")));
        let all = listed.chain(rest).reduce(Self::and);
        all.unwrap_or_else(|| Self::invalid(format!("{file} was refused"))).with_source(error)
    }
}

/// Where a warning goes if the caller does not ask for it.
pub(crate) fn log_warning(message: &str) {
    tracing::warn!(event = "warning", message);
}
