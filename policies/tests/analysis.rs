//! What a policy is said to mask, recover from, detect and miss.
#![cfg(test)]

use std::time::Duration;
use tercet_policies::Handling::{self, Detected, Masked, Recovered, Undetected};
use tercet_policies::{ErrorKind, Fault, Policy};

fn handling(text: &str, fault: Fault) -> Handling {
    let policy = Policy::from_toml(text).unwrap();
    policy.coverage(&policy.rules).iter().find(|row| row.fault == fault).unwrap().handling
}

#[test]
fn a_wrong_answer_needs_a_spare_lane_to_be_masked_and_a_peer_to_be_seen() {
    for (text, expected) in [
        ("", Masked),
        ("redundancy.replicas = 2", Recovered),
        ("redundancy = { replicas = 2, max_replicas = 2 }", Recovered),
        ("redundancy = { replicas = 2, max_replicas = 2 }\nrecovery.mismatch = []", Detected),
        ("redundancy = { quorum = 3, max_replicas = 3 }\nrecovery.mismatch = ['fail']", Detected),
        ("redundancy.replicas = 1", Undetected),
    ] {
        assert_eq!(handling(text, Fault::WrongAnswer), expected, "{text}");
    }
}

#[test]
fn losing_every_lane_needs_a_checkpoint_a_retry_and_time() {
    assert_eq!(handling("", Fault::AllCrash), Recovered);
    assert_eq!(handling("checkpoint.enabled = false", Fault::AllCrash), Detected);
    assert_eq!(handling("recovery.worker_lost = []", Fault::AllCrash), Detected);
    assert_eq!(handling("deadline.launch = '3s'", Fault::AllCrash), Detected);
    assert_eq!(handling("", Fault::AllHang), Recovered);
    assert_eq!(handling("deadline = { attempt = '1s', launch = '1s' }", Fault::AllHang), Detected);
}

#[test]
fn only_separate_devices_promise_to_mask_the_loss_of_one() {
    assert_eq!(handling("", Fault::DeviceLost), Detected);
    assert_eq!(handling("redundancy.separation = 'device'", Fault::DeviceLost), Masked);
}

#[test]
fn a_backends_bug_passes_if_that_backend_holds_a_quorum() {
    let under = |list| handling(&format!("redundancy.backends = {list}"), Fault::BackendBug);
    assert_eq!([under("[]"), under("['a', 'a', 'b']")], [Undetected; 2]);
    assert_eq!([under("['a', 'b']"), under("['a', 'b', 'c']")], [Detected, Masked]);
}

#[test]
fn pauses_double_up_to_the_longest_and_a_failover_has_none() {
    let text = "[recovery]\nbackoff = '2s'\nmax_backoff = '10s'
        mismatch = ['retry', 'failover', 'retry', 'retry', 'fail']";
    let recovery = Policy::from_toml(text).unwrap().rules.recovery;
    let starts = recovery.starts(ErrorKind::Mismatch, Duration::from_secs(10));
    assert_eq!(starts.map(|start| start.as_secs()).collect::<Vec<_>>(), [0, 12, 22, 40, 60]);
}

/// The times of the terms of kernel `control` that start with `what`.
fn terms(text: &str, what: &str) -> Vec<Duration> {
    let policy = Policy::from_toml(text).unwrap();
    let all = policy.time_terms(policy.rules_for("control"));
    all.iter().filter(|term| term.what.starts_with(what)).map(|term| term.time).collect()
}

#[test]
fn an_urgent_kernel_is_blocked_by_normal_work_only_in_the_cases_named() {
    let [short, long] = [2, 500].map(Duration::from_millis);
    let text = "deadline = { attempt = '500ms', launch = '8s' }
        kernels.control = { schedule.priority = 'urgent', deadline.attempt = '2ms' }";
    assert_eq!(terms(text, "blocked by one run of another urgent"), [short]);
    assert_eq!(terms(text, "blocked by a normal launch"), [long]);
    assert_eq!(terms(text, "blocked by one run of another launch"), []);

    for plain in [text.replace("urgent", "normal"), format!("{text}\nqueue.overlap = false")] {
        assert_eq!(terms(&plain, "blocked by"), [long], "{plain}");
    }

    let hang = |more| terms(&format!("{text}\n{more}"), "a hang in other work");
    let quick_start = "workers.start = '3s'\ncheckpoint.replay_time = '1s'";
    assert_eq!(hang(quick_start), [Duration::from_secs(4)]);
    let beyond_the_deadline = "workers.start = '20s'\ncheckpoint.enabled = false";
    assert_eq!(hang(beyond_the_deadline), [Duration::from_secs(20)]);
}
