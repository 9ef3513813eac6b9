//! `tercet qualify`, and the job file's keys for awkward kernels.

use crate::support::*;
use serde_json::{Value, json};

fn qualify(body: &str, more: &[&str]) -> Finished {
    let sandbox = Sandbox::with_job(&[("inout", "out")]);
    let kernel = format!(
        "kernel void add(global int *a, global int *b, int n) {{ int i = get_global_id(0); {body} }}"
    );
    sandbox.write("add.cl", kernel).tercet(&[&["qualify", "job.toml", "--json"], more].concat())
}

fn add(document: &Value) -> &Value {
    &document["kernels"]["add"]
}

#[test]
fn a_sound_kernel_qualifies() {
    let document = qualify("b[i] = a[i] + n;", &[]).ok();
    assert_eq!(document["lanes"], json!(["cpu/native/0", "cpu/native/1", "cpu/native/2"]));
    let found = ["deterministic", "between_lanes", "unwritten", "reads_outputs", "tolerance"]
        .map(|key| &add(&document)[key]);
    assert_eq!(json!(found), json!([true, null, {}, [], null]));
    assert!(add(&document)["attempt"].as_str().unwrap().ends_with("ms"));
}

#[test]
fn unwritten_elements_and_reliance_on_zeros_are_reported() {
    let document = qualify("if (i != 2) b[i] += a[i];", &[]).ok();
    assert_eq!(add(&document)["unwritten"], json!({ "b": { "count": 1, "of": 4, "first": 2 } }));
    assert_eq!(add(&document)["reads_outputs"], json!(["b"]));
}

#[test]
fn a_write_to_an_input_is_told_from_one_out_of_bounds() {
    for (body, inputs, out_of_bounds) in
        [("b[i] = a[i]++;", json!(["a"]), false), ("b[i + 1] = a[i];", json!([]), true)]
    {
        let document = qualify(body, &[]).failed(1, "kernel_fault", &["`add` does not qualify"]);
        assert_eq!(
            (&add(&document)["writes_inputs"], &add(&document)["out_of_bounds"]),
            (&inputs, &json!(out_of_bounds))
        );
    }
}

const TWO_FORMS: &str = r#"
    [kernels.third]
    portable = "portable.cl"
    opencl = "opencl.cl"
    [buffers]
    y = { dtype = "f32", shape = [64], save = "y.npy" }
    [[launch]]
    kernel = "third"
    global = [64]
    args = { y = { out = "y" }, by = { f32 = 3.0 } }
"#;

/// The two forms order their parameters differently, and round differently.
#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_the_advised_tolerance_makes_unlike_forms_agree() {
    let sandbox = Sandbox::new();
    sandbox.write("portable.cl", "kernel void third(global float *y, float by) { y[get_global_id(0)] = get_global_id(0) / by; }");
    sandbox.write("opencl.cl", "kernel void third(float by, global float *y) { y[get_global_id(0)] = get_global_id(0) * (1 / by); }");
    sandbox
        .write("job.toml", TWO_FORMS)
        .write("policy.toml", "[redundancy]\nbackends = ['native', 'opencl']");
    let on_both = ["--devices", "cpu", "--policy", "policy.toml"];
    let qualify = || sandbox.tercet(&[&["qualify", "job.toml", "--json"][..], &on_both].concat());

    let document = qualify().failed(1, "numerics", &["tolerance = { rel"]);
    let line =
        format!("tolerance = {}", document["kernels"]["third"]["tolerance"].as_str().unwrap());
    sandbox.run(&on_both).failed(1, "numerics", &["largest difference", &line]);

    sandbox.write("job.toml", TWO_FORMS.replace("[buffers]", &format!("{line}\n[buffers]")));
    qualify().ok();
    let launch = &sandbox.run(&on_both).ok()["launches"][0];
    assert_eq!((&launch["verdict"], &launch["tolerant"]), (&json!("unanimous"), &json!(true)));
    assert_ne!(launch["ballots"][0]["digests"], launch["ballots"][1]["digests"]);
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn scratch_passes_between_launches_only_within_one_vote() {
    let second = "[[launch]]\nkernel = 'add'\nglobal = [4]\nargs = [{ in = 'b' }, { out = 'c' }, { i32 = 1 }]\n";
    let sandbox = Sandbox::with_job(&[
        ("save = \"b.npy\" }", "scratch = true }\nc = { like = \"b\", save = \"c.npy\" }"),
        ("inout", "out"),
        ("10 }]\n", &format!("10 }}]\n{second}")),
    ]);
    sandbox.run(&[]).failed(2, "invalid_input", &["`b` is scratch"]);
    let job = String::from_utf8(sandbox.read("job.toml")).unwrap();
    sandbox.write("job.toml", job + "[run]\nvote = 'end'").run(&[]).ok();
    assert_eq!(load::<i32>(sandbox.path("out/c.npy")), [12, 13, 14, 15]);
    sandbox.tercet(&["qualify", "job.toml", "--json"]).ok();
}

