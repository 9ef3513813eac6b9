//! `tercet policy`.

use crate::support::{Sandbox, column, in_repository};

#[test]
fn check_says_what_each_kernels_rules_mask_and_how_long_they_may_take() {
    let sandbox = Sandbox::new();
    let policy = "deadline = { attempt = '1s', launch = '2s' }\nkernels.k.redundancy.replicas = 2";
    let document =
        sandbox.write("p.toml", policy).tercet(&["policy", "check", "p.toml", "--json"]).ok();
    let (general, kernel) = (&document["analysis"][0], &document["analysis"][1]);
    assert_eq!(general["worst_case_us"], 2e6);
    assert_eq!(general["faults"][0]["handling"], "masked");
    assert_eq!(kernel["faults"][0]["handling"], "recovered");
    assert_eq!(column(&document["warnings"], "key"), ["deadline.launch"]);

    let text = sandbox.tercet(&["policy", "check", "p.toml"]).expect_status(0).stdout.clone();
    for words in ["warning: p.toml:1:39", "Kernel \"k\"", "takes 2s", "enforced", "assumed"] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
}

#[test]
fn check_lists_open_assumptions_and_repeats_them_only_for_a_kernel_that_differs() {
    let sandbox = Sandbox::new();
    let policy = "kernels.alike.quarantine.strikes = 2
        kernels.alone = { redundancy.replicas = 1, deadline.cycle = '1s' }";
    let document =
        sandbox.write("p.toml", policy).tercet(&["policy", "check", "p.toml", "--json"]).ok();
    let open = |at: usize, field| column(&document["analysis"][at]["open_assumptions"], field);
    assert_eq!([open(0, "id"), open(1, "id")], [["A3", "A4", "A5"]; 2]);
    assert_eq!(open(2, "id"), ["A3", "A5", "A5"]);
    assert_eq!(open(2, "key")[..2], ["heartbeat.path", "kernels.alone.redundancy.replicas"]);

    let text = sandbox.tercet(&["policy", "check", "p.toml"]).expect_status(0).stdout.clone();
    assert_eq!(text.matches("heartbeat.path").count(), 2, "{text}");
    assert!(text.contains("kernels.alone.redundancy") && !text.contains("kernels.alike"), "{text}");
}

#[test]
fn check_points_at_every_mistake() {
    let sandbox = Sandbox::new();
    sandbox.write("p.toml", "[redundancy]\nquorum = 1\nbackends = ['natve', 'cuda']\n[deadlin]\n");
    let finished = sandbox.tercet(&["policy", "check", "p.toml", "--json"]);
    finished.failed(
        2,
        "invalid_input",
        &["p.toml:2:10", "not a majority", "`native`?", "`deadline`?"],
    );
    assert!(finished.stderr.contains("quorum = 1") && finished.stderr.contains("[deadlin]"));

    sandbox.write("many.toml", (0..50).map(|n| format!("key{n} = 1\n")).collect::<String>());
    let check = |file| sandbox.tercet(&["policy", "check", file, "--json"]);
    check("many.toml").failed(2, "invalid_input", &["30 more problems"]);
    check("absent.toml").failed(2, "invalid_input", &["absent.toml"]);
}

#[test]
fn a_preset_passes_and_the_schema_is_json() {
    let sandbox = Sandbox::new();
    let preset = in_repository("policies/presets/single-gpu.toml");
    assert_eq!(sandbox.tercet(&["policy", "check", &preset, "--json"]).ok()["ok"], true);
    let schema = sandbox.tercet(&["policy", "schema"]).ok();
    assert_eq!(schema["properties"]["redundancy"]["properties"]["replicas"]["default"], 3);
}

#[test]
fn a_job_is_measured_even_if_the_policy_is_too_tight_for_it_and_leaves_nothing_behind() {
    let sandbox = Sandbox::with_job_and("[run]\nrepeat = 1000000\n");
    sandbox.write("p.toml", "deadline.launch = '3ns'\nrecovery.worker_lost = []");
    let document =
        sandbox.tercet(&["policy", "check", "p.toml", "--job", "job.toml", "--json"]).ok();
    let job = &document["job"];
    assert_eq!(job["launches"], 100);
    assert_eq!(column(&job["terms"], "basis"), ["measured"; 6]);
    assert!(column(&job["terms"], "us").iter().all(|us| us.as_f64().unwrap() > 0.0));
    let warnings = document["warnings"].to_string();
    assert!(
        warnings.contains("a run of `add`") && warnings.contains("recovery from"),
        "{warnings}"
    );
    assert!(!sandbox.path("state").exists() && !sandbox.path("out").exists());
}

