//! MIG instances, and cards that several drivers show, played by the stand-in drivers. Their
//! sources say how a list of cards is written.

use crate::support::{Finished, Sandbox, column};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const JOB: &str = r#"
kernels.idle = { opencl_binary = "idle.bin", ptx = "idle.ptx", signature = ["u32* y"] }
buffers.y = { dtype = "u32", shape = [4], fill = 7, save = "y.npy" }
launch = [{ kernel = "idle", global = [4], args = [{ inout = "y" }] }]
"#;

const CARD: &str = "gpu:0000:3b:00.0";
const MIG: &str = "10de,a1,3b,0 10de,a2,3b,0 10de,a3,3b,0 10de,a4,3b,0";
const UUID_TAIL: &str = "010203-0405-0607-0809-0a0b0c0d0e0f";

fn id(first_byte: &str) -> String {
    format!("gpu:{first_byte}{UUID_TAIL}")
}

struct Machine {
    sandbox: Sandbox,
    cuda: &'static str,
    opencl: &'static str,
}

impl Machine {
    fn new(cuda: &'static str, opencl: &'static str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("job.toml", JOB).write("idle.bin", "1").write("idle.ptx", ".target sm_80");
        sandbox.build_stand_ins();
        Self { sandbox, cuda, opencl }
    }

    fn tercet(&self, args: &[&str]) -> Finished {
        let (mut command, folder) = (self.sandbox.command(args), self.sandbox.path(""));
        command.env("STAND_IN_CUDA", self.cuda).env("STAND_IN_GPUS", self.opencl);
        command.env("LD_LIBRARY_PATH", &folder).env("TERCET_DEVICES", "!cpu");
        command.env("TERCET_NVML", folder.join("nvml.so")).env("TERCET_SYSROOT", &folder);
        self.sandbox.start(&mut command).finish()
    }

    /// Each device's id, with its instances' after it in brackets, and each UUID cut short.
    fn listed(&self, more: &[&str]) -> String {
        let found = self.tercet(&[&["devices", "--json"], more].concat()).ok();
        let one = |device: &Value| {
            let instances = device.get("instances").map(|all| json!(column(all, "id")).to_string());
            format!("{}{}", device["id"], instances.unwrap_or_default())
        };
        let all: Vec<_> = found["devices"].as_array().unwrap().iter().map(one).collect();
        all.join(" ").replace(UUID_TAIL, "").replace("gpu:", "").replace('"', "")
    }

    fn run(&self, redundancy: &str, more: &[&str]) -> Finished {
        self.sandbox.write("p.toml", format!("[redundancy]\n{redundancy}"));
        self.tercet(&[&["run", "job.toml", "--policy", "p.toml", "--json"], more].concat())
    }

    /// The record of the job's launch, from a receipt that verifies.
    fn launch(&self, redundancy: &str, more: &[&str]) -> Value {
        let launch = self.run(redundancy, more).ok()["launches"][0].take();
        self.tercet(&["verify", "out/receipt.json"]).expect_status(0);
        launch
    }
}

fn lanes<const N: usize>(instances: [&str; N]) -> Value {
    json!(Vec::from(instances.map(|instance| id(instance) + "/opencl")))
}

fn voters(launch: &Value) -> Value {
    json!(column(&launch["ballots"], "lane"))
}

#[test]
fn a_card_is_listed_once_with_its_mig_instances() {
    let machine = Machine::new("a1,3b a2,3b b1,5e a3,3b", "10de,a2,3b,0");
    assert_eq!(machine.listed(&[]), "0000:3b:00.0[a1,a2,a3] b1");
    machine.sandbox.write("2.temperature", "55");
    let card = &machine.tercet(&["devices", "--json"]).ok()["devices"][0];
    assert_eq!(card["native"], json!({ "uuid": null, "pci": "0000:3b:00.0", "ordinal": null }));
    assert_eq!(
        (&card["memory"], &card["backends"]),
        (&json!(3u64 << 30), &json!(["cuda", "opencl"]))
    );
    assert_eq!(card["health"]["reading"]["temperature_c"], 55);
    assert!(machine.tercet(&["devices"]).stdout.contains(&format!("\n  {}", id("a3"))));

    assert_eq!(machine.listed(&["--devices", &id("a3")]), "0000:3b:00.0[a3]");
    assert_eq!(
        machine.listed(&["--devices", &format!("{CARD},!{}", id("a2"))]),
        "0000:3b:00.0[a1,a3]"
    );
    assert_eq!(machine.listed(&["--devices", &format!("!cpu,!{CARD}")]), "b1");
}

