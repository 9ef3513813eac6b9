//! Waiting for a process, and checking how it ended.

use serde_json::Value;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

/// Far beyond any run here, so that a hang fails its test and a busy machine does not.
const TIMEOUT: Duration = Duration::from_secs(120);

pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A process that does not outlive its test.
pub struct Running<'a> {
    pub child: Child,
    /// Holds the files `stdout` and `stderr`.
    pub(super) folder: &'a Path,
}

impl Running<'_> {
    pub fn finish(mut self) -> Finished {
        wait_until("the command ends", || self.child.try_wait().unwrap().is_some());
        let text = |name| std::fs::read_to_string(self.folder.join(name)).unwrap();
        Finished {
            status: self.child.wait().unwrap().code(),
            stdout: text("stdout"),
            stderr: text("stderr"),
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// What a process that has ended left behind.
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn expect_status(&self, status: i32) -> &Self {
        assert_eq!(self.status, Some(status), "{}\n{:.4000}", self.stderr, self.stdout);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    /// The one JSON document of a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        serde_json::from_str(&self.expect_status(0).stdout).unwrap()
    }

    /// The one JSON document of a failure, whose message has each of `words`.
    #[track_caller]
    pub fn failed(&self, status: i32, kind: &str, words: &[&str]) -> Value {
        let document: Value = serde_json::from_str(&self.expect_status(status).stdout).unwrap();
        let message = document["error"]["message"].as_str().unwrap();
        assert_eq!(document["error"]["kind"], kind, "{message}");
        assert_eq!(document["ok"], false);
        for word in words {
            assert!(message.contains(word), "no {word:?} in: {message}");
        }
        document
    }
}
