//! Policy files, as users write and miswrite them.
#![cfg(test)]

use std::time::Duration;
use tercet_policies::{Action, ErrorKind, Policy, PolicyFile, WhenFull};
use tercet_voter::Separation;

fn accepted(text: &str) -> Policy {
    let policy = Policy::from_toml(text).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(policy.validate(), Ok(()));
    policy
}

fn warnings(text: &str) -> Vec<String> {
    PolicyFile::parse(text, None).unwrap().warnings.iter().map(|w| w.to_string()).collect()
}

/// The text has exactly one problem, at `marked`, and its message holds `says`.
#[track_caller]
fn refused(text: &str, marked: &str, says: &str) {
    let error = Policy::from_toml(text).expect_err(text);
    let [problem] = &error.problems[..] else { panic!("{text}\n{error}") };
    assert_eq!(&error.text[problem.place.clone().unwrap().span], marked, "{error}");
    assert!(problem.to_string().contains(says), "{error}");
}

const FULL: &str = r#"
[redundancy]
replicas = 5
quorum = 4
separation = "device"
[deadline]
attempt = "250us"
launch = "1.5s"
cycle = "1m 30s"
[recovery]
mismatch = ["quarantine", "wait", "fail"]
[quarantine]
probation_after = "never"
[checkpoint]
log_memory = "1.5GiB"
[scrub]
buffers = "off"
[queue]
when_full = "fail"
[workers]
spare = true
[kernels.blur.quarantine]
strikes = 1
"#;

#[test]
fn an_empty_file_is_the_default_policy() {
    assert_eq!(accepted(""), Policy::default());
    assert_eq!(warnings("# nothing\n"), [""; 0]);
}

#[test]
fn every_type_of_value_is_read() {
    let policy = accepted(FULL);
    let rules = &policy.rules;
    assert_eq!((rules.redundancy.replicas, rules.redundancy.quorum()), (5, 4));
    assert_eq!(rules.redundancy.separation, Some(Separation::Device));
    assert_eq!(rules.deadline.attempt, Duration::from_micros(250));
    assert_eq!(rules.deadline.launch, Duration::from_millis(1500));
    assert_eq!(rules.deadline.cycle, Some(Duration::from_secs(90)));
    assert_eq!(rules.recovery.retries(ErrorKind::Mismatch), [Action::Quarantine, Action::Wait]);
    assert_eq!((rules.quarantine.probation_after, policy.scrub.buffers), (None, None));
    assert_eq!(policy.checkpoint.log_memory, 3 << 29);
    assert_eq!((policy.queue.when_full, policy.workers.spare), (WhenFull::Fail, true));

    let mut blur = rules.clone();
    blur.quarantine.strikes = 1;
    assert_eq!(policy.rules_for("blur"), &blur);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(accepted(&saved(FULL)), accepted(FULL));
    let wrong = "bogus = 1\n[queue]\ndepth = 0\n";
    let message = |text: &str| Policy::from_toml(text).unwrap_err().to_string();
    assert_eq!(message(&saved(wrong)), message(wrong));
}

#[test]
fn typos_get_a_suggestion() {
    refused("[redundancy]\nreplica = 3", "replica", "did you mean `replicas`?");
    refused("[deadlines]", "deadlines", "did you mean `deadline`?");
    refused("[recovery]\ntimeout = ['retry', 'failovr']", "'failovr'", "`failover`?");
    refused("redundancy.separation = 'Device'", "'Device'", "did you mean `device`?");
    refused("queue.when_full = 'zzz'", "'zzz'", "use one of: wait, fail");
    refused("replicas = 3", "replicas", "belongs under [redundancy]");
    refused("[kernels.blur]\nquorum = 3", "quorum", "under [kernels.blur.redundancy]");
    refused("[kernels.blur.queue]", "queue", "top level");
}

#[test]
fn values_of_the_wrong_form_get_the_right_one() {
    refused("deadline.attempt = 5", "5", "write \"5s\"");
    refused("deadline.attempt = '0.5'", "'0.5'", "write \"0.5s\"");
    refused("deadline.attempt = '-1s'", "'-1s'", "not a length of time");
    refused("deadline.launch = 'never'", "'never'", "not a length of time");
    refused("scrub.hasher = false", "false", "or \"off\"");
    refused("redundancy.replicas = '3'", "'3'", "without quotes");
    refused("redundancy.replicas = -1", "-1", "use 1 to 15");
    refused("recovery.timeout = 'retry'", "'retry'", "write [\"retry\"]");
    refused("checkpoint.log_memory = '99999999EiB'", "'99999999EiB'", "not a size");
    refused("redundancy = 3", "3", "expected a table");
    refused("[deadline]\nattempt = 5s", "5s", "in quotes");
}

