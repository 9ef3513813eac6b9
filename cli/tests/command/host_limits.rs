//! The host's limits on the command, its workers and their compilers.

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
fn run(sandbox: &Sandbox, prefix: &str) -> Finished {
    let mut command = sandbox.program("sh");
    command.args(["-c", &format!("{prefix} \"$0\" run job.toml --json")]).arg(binary());
    sandbox.start(command.env("TERCET_CACHE", sandbox.path("cache"))).finish()
}

/// Runs the job with a compiler that does `script`.
fn run_with_compiler(sandbox: &Sandbox, prefix: &str, script: &str) -> Finished {
    sandbox.write("cc", format!("#!/bin/sh\n[ \"$1\" = --version ] && exit\n{script}\n"));
    std::fs::set_permissions(sandbox.path("cc"), PermissionsExt::from_mode(0o755)).unwrap();
    run(sandbox, &format!("TERCET_CC=./cc {prefix}"))
}

#[track_caller]
fn assert_denied(finished: &Finished, words: &[&str]) {
    assert_eq!(finished.failed(1, "resources", words)["error"]["blame"], "host");
}

#[test]
fn too_few_descriptors_are_named_wherever_they_run_out() {
    let sandbox = Sandbox::with_job(&[]);
    for most in [5, 6, 8, 12, 16] {
        assert_denied(&run(&sandbox, &format!("ulimit -n {most}; exec")), &["ulimit -n"]);
    }
}

#[test]
fn too_few_threads_give_an_error_or_a_result_and_never_a_panic() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("limit.c", THREAD_LIMIT);
    let compile = ["-shared", "-fPIC", "-o", "limit.so", "limit.c", "-ldl"];
    sandbox.start(sandbox.program("cc").args(compile)).finish().expect_status(0);
    let limited = |limit: &str| run(&sandbox, &format!("LD_PRELOAD=./limit.so {limit} exec"));
    assert_denied(&limited("WORKER=0"), &["a lane's thread", "ulimit -u"]);
    let least = (0..64).find(|most| {
        let finished = limited(&format!("COMMAND={most}"));
        if finished.status != Some(0) {
            assert_denied(&finished, &["ulimit -u"]);
        }
        finished.status == Some(0) && finished.ok()["ok"] == true
    });
    assert!(least > Some(0), "{least:?}");
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);
}

#[test]
fn only_a_compile_needs_a_temporary_folder() {
    let sandbox = Sandbox::with_job(&[]);
    assert_denied(&run(&sandbox, "TMPDIR=/nonexistent"), &["/nonexistent", "TMPDIR"]);
    run(&sandbox, "").ok();
    run(&sandbox, "TMPDIR=/nonexistent").ok();
}

#[test]
fn a_compiler_that_meets_a_limit_does_not_blame_the_kernel() {
    let sandbox = Sandbox::with_job(&[]);
    for (said, limit) in [
        ("ld: final link failed: No space left on device", "disk space"),
        ("cc: fatal error: vfork: Resource temporarily unavailable", "ulimit -u"),
        ("cc1: out of memory allocating 65536 bytes", "limit: memory"),
        ("cc: fatal error: Killed signal terminated program cc1", "a signal"),
    ] {
        let script = format!("echo '{said}' >&2; exit 1");
        assert_denied(&run_with_compiler(&sandbox, "", &script), &[said, limit]);
    }
    assert_denied(&run_with_compiler(&sandbox, "", "kill -KILL $$"), &["a signal"]);
}

#[test]
fn a_dead_workers_words_reach_the_terminal_plain_and_stay_out_of_the_receipt() {
    let sandbox = Sandbox::with_job(&[]);
    // The compiler's parent is a shell, whose parent is the worker.
    let script = r#"read _ _ _ worker _ </proc/$PPID/stat
        printf 'secret\033[2J\n' >/proc/$worker/fd/1; kill -TERM $worker; sleep 100"#;
    // The signal is known only if the command undoes this setting.
    let finished = run_with_compiler(&sandbox, "env --ignore-signal=CHLD", script);
    finished.failed(1, "worker_lost", &["SIGTERM"]);
    assert!(finished.stderr.contains("printed \"secret?[2J\""), "{}", finished.stderr);
    // Standard output is the receipt.
    assert!(!finished.stdout.contains("secret"), "{}", finished.stdout);

    let finished = run_with_compiler(&sandbox, "TERCET_WORKER_OUTPUT=1", script);
    assert!(finished.stderr.lines().any(|line| line == "secret?[2J"), "{}", finished.stderr);
}

#[test]
#[ignore = "needs PoCL"]
fn a_folder_that_pocl_cannot_write_is_named_needs_pocl() {
    let sandbox = Sandbox::with_job(&[]);
    let finished = run(&sandbox, "TERCET_DEVICES='cpu,!native,!rust' POCL_CACHE_DIR=/proc/none");
    assert_denied(&finished, &["/proc/none", "POCL_CACHE_DIR"]);
}
