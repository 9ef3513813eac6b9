//! What the host denies the command, its workers and their compilers.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;

/// Lets the command and each worker start only so many threads. `ulimit -u` would spare root, and
/// count the user's other processes.
const THREAD_LIMIT: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
int pthread_create(void *thread, void *attributes, void *start, void *argument) {
    static _Atomic int started;
    char *most = getenv(strcmp(program_invocation_name, "tercet-worker") ? "COMMAND" : "WORKER");
    int (*real)(void *, void *, void *, void *) = dlsym(RTLD_NEXT, "pthread_create");
    return most && started++ >= atoi(most) ? EAGAIN : real(thread, attributes, start, argument);
}"#;

/// Runs the job with a cache of its own. `prefix` is a shell's command line up to the command's name.
fn run(scratch: &Scratch, prefix: &str) -> Ran {
    let mut command = scratch.program("sh");
    command.args(["-c", &format!("{prefix} \"$0\" run job.toml --json")]).arg(binary());
    scratch.start(command.env("TERCET_CACHE", scratch.path("cache"))).finish()
}

/// Runs the job with a compiler that does `script`.
fn run_with_compiler(scratch: &Scratch, prefix: &str, script: &str) -> Ran {
    scratch.write("cc", format!("#!/bin/sh\n[ \"$1\" = --version ] && exit\n{script}\n"));
    std::fs::set_permissions(scratch.path("cc"), PermissionsExt::from_mode(0o755)).unwrap();
    run(scratch, &format!("TERCET_CC=./cc {prefix}"))
}

#[track_caller]
fn assert_denied(ran: &Ran, words: &[&str]) {
    assert_eq!(ran.failed(1, "resources", words)["error"]["blame"], "host");
}

#[test]
fn too_few_descriptors_are_named_wherever_they_run_out() {
    let scratch = Scratch::with_job(&[]);
    for most in [5, 6, 8, 12, 16] {
        assert_denied(&run(&scratch, &format!("ulimit -n {most}; exec")), &["ulimit -n"]);
    }
}

#[test]
fn too_few_threads_give_an_error_or_a_result_and_never_a_panic() {
    let scratch = Scratch::with_job(&[]);
    scratch.write("limit.c", THREAD_LIMIT);
    let compile = ["-shared", "-fPIC", "-o", "limit.so", "limit.c", "-ldl"];
    scratch.start(scratch.program("cc").args(compile)).finish().expect_status(0);
    let limited = |limit: &str| run(&scratch, &format!("LD_PRELOAD=./limit.so {limit} exec"));
    assert_denied(&limited("WORKER=0"), &["a lane's thread", "ulimit -u"]);
    let least = (0..64).find(|most| {
        let ran = limited(&format!("COMMAND={most}"));
        if ran.status != Some(0) {
            assert_denied(&ran, &["ulimit -u"]);
        }
        ran.status == Some(0) && ran.ok()["ok"] == true
    });
    assert!(least > Some(0), "{least:?}");
    assert_eq!(load::<i32>(scratch.path("out/b.npy")), ADD_RESULT);
}

#[test]
fn only_a_compile_needs_a_temporary_folder() {
    let scratch = Scratch::with_job(&[]);
    assert_denied(&run(&scratch, "TMPDIR=/nonexistent"), &["/nonexistent", "TMPDIR"]);
    run(&scratch, "").ok();
    run(&scratch, "TMPDIR=/nonexistent").ok();
}

#[test]
fn a_compiler_that_meets_a_limit_does_not_blame_the_kernel() {
    let scratch = Scratch::with_job(&[]);
    for (said, limit) in [
        ("ld: final link failed: No space left on device", "disk space"),
        ("cc: fatal error: vfork: Resource temporarily unavailable", "ulimit -u"),
        ("cc1: out of memory allocating 65536 bytes", "limit: memory"),
        ("cc: fatal error: Killed signal terminated program cc1", "a signal"),
    ] {
        let script = format!("echo '{said}' >&2; exit 1");
        assert_denied(&run_with_compiler(&scratch, "", &script), &[said, limit]);
    }
    assert_denied(&run_with_compiler(&scratch, "", "kill -KILL $$"), &["a signal"]);
}

#[test]
fn a_dead_workers_words_reach_the_terminal_plain_and_stay_out_of_the_receipt() {
    let scratch = Scratch::with_job(&[]);
    // The compiler's parent is a shell, whose parent is the worker.
    let script = r#"read _ _ _ worker _ </proc/$PPID/stat
        printf 'secret\033[2J\n' >/proc/$worker/fd/1; kill -TERM $worker; sleep 100"#;
    // The signal is known only if the command undoes this setting.
    let ran = run_with_compiler(&scratch, "env --ignore-signal=CHLD", script);
    ran.failed(1, "worker_lost", &["SIGTERM"]);
    assert!(ran.stderr.contains("printed \"secret?[2J\""), "{}", ran.stderr);
    // Standard output is the receipt.
    assert!(!ran.stdout.contains("secret"), "{}", ran.stdout);

    let ran = run_with_compiler(&scratch, "TERCET_WORKER_OUTPUT=1", script);
    assert!(ran.stderr.lines().any(|line| line == "secret?[2J"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs PoCL"]
fn a_folder_that_pocl_cannot_write_is_named_needs_pocl() {
    let scratch = Scratch::with_job(&[]);
    let ran = run(&scratch, "TERCET_DEVICES='cpu,!native,!rust' POCL_CACHE_DIR=/proc/none");
    assert_denied(&ran, &["/proc/none", "POCL_CACHE_DIR"]);
}
