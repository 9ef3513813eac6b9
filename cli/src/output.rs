//! The one way out of the program: what is printed, and the exit status.

use crate::problem::{ErrorReport, Problem};
use comfy_table::{Table, presets};
use serde::Serialize;
use std::io::{self, Write};
use std::process::ExitCode;

/// What a command has to say, for a program and for a person.
#[derive(Default)]
pub struct Output {
    json: String,
    text: String,
    problem: Option<Problem>,
}

impl Output {
    /// A success. `document` is printed with `--json`, and `text` without.
    pub fn new(document: &impl Serialize, text: impl Into<String>) -> Self {
        match serde_json::to_string_pretty(document) {
            Ok(json) => Self { json, text: text.into(), problem: None },
            Err(error) => Problem::internal(error).into(),
        }
    }

    /// Makes it a failure, if there is a problem. The document should hold it as `error`.
    pub fn failing(self, problem: Option<Problem>) -> Self {
        Self { problem: self.problem.or(problem), ..self }
    }

    /// Prints it, and gives the exit status.
    pub fn print(self, json: bool) -> ExitCode {
        let body = if json { &self.json } else { self.text.trim_end() };
        let printed = if body.is_empty() { Ok(()) } else { writeln!(io::stdout(), "{body}") };
        // A reader that left has all it wants; a full disk has lost the answer.
        let lost = printed.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        let lost = lost.map(|error| Problem::host(format!("cannot print the result: {error}")));
        let Some(problem) = self.problem.or(lost) else { return ExitCode::SUCCESS };
        let status = problem.exit_status();
        if tracing::enabled!(tracing::Level::ERROR) {
            let ErrorReport { kind, blame, message, .. } = problem.report();
            tracing::error!(event = "error", kind = kind.name(), blame = blame.name(), message);
        } else {
            // With standard error gone too, the status is all that is left to tell.
            let _ = writeln!(io::stderr(), "{}", problem.render().trim_end());
        }
        status
    }
}

impl From<Problem> for Output {
    fn from(problem: Problem) -> Self {
        let document = serde_json::json!({ "ok": false, "error": problem.report() });
        Self { json: format!("{document:#}"), text: String::new(), problem: Some(problem) }
    }
}

/// Says on standard error, or in the log if there is one, what does not stop the command.
pub fn warn(message: &str) {
    if tracing::enabled!(tracing::Level::WARN) {
        tracing::warn!(event = "warning", message);
    } else {
        let _ = writeln!(io::stderr(), "warning: {message}");
    }
}

/// Aligned columns under a heading, with a newline at the end.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(heading).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}
