//! Qualifying, placing and compiling a job's kernels.

use crate::support::{JobFolder, RESULT, runtime};
use tercet::ErrorKind;
use tercet_job::{
    BuildTarget, Cancellation, Kernels, Qualification, Result, build_images, placements, qualify,
    run,
};

fn qualify_kernel(body: &str, runs: u32) -> Result<Qualification> {
    let folder = JobFolder::with_kernel(body);
    qualify(&folder.load(), runtime(), runs, &Cancellation::default())
}

#[test]
fn a_sound_kernel_qualifies_and_what_it_leaves_unwritten_is_counted() {
    let qualification = qualify_kernel("if (i != 2) b[i] = a[i] + n;", 2).unwrap();
    qualification.check().unwrap();
    let findings = &qualification.kernels["add"];
    assert_eq!((findings.lanes.len(), &findings.lanes), (3, &qualification.lanes));
    assert!(findings.between_runs.is_none() && findings.between_lanes.is_none());
    let unwritten = &findings.unwritten["b"];
    assert_eq!((unwritten.count, unwritten.of, unwritten.first), (1, 4, 2));
}

#[test]
fn a_kernel_that_reads_past_its_input_does_not_qualify() {
    let qualification = qualify_kernel("b[i] = a[i + 1];", 2).unwrap();
    let findings = &qualification.kernels["add"];
    assert!(findings.out_of_bounds && findings.failures[0].1.contains("index 4 is outside `a`"));
    assert_eq!(qualification.check().unwrap_err().kind(), ErrorKind::KernelFault);
}

#[test]
fn qualifying_refuses_too_few_runs_to_compare() {
    assert_eq!(qualify_kernel("b[i] = n;", 1).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_kernel_that_no_device_supports_is_unplaced_with_the_reason() {
    let folder = JobFolder::new().edit("[buffers]", "needs = ['fp16']\n[buffers]");
    let placement = &placements(&folder.load(), &runtime()).unwrap()["add"];
    assert!(placement.lanes.is_empty() && placement.unplaced.as_ref().unwrap().contains("fp16"));
}

#[test]
fn a_job_runs_from_the_image_that_was_built_for_it() {
    let (folder, runtime) = (JobFolder::new(), runtime());
    let kernels = Kernels::load(folder.path("job.toml")).unwrap();
    let built = build_images(&kernels, BuildTarget::Devices(&runtime), None).unwrap();
    assert_eq!(built["add"].path, folder.path("add.image"));

    let folder = folder.edit("portable = \"add.cl\"", "image = \"add.image\"");
    run(&folder.load(), &runtime, folder.path("out")).unwrap();
    assert_eq!(folder.saved(), RESULT);
}
