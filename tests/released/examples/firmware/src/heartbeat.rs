//! Watches the lines that Tercet writes to its `[heartbeat] path`.

use crate::Alarm;
use tercet_policies::ErrorKind;

const DIGITS: usize = 20;
const LONGEST_SILENCE_MS: u32 = 2000;

/// The state of the watch.
#[derive(Default)]
pub struct Heartbeat {
    /// The latest bytes, the newest last.
    recent: [u8; DIGITS],
    count: u64,
    silent_ms: u32,
}

impl Heartbeat {
    /// Takes the next byte. Only a count that rises is a beat, so a stuck sender keeps nothing alive.
    pub fn hear(&mut self, byte: u8) {
        if byte == b'\n'
            && let Ok(Ok(count)) = str::from_utf8(&self.recent).map(str::parse::<u64>)
            && count > self.count
        {
            (self.count, self.silent_ms) = (count, 0);
        }
        self.recent.copy_within(1.., 0);
        self.recent[DIGITS - 1] = byte;
    }

    /// Whether a first beat has come.
    pub fn has_begun(&self) -> bool {
        self.count > 0
    }

    /// Lets time pass.
    pub fn wait(&mut self, milliseconds: u32) -> Result<(), Alarm> {
        self.silent_ms = self.silent_ms.saturating_add(milliseconds);
        match self.has_begun() && self.silent_ms > LONGEST_SILENCE_MS {
            true => Err(Alarm(ErrorKind::Timeout, "the heartbeat stopped")),
            false => Ok(()),
        }
    }
}