#[test]
fn mig_instances_are_not_enough_for_device_separation() {
    for (cuda, opencl) in [("a1,3b a2,3b a3,3b", ""), ("a1,0 a2,0 a3,0", ""), ("", MIG)] {
        let finished = Machine::new(cuda, opencl).run("separation = 'device'", &[]);
        finished.failed(1, "no_device", &["offer only `partition`"]);
    }
}

#[test]
fn mig_instances_vote_as_partitions() {
    let machine = Machine::new("", MIG);
    let launch = machine.launch("", &["--inject", &format!("bitflip:device={}", id("a2"))]);
    assert_eq!(
        (&launch["separation"], voters(&launch)),
        (&json!("partition"), lanes(["a1", "a2", "a3"]))
    );
    assert_eq!(column(&launch["ballots"], "outcome"), ["agreed", "dissented", "agreed"]);
    assert_eq!(column(&launch["ballots"], "device"), [CARD; 3]);
    let qualified = machine.tercet(&["qualify", "job.toml", "--json"]).ok();
    assert_eq!(qualified["lanes"], lanes(["a1", "a2", "a3", "a4"]));

    let machine = Machine::new("", "10de,a1,3b,0 10de,a2,3b,0");
    assert_eq!(machine.launch("", &[])["separation"], "shared");
    let pair = machine.launch("replicas = 2\nseparation = 'partition'", &[]);
    assert_eq!((&pair["separation"], voters(&pair)), (&json!("partition"), lanes(["a1", "a2"])));
}

#[test]
fn mig_instances_are_one_member_among_other_cards() {
    let machine = Machine::new("", "10de,a1,3b,0 10de,a2,3b,0 10de,b1,5e,0 10de,c1,86,0");
    // The stand-in for NVML calls the first card busy, so it ranks last.
    let launch = machine.launch("", &[]);
    assert_eq!(
        (&launch["separation"], voters(&launch)),
        (&json!("device"), lanes(["b1", "c1", "a1"]))
    );
    assert_eq!(column(&launch["ballots"], "member"), [&id("b1"), &id("c1"), CARD]);

    let preferring = machine.launch("", &["--prefer", &format!("{},{CARD}", id("c1"))]);
    assert_eq!(voters(&preferring), lanes(["c1", "a1", "b1"]));

    let broken = ["--inject", "stuck:lane=2,persistent=true"];
    assert_eq!(
        machine.run("[quarantine]\nstrikes = 1", &broken).ok()["quarantined"],
        json!([id("a1")])
    );
    assert_eq!(voters(&machine.launch("", &[])), lanes(["b1", "c1", "a2"]));
}

#[test]
fn a_quarantine_takes_out_the_instance_or_the_card_that_it_names() {
    let machine = Machine::new("", MIG);
    for entry in [id("a2"), id("a2") + "/opencl", format!("MIG-a2{UUID_TAIL}")] {
        assert_eq!(machine.tercet(&["quarantine", "add", &entry, "--json"]).ok()["present"], true);
        assert_eq!(voters(&machine.launch("", &[])), lanes(["a1", "a3", "a4"]), "{entry}");
        let found = machine.tercet(&["devices", "--json"]).ok();
        assert_ne!(found["devices"][0]["health"]["state"], "quarantined");
        machine.tercet(&["quarantine", "release", &entry]).expect_status(0);
        assert_eq!(voters(&machine.launch("", &[])), lanes(["a1", "a2", "a3"]), "{entry}");
    }
    machine.tercet(&["quarantine", "add", CARD]).expect_status(0);
    machine.run("", &[]).failed(1, "no_device", &[]);
    let found = machine.tercet(&["devices", "--json"]).ok();
    assert_eq!(column(&found["devices"][0]["instances"], "state"), ["quarantined"; 4]);
}

