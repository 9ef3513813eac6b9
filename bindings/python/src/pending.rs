//! A launch in flight, which any number of threads and tasks may wait for.

use crate::bell::Bell;
use crate::error::waiting;
use crate::receipt::Receipt;
use crate::signals::{SIGNAL_POLL, is_interrupted};
use pyo3::prelude::*;
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use tercet::{Error, Result};

pub enum State {
    Submitted(tercet::Pending),
    /// Unlike `submit`, this future does not block while the queue is full.
    Awaited(Pin<Box<dyn Future<Output = Result<tercet::Receipt>> + Send>>),
    Over(Result<tercet::Receipt>),
}

/// Those who wait. The runtime wakes it on any thread, so it never needs the GIL or the state.
#[derive(Default)]
struct Waiters {
    /// How often it has been woken, and the wakers of the tasks.
    woken: Mutex<(u64, Vec<Waker>)>,
    threads: Condvar,
}

impl Wake for Waiters {
    fn wake(self: Arc<Self>) {
        let (times, tasks) = &mut *lock(&self.woken);
        *times += 1;
        tasks.drain(..).for_each(Waker::wake);
        self.threads.notify_all();
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pyclass(frozen, module = "tercet._native")]
pub struct Pending {
    state: Mutex<State>,
    waiters: Arc<Waiters>,
    process: u32,
}

impl Pending {
    pub fn new(state: State) -> Self {
        Self { state: Mutex::new(state), waiters: Arc::default(), process: std::process::id() }
    }

    /// As [`waiting`], but refuses a forked child, in which the locks may be held for ever.
    fn here<T: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        let forked = "the launch belongs to the process that this one was forked from";
        let is_here = self.process == std::process::id();
        waiting(py, || if is_here { call() } else { Err(Error::invalid(forked)) })
    }

    /// The result, if there is one. If not, the waiters are woken when there is.
    fn poll(&self) -> Option<Result<tercet::Receipt>> {
        let (mut state, waker) = (lock(&self.state), Waker::from(Arc::clone(&self.waiters)));
        let context = &mut Context::from_waker(&waker);
        let polled = match &mut *state {
            State::Submitted(pending) => Pin::new(pending).poll(context),
            State::Awaited(future) => future.as_mut().poll(context),
            State::Over(result) => return Some(result.clone()),
        };
        let Poll::Ready(result) = polled else { return None };
        *state = State::Over(result.clone());
        Some(result)
    }

    fn stop(&self) -> Error {
        let (mut state, error) =
            (lock(&self.state), Error::invalid("the wait for the launch was cancelled"));
        match &*state {
            State::Submitted(pending) => pending.cancel(),
            // Dropping the future cancels it, and its one task asks no more.
            State::Awaited(_) => *state = State::Over(Err(error.clone())),
            State::Over(_) => {}
        }
        error
    }
}

#[pymethods]
impl Pending {
    fn wait(&self, py: Python<'_>) -> PyResult<Receipt> {
        let Waiters { woken, threads } = &*self.waiters;
        self.here(py, || {
            loop {
                let seen = lock(woken).0;
                if let Some(result) = self.poll() {
                    return result.map(Receipt);
                }
                drop(threads.wait_timeout_while(lock(woken), SIGNAL_POLL, |it| it.0 == seen));
                if is_interrupted() {
                    // The signal's exception is raised in place of this error.
                    return Err(self.stop());
                }
            }
        })
    }

    fn done(&self, py: Python<'_>) -> PyResult<bool> {
        // The first look also takes in the ballots that have arrived.
        self.here(py, || Ok(self.poll().or_else(|| self.poll()).is_some()))
    }

    /// Whether it is done. If not, `bell` is rung with `number` when it may be.
    fn done_or_ring(&self, py: Python<'_>, bell: &Bell, number: u64) -> PyResult<bool> {
        self.here(py, || {
            if self.poll().is_none() {
                lock(&self.waiters.woken).1.push(bell.waker(number));
            }
            // The result may have come before the bell was listed.
            Ok(self.poll().is_some())
        })
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<()> {
        self.here(py, || {
            self.stop();
            Ok(())
        })
    }
}
