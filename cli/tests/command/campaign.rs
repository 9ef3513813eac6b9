//! `tercet campaign`.

use crate::support::{ADD_JOB, ADD_KERNEL, Finished, Sandbox, column, in_repository};
use serde_json::json;

const COMMON: &str = "word:lane=all,common=true";

fn campaign(sandbox: &Sandbox, job: &str, more: &[&str]) -> Finished {
    sandbox.tercet(&[&["campaign", job, "--json", "--attempt", "3s"], more].concat())
}

#[test]
fn every_small_example_corrects_its_data_faults_and_no_ledger_is_made() {
    let sandbox = Sandbox::new();
    for name in ["checksum", "diffuse", "edges", "gram", "histogram", "track"] {
        let job = in_repository(&format!("examples/campaign/{name}.toml"));
        let document = campaign(&sandbox, &job, &["--trials", "30", "--mix", "data"]).ok();
        let (protected, control) = (&document["protected"], &document["unprotected"]);
        assert_eq!(document["flawed"], json!([]), "{name}");
        assert_eq!([&protected["trials"], &control["trials"], &control["corrected"]], [30, 30, 0]);
        assert!(protected["corrected"].as_u64() > Some(15) && control["silent"].as_u64() > Some(5));
    }
    assert!(!sandbox.path("state").exists());
}

#[test]
fn a_bad_trial_replays_from_its_number_and_from_its_text() {
    let sandbox = Sandbox::with_job(&[]);
    let options = ["--inject", COMMON, "--inject", "bits", "--trials", "8", "--seed", "3"];
    let document = campaign(&sandbox, "job.toml", &options).ok();
    let bad = &document["flawed"][0];
    let number = bad["trial"].to_string();
    let again =
        campaign(&sandbox, "job.toml", &[&options[..], &["--replay", &number]].concat()).ok();
    assert_eq!(again["protected"]["fault"], bad["fault"]);
    assert_eq!([&bad["outcome"], &again["protected"]["outcome"]], ["silent"; 2]);

    let digest = |more| sandbox.run(more).ok()["outputs"]["b"]["blake3"].clone();
    assert_eq!(digest(&[]), document["golden"]["blake3"]);
    assert_ne!(digest(&["--inject", bad["fault"].as_str().unwrap()]), document["golden"]["blake3"]);
}

#[test]
fn the_findings_have_the_date_the_machine_and_the_digests_of_a_receipt() {
    let (sandbox, before) = (Sandbox::with_job(&[]), jiff::Timestamp::now().as_second());
    let options = ["--trials", "1", "--mix", "data", "--report", "r.html"];
    let document = campaign(&sandbox, "job.toml", &options).ok();
    let (subject, receipt) = (&document["subject"], sandbox.run(&[]).ok());
    let date: jiff::Timestamp = subject["date"].as_str().unwrap().parse().unwrap();
    assert!((before..=jiff::Timestamp::now().as_second()).contains(&date.as_second()));
    assert_eq!(subject["machine"], *rustix::system::uname().nodename().to_string_lossy());
    let kernel = &subject["kernels"][0];
    let digests = [&document["job_blake3"], &subject["policy"], &kernel["digests"]["portable"]];
    let of_kernel = &receipt["kernels"][kernel["name"].as_str().unwrap()]["portable"];
    assert_eq!(digests, [&receipt["job"]["digest"], &receipt["policy"]["digest"], of_kernel]);
    let page = String::from_utf8(sandbox.read("r.html")).unwrap();
    for fact in digests.into_iter().chain([&subject["date"], &subject["machine"]]) {
        assert!(page.contains(fact.as_str().unwrap()), "{fact}");
    }
}

