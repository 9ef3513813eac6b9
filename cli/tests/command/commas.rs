//! Numbers with a comma before three digits, which have two readings.

use crate::support::Sandbox;

#[test]
fn an_option_is_refused_with_both_readings() {
    let sandbox = Sandbox::with_job(&[]);
    for (call, readings) in [
        ("diagnose --budget 1,500ms", "`1500ms` or `1.5ms`"),
        ("diagnose --memory 1,024KiB", "`1024KiB` or `1.024KiB`"),
        ("campaign job.toml --trials 1 --attempt PT2,250S", "`PT2250S` or `PT2.25S`"),
        ("campaign job.toml --trials 1,000", "`1000` or `1`"),
        ("run job.toml --inject slow:ms=1,500", "`slow:ms=1500` or `slow:ms=1.5`"),
    ] {
        let words: Vec<_> = call.split(' ').collect();
        let json = sandbox.tercet(&[&words[..], &["--json"]].concat());
        json.failed(2, "invalid_input", &[readings]);
        assert!(sandbox.tercet(&words).expect_status(2).stderr.contains(readings), "{call}");
    }
}

#[test]
fn a_policy_a_claim_and_a_job_are_refused_with_both_readings() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("p.toml", "deadline.attempt = '1,500ms'");
    let words = ["p.toml:1:20", "`1500ms` or `1.5ms`"];
    sandbox.run(&["--policy", "p.toml"]).failed(2, "invalid_input", &words);

    sandbox.write("claim.toml", "coverage = 0.1\nconfidence = 0.5\ntime_limit = '1,500ms'");
    let finished = sandbox.tercet(&["campaign", "job.toml", "--claim", "claim.toml", "--json"]);
    finished.failed(2, "invalid_input", &["claim.toml:3:14", "`1500ms` or `1.5ms`"]);

    let sandbox = Sandbox::with_job(&[("i32 = 10", "f32 = 1,500")]);
    sandbox.run(&[]).failed(2, "invalid_input", &["job.toml:11", "`1500` or `1.5`"]);
}
