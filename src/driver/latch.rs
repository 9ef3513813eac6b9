//! What follows when Tercet itself goes wrong: the runtime stops, and the caller lives on.

use super::Driver;
use crate::Event;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use tercet_core::{Engine, Error};

const PANICKED: &str = "its scheduler panicked";

impl Driver {
    /// Gives the engine news, on which the next pump acts.
    pub(super) fn tell(&mut self, news: impl FnOnce(&mut Engine)) {
        if catch_unwind(AssertUnwindSafe(|| news(&mut self.engine))).is_err() {
            self.give_up(PANICKED);
        }
        self.stale = true;
    }

    pub(super) fn give_up(&mut self, why: &str) {
        self.engine.latch(why.into());
        self.stale = true;
    }

    /// After a panic in a pump, the engine cannot be relied on even to refuse calls.
    pub(super) fn pump_or_close(&mut self, now: Duration) {
        if catch_unwind(AssertUnwindSafe(|| self.pump(now))).is_err() {
            if !self.is_closed() {
                self.announce(Event::Latched { reason: PANICKED.into() });
            }
            self.close(Error::internal(format!("the runtime has stopped for good: {PANICKED}")));
        }
    }
}

#[cfg(test)]
#[cfg(all(feature = "inject", feature = "rust"))]
mod tests {
    use super::*;
    use crate::driver::Witness;
    use crate::{ErrorKind, Guarantee, Runtime, Source};
    use std::sync::mpsc::{self, Receiver};

    fn listening() -> (Runtime, Receiver<Event>) {
        let (heard, events) = mpsc::channel();
        let builder = Runtime::builder().devices("rust").stateless();
        (builder.listener(move |event| _ = heard.send(event.clone())).open().unwrap(), events)
    }

    fn assert_latches(sabotage: impl FnOnce(&mut Driver)) {
        let (rt, events) = listening();
        let kernel = rt.kernel(Source::rust("k", |call| call.output::<u32>(0).map(drop))).unwrap();
        let buffer = rt.zeros::<u32>(1).unwrap();
        rt.0.shared.with(|driver, _| sabotage(driver));
        // It may commit before the panic comes.
        _ = kernel.launch([1]).output(&buffer).run();
        let event = events.recv_timeout(Duration::from_secs(60));
        assert_eq!(event, Ok(Event::Latched { reason: PANICKED.into() }));
        for error in
            [kernel.launch([1]).output(&buffer).run().unwrap_err(), buffer.read().unwrap_err()]
        {
            assert_eq!((error.kind(), error.guarantee()), (ErrorKind::Internal, Guarantee::None));
        }
        assert!(rt.metrics().contains("tercet_sound 0"));
    }

    #[test]
    fn a_panic_over_some_news_latches_the_runtime() {
        assert_latches(|driver| driver.tell(|_| panic!("planted")));
    }

    #[test]
    fn a_worker_that_ends_after_shutdown_is_not_reported_lost() {
        let (rt, events) = listening();
        rt.kernel(Source::rust("k", |_| Ok(()))).unwrap();
        let posts = rt.0.shared.with(|driver, _| driver.posts.clone());
        assert!(!posts.is_empty());
        rt.shutdown();
        for (worker, (generation, _)) in posts {
            let ending = tercet_core::Failure::invalid("it ended");
            rt.0.shared.with(|driver, now| driver.worker_ended(worker, generation, ending, now));
        }
        drop(rt);
        assert_eq!(events.try_iter().collect::<Vec<_>>(), []);
    }

    /// The count overflows when the launch's record closes.
    #[test]
    #[cfg(debug_assertions)]
    fn a_panic_in_a_pump_latches_the_runtime() {
        assert_latches(|driver| {
            driver.witness = Some(Witness { launches: u64::MAX, ..Witness::default() });
        });
    }
}
