//! Identity and health in `tercet devices`, and the command's logs, metrics and heartbeat.

use crate::support::{Scratch, column, wait_until};
use serde_json::{Value, json};

const UUID: &str = "ab010203-0405-0607-0809-0a0b0c0d0e0f";

/// `devices --json` on stand-ins for CUDA, a crowd of OpenCL platforms, and NVML.
fn crowd(scratch: &Scratch) -> Value {
    let folder = scratch.path("");
    scratch.build_stand_ins();
    let mut command = scratch.command(&["devices", "--json", "--devices", "!cpu"]);
    command.env("LD_LIBRARY_PATH", &folder).env("STAND_IN_OPENCL", "crowd");
    command.env("TERCET_NVML", scratch.path("nvml.so")).env("TERCET_SYSROOT", &folder);
    scratch.start(&mut command).finish().ok()
}

fn with_address<'a>(found: &'a Value, address: &str) -> Vec<&'a Value> {
    let devices = found["devices"].as_array().unwrap().iter();
    devices.filter(|device| device["native"]["pci"] == address).collect()
}

#[test]
fn field_case_11_one_card_is_one_device_and_two_pci_domains_are_two() {
    let scratch = Scratch::new();
    scratch.write("0.temperature", "55").write("1.status", "16");
    let found = crowd(&scratch);
    let [card] = with_address(&found, "0000:3b:00.0")[..] else { panic!("{found:#}") };
    assert_eq!(card["id"], format!("gpu:{UUID}"));
    assert_eq!(card["backends"], json!(["cuda", "opencl"]));
    assert_eq!(card["native"], json!({ "uuid": UUID, "pci": "0000:3b:00.0", "ordinal": 0 }));
    assert_eq!(card["health"]["reading"]["temperature_c"], 55);
    assert_eq!(card["health"]["state"], "healthy");

    let [other] = with_address(&found, "0001:3b:00.0")[..] else { panic!("{found:#}") };
    assert_eq!(other["health"]["advice"], "remove");
    let listed = scratch.tercet(&["quarantine", "list", "--json"]).ok();
    assert_eq!(column(&listed["quarantined"], "id"), ["gpu:0001:3b:00.0"]);
}

#[test]
fn field_case_11_the_receipt_shows_what_the_agreeing_devices_share() {
    let scratch = Scratch::with_job(&[]);
    let receipt = scratch.run(&["--virtual-devices", "3", "--inject", "bitflip:lane=1"]).ok();
    let shared = &receipt["launches"][0]["shared"];
    assert_eq!(column(shared, "what"), ["driver", "compiler", "host_memory"]);
    assert_eq!(shared[1]["lanes"], json!(["virtual:0/native", "virtual:2/native"]));
    assert_eq!(shared[1]["name"], receipt["inventory"]["devices"][0]["toolchains"][0]["compiler"]);
}

#[test]
fn a_run_logs_json_lines_and_leaves_its_metrics() {
    let scratch = Scratch::with_job(&[]);
    let ran = scratch.run(&[
        "--log",
        "json",
        "--metrics",
        "m.prom",
        "--inject",
        "bitflip:lane=all,rate=1",
    ]);
    ran.expect_status(1);
    let lines: Value =
        ran.stderr.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    // Events are logged from a thread of their own, which the summary may overtake.
    let first = lines.as_array().unwrap().iter().find(|line| line["event"] != "summary").unwrap();
    assert_eq!((&first["event"], &first["launch"]), (&json!("recovering"), &json!(0)));
    assert_eq!(column(&lines, "event").last().unwrap().as_str(), Some("error"));
    let metrics = String::from_utf8(scratch.read("m.prom")).unwrap();
    assert!(
        metrics.contains("tercet_launches_total{kernel=\"add\",verdict=\"none\"} 1"),
        "{metrics}"
    );
    scratch.run(&["--metrics", "no/such/m.prom"]).failed(2, "invalid_input", &["no/such/m.prom"]);
}

