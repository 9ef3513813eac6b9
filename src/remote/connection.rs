//! The thread that serves a connection to the brokers, and the handle that stops it.

use super::broker::{Broker, ProblemSink};
use super::broker_access::BrokerAccess;
use crate::error::{Error, Result};
use crossbeam::channel::{Receiver, bounded};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::task::LocalSet;
use tokio::time::timeout;

/// How long the last packets may take to go out.
const FLUSH_LIMIT: Duration = Duration::from_millis(250);
/// How long a drop waits for the thread.
const CLOSING_LIMIT: Duration = Duration::from_secs(4);

/// Dropping it stops the thread, and waits for a bounded time.
#[derive(Debug)]
pub(super) struct Connection {
    stop: Option<oneshot::Sender<()>>,
    ended: Receiver<()>,
    refusal: Arc<OnceLock<Error>>,
}

impl Connection {
    /// Connects, listens on `subjects`, and has `run` serve the connection.
    pub fn open(
        access: BrokerAccess,
        subjects: Vec<String>,
        report_problem: ProblemSink,
        run: impl AsyncFnOnce(&mut Broker) + Send + 'static,
    ) -> Result<Self> {
        let ((stop, stopped), (alive, ended)) = (oneshot::channel(), bounded(0));
        let (connected, outcome) = bounded(1);
        let cannot = |cause| Error::from_host("the connection to the brokers cannot start", cause);
        let serve = move || {
            // At its finest level, the client library logs the password that it sends.
            let _muted = tracing::dispatcher::set_default(&tracing::Dispatch::none());
            let runtime = match runtime() {
                Ok(runtime) => runtime,
                Err(cause) => return drop(connected.send(Err(cannot(cause)))),
            };
            LocalSet::new().block_on(&runtime, async {
                match Broker::connect(&access, subjects, report_problem, stopped).await {
                    Ok(mut broker) => {
                        let _ = connected.send(Ok(broker.shared_refusal()));
                        run(&mut broker).await;
                        let _ = timeout(FLUSH_LIMIT, broker.flush()).await;
                    }
                    Err(error) => drop(connected.send(Err(error))),
                }
            });
            // A name lookup may be stuck on one of its threads.
            runtime.shutdown_background();
            drop(alive);
        };
        let thread = std::thread::Builder::new().name("tercet-nats".into());
        thread.spawn(serve).map_err(cannot)?;
        let refusal = outcome.recv().map_err(|cause| cannot(io::Error::other(cause)))??;
        Ok(Self { stop: Some(stop), ended, refusal })
    }

    /// The error, if the connection ended because a broker turned out to admit anyone.
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.get()
    }

    pub fn is_open(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| !stop.is_closed())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stop.take();
        let _ = self.ended.recv_timeout(CLOSING_LIMIT);
    }
}

/// Tokio panics if it has no thread for a name lookup and can start none, so one is started now and
/// kept.
fn runtime() -> io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_keep_alive(Duration::from_secs(1 << 30)).build()?;
    // A trial thread finds a thread limit without a panic. Linux counts it for a moment after it
    // ends.
    let _ = std::thread::Builder::new().spawn(|| ())?.join();
    std::thread::sleep(Duration::from_millis(1));
    let started = catch_unwind(AssertUnwindSafe(|| drop(runtime.spawn_blocking(|| ()))));
    started.map(|()| runtime).map_err(|_| rustix::io::Errno::AGAIN.into())
}
