//! The engine, and whether it has acted on all that it was told.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use tercet_core::{Command, Engine, Event, Record};

pub(super) const PANICKED: &str = "its scheduler panicked";

/// Every change to the engine counts as news, so the next pump always acts on it.
pub(crate) struct Scheduler {
    engine: Engine,
    has_news: bool,
}

impl Scheduler {
    pub fn new(engine: Engine) -> Self {
        Self { engine, has_news: true }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn engine_mut(&mut self) -> &mut Engine {
        self.has_news = true;
        &mut self.engine
    }

    /// Changes the engine. A panic there latches the runtime, and the caller lives on.
    pub fn tell(&mut self, change: impl FnOnce(&mut Engine)) {
        if catch_unwind(AssertUnwindSafe(|| change(self.engine_mut()))).is_err() {
            self.latch(PANICKED);
        }
    }

    pub fn handle(&mut self, event: Event, now: Duration) {
        self.tell(|engine| engine.handle(event, now));
    }

    pub fn latch(&mut self, why: &str) {
        self.engine_mut().latch(why.into());
    }

    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// Counts a timer that has run out as news.
    pub fn check_timers(&mut self, now: Duration) {
        self.has_news |= now >= self.engine.next_wake();
    }

    /// Whether there was news. If so, the engine has now acted on it, unless it `is_stopped`, and
    /// its commands are ready.
    pub fn advance(&mut self, now: Duration, is_stopped: bool) -> bool {
        let had_news = std::mem::take(&mut self.has_news);
        if had_news && !is_stopped {
            self.engine.advance(now);
        }
        had_news
    }

    pub fn poll_command(&mut self) -> Option<Command> {
        self.engine.poll_command()
    }

    pub fn take_record(&mut self) -> Option<Record> {
        self.engine.take_record()
    }
}
