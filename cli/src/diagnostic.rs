//! An error as a terminal shows it, with a snippet of the file that it points into.

use miette::{Diagnostic, LabeledSpan, MietteHandlerOpts, NamedSource, ReportHandler, SourceCode};
use std::fmt::{self, Display};
use std::sync::Arc;
use tercet_job::Error;

/// `error`, and then each related error.
pub fn render(error: &Error) -> String {
    // Wrapping would break paths and the columns of a compiler's log.
    let handler = MietteHandlerOpts::new().wrap_lines(false).force_graphical(true).build();
    let render_one = |error: &Error| {
        let source = error.location().map(|at| NamedSource::new(&at.file, Arc::clone(&at.text)));
        let shown = Shown { error, source };
        fmt::from_fn(|f| handler.debug(&shown, f)).to_string()
    };
    [error].into_iter().chain(error.related()).map(render_one).collect::<Vec<_>>().join("\n")
}

/// One error, as miette takes it. It has no `source()`, since the message quotes the cause.
#[derive(Debug)]
struct Shown<'a> {
    error: &'a Error,
    source: Option<NamedSource<Arc<str>>>,
}

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.error)
    }
}

impl std::error::Error for Shown<'_> {}

impl Diagnostic for Shown<'_> {
    fn code(&self) -> Option<Box<dyn Display + '_>> {
        let (kind, blame, guarantee) =
            (self.error.kind(), self.error.blame(), self.error.guarantee());
        Some(Box::new(format!("error: {kind} (blame: {blame}, guarantee: {guarantee})")))
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.error.help()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self.source.as_ref()?)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let span = self.error.location()?.span.clone();
        Some(Box::new(std::iter::once(LabeledSpan::underline(span))))
    }
}
