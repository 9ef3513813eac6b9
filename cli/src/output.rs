//! What a command prints, and its exit status.

use crate::diagnostic;
use comfy_table::{Row, Table, presets};
use serde::Serialize;
use std::io::{self, Write};
use std::process::ExitCode;
use tercet::ErrorKind;
use tercet_job::{Error, ErrorReport};

/// What a command has to say, for a program and for a person.
#[derive(Default)]
pub struct Output {
    json: String,
    text: String,
    error: Option<Error>,
}

impl Output {
    /// A success. `document` is printed with `--json`, and `text` without.
    pub fn new(document: &impl Serialize, text: impl Into<String>) -> Self {
        match serde_json::to_string_pretty(document) {
            Ok(json) => Self { json, text: text.into(), error: None },
            Err(error) => Error::internal(error).into(),
        }
    }

    /// Makes this a failure if there is an `error`, which the document should hold too.
    pub fn failing(self, error: Option<Error>) -> Self {
        Self { error: self.error.or(error), ..self }
    }

    /// Prints the document or the text, and any error, and gives the exit status.
    pub fn print(self, json: bool) -> ExitCode {
        let body = if json { &self.json } else { self.text.trim_end() };
        let printed = if body.is_empty() { Ok(()) } else { writeln!(io::stdout(), "{body}") };
        // A closed pipe means that the reader has all it wants. Any other error loses the result.
        let lost = printed.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        let lost = lost.map(|error| Error::host(format!("cannot print the result: {error}")));
        let Some(error) = self.error.or(lost) else { return ExitCode::SUCCESS };
        let status = exit_status(&error);
        if tracing::enabled!(tracing::Level::ERROR) {
            let ErrorReport { kind, blame, message, .. } = error.report();
            tracing::error!(event = "error", kind = kind.name(), blame = blame.name(), message);
        } else {
            // With standard error gone too, the status is all that is left to tell.
            let _ = writeln!(io::stderr(), "{}", diagnostic::render(&error).trim_end());
        }
        status
    }
}

impl From<Error> for Output {
    fn from(error: Error) -> Self {
        let document = serde_json::json!({ "ok": false, "error": error.report() });
        Self { json: format!("{document:#}"), text: String::new(), error: Some(error) }
    }
}

/// 2 if the caller must change the command line or a file, else 1.
fn exit_status(error: &Error) -> ExitCode {
    let is_usage_error = matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Build);
    ExitCode::from(if is_usage_error { 2 } else { 1 })
}

/// Prints a warning on standard error, or logs it if there is a log.
pub fn warn(message: &str) {
    if tracing::enabled!(tracing::Level::WARN) {
        tracing::warn!(event = "warning", message);
    } else {
        let _ = writeln!(io::stderr(), "warning: {message}");
    }
}

/// Aligned columns under a heading, with a newline at the end.
pub fn table(heading: impl Into<Row>, rows: impl IntoIterator<Item = impl Into<Row>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(heading).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}