/// A job of two kernels, `add` and `again`, under this policy.
fn two_kernels(policy: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::with_job_and(&format!(
        "[[launch]]\nkernel = 'again'\nglobal = [4]\nargs = [{{ in = 'a' }}, {{ inout = 'b' }}, {{ i32 = 1 }}]
        [kernels.again]\nportable = 'add.cl'\nentry = 'add'\n{more}"
    ));
    sandbox.write("p.toml", policy);
    sandbox
}

/// The lanes that each kernel is tried on.
fn tried(sandbox: &Sandbox, options: &[&str]) -> [Value; 2] {
    let call = ["qualify", "job.toml", "--json", "--runs", "2", "--policy", "p.toml"];
    let document = sandbox.tercet(&[&call, options].concat()).ok();
    ["add", "again"].map(|name| document["kernels"][name]["lanes"].clone())
}

/// The lanes of each launch of a run.
fn placed(sandbox: &Sandbox, options: &[&str]) -> Vec<Value> {
    let receipt = sandbox.run(&[&["--policy", "p.toml"], options].concat()).ok();
    let ballots = column(&receipt["launches"], "ballots");
    ballots.into_iter().map(|ballots| json!(column(ballots, "lane"))).collect()
}

#[test]
fn each_kernel_is_tried_where_its_rules_place_it_and_a_sequence_where_the_strictest_do() {
    let policy = "kernels.again.redundancy = { replicas = 2, separation = 'device' }";
    let (sandbox, two) = (two_kernels(policy, ""), ["--virtual-devices", "2"]);
    let lanes = tried(&sandbox, &two);
    assert_eq!(lanes[1], json!(["virtual:0/native", "virtual:1/native"]));
    assert_eq!(placed(&sandbox, &two)[1], lanes[1]);
    // If the first device is lost, `add` moves to the parts of the second.
    let parts = [0, 1].map(|device| [0, 1, 2].map(|at| format!("virtual:{device}/native/{at}")));
    assert_eq!(lanes[0], json!(parts.concat()));

    let sequence =
        two_kernels(&format!("redundancy.replicas = 2\n{policy}"), "[run]\nvote = 'end'");
    assert_eq!(tried(&sequence, &two), [lanes[1].clone(), lanes[1].clone()]);
    assert_eq!(placed(&sequence, &two), lanes[1..]);
}

#[test]
fn spare_lanes_are_tried_in_the_preferred_order_and_quarantined_ones_are_not() {
    let sandbox = two_kernels("redundancy.replicas = 2", "");
    let options = ["--virtual-devices", "4", "--prefer", "virtual:3"];
    sandbox.tercet(&["quarantine", "add", "virtual:0"]).expect_status(0);
    let lanes = [3, 1, 2].map(|device| format!("virtual:{device}/native"));
    assert_eq!(tried(&sandbox, &options)[0], json!(lanes));
    let tie = [&options[..], &["--inject", "bitflip:lane=1"]].concat();
    assert_eq!(placed(&sandbox, &tie)[0], json!(lanes));
}

#[test]
fn a_job_that_cannot_be_placed_does_not_qualify() {
    let sandbox = two_kernels("kernels.again.redundancy.separation = 'device'", "");
    let finished = sandbox.tercet(&["qualify", "job.toml", "--json", "--policy", "p.toml"]);
    finished.failed(1, "no_device", &["`again` cannot be placed"]);
}

#[test]
fn each_kernel_has_its_own_deadline() {
    let sandbox = two_kernels("kernels.again.deadline.launch = '3ns'", "");
    let call = ["qualify", "job.toml", "--json", "--runs", "2", "--policy", "p.toml"];
    let document = sandbox.tercet(&call).failed(1, "timeout", &["`again` does not qualify"]);
    assert_eq!(add(&document)["ok"], true);
}
