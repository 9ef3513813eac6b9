//! Identity and health in `tercet devices`, and what a receipt says that devices share.

use crate::support::{Sandbox, column};
use serde_json::{Value, json};

const UUID: &str = "ab010203-0405-0607-0809-0a0b0c0d0e0f";

/// `devices --json` on stand-ins for CUDA, many OpenCL platforms, and NVML.
fn devices_on_stand_ins(sandbox: &Sandbox) -> Value {
    let folder = sandbox.path("");
    sandbox.build_stand_ins();
    let mut command = sandbox.command(&["devices", "--json", "--devices", "!cpu"]);
    command.env("LD_LIBRARY_PATH", &folder).env("STAND_IN_OPENCL", "crowd");
    command.env("TERCET_NVML", sandbox.path("nvml.so")).env("TERCET_SYSROOT", &folder);
    sandbox.start(&mut command).finish().ok()
}

fn with_address<'a>(found: &'a Value, address: &str) -> Vec<&'a Value> {
    let devices = found["devices"].as_array().unwrap().iter();
    devices.filter(|device| device["native"]["pci"] == address).collect()
}

#[test]
fn one_card_is_one_device_and_two_pci_domains_are_two() {
    let sandbox = Sandbox::new();
    sandbox.write("0.temperature", "55").write("1.status", "16");
    let found = devices_on_stand_ins(&sandbox);
    let [card] = with_address(&found, "0000:3b:00.0")[..] else { panic!("{found:#}") };
    assert_eq!(card["id"], format!("gpu:{UUID}"));
    assert_eq!(card["backends"], json!(["cuda", "opencl"]));
    assert_eq!(card["native"], json!({ "uuid": UUID, "pci": "0000:3b:00.0", "ordinal": 0 }));
    assert_eq!(card["health"]["reading"]["temperature_c"], 55);
    assert_eq!(card["health"]["state"], "healthy");

    let [other] = with_address(&found, "0001:3b:00.0")[..] else { panic!("{found:#}") };
    assert_eq!(other["health"]["advice"], "remove");
    let listed = sandbox.tercet(&["quarantine", "list", "--json"]).ok();
    assert_eq!(column(&listed["quarantined"], "id"), ["gpu:0001:3b:00.0"]);
}

#[test]
fn the_receipt_shows_what_the_agreeing_devices_share() {
    let sandbox = Sandbox::with_job(&[]);
    let receipt = sandbox.run(&["--virtual-devices", "3", "--inject", "bitflip:lane=1"]).ok();
    let shared = &receipt["launches"][0]["shared"];
    assert_eq!(column(shared, "what"), ["driver", "compiler", "host_memory"]);
    assert_eq!(shared[1]["lanes"], json!(["virtual:0/native", "virtual:2/native"]));
    assert_eq!(shared[1]["name"], receipt["inventory"]["devices"][0]["toolchains"][0]["compiler"]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_card_is_listed_once_and_its_readings_agree_with_nvidia_smi_needs_gpu() {
    let sandbox = Sandbox::new();
    let found = sandbox.tercet(&["devices", "--json", "--devices", "!cpu"]).ok();
    let query = "--query-gpu=uuid,pci.bus_id,memory.total,memory.used,temperature.gpu,power.draw,\
                 enforced.power.limit,ecc.errors.corrected.volatile.total,\
                 ecc.errors.uncorrected.volatile.total";
    let mut smi = sandbox.program("nvidia-smi");
    let smi = sandbox.start(smi.args([query, "--format=csv,noheader,nounits"])).finish();
    let cards = found["devices"].as_array().unwrap();
    assert_eq!(cards.len(), smi.expect_status(0).stdout.lines().count());
    for line in smi.stdout.to_lowercase().lines() {
        let cells: Vec<_> = line.split(", ").collect();
        let card =
            cards.iter().find(|card| card["id"] == cells[0].replace("gpu-", "gpu:")).unwrap();
        assert_eq!(card["backends"], json!(["cuda", "opencl"]));
        assert!(cells[1].ends_with(card["native"]["pci"].as_str().unwrap()), "{line}\n{card:#}");
        assert_eq!(card["health"]["state"], "healthy", "{card:#}");
        // Each with its unit, and how far it may drift between the two readings.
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