#[test]
fn a_job_is_measured_on_the_lanes_that_strikes_and_quarantines_leave_to_a_run() {
    let sandbox = Sandbox::with_job(&[]);
    let ledger = tercet::Ledger::at(sandbox.path("state"));
    ledger.strike("virtual:0").unwrap();
    ledger.quarantine("virtual:1", "a test").unwrap();
    let check =
        ["policy", "check", "p.toml", "--job", "job.toml", "--json", "--virtual-devices", "5"];
    let document = sandbox.write("p.toml", "").tercet(&check).ok();
    let measured: Vec<_> = document["job"]["lanes"].as_array().unwrap().iter().collect();
    assert_eq!(measured, ["virtual:2/native", "virtual:3/native", "virtual:4/native"]);
    let receipt = sandbox.run(&["--virtual-devices", "5"]).ok();
    assert_eq!(column(&receipt["launches"][0]["ballots"], "lane"), measured);
}

#[test]
fn a_job_with_a_scratch_buffer_is_measured() {
    let sandbox =
        Sandbox::with_job(&[("[buffers]", "[buffers]\nt = { like = 'a', scratch = true }")]);
    let check = ["policy", "check", "p.toml", "--job", "job.toml", "--json"];
    assert_eq!(sandbox.write("p.toml", "").tercet(&check).ok()["job"]["launches"], 1);
}

#[test]
fn check_refuses_each_table_for_a_kernel_that_the_job_does_not_have() {
    let sandbox = Sandbox::with_job(&[
        ("[kernels.add]", "[kernels.Total]\nentry = 'add'\nportable = 'add.cl'\n[kernels.sum]"),
        ("portable = \"add.cl\"", "portable = 'add.cl'\nentry = 'add'"),
        ("kernel = \"add\"", "kernel = 'sum'"),
    ]);
    let check = ["policy", "check", "p.toml", "--job", "job.toml", "--json"];
    for (table, help) in [
        ("usm", "did you mean `sum`?"),
        ("TOTAL", "did you mean `Total`?"),
        ("add", "did you mean `Total`?"),
        ("blur", "kernels are: Total, sum"),
    ] {
        sandbox.write("p.toml", format!("[kernels.sum]\n[kernels.{table}.deadline]\n[kernels.z]"));
        let words = ["p.toml:2:10", &format!("[kernels.{table}]"), help, "[kernels.z]"];
        sandbox.tercet(&check).failed(2, "invalid_input", &words);
    }
    sandbox.tercet(&["policy", "check", "p.toml", "--json"]).ok();
    sandbox.write("p.toml", "[kernels.sum]\n[kernels.Total]").tercet(&check).ok();
}

#[test]
fn other_commands_go_on_and_name_only_a_near_miss() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("p.toml", "[kernels.ad.redundancy]\nreplicas = 5\n[kernels.blur]");
    let message = "the policy's [kernels.ad] does nothing, since the job has no kernel `ad`; did \
                   you mean `add`?";
    for call in [
        "run job.toml",
        "qualify job.toml",
        "build job.toml",
        "devices --job job.toml",
        "campaign job.toml --trials 1 --control 0 --inject bitflip",
    ] {
        let words: Vec<_> = call.split(' ').chain(["--policy", "p.toml", "--json"]).collect();
        let finished = sandbox.tercet(&words);
        assert!(finished.ok().is_object());
        assert_eq!(finished.stderr, format!("warning: {message}\n"), "{call}");
    }
    let logged = sandbox.run(&["--policy", "p.toml", "--log", "json"]).stderr;
    let first: serde_json::Value = serde_json::from_str(logged.lines().next().unwrap()).unwrap();
    assert_eq!([&first["event"], &first["message"]], ["warning", message]);
}
