//! Running a job, and verifying what it leaves.

use crate::support::{JobFolder, RESULT, runtime};
use std::error::Error as _;
use std::time::Duration;
use std::{fs, thread};
use tercet::ErrorKind;
use tercet_job::{Cancellation, Job, Run, run, verify};

#[test]
fn a_run_saves_its_output_with_a_receipt_that_verifies() {
    let folder = JobFolder::new();
    let receipt = run(&folder.load(), &runtime(), folder.path("out")).unwrap();
    assert_eq!(folder.saved(), RESULT);
    assert_eq!((receipt.ok, receipt.injected, receipt.summary.launches), (true, false, 1));

    let verification = verify(folder.path("out/receipt.json")).unwrap();
    verification.check().unwrap();
    assert_eq!(verification.receipt.outputs["b"].blake3, receipt.outputs["b"].blake3);
}

#[test]
fn one_job_and_one_runtime_serve_several_runs() {
    let folder = JobFolder::new().edit("{ out =", "{ inout =");
    let (job, runtime) = (folder.load(), runtime());
    let digests = ["first", "second"]
        .map(|out| run(&job, &runtime, folder.path(out)).unwrap().outputs["b"].blake3);
    assert_eq!(digests[0], digests[1]);
}

#[test]
fn a_changed_output_does_not_verify() {
    let folder = JobFolder::new();
    run(&folder.load(), &runtime(), folder.path("out")).unwrap();
    let mut bytes = fs::read(folder.path("out/b.npy")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    folder.write("out/b.npy", bytes);

    let verification = verify(folder.path("out/receipt.json")).unwrap();
    assert!(verification.discrepancies[0].contains("b.npy has the digest"), "{verification:?}");
    assert_eq!(verification.check().unwrap_err().kind(), ErrorKind::Mismatch);
}

#[test]
fn a_failed_run_points_at_the_source_and_leaves_only_a_failed_receipt() {
    let folder = JobFolder::with_kernel("b[i] = missing;");
    let error = run(&folder.load(), &runtime(), folder.path("out")).unwrap_err();
    let location = error.location().unwrap();
    assert!(location.file.ends_with("add.cl") && location.line_and_column().0 == 3, "{error:#}");
    let cause: &tercet::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!([error.kind(), cause.kind()], [ErrorKind::Build; 2]);

    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 1);
    let verification = verify(folder.path("out/receipt.failed.json")).unwrap();
    verification.check().unwrap();
    assert_eq!(verification.receipt.error.unwrap().kind, ErrorKind::Build);
}

#[test]
fn a_run_in_steps_records_a_job_that_does_not_load() {
    let folder = JobFolder::new();
    let mut run = Run::begin(folder.path("out")).unwrap();
    let error = run.fail(Job::load(folder.path("absent.toml")).unwrap_err());
    let receipt = verify(folder.path("out/receipt.failed.json")).unwrap().receipt;
    assert!(!receipt.ok && receipt.job.is_none());
    assert_eq!(receipt.error.unwrap().message, error.to_string());
}

#[test]
fn another_thread_can_cancel_a_run() {
    let folder = JobFolder::new().edit("10 }]", "10 }]\n[run]\nrepeat = 1_000_000_000_000");
    let (job, runtime, cancellation) = (folder.load(), runtime(), Cancellation::default());
    let mut run = Run::begin(folder.path("out")).unwrap().cancellation(cancellation.clone());
    let error = thread::scope(|scope| {
        let planned = run.plan(&job, runtime.policy(), None).unwrap();
        let running = scope.spawn(|| planned.execute(&runtime));
        while !running.is_finished() && !runtime.metrics().contains("kernel=\"add\"") {
            thread::sleep(Duration::from_millis(5));
        }
        cancellation.cancel("enough");
        running.join().unwrap().unwrap_err()
    });
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert_eq!(run.fail(error).to_string(), "enough");
    assert!(!folder.path("out/b.npy").exists());
}

#[test]
fn cancelling_after_a_run_leaves_its_runtime_open() {
    let folder = JobFolder::new();
    let (job, runtime, cancellation) = (folder.load(), runtime(), Cancellation::default());
    let mut first = Run::begin(folder.path("first")).unwrap().cancellation(cancellation.clone());
    first.plan(&job, runtime.policy(), None).unwrap().execute(&runtime).unwrap();
    cancellation.cancel("too late");
    run(&job, &runtime, folder.path("out")).unwrap();
    assert_eq!(folder.saved(), RESULT);
}
