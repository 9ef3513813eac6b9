//! `init`, `completions` and `man`.

use crate::support::*;

#[test]
fn init_writes_a_job_that_runs_and_masks_a_fault() {
    let scratch = Scratch::new();
    scratch.tercet(&["init", "new/job", "--json"]).ok();
    let faulty = ["--policy", "new/job/policy.toml", "--inject", "bitflip:lane=1", "--json"];
    scratch.tercet(&[&["run", "new/job/job.toml"], &faulty[..]].concat()).ok();
    assert_eq!(scratch.json("out/receipt.json")["summary"]["masked"], 1);
    let doubled: Vec<_> = (0..1024).map(|i| 2.0 * i as f32).collect();
    assert_eq!(load::<f32>(scratch.path("out/y.npy")), doubled);
}

#[test]
fn init_overwrites_nothing_and_leaves_no_half_job() {
    let scratch = Scratch::new();
    scratch.write("mine/policy.toml", "# mine");
    scratch.tercet(&["init", "mine", "--json"]).failed(2, "invalid_input", &["policy.toml exists"]);
    assert_eq!(scratch.list("mine"), ["policy.toml"]);
    assert_eq!(scratch.read("mine/policy.toml"), b"# mine");

    std::os::unix::fs::symlink("elsewhere", scratch.path("job.toml")).unwrap();
    scratch.tercet(&["init", "--json"]).failed(2, "invalid_input", &["job.toml exists"]);
    assert!(!scratch.path("elsewhere").exists());
}

#[test]
fn bash_completes_a_commands_option() {
    let scratch = Scratch::new();
    scratch.write("script", &scratch.tercet(&["completions", "bash"]).expect_status(0).stdout);
    let ask = "source ./script; COMP_WORDS=(tercet run --inj) COMP_CWORD=2
               _tercet tercet --inj run; echo $COMPREPLY";
    let ran = scratch.start(scratch.program("bash").args(["-c", ask])).finish();
    assert_eq!(ran.expect_status(0).stdout, "--inject\n");
    scratch.tercet(&["completions", "csh", "--json"]).failed(2, "invalid_input", &["zsh"]);
}

#[test]
fn each_command_that_the_man_page_names_has_a_page() {
    let scratch = Scratch::new();
    let page = scratch.tercet(&["man"]).expect_status(0).stdout.replace("\\-", "-");
    assert!(page.contains(".TH tercet 1") && page.contains("--policy"), "{page}");
    scratch.tercet(&["man", "--out", "man1"]).expect_status(0);
    let named: Vec<_> = page.lines().filter_map(|line| line.strip_suffix("(1)")).collect();
    assert!(named.contains(&"tercet-run"), "{page}");
    for name in named {
        assert!(scratch.path(&format!("man1/{name}.1")).exists(), "{name}");
    }
}
