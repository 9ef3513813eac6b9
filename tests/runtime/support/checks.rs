//! Assertions, and short views of a report.

use std::time::{Duration, Instant};
use tercet::report::{Outcome, Report};
use tercet::{Blame, Error, ErrorKind};

/// Waits for something that happens in the background.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn assert_blames(error: &Error, kind: ErrorKind, blame: Blame) {
    assert_eq!((error.kind(), error.blame()), (kind, blame), "{error}");
}

pub fn outcomes(report: &Report) -> Vec<Outcome> {
    report.ballots.iter().map(|ballot| ballot.outcome).collect()
}

/// Each finding as `cause/sanction`.
pub fn findings(report: &Report) -> Vec<String> {
    report.findings.iter().map(|f| format!("{}/{}", f.cause, f.sanction)).collect()
}

/// Expects an error of this kind that has each of `words`. An `unsupported` one must not name
/// a driver's functions or codes.
#[track_caller]
pub fn refused<T>(result: tercet::Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.err().expect("it was not refused");
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.message().contains(word), "no {word:?} in: {error}");
    }
    let is_internal = |word: &str| {
        let rest = word.strip_prefix("cl").or(word.strip_prefix("cu"));
        word.starts_with("CL_") || rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    assert!(
        kind != ErrorKind::Unsupported || !error.message().split(' ').any(is_internal),
        "{error}"
    );
}
