//! The `--log` option.

use std::io;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    /// One JSON object a line
    Json,
    /// One line an event, for a person
    Text,
}

impl LogFormat {
    /// Sends `tracing`'s events to standard error from now on.
    pub fn start(self) {
        let logger = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
        // Another crate of the build may have turned colours on.
        let logger = logger.with_ansi(false);
        // Either fails only if there is a logger already.
        _ = match self {
            Self::Json => logger.json().flatten_event(true).try_init(),
            Self::Text => logger.try_init(),
        };
    }
}