#[test]
fn watching_prints_new_readings_and_gives_no_heartbeat_as_a_run_does() {
    let scratch = Scratch::with_job(&[]);
    scratch.write("p.toml", format!("heartbeat.path = {:?}", scratch.path("beat")));
    let mut command = scratch.command(&["devices", "--watch", "--json", "--policy", "p.toml"]);
    scratch.write("sys/class/hwmon/hwmon0/name", "coretemp");
    let watching = scratch.start(command.env("TERCET_SYSROOT", scratch.path("")));
    for degrees in [41, 52] {
        scratch.write("sys/class/hwmon/hwmon0/temp1_input", format!("{degrees}000"));
        let shown = format!("\"temperature_c\":{degrees}");
        wait_until(&shown, || String::from_utf8_lossy(&scratch.read("stdout")).contains(&shown));
    }
    let pid = rustix::process::Pid::from_child(&watching.child);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    watching.finish().expect_status(0);
    assert!(!scratch.path("beat").exists());
    scratch.run(&["--policy", "p.toml"]).ok();
    assert!(scratch.path("beat").exists());
}

#[test]
fn only_a_run_opens_the_heartbeat_and_it_fails_if_that_cannot_be_done() {
    let scratch = Scratch::with_job(&[]);
    scratch.write("p.toml", format!("heartbeat.path = {:?}", scratch.path("absent/beat")));
    scratch.run(&["--policy", "p.toml"]).failed(2, "invalid_input", &["heartbeat", "absent/beat"]);
    assert_eq!(scratch.list("out"), ["receipt.failed.json"]);
    for command in [
        &["policy", "check", "p.toml", "--job", "job.toml"][..],
        &["devices"],
        &["qualify", "job.toml"],
        &["diagnose", "--memory", "1MiB"],
        &["build", "job.toml"],
        &["campaign", "job.toml", "--trials", "2"],
    ] {
        scratch.tercet(&[command, &["--policy", "p.toml"]].concat()).expect_status(0);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_card_is_listed_once_and_its_readings_agree_with_nvidia_smi_needs_gpu() {
    let scratch = Scratch::new();
    let found = scratch.tercet(&["devices", "--json", "--devices", "!cpu"]).ok();
    let query = "--query-gpu=uuid,pci.bus_id,memory.total,memory.used,temperature.gpu,power.draw,\
                 enforced.power.limit,ecc.errors.corrected.volatile.total,\
                 ecc.errors.uncorrected.volatile.total";
    let mut smi = scratch.program("nvidia-smi");
    let smi = scratch.start(smi.args([query, "--format=csv,noheader,nounits"])).finish();
    let cards = found["devices"].as_array().unwrap();
    assert_eq!(cards.len(), smi.expect_status(0).stdout.lines().count());
    for line in smi.stdout.to_lowercase().lines() {
        let cells: Vec<_> = line.split(", ").collect();
        let card =
            cards.iter().find(|card| card["id"] == cells[0].replace("gpu-", "gpu:")).unwrap();
        assert_eq!(card["backends"], json!(["cuda", "opencl"]));
        assert!(cells[1].ends_with(card["native"]["pci"].as_str().unwrap()), "{line}\n{card:#}");
        assert_eq!(card["health"]["state"], "healthy", "{card:#}");
        // Each with its unit, and how far it may drift between the two looks.
        let fields = [
            ("memory_total", 1048576.0, 1.0),
            ("memory_used", 1048576.0, 64.0),
            ("temperature_c", 1.0, 3.0),
            ("power_mw", 1000.0, 30.0),
            ("power_limit_mw", 1000.0, 0.01),
            ("ecc_corrected", 1.0, 0.0),
            ("ecc_uncorrected", 1.0, 0.0),
        ];
        for ((field, unit, drift), theirs) in fields.into_iter().zip(&cells[2..]) {
            let ours = card["health"]["reading"][field].as_f64().map(|value| value / unit);
            match (ours, theirs.parse::<f64>().ok()) {
                (Some(ours), Some(theirs)) if (ours - theirs).abs() <= drift => {}
                (None, None) => {}
                pair => panic!("{field}: {pair:?}"),
            }
        }
    }
}
