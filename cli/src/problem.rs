//! The command's one error type.

use miette::{Diagnostic, LabeledSpan, NamedSource, SourceCode};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::ops::Range;
use std::process::ExitCode;
use tercet::{Blame, ErrorKind, Guarantee};

/// The most places that one problem points at. Each keeps a copy of its file.
pub const MOST_SNIPPETS: usize = 20;

/// Why a command failed, and the place in a file that caused it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.error.message)]
pub struct Problem(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    error: ErrorReport,
    place: Option<Place>,
    help: Option<String>,
    others: Vec<Problem>,
}

/// An error as it stands in JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrorReport {
    pub kind: ErrorKind,
    pub blame: Blame,
    pub guarantee: Guarantee,
    pub message: String,
    /// What the kernel wrote to its status argument.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<u32>,
}

/// A stretch of a text file.
#[derive(Clone, Debug)]
pub struct Place {
    pub source: NamedSource<String>,
    pub span: Range<usize>,
}

impl Problem {
    /// A problem that left everything as it was.
    pub fn new(kind: ErrorKind, blame: Blame, message: impl Display) -> Self {
        let (guarantee, message) = (Guarantee::Strong, message.to_string());
        ErrorReport { kind, blame, guarantee, message, code: None }.into()
    }

    /// The call or one of its files is wrong.
    pub fn invalid(message: impl Display) -> Self {
        tercet::Error::invalid(message.to_string()).into()
    }

    /// The machine refused something, such as a write to a full disk.
    pub fn host(message: impl Display) -> Self {
        tercet::Error::host(message.to_string()).into()
    }

    /// Something that should not be possible.
    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, Blame::Runtime, message)
    }

    /// Points at the cause. A place that is already known is the more exact one, and stays.
    pub fn at(mut self, place: Place) -> Self {
        self.0.place.get_or_insert(place);
        self
    }

    /// Says what to do about it.
    pub fn help(mut self, help: impl Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Adds another problem that was found along with this one.
    pub fn and(mut self, other: Self) -> Self {
        self.0.others.push(other);
        self
    }

    /// 2 if the caller must change the call or a file, else 1.
    pub fn exit_status(&self) -> ExitCode {
        let wrong_call = matches!(self.0.error.kind, ErrorKind::InvalidInput | ErrorKind::Build);
        ExitCode::from(if wrong_call { 2 } else { 1 })
    }

    /// For JSON: the message holds the place, its line of source and the help.
    pub fn report(&self) -> ErrorReport {
        let mut error = self.0.error.clone();
        if let Some(Place { source, span }) = &self.0.place {
            let text = source.inner();
            let before = text.get(..span.start).unwrap_or(text);
            let line = before.matches('\n').count();
            let column = before.chars().rev().take_while(|&c| c != '\n').count();
            let quoted = text.lines().nth(line).unwrap_or_default().trim();
            let (name, message) = (source.name(), error.message);
            error.message =
                format!("{name}:{}:{}: {message}\n| {quoted:.200}", line + 1, column + 1);
        }
        if let Some(help) = &self.0.help {
            error.message += &format!("\nhelp: {help}");
        }
        for other in &self.0.others {
            error.message += &format!("\n{}", other.report().message);
        }
        error
    }

    /// For a terminal, with a snippet of the source.
    pub fn render(self) -> String {
        // Wrapping would break paths and the columns of a compiler's log.
        let handler = miette::MietteHandlerOpts::new().wrap_lines(false).force_graphical(true);
        let handler = handler.build();
        let render = |problem: &Self| {
            fmt::from_fn(|f| miette::ReportHandler::debug(&handler, problem, f)).to_string()
        };
        [&self].into_iter().chain(&self.0.others).map(render).collect::<Vec<_>>().join("\n")
    }
}

impl From<ErrorReport> for Problem {
    fn from(error: ErrorReport) -> Self {
        Self(Box::new(Details { error, place: None, help: None, others: Vec::new() }))
    }
}

impl From<tercet::Error> for Problem {
    fn from(error: tercet::Error) -> Self {
        let (kind, blame, guarantee) = (error.kind(), error.blame(), error.guarantee());
        let (message, code) = (error.message().into(), error.code());
        ErrorReport { kind, blame, guarantee, message, code }.into()
    }
}

impl From<tercet::LedgerError> for Problem {
    fn from(error: tercet::LedgerError) -> Self {
        tercet::Error::from(error).into()
    }
}

impl Diagnostic for Problem {
    fn code(&self) -> Option<Box<dyn Display + '_>> {
        let ErrorReport { kind, blame, guarantee, .. } = &self.0.error;
        Some(Box::new(format!("error: {kind} (blame: {blame}, guarantee: {guarantee})")))
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.0.help.as_ref()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.0.place.as_ref()?.source)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let span = self.0.place.as_ref()?.span.clone();
        Some(Box::new(std::iter::once(LabeledSpan::underline(span))))
    }
}