#[test]
fn a_comma_before_three_digits_is_refused_with_both_readings() {
    for (key, value, readings) in [
        ("deadline.attempt", "'1,500ms'", "`1500ms` or `1.5ms`"),
        ("deadline.cycle", "'10,000 us'", "`10000 us` or `10 us`"),
        ("kernels.k.deadline.launch", "'1,5m 2,250s'", "`1,5m 2250s` or `1,5m 2.25s`"),
        ("checkpoint.log_memory", "'1,024MiB'", "`1024MiB` or `1.024MiB`"),
        ("queue.depth", "'1,024'", "`1024` or `1.024`"),
    ] {
        refused(&format!("{key} = {value}"), value, readings);
    }
    for text in ["queue.depth = 1,024", "queue = { depth = 1,024 }", "workers.cores = [1,024]"] {
        let message = Policy::from_toml(text).unwrap_err().to_string();
        assert!(message.contains("`1024` or `1.024`"), "{message}");
    }
}

#[test]
fn a_comma_with_one_reading_is_accepted() {
    for time in ["1,5s", "1,50s", "1,5000s", "1s, 500ms", "1.500s"] {
        let policy = accepted(&format!("deadline.attempt = '{time}'"));
        assert_eq!(policy.rules.deadline.attempt, Duration::from_millis(1500), "{time}");
    }
}

#[test]
fn a_pasted_space_or_quote_is_named() {
    for (text, code) in [("queue.depth\u{a0}= 1", "U+00A0"), ("deadline.launch = “1s”", "U+201C")]
    {
        let message = Policy::from_toml(text).unwrap_err().to_string();
        assert!(message.contains(code), "{message}");
    }
}

#[test]
fn contradictions_are_refused() {
    refused("redundancy.replicas = 0", "0", "use 1 to 15");
    refused("redundancy.replicas = 16", "16", "use 1 to 15");
    refused("redundancy = { replicas = 4, quorum = 2 }", "2", "set `quorum = 3`");
    refused("redundancy.quorum = 4", "4", "more than the 3 replicas");
    refused("redundancy = { replicas = 5, max_replicas = 4 }", "4", "to 5 or more");
    refused("redundancy = { replicas = 3, backends = ['a', 'b'] }", "3", "places 2 lanes");
    refused("deadline = { attempt = '2s', launch = '1s' }", "'2s'", "cannot fit the launch");
    refused("deadline = { attempt = '2s', cycle = '1s' }", "'2s'", "cannot fit the cycle");
    refused("deadline.launch = '0s'", "'0s'", "zero");
    refused("deadline.attempt = '8760h'", "'8760h'", "too long");
    refused("recovery.timeout = ['fail', 'retry']", "['fail', 'retry']", "never reached");
    refused("recovery.build = ['retry']", "['retry']", "cannot cure");
    refused("recovery = { backoff = '2s', max_backoff = '1s' }", "'2s'", "exceeds the longest");
    refused("quarantine.strikes = 33", "33", "use 1 to 32");
    refused("quarantine.limit = 33", "33", "use 0 to 32");
    refused("queue.depth = 0\n[kernels.a]\n[kernels.b]", "0", "out of range");
}

#[test]
fn retries_that_cannot_start_are_an_error_only_where_they_are_listed() {
    let deadline = |launch| format!("deadline = {{ attempt = '1s', launch = '{launch}' }}\n");
    assert!(warnings(&deadline("1s"))[0].contains("can never start"));
    assert!(warnings(&deadline("2s"))[0].contains("cut short"));
    assert_eq!(warnings(&deadline("3s")), [""; 0]);
    let listed = "recovery.timeout = ['retry', 'retry']";
    refused(&(deadline("2s") + listed), "['retry', 'retry']", "raise `launch` to 3.0003s");
    assert!(warnings(&(deadline("3s") + listed))[0].contains("cut short"));
    let inherited = format!("{listed}\n[kernels.a]\n{}", deadline("1s"));
    assert!(warnings(&inherited)[0].contains("`timeout` is inherited"));
}

#[test]
fn defaults_adapt_to_the_keys_that_are_set() {
    let secs = Duration::from_secs;
    assert_eq!(accepted("redundancy.backends = ['a', 'a']").rules.redundancy.replicas, 2);
    assert_eq!(accepted("deadline.launch = '3s'").rules.deadline.attempt, secs(1));
    assert_eq!(accepted("deadline.cycle = '6s'").rules.deadline.attempt, secs(2));
    assert_eq!(accepted("deadline.attempt = '1h'").rules.deadline.launch, secs(5 * 3600));
    assert_eq!(accepted("recovery.backoff = '5s'").rules.recovery.max_backoff, secs(5));
    assert_eq!(warnings("deadline.launch = '2ms'"), [""; 0]);
}

