//! Threads for slow work that is off the lock. Tokio's pool would panic when none can be started.

use crossbeam::channel::{Receiver, Sender, bounded, select, unbounded};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

const MOST_THREADS: usize = 64;
/// How long each thread but the first waits for more work.
const IDLE_LIMIT: Duration = Duration::from_secs(10);

type Work = Box<dyn FnOnce() + Send>;

/// One thread lasts as long as the pool, and others are added while the host allows it.
pub(super) struct ThreadPool {
    /// Takes work only if a thread is waiting for one.
    direct: Sender<Work>,
    backlog: Sender<Work>,
    /// The far ends of those two. Each thread holds a count.
    inboxes: Arc<[Receiver<Work>; 2]>,
}

impl ThreadPool {
    pub fn start() -> io::Result<Self> {
        let ((direct, first), (backlog, second)) = (bounded(0), unbounded());
        let pool = Self { direct, backlog, inboxes: Arc::new([first, second]) };
        pool.add_thread(Duration::MAX).map(|()| pool)
    }

    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        let Err(refused) = self.direct.try_send(Box::new(work)) else { return };
        let _ = self.backlog.send(refused.into_inner());
        if Arc::strong_count(&self.inboxes) <= MOST_THREADS {
            // Without it, the work waits its turn.
            let _ = self.add_thread(IDLE_LIMIT);
        }
    }

    fn add_thread(&self, idle_limit: Duration) -> io::Result<()> {
        let inboxes = Arc::clone(&self.inboxes);
        let serve = move || {
            let [direct, backlog] = &*inboxes;
            let next = || {
                select! {
                    recv(direct) -> work => work.or_else(|_| backlog.try_recv()).ok(),
                    recv(backlog) -> work => work.ok(),
                    default(idle_limit) => None,
                }
            };
            std::iter::from_fn(next).for_each(|work| drop(catch_unwind(AssertUnwindSafe(work))));
        };
        std::thread::Builder::new().name("tercet-pool".into()).spawn(serve).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stuck_work_holds_up_no_other_and_the_backlog_outlives_the_pool() {
        let (pool, (done, results)) = (ThreadPool::start().unwrap(), unbounded());
        let (release, held) = bounded::<()>(0);
        for number in 0..2 * MOST_THREADS {
            let (done, held) = (done.clone(), held.clone());
            pool.run(move || {
                done.send(number).unwrap();
                held.recv().unwrap_err();
            });
        }
        drop((pool, done));
        assert_eq!(results.iter().take(MOST_THREADS / 2).count(), MOST_THREADS / 2);
        drop(release);
        assert_eq!(results.iter().count(), MOST_THREADS + MOST_THREADS / 2);
    }
}
