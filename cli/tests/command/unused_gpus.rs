//! A run says why it is on the CPU of a machine that has a GPU. The stand-in drivers play the GPU.

use crate::support::{Finished, Sandbox, column};

/// The usual job, on a machine whose PCI bus has a device of this class from this vendor.
fn machine(class: &str, vendor: &str, edits: &[(&str, &str)]) -> Sandbox {
    let (sandbox, card) = (Sandbox::with_job(edits), "sys/bus/pci/devices/0000:3b:00.0");
    sandbox.write(&format!("{card}/class"), class).write(&format!("{card}/vendor"), vendor);
    sandbox.build_stand_ins();
    sandbox
}

fn with_nvidia(edits: &[(&str, &str)]) -> Sandbox {
    machine("0x030200\n", "0x10de\n", edits)
}

/// The kernel also has a form that needs no NVRTC.
fn with_ptx() -> Sandbox {
    let form = "ptx = 'add.ptx'\nsignature = ['const i32* a', 'i32* b', 'i32 n']\n";
    let sandbox = with_nvidia(&[("portable", &format!("{form}portable"))]);
    sandbox.write("add.ptx", ".target sm_80");
    sandbox
}

/// `flaw` is the CUDA driver's. There is no NVRTC, and OpenCL has no driver.
fn start(sandbox: &Sandbox, flaw: &str, more: &[&str]) -> Finished {
    let mut command = sandbox.command(&[&["run", "job.toml", "--json"], more].concat());
    let folder = sandbox.path("");
    command.env("STAND_IN_CUDA_FLAW", flaw).env("STAND_IN_OPENCL", "no-icd");
    command.env("LD_LIBRARY_PATH", &folder).env("TERCET_NVRTC", "/nonexistent");
    command.env("TERCET_NVML", folder.join("nvml.so")).env("TERCET_SYSROOT", &folder);
    sandbox.start(command.env_remove("TERCET_DEVICES")).finish()
}

/// The standard error of a run that succeeds on the CPU.
#[track_caller]
fn run(sandbox: &Sandbox, flaw: &str, more: &[&str]) -> String {
    let finished = start(sandbox, flaw, more);
    assert_eq!(column(&finished.ok()["launches"][0]["ballots"], "backend"), ["native"; 3]);
    finished.stderr
}

#[track_caller]
fn assert_warns(said: &str, words: &[&str]) {
    assert!(said.starts_with("warning: `add` runs on the CPU, since"), "{said}");
    assert!(said.lines().count() == 1 && words.iter().all(|it| said.contains(it)), "{said}");
}

#[test]
fn a_card_that_no_driver_lists_is_named_with_each_backends_reason() {
    let sandbox = with_nvidia(&[]);
    assert_warns(&run(&sandbox, "old", &[]), &["NVIDIA GPU", "older than CUDA 12", "opencl: "]);
    assert_warns(&run(&sandbox, "mismatch", &[]), &["driver does not start"]);
    let amd = run(&machine("0x030000", "0x1002", &[]), "old", &[]);
    assert_warns(&amd, &["AMD GPU cannot be used (opencl: "]);
}

#[test]
fn a_jetson_has_a_gpu_though_its_bus_has_none() {
    let sandbox = machine("0x060400", "0x10de", &[]);
    assert_eq!(run(&sandbox, "old", &[]), "");
    sandbox.write("etc/nv_tegra_release", "");
    assert_warns(&run(&sandbox, "old", &[]), &["older than CUDA 12"]);
}

#[test]
fn a_card_with_no_compiler_names_the_extra_for_its_driver() {
    let sandbox = with_nvidia(&[]);
    assert_warns(&run(&sandbox, "", &[]), &["gpu:ab01", "pip install 'tercet[cuda12]'"]);
    let log = run(&sandbox, "", &["--log", "json"]);
    assert!(log.contains(r#""event":"cpu_fallback","kernel":"add""#), "{log}");
}

#[test]
fn a_card_that_another_process_has_to_itself_is_named() {
    let sandbox = with_ptx();
    assert_warns(&run(&sandbox, "exclusive", &[]), &["gpu:ab01", "exclusive-process mode"]);
    let alone = start(&sandbox, "exclusive", &["--devices", "cuda"]);
    alone.failed(1, "no_device", &["exclusive-process mode"]);
}

#[test]
fn a_quarantined_card_is_named() {
    let sandbox = with_ptx();
    let card = "gpu:ab010203-0405-0607-0809-0a0b0c0d0e0f";
    let mut command = sandbox.command(&["quarantine", "add", card, "--devices", "cuda"]);
    sandbox.start(command.env("LD_LIBRARY_PATH", sandbox.path(""))).finish().expect_status(0);
    assert_warns(&run(&sandbox, "", &[]), &[card, "`quarantined`"]);
}

#[test]
fn a_run_that_asks_for_the_cpu_is_not_warned() {
    let sandbox = with_nvidia(&[]);
    for more in [["--devices", "cpu"], ["--devices", "native"], ["--virtual-devices", "3"]] {
        assert_eq!(run(&sandbox, "old", &more) + &run(&sandbox, "", &more), "");
    }
}
