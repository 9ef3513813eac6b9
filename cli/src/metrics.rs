//! The `--metrics` option.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use tercet::Runtime;
use tercet_job::{AtomicFile, Error, Result};

/// How often the metrics file is replaced.
const REFRESH: Duration = Duration::from_secs(1);

/// Does `work`, and keeps the file at `path` up to date from before it until after it. Only the
/// first write can fail the command: a result is worth more than its metrics.
pub fn with_metrics<T>(
    path: Option<&Path>,
    runtime: &Runtime,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(path) = path else { return work() };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let write = || {
        let describe = |error| format!("cannot write the metrics to {}: {error}", path.display());
        let file = AtomicFile::create(path).map_err(describe)?;
        file.publish(runtime.metrics_for_file(&name).as_bytes()).map_err(describe)
    };
    write().map_err(Error::invalid)?;
    std::thread::scope(|scope| {
        // Dropping the sender, when `work` returns, has the thread write once more and end.
        let (_sender, finished) = mpsc::channel::<()>();
        let refresh = move || {
            let mut last = false;
            while !last {
                last = finished.recv_timeout(REFRESH) != Err(RecvTimeoutError::Timeout);
                _ = write().map_err(|message| tracing::warn!(event = "metrics_failed", message));
            }
        };
        std::thread::Builder::new().spawn_scoped(scope, refresh).map_err(Error::io)?;
        work()
    })
}