#[test]
fn a_claim_sets_the_trials_and_decides_the_exit_status() {
    let sandbox = Sandbox::with_job(&[]);
    let claim = |more: &str| {
        sandbox
            .write("claim.toml", format!("\u{feff}coverage = 0.9\r\nconfidence = 0.9\r\n{more}"));
        campaign(&sandbox, "job.toml", &["--claim", "claim.toml"])
    };
    let met = claim("time_limit = '1m'\n[faults]\nbitflip = 2\nskip = 1").ok();
    assert_eq!((&met["claim"]["met"], &met["protected"]["trials"]), (&json!(true), &json!(22)));
    assert_eq!(column(&met["mix"], "weight"), [2, 1]);
    let silent = claim(&format!("faults.'{COMMON}' = 1")).failed(1, "mismatch", &["0 of 22"]);
    assert_eq!(silent["protected"]["silent"], 22);
    claim("time_limit = '1ns'\nfaults.bitflip = 1").failed(1, "mismatch", &["1ns is allowed"]);
    claim("faults.voter = 1").ok();
    claim("availability = 0.5\nfaults.voter = 1").failed(
        1,
        "mismatch",
        &["an availability of 0.0"],
    );
    let available = claim("availability = 0.95\nfaults.bitflip = 1").ok();
    assert_eq!(available["protected"]["availability"]["count"], 45);
}

#[test]
fn mistakes_are_refused_with_their_place() {
    let sandbox = Sandbox::with_job(&[]);
    for (text, words) in [
        ("coverage = 99.9\nconfidence = 0.9", ["claim.toml:1:12", "below 1"]),
        ("coverage = 0.9\nconfidence = 95", ["claim.toml:2:14", "`confidence`"]),
        ("coverage = 0.9\nconfidence = 0.9\navailability = 1", ["claim.toml:3:16", "below 1"]),
        ("coverage = 0.9", ["claim.toml", "confidence"]),
        ("coverage = 0.9\nconfidence = 0.9\nmix = 'al'", ["claim.toml:3:7", "single, data"]),
        ("coverage = 0.9\nconfidence = 0.9\nfaults.flip = 1", ["claim.toml:3:8", "not a kind"]),
        ("coverage = 0.9\nconfidence = 0.9\ntime_limit = '5'", ["claim.toml:3:14", "250ms"]),
    ] {
        sandbox.write("claim.toml", text);
        campaign(&sandbox, "job.toml", &["--claim", "claim.toml"]).failed(
            2,
            "invalid_input",
            &words,
        );
    }
    let refused = |job, more: &[&str], word| {
        campaign(&sandbox, job, more).failed(2, "invalid_input", &[word]);
    };
    refused("job.toml", &["--report", "absent/r.html"], "absent/r.html");
    refused("job.toml", &["--trials", "0"], "--trials");
    refused("job.toml", &["--inject", "skip:lane=7"], "lane 7");
    sandbox.write("unsaved.toml", ADD_JOB.replace(", save = \"b.npy\"", ""));
    refused("unsaved.toml", &[], "saves no buffer");
}

