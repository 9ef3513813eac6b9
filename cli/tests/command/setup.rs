//! `init`, `completions` and `man`.

use crate::support::*;

#[test]
fn init_writes_a_job_that_runs_and_masks_a_fault() {
    let sandbox = Sandbox::new();
    sandbox.tercet(&["init", "new/job", "--json"]).ok();
    let faulty = ["--policy", "new/job/policy.toml", "--inject", "bitflip:lane=1", "--json"];
    sandbox.tercet(&[&["run", "new/job/job.toml"], &faulty[..]].concat()).ok();
    assert_eq!(sandbox.json("out/receipt.json")["summary"]["masked"], 1);
    let doubled: Vec<_> = (0..1024).map(|i| 2.0 * i as f32).collect();
    assert_eq!(load::<f32>(sandbox.path("out/y.npy")), doubled);
}

#[test]
fn init_overwrites_nothing_and_leaves_no_half_job() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/policy.toml", "# mine");
    sandbox.tercet(&["init", "mine", "--json"]).failed(2, "invalid_input", &["policy.toml exists"]);
    assert_eq!(sandbox.list("mine"), ["policy.toml"]);
    assert_eq!(sandbox.read("mine/policy.toml"), b"# mine");

    std::os::unix::fs::symlink("elsewhere", sandbox.path("job.toml")).unwrap();
    sandbox.tercet(&["init", "--json"]).failed(2, "invalid_input", &["job.toml exists"]);
    assert!(!sandbox.path("elsewhere").exists());
}

#[test]
fn bash_completes_a_commands_option() {
    let sandbox = Sandbox::new();
    sandbox.write("script", &sandbox.tercet(&["completions", "bash"]).expect_status(0).stdout);
    let ask = "source ./script; COMP_WORDS=(tercet run --inj) COMP_CWORD=2
               _tercet tercet --inj run; echo $COMPREPLY";
    let finished = sandbox.start(sandbox.program("bash").args(["-c", ask])).finish();
    assert_eq!(finished.expect_status(0).stdout, "--inject\n");
    sandbox.tercet(&["completions", "csh", "--json"]).failed(2, "invalid_input", &["zsh"]);
}

#[test]
fn each_command_that_the_man_page_names_has_a_page() {
    let sandbox = Sandbox::new();
    let page = sandbox.tercet(&["man"]).expect_status(0).stdout.replace("\\-", "-");
    assert!(page.contains(".TH tercet 1") && page.contains("--policy"), "{page}");
    sandbox.tercet(&["man", "--out", "man1"]).expect_status(0);
    let named: Vec<_> = page.lines().filter_map(|line| line.strip_suffix("(1)")).collect();
    assert!(named.contains(&"tercet-run"), "{page}");
    for name in named {
        assert!(sandbox.path(&format!("man1/{name}.1")).exists(), "{name}");
    }
}

#[test]
fn the_agents_unit_may_open_a_gpus_device_files() {
    let unit = crate::support::in_repository("examples/hosts/tercet-agent@.service");
    let unit = std::fs::read_to_string(unit).unwrap();
    let service = unit.split("\n[").find(|section| section.starts_with("Service]")).unwrap();
    assert!(service.lines().any(|line| line == "SupplementaryGroups=render"), "{service}");
}
