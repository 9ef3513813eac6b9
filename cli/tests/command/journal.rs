//! The journal of `tercet run`, `tercet verify` on it, and `tercet journal`.

use crate::support::{Sandbox, binary, in_repository, wait_until};
use serde_json::Value;

const POLICY: [&str; 2] = ["--policy", "policy.toml"];
const FIRST_FILE: &str = "log/journal-00000001.jsonl";

fn with_journal(repeat: u64) -> Sandbox {
    let sandbox = Sandbox::with_job_and(&format!("[run]\nrepeat = {repeat}"));
    let journal = format!("journal = {{ path = {:?}, size = '1MiB' }}", sandbox.path("log"));
    sandbox.write("policy.toml", journal + "\nquarantine = { strikes = 16, window = '1ms' }");
    sandbox
}

fn verified(sandbox: &Sandbox, folder: &str) -> Value {
    sandbox.tercet(&["verify", folder, "--json"]).ok()
}

#[test]
fn runs_add_up_in_one_journal_and_other_commands_leave_it_alone() {
    let sandbox = with_journal(5);
    sandbox.run(&POLICY).ok();
    let receipt = sandbox.run(&[&POLICY[..], &["--inject", "bitflip:lane=2"]].concat()).ok();
    let others =
        [&["devices"][..], &["qualify", "job.toml"], &["campaign", "job.toml", "--trials", "1"]];
    others
        .iter()
        .for_each(|args| _ = sandbox.tercet(&[args, &POLICY[..]].concat()).expect_status(0));
    let document = verified(&sandbox, "log");
    assert_eq!(["runs", "launches", "routine"].map(|key| &document[key]), [2, 10, 9]);
    assert_eq!(document["policies"][0], receipt["policy"]["digest"]);

    let summary = sandbox.tercet(&["journal", "--policy", "policy.toml"]);
    let row =
        summary.expect_status(0).stdout.lines().find(|row| row.contains("dissented")).unwrap();
    assert!(row.contains("cpu/native/2") && row.contains("launch 0 of add"), "{row}");

    let text = String::from_utf8(sandbox.read(FIRST_FILE)).unwrap();
    sandbox.write(FIRST_FILE, text.replacen("\"strike\"", "\"Strike\"", 1));
    for command in ["verify", "journal"] {
        sandbox.tercet(&[command, "log", "--json"]).failed(
            1,
            "mismatch",
            &["does not match its hash"],
        );
    }
    std::fs::remove_file(sandbox.path(FIRST_FILE)).unwrap();
    sandbox.tercet(&["verify", "log", "--json"]).failed(1, "mismatch", &["no journal"]);
    assert_eq!(verified(&sandbox, "out")["outputs"], 1);
}

/// `TERCET_TEST_KILLS` sets how many.
#[test]
fn it_verifies_after_each_kill() {
    let sandbox = with_journal(1_000_000_000);
    let kills = std::env::var("TERCET_TEST_KILLS").map_or(5, |count| count.parse().unwrap());
    let (run, fault) = (["run", "job.toml", "--inject"], "bitflip:lane=1,rate=0.1");
    let mut last = Value::Null;
    for kill in 0..kills {
        let running = sandbox.start(&mut sandbox.command(&[&run[..], &[fault], &POLICY].concat()));
        wait_until("it has begun", || {
            sandbox.path("log").exists() && tercet::journal::is_journal(sandbox.path("log"))
        });
        std::thread::sleep(std::time::Duration::from_micros((kill + 1) * 618_034 % 1_000_000));
        drop(running);
        last = verified(&sandbox, "log");
    }
    assert!(last["open_runs"].as_u64() > Some(0) && last["open_runs"] == last["runs"], "{last}");
    println!("{} records, rotated: {}", last["records"], last["rotated"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_costs_no_launch_and_is_reported_needs_namespaces() {
    let sandbox = with_journal(20);
    // The disk has room for the journal's first page, and the faults take more.
    let script = "mkdir log && mount -t tmpfs -o size=4k none log && \
        $0 run job.toml --policy policy.toml --inject bitflip:lane=1,rate=1 && $0 verify log";
    let mut command = sandbox.program("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(binary());
    let finished = sandbox.start(&mut command).finish();
    let warning = finished.expect_status(0).stderr.lines().find(|it| it.contains("the journal"));
    assert!(warning.unwrap().contains("No space left"), "{}", finished.stderr);
    assert_eq!(sandbox.json("out/receipt.json")["summary"]["launches"], 20);
}

#[test]
fn the_journal_of_version_1_verifies_and_takes_more_records() {
    let sandbox = with_journal(1);
    let fixture = in_repository("cli/tests/fixtures/journal-1/journal-00000001.jsonl");
    sandbox.write(FIRST_FILE, std::fs::read(fixture).unwrap());
    let document = verified(&sandbox, "log");
    assert_eq!(
        ["runs", "launches", "routine", "degraded"].map(|key| &document[key]),
        [2, 12, 5, 6]
    );
    assert!(document["out_of_service"]["cpu/native/1"].is_string());
    sandbox.run(&POLICY).ok();
    assert_eq!(verified(&sandbox, "log")["launches"], 13);
}

#[test]
fn receipts_of_single_launches_verify_however_a_program_has_saved_them() {
    let sandbox = with_journal(2);
    let launches = &sandbox.run(&[]).ok()["launches"];
    let (first, second) = (&launches[0], &launches[1]);
    for (text, count) in
        [(format!("{first:#}"), 1), (format!("{first}\n{second}\n"), 2), (launches.to_string(), 2)]
    {
        sandbox.write("saved.json", &text);
        assert_eq!(verified(&sandbox, "saved.json")["launches"], count);
        sandbox.write("saved.json", text.replacen("\"agreed\"", "\"dissented\"", 1));
        sandbox.tercet(&["verify", "saved.json", "--json"]).failed(1, "mismatch", &["launch 0"]);
    }
}