#[test]
fn inherited_values_adapt_to_a_kernels_keys_except_quorum_backends_and_launch() {
    let policy = accepted(
        "redundancy = { replicas = 3, max_replicas = 3 }\ndeadline.attempt = '10s'
         kernels.wide.redundancy.replicas = 7
         kernels.pair.redundancy.backends = ['a', 'b']
         kernels.quick.deadline.launch = '3s'",
    );
    assert_eq!(policy.rules_for("wide").redundancy.max_replicas, Some(7));
    assert_eq!(policy.rules_for("pair").redundancy.replicas, 2);
    assert_eq!(policy.rules_for("quick").deadline.attempt, Duration::from_secs(1));

    let wide = "\nkernels.k.redundancy.replicas = 5";
    refused(&format!("redundancy.quorum = 2{wide}"), "5", "`quorum` is inherited from");
    refused(&format!("redundancy.backends = ['a', 'b']{wide}"), "5", "`backends` is inherited");
    let slow = "deadline.launch = '1m'\nkernels.k.deadline.attempt = '2m'";
    refused(slow, "'2m'", "`launch` is inherited");
}

#[test]
fn every_problem_is_listed_with_its_file_line_and_column() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("p.toml");
    std::fs::write(&path, "[queue]\ndepth = 0\n[kernels.\"é x\"]\ndeadline.atempt = '1s'\n")
        .unwrap();
    let expected = "p.toml:2:9: queue.depth: 0 is out of range; use 1 to 1048576\n\
        p.toml:4:10: kernels.\"é x\".deadline.atempt: unknown key; did you mean `attempt`?";
    let message = Policy::load(&path).unwrap_err().to_string();
    assert_eq!(message.replace(&format!("{}/", dir.path().display()), ""), expected);
}

#[test]
fn files_that_are_no_policy_are_refused_by_name() {
    let dir = tempfile::tempdir().unwrap();
    let utf16 = dir.path().join("utf16.toml");
    std::fs::write(&utf16, b"\xff\xfe#\0").unwrap();
    let message = |path: &std::path::Path| Policy::load(path).unwrap_err().to_string();
    assert!(message(&utf16).contains("save it as UTF-8"));
    assert!(message(&dir.path().join("absent.toml")).contains("absent.toml: No such file"));
    assert!(message("/dev/zero".as_ref()).contains("at most 1 MiB"));
    assert!(Policy::from_toml(&format!("a = {}", "[".repeat(100_000))).is_err());
}

#[test]
fn backends_are_checked_against_the_names_given() {
    let (text, known) = ("redundancy.backends = ['native', 'opnecl']", ["native", "opencl"]);
    let in_file = PolicyFile::parse(text, Some(&known)).unwrap_err().to_string();
    assert!(in_file.contains("1:23") && in_file.contains("did you mean `opencl`?"), "{in_file}");
    assert!(accepted(text).validate_for(&known).is_err());
}

#[test]
fn a_policy_built_in_code_is_validated_too() {
    let mut policy = Policy::default();
    policy.rules.deadline.build = Duration::MAX;
    policy.kernels.insert("k".into(), policy.rules.clone());
    policy.kernels.get_mut("k").unwrap().redundancy.quorum = Some(1);
    let keys: Vec<_> = policy.validate().unwrap_err().problems.into_iter().map(|p| p.key).collect();
    assert_eq!(keys, ["deadline.build", "kernels.k.redundancy.quorum"]);
}

#[test]
fn the_digest_follows_the_values_and_not_their_spelling() {
    let spelled = "# mine\ndeadline.launch = '300s'\nredundancy.quorum = 2";
    assert_eq!(accepted(spelled).digest(), Policy::default().digest());
    assert_ne!(accepted("recovery.numerics = ['fail']").digest(), Policy::default().digest());
    assert_ne!(accepted("deadline.launch = '301s'").digest(), Policy::default().digest());
    assert_ne!(accepted(FULL).digest(), accepted(&FULL.replace("strikes = 1", "")).digest());
}

#[test]
fn workers_cores_and_priority_must_be_possible() {
    let workers = accepted("[workers]\ncores = [3, 0]\npriority = 99\nlock_memory = true").workers;
    assert_eq!(
        (&*workers.cores, workers.priority, workers.lock_memory),
        (&[3, 0][..], Some(99), true)
    );
    refused("workers.priority = 0", "0", "use 1 to 99");
    refused("workers.priority = 100", "100", "use 1 to 99");
    refused("workers.cores = [1024]", "[1024]", "use 0 to 1023");
    refused("workers.cores = [2, 2]", "[2, 2]", "core 2 is listed twice");
}

#[test]
fn writing_spare_turns_the_cheap_one_off_and_keeps_the_digest() {
    let [unsaid, off] = ["", "workers.spare = false"].map(|it| Policy::from_toml(it).unwrap());
    assert_eq!([&unsaid, &off].map(|it| it.workers.spare_if_cheap), [true, false]);
    assert_eq!(unsaid.digest(), off.digest());
}
