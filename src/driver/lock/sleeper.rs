//! What a follower sleeps on.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};
use tercet_worker::Spinner;

struct ThreadWaker {
    thread: Thread,
    is_woken: AtomicBool,
}

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Release);
        // This makes no system call unless the thread is parked.
        self.thread.unpark();
    }
}

#[derive(Clone)]
pub(crate) struct Sleeper {
    state: Arc<ThreadWaker>,
    waker: Waker,
}

impl AsRef<Waker> for Sleeper {
    fn as_ref(&self) -> &Waker {
        &self.waker
    }
}

impl Sleeper {
    fn new() -> Self {
        let state =
            Arc::new(ThreadWaker { thread: std::thread::current(), is_woken: false.into() });
        Self { waker: Arc::clone(&state).into(), state }
    }

    pub fn of_this_thread() -> Self {
        thread_local!(static OWN: Sleeper = Sleeper::new());
        OWN.try_with(Self::clone).unwrap_or_else(|_| Self::new())
    }

    /// Waits until it is woken or `limit` has passed, at first without sleeping if it `spins`.
    pub fn wait(&self, limit: Duration, spins: bool) {
        let (is_woken, began) = (&self.state.is_woken, Instant::now());
        let mut spinner = spins.then(|| Spinner::new(true));
        while !(is_woken.load(Relaxed) && is_woken.swap(false, Acquire)) {
            let Some(left) = limit.checked_sub(began.elapsed()) else { return };
            spinner = spinner.filter(Spinner::pause);
            if spinner.is_none() {
                std::thread::park_timeout(left);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_waking_ends_one_wait_whenever_it_comes() {
        const FOR_EVER: Duration = Duration::from_secs(3600);
        let (sleeper, brief) = (Sleeper::of_this_thread(), Duration::from_millis(5));
        for spins in [false, true] {
            sleeper.waker.wake_by_ref();
            sleeper.wait(FOR_EVER, spins);
            let began = Instant::now();
            sleeper.wait(brief, spins);
            assert!(began.elapsed() >= brief);
            let waker = Sleeper::of_this_thread().waker;
            std::thread::spawn(move || {
                std::thread::sleep(brief);
                waker.wake();
            });
            sleeper.wait(FOR_EVER, spins);
        }
    }
}