/// Measures the page as it was laid out, and leaves the findings in its title.
const PROBE: &str = "<script>
const all = selector => [...document.querySelectorAll(selector)];
const width = element => element.getBoundingClientRect().width;
const bar = document.querySelector('#outcomes .bar');
document.title = 'found' + JSON.stringify({
    heading: document.querySelector('h1').textContent.endsWith('<img src=x>&amp;.toml'),
    foreign: all('script, [src], [href]:not([href^=data])').length - 1,
    verdict: document.querySelector('#verdict.bad b').textContent,
    red: Math.round(20 * width(bar.querySelector('.silent')) / width(bar)),
    plots: all('.histogram').filter(plot => width(plot.querySelector('rect')) > 0).length,
    faults: all('#flawed code').map(code => code.textContent),
    overflows: document.documentElement.scrollWidth > innerWidth,
}) + 'found';
</script>";

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_the_report_shows_the_findings_and_users_text_stays_text() {
    let (sandbox, job) = (Sandbox::with_job(&[]), "<img src=x>&amp;.toml");
    let options = ["--inject", COMMON, "--inject", "bits", "--trials", "20", "--report", "r.html"];
    let document = campaign(sandbox.write(job, ADD_JOB), job, &options).ok();
    sandbox.write("probed.html", [sandbox.read("r.html"), PROBE.into()].concat());

    let mut chromium = sandbox.program("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    chromium.args(["--disable-sync", "--user-data-dir=profile", "--window-size=600,900"]);
    // As root it does not start with its sandbox.
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg("--dump-dom").arg(sandbox.path("probed.html"));
    let page = sandbox.start(&mut chromium).finish().expect_status(0).stdout.clone();

    let title = page.split_once("<title>found").and_then(|(_, rest)| rest.split_once("found<"));
    let found: serde_json::Value = serde_json::from_str(title.expect(&page).0).unwrap();
    let silent = &document["protected"]["silent"];
    let expected = json!({
        "heading": true,
        "foreign": 0,
        "verdict": format!("{silent} of 20"),
        "red": silent,
        "plots": 2,
        "faults": column(&document["flawed"], "fault"),
        "overflows": false,
    });
    assert_eq!(found, expected);
}

/// The counts of the protected trials of a campaign of upsets, in which nothing went unnoticed.
fn upsets(sandbox: &Sandbox, more: &[&str]) -> serde_json::Value {
    let job = in_repository("examples/campaign/track.toml");
    let document = sandbox.tercet(&[&["campaign", &job, "--json"], more].concat()).ok();
    assert_eq!([&document["flaws"]["silent"], &document["flaws"]["false_quarantine"]], [0, 0]);
    document
}

#[test]
fn upsets_in_the_heaps_give_no_wrong_result_and_crashes_are_counted() {
    let sandbox = Sandbox::new();
    let kinds = ["coordinator_heap", "coordinator_integer", "worker_integer", "worker_code"];
    let options = kinds.map(|kind| ["--inject", kind]);
    let counts = ["--trials", "200", "--control", "0"];
    let document = upsets(&sandbox, &[options.as_flattened(), &counts].concat());
    assert!(document["protected"]["corrected"].as_u64() > Some(0), "{document}");

    // Of so many flips in running code, some are sure to crash it.
    let job = in_repository("examples/campaign/track.toml");
    let options = ["--inject", "coordinator_code", "--trials", "80", "--report", "r.html"];
    let document = sandbox
        .tercet(&[&["campaign", &job, "--json", "--control", "0"], &options[..]].concat())
        .ok();
    assert!(document["protected"]["crashed"].as_u64() > Some(0), "{document}");
    assert!(String::from_utf8(sandbox.read("r.html")).unwrap().contains("the process ended"));
}

#[test]
fn upsets_are_silent_without_a_vote_and_only_a_campaign_can_inject_them() {
    let sandbox = Sandbox::with_job(&[]);
    let document = upsets(&sandbox, &["--inject", "device_memory", "--trials", "40"]);
    assert!(document["protected"]["corrected"].as_u64() > Some(0), "{document}");
    assert!(document["unprotected"]["silent"].as_u64() > Some(0), "{document}");
    sandbox.run(&["--inject", "worker_heap"]).failed(2, "invalid_input", &["tercet campaign"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn flips_in_registers_and_device_memory_are_outvoted_needs_gpu() {
    let options = ["--inject", "register", "--inject", "device_memory", "--devices", "cuda"];
    let document =
        upsets(&Sandbox::new(), &[&options[..], &["--trials", "30", "--control", "0"]].concat());
    for row in document["mix"].as_array().unwrap() {
        assert!(row["protected"]["corrected"].as_u64() > Some(0), "{row}");
    }

    // The added instructions change nothing by themselves: most of these threads store nothing.
    let sandbox = Sandbox::with_job(&[("global = [4]", "global = [65536]")]);
    sandbox.write("add.cl", ADD_KERNEL.replace("b[i] +=", "if (i < 4) b[i] +="));
    let options = ["--inject", "register", "--devices", "cuda", "--trials", "8", "--control", "0"];
    let document =
        sandbox.tercet(&[&["campaign", "job.toml", "--json"], &options[..]].concat()).ok();
    assert!(document["protected"]["benign"].as_u64() > Some(0), "{document}");
}
