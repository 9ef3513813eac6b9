//! Threads for slow work that is off the lock. Tokio's would panic when none can be started.

use crossbeam::channel::{Receiver, Sender, bounded, select, unbounded};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

const MOST_THREADS: usize = 64;
/// How long each thread but the first waits for more work.
const IDLE_LIMIT: Duration = Duration::from_secs(10);

type Chore = Box<dyn FnOnce() + Send>;

/// One thread lasts as long as the pool, and others are added while the host allows it.
pub(super) struct Chores {
    /// Takes a chore only if a thread is waiting for one.
    direct: Sender<Chore>,
    backlog: Sender<Chore>,
    /// The far ends of those two. Each thread holds a count.
    inboxes: Arc<[Receiver<Chore>; 2]>,
}

impl Chores {
    pub fn start() -> io::Result<Self> {
        let ((direct, first), (backlog, second)) = (bounded(0), unbounded());
        let chores = Self { direct, backlog, inboxes: Arc::new([first, second]) };
        chores.add_thread(Duration::MAX).map(|()| chores)
    }

    pub fn run(&self, chore: impl FnOnce() + Send + 'static) {
        let Err(refused) = self.direct.try_send(Box::new(chore)) else { return };
        let _ = self.backlog.send(refused.into_inner());
        if Arc::strong_count(&self.inboxes) <= MOST_THREADS {
            // Without it, the chore waits its turn.
            let _ = self.add_thread(IDLE_LIMIT);
        }
    }

    fn add_thread(&self, idle_limit: Duration) -> io::Result<()> {
        let inboxes = Arc::clone(&self.inboxes);
        let serve = move || {
            let [direct, backlog] = &*inboxes;
            let next = || {
                select! {
                    recv(direct) -> chore => chore.or_else(|_| backlog.try_recv()).ok(),
                    recv(backlog) -> chore => chore.ok(),
                    default(idle_limit) => None,
                }
            };
            std::iter::from_fn(next).for_each(|chore| drop(catch_unwind(AssertUnwindSafe(chore))));
        };
        std::thread::Builder::new().name("tercet-chore".into()).spawn(serve).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stuck_chores_hold_up_no_other_and_the_backlog_outlives_the_pool() {
        let (chores, (done, results)) = (Chores::start().unwrap(), unbounded());
        let (release, held) = bounded::<()>(0);
        for number in 0..2 * MOST_THREADS {
            let (done, held) = (done.clone(), held.clone());
            chores.run(move || {
                done.send(number).unwrap();
                held.recv().unwrap_err();
            });
        }
        drop((chores, done));
        assert_eq!(results.iter().take(MOST_THREADS / 2).count(), MOST_THREADS / 2);
        drop(release);
        assert_eq!(results.iter().count(), MOST_THREADS + MOST_THREADS / 2);
    }
}
