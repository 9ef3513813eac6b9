//! Ctrl-C and SIGTERM, turned into a `cancelled` error so that a run can still write its receipt.

use crate::problem::Problem;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::signal_name;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;
use tercet::{Blame, ErrorKind, Runtime};

#[derive(Clone, Default)]
pub struct Interrupt(Arc<State>);

#[derive(Default)]
struct State {
    signal: OnceLock<i32>,
    runtimes: Mutex<Vec<Runtime>>,
}

impl Interrupt {
    pub fn listen() -> Result<Self, Problem> {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ]).map_err(Problem::host)?;
        let interrupt = Self::default();
        // The thread must not keep runtimes open: agents would wait for them to vanish.
        let state = Arc::downgrade(&interrupt.0);
        spawn(move || {
            // Caught and dropped, SIGXFSZ leaves the write that passed a file size limit to fail.
            for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
                let Some(state) = state.upgrade() else { continue };
                _ = state.signal.set(signal);
                state.runtimes.lock().iter().for_each(|all| all.iter().for_each(Runtime::shutdown));
            }
        })?;
        Ok(interrupt)
    }

    /// Has a signal cancel this runtime's calls.
    pub fn cancels(&self, runtime: &Runtime) -> Result<(), Problem> {
        self.0.runtimes.lock().into_iter().for_each(|mut all| all.push(runtime.clone()));
        self.check()
    }

    /// Fails once a signal has come.
    pub fn check(&self) -> Result<(), Problem> {
        let Some(&signal) = self.0.signal.get() else { return Ok(()) };
        let message = format!("interrupted by {}", signal_name(signal).unwrap_or("a signal"));
        Err(Problem::new(ErrorKind::Cancelled, Blame::Caller, message))
    }

    /// Does work that cannot be cancelled on a thread, which a signal leaves behind.
    pub fn unless<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (sender, result) = mpsc::channel();
        spawn(move || _ = sender.send(work()))?;
        loop {
            match result.recv_timeout(Duration::from_millis(20)) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => self.check()?,
                Err(lost) => return Err(Problem::internal(lost)),
            }
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Problem> {
    thread::Builder::new().spawn(work).map(drop).map_err(Problem::host)
}
