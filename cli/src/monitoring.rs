//! The command's logs and its metrics file.

use crate::problem::Problem;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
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
        replace(path, &runtime.metrics()).map_err(cannot)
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

/// By a rename, so that a collector never reads half a file.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let path = std::path::absolute(path)?;
    let mut builder = tempfile::Builder::new();
    builder.permissions(Permissions::from_mode(0o666));
    let mut next = builder.tempfile_in(path.parent().unwrap_or(&path))?;
    next.write_all(text.as_bytes())?;
    next.persist(&path).map(drop).map_err(Into::into)
}