#[test]
fn a_card_that_cuda_and_opencl_both_show_has_one_vote() {
    let mut machine = Machine::new("", "");
    for (cuda, opencl, listed) in [
        ("a1,3b", "10de,a1,0,0", "a1"),
        ("a1,3b", "10de,0,3b,0", "a1"),
        ("a1,3b a1,3b", "10de,a1,3b,0; 10de,a1,3b,0", "a1"),
        ("a1,3b", "10de,b1,3b,0", "a1[b1]"),
        ("a1,3b", "10de,b1,0,0", "a1[b1]"),
        ("a1,0", "10de,0,3b,0", "a1[0000:3b:00.0]"),
        ("a1,3b", "10de,0,0,0", "a1[vendor-10de-0]"),
        ("a1,3b", "0,0,0,0", "a1[vendor-0000-0]"),
        ("a1,3b a2,3b", "10de,b1,3b,0", "0000:3b:00.0[a1,a2,b1]"),
    ] {
        (machine.cuda, machine.opencl) = (cuda, opencl);
        assert_eq!(machine.listed(&[]), listed, "{cuda} and {opencl}");
        let finished = machine.run("backends = ['cuda', 'opencl']\nseparation = 'device'", &[]);
        finished.failed(1, "no_device", &["offer only `shared`"]);
    }
}

#[test]
fn a_view_that_may_be_any_of_several_cards_is_left_out_with_the_reason() {
    let machine = Machine::new("a1,3b b1,5e", "10de,0,0,0 10de,0,0,0");
    assert_eq!(machine.listed(&[]), "a1 b1");
    let reason = format!(
        "gpu:vendor-10de-1 is left out, since its driver does not tell whether it is the same \
         card as {}",
        id("a1")
    );
    assert!(machine.tercet(&["devices"]).stdout.contains(&reason));
    assert_eq!(machine.listed(&["--devices", "opencl"]), "vendor-10de-0 vendor-10de-1");
}

#[test]
fn a_card_that_two_opencl_platforms_show_has_one_vote() {
    let mut machine = Machine::new("", "");
    for (opencl, listed) in [
        ("10de,a1,0,0; 10de,0,3b,0", "a1"),
        ("10de,a1,0,0; 10de,b1,0,0", "a1"),
        ("10de,a1,3b,0; 10de,b1,3b,0", "a1"),
        ("10de,0,0,0; 10de,a1,3b,0", "a1"),
        ("1002,0,0,c1; 1002,a1,c1,0", "a1"),
        ("60a00002,0,0,0; 13b5,0,0,0", "vendor-60a00002-0"),
        ("1002,0,0,c1 1002,0,0,c1", "c1:00.0[vendor-1002-0,vendor-1002-1]"),
    ] {
        machine.opencl = opencl;
        assert_eq!(machine.listed(&[]), listed, "{opencl}");
        let finished = machine.run("replicas = 2\nseparation = 'device'", &[]);
        finished.failed(1, "no_device", &["offer only"]);
    }
}

