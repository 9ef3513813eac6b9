//! The command's logs and its metrics file.

use crate::draft::Draft;
use crate::problem::Problem;
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use tercet::Runtime;

/// How often the metrics file is replaced.
const REFRESH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    /// One JSON object a line
    Json,
    /// One line an event, for a person
    Text,
}

impl LogFormat {
    pub fn start(self) {
        let logger = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
        // Either fails only if there is a logger already.
        _ = match self {
            Self::Json => logger.json().flatten_event(true).try_init(),
            Self::Text => logger.try_init(),
        };
    }
}

/// Does `work`, and keeps the file at `path` up to date from before it until after it. Only the
/// first write can fail the command: a result is not given up for want of its metrics.
pub fn with_metrics<T>(
    path: Option<&Path>,
    runtime: &Runtime,
    work: impl FnOnce() -> Result<T, Problem>,
) -> Result<T, Problem> {
    let Some(path) = path else { return work() };
    let write = || {
        let cannot = |error| format!("cannot write the metrics to {}: {error}", path.display());
        let draft = Draft::over_file(path).map_err(cannot)?;
        draft.publish(runtime.metrics().as_bytes()).map_err(cannot)
    };
    write().map_err(Problem::invalid)?;
    std::thread::scope(|scope| {
        let (_working, over) = mpsc::channel::<()>();
        let refresh = move || {
            let mut last = false;
            while !last {
                last = over.recv_timeout(REFRESH) != Err(RecvTimeoutError::Timeout);
                _ = write().map_err(|message| tracing::warn!(event = "metrics_failed", message));
            }
        };
        std::thread::Builder::new().spawn_scoped(scope, refresh).map_err(Problem::host)?;
        work()
    })
}