#[test]
fn cards_that_are_told_apart_keep_their_ids_and_their_votes() {
    let mut machine = Machine::new("", "");
    for (cuda, opencl, listed) in [
        ("a1,3b b1,5e", "10de,b1,0,0 10de,a1,0,0", "a1 b1"),
        (
            "a1,3b",
            "10de,0,5e,0; 1002,0,0,3b; 8086,0,0,0",
            "a1 0000:5e:00.0 vendor-1002-0 vendor-8086-0",
        ),
    ] {
        (machine.cuda, machine.opencl) = (cuda, opencl);
        assert_eq!(machine.listed(&[]), listed, "{cuda} and {opencl}");
    }
    // ROCm shows three cards, and another driver shows the second of them.
    (machine.cuda, machine.opencl) = ("", "1002,0,0,c1 1002,0,0,c2 1002,0,0,c3; 1002,a1,c2,0");
    assert_eq!(machine.listed(&[]), "a1 vendor-1002-0 vendor-1002-2");
    let launch = machine.launch("separation = 'device'", &[]);
    let members = column(&launch["ballots"], "member").into_iter().map(Value::to_string);
    assert_eq!(members.collect::<BTreeSet<_>>().len(), 3);
}

/// Three cards under ROCm. Linux lists those at `addresses`.
fn rocm(addresses: &[&str]) -> Machine {
    let machine = Machine::new("", "1002,0,0,c1 1002,0,0,c2 1002,0,0,c3");
    for (address, degrees) in addresses.iter().zip(41..) {
        let card = format!("sys/bus/pci/devices/{address}");
        machine.sandbox.write(&format!("sys/bus/pci/drivers/amdgpu/{address}"), "");
        machine.sandbox.write(&format!("{card}/vendor"), "0x1002");
        machine.sandbox.write(&format!("{card}/hwmon/hwmon2/temp1_input"), format!("{degrees}000"));
    }
    machine
}

const ROCM_ADDRESSES: [&str; 3] = ["0000:c1:00.0", "0001:c2:00.0", "0000:c3:00.0"];

#[test]
fn rocm_cards_have_their_addresses_and_their_sensors() {
    let mut machine = rocm(&ROCM_ADDRESSES);
    assert_eq!(machine.listed(&[]), ROCM_ADDRESSES.join(" "));
    let found = machine.tercet(&["devices", "--json"]).ok();
    let degrees = |health: &Value| health["reading"]["temperature_c"].clone();
    assert_eq!(
        Vec::from_iter(column(&found["devices"], "health").into_iter().map(degrees)),
        [41, 42, 43]
    );
    let launch = machine.launch("separation = 'device'", &[]);
    assert_eq!(voters(&launch), json!(ROCM_ADDRESSES.map(|it| format!("gpu:{it}/opencl"))));

    machine.opencl = "1002,0,0,c1 1002,0,0,c1";
    assert_eq!(machine.listed(&[]), "0000:c1:00.0[vendor-1002-0,vendor-1002-1]");
    assert_eq!(degrees(&machine.tercet(&["devices", "--json"]).ok()["devices"][0]["health"]), 41);
}

#[test]
fn a_rocm_card_gets_no_address_that_may_be_anothers() {
    let machine = rocm(&["0000:c1:00.0", "0001:c1:00.0", "0000:c2:00.0"]);
    assert_eq!(machine.listed(&[]), "vendor-1002-0 0000:c2:00.0 vendor-1002-2");
}

#[test]
fn a_rocm_card_still_answers_to_its_id_by_order() {
    let (machine, by_order) = (rocm(&ROCM_ADDRESSES), "gpu:vendor-1002-1");
    assert_eq!(machine.listed(&["--devices", by_order]), ROCM_ADDRESSES[1]);
    assert_eq!(
        machine.listed(&["--devices", &format!("!cpu,!{by_order}")]),
        "0000:c1:00.0 0000:c3:00.0"
    );
    for entry in [by_order.into(), format!("{by_order}/opencl")] {
        assert_eq!(machine.tercet(&["quarantine", "add", &entry, "--json"]).ok()["present"], true);
        let pair = || voters(&machine.launch("replicas = 2\nseparation = 'device'", &[]));
        assert_eq!(pair(), json!(["gpu:0000:c1:00.0/opencl", "gpu:0000:c3:00.0/opencl"]));
        machine.tercet(&["quarantine", "release", &entry]).expect_status(0);
        assert_eq!(pair(), json!(["gpu:0000:c1:00.0/opencl", "gpu:0001:c2:00.0/opencl"]));
    }
}
