//! Missing, broken and faulting drivers, played by `tests/stand_in_opencl.c`.

use super::{AsOnGpu, OpenCl, in_child, unedited};
use crate::conformance::TestSubject;
use crate::conformance::rig::FOR_TEST_LANE;
use crate::conformance::rig::{output, portable, range};
use crate::lane::{Backend, Hashing, Inspection};
use crate::{Code, DeviceKind, known_answer};
use std::path::Path;
use std::process::Command;
use tercet_core::{Element, Failure};
use tercet_policies::{Blame, ErrorKind};

/// Runs `body` where the only OpenCL library is the `libOpenCL.so.1` that `make` writes.
fn with_library(scenario: &str, make: impl FnOnce(&Path), body: impl FnOnce()) {
    let folder = tempfile::tempdir().unwrap();
    let prepare = |child: &mut Command| {
        make(&folder.path().join("libOpenCL.so.1"));
        child.env("LD_LIBRARY_PATH", folder.path()).env_remove("OPENCL_DYLIB_PATH");
        child.env("STAND_IN_OPENCL", scenario);
    };
    in_child(prepare, body);
}

fn with_stand_in(scenario: &str, body: impl FnOnce()) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand_in_opencl.c");
    let build = |library: &Path| {
        let status =
            Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(library).status();
        assert!(status.unwrap().success());
    };
    with_library(scenario, build, body);
}

fn cpu() -> TestSubject {
    TestSubject::new(&OpenCl, DeviceKind::Cpu)
}

#[test]
fn a_missing_loader_is_explained() {
    // The dynamic linker stops at a file that it cannot load, so this hides the system's.
    let empty = |library: &Path| std::fs::write(library, "").unwrap();
    with_library("", empty, || assert!(OpenCl.probe().unwrap_err().contains("libOpenCL.so.1")));
}

#[test]
fn a_missing_icd_is_explained() {
    with_stand_in("no-icd", || assert!(OpenCl.probe().unwrap_err().contains("ICD")));
}

#[test]
fn the_versioned_library_is_enough() {
    with_stand_in("", || {
        assert_eq!(cpu().offer.name, "stand-in device");
        known_answer::test(&mut *cpu().lane().lane).unwrap();
    });
}

#[test]
fn each_device_is_listed_once_past_a_broken_platform() {
    with_stand_in("crowd", || {
        let mut ids: Vec<_> = OpenCl.probe().unwrap().into_iter().map(|offer| offer.id).collect();
        ids.sort();
        let uuid = "gpu:ab010203-0405-0607-0809-0a0b0c0d0e0f";
        assert_eq!(ids, ["cpu", "gpu:0001:3b:00.0", uuid, "gpu:vendor-0003-0"]);

        // These GPUs have no compiler, so they hash on the host.
        let gpu = TestSubject::new(&OpenCl, DeviceKind::Gpu);
        assert!(gpu.offer.compiler.is_err());
        gpu.on_three_lanes(|_, rig| known_answer::test(&mut *rig.lane).unwrap());

        let mut gone = gpu.spec(1, false);
        gone.offer.id = "gpu:0002:00:00.0".into();
        assert_eq!(OpenCl.open(&gone).err().unwrap().kind, ErrorKind::DeviceLost);
        assert_eq!(OpenCl.open(&gpu.spec(3, true)).err().unwrap().kind, ErrorKind::Unsupported);
    });
}

#[test]
fn of_several_drivers_for_one_device_the_best_that_works_is_used() {
    with_stand_in("rivals", || {
        let offers = OpenCl.probe().unwrap();
        assert_eq!(offers.iter().map(|it| &it.locator).collect::<Vec<_>>(), ["Sound"]);
        known_answer::test(&mut *cpu().lane().lane).unwrap();
    });
}

#[test]
fn a_buffer_over_the_largest_allocation_is_refused_with_that_cause() {
    with_stand_in("small", || {
        for backend in [&OpenCl as &dyn Backend, &AsOnGpu] {
            let mut lane = TestSubject::new(backend, DeviceKind::Cpu).lane().lane;
            let failure = lane.allocate(2 << 20).unwrap_err();
            assert_eq!((failure.kind, failure.fatal), (ErrorKind::Resources, false));
            assert!(failure.message.contains("largest allocation of 1048576 bytes"), "{failure}");
            lane.allocate(1000).unwrap();
        }
    });
}

#[test]
fn a_driver_may_grant_more_than_its_largest_allocation() {
    with_stand_in("generous", || {
        let (mut rig, values) = (cpu().lane(), vec![7_u8; 2 << 20]);
        let memory = rig.upload(&values);
        rig.expect(memory, Hashing::AsIs, &values);
    });
}

#[test]
fn a_cpu_with_no_compiler_still_has_each_cores_fpu_tested() {
    with_stand_in("no-compiler", || crate::cpu::tests::any_broken_core_is_found(cpu()));
}

#[track_caller]
fn assert_lacks(text: &str, feature: &str) {
    let failure =
        cpu().lane().lane.programs().compile(&unedited("k", text), FOR_TEST_LANE).unwrap_err();
    assert_eq!((failure.kind, failure.fatal), (ErrorKind::Unsupported, false));
    assert!(failure.message.contains(feature), "{failure}");
}

/// Builds a kernel that stores `value`, as portable and as unedited source. It must be refused for
/// a lack of this, or else build; and it must always build with the device's own floats.
#[track_caller]
fn assert_needs(value: &str, lacking: Option<&str>) {
    let text = format!("kernel void k(global uint *y) {{ y[0] = {value}; }}");
    for code in [portable("k", &text), unedited("k", &text)] {
        let mut rig = cpu().lane();
        match (rig.lane.programs().compile(&code, FOR_TEST_LANE), lacking) {
            (Ok(image), None) => drop(rig.lane.programs().load(&image).unwrap()),
            (Err(Failure { kind: ErrorKind::Unsupported, message, .. }), Some(lacking)) => {
                let says = |words| message.contains(words);
                assert!(says(lacking) && says("`float = \"device\"`"), "{message}");
            }
            (built, _) => panic!("{value} as {}: {built:?}", code.language),
        }
        rig.compile(&Code { device_floats: true, ..code });
    }
}

#[test]
fn a_device_that_flushes_denormals_takes_kernels_that_have_no_f32() {
    with_stand_in("sloppy", || {
        for value in ["y[1] * 0.5f", "(float)y[1]", "as_float(y[1])", "convert_float(y[1])"] {
            assert_needs(value, Some("denormals"));
        }
        assert_needs("y[1] / 2", None);
        assert_needs("(double)y[1] / 0.3", None);
    });
}

#[test]
fn a_device_with_a_loose_divide_takes_float_kernels_that_do_not_divide() {
    with_stand_in("no-divide", || {
        for value in ["y[1] / 3.0f", "sqrt((float)y[1])"] {
            assert_needs(value, Some("divide and square root"));
        }
        assert_needs("y[1] * 0.5f + 2.0f", None);
        assert_needs("y[1] / 2", None);
        let tanh = portable("k", "kernel void k(global float *y) { y[0] = tanh(y[1]); }");
        let failure = cpu().lane().lane.programs().compile(&tanh, FOR_TEST_LANE).unwrap_err();
        assert!(failure.message.contains("divide"), "{failure}");
    });
}

#[test]
fn fp64_is_needed_only_by_kernels_that_use_it() {
    with_stand_in("no-fp64", || {
        assert_lacks("double uses_fp64;", "lacks fp64");
        cpu().lane().compile(&unedited("k", ""));
    });
}

/// Traps on one of two lanes, and returns the failure that every later call on either then repeats.
fn trap() -> Failure {
    let mut lanes = OpenCl.open(&cpu().spec(2, false)).unwrap();
    let lane = &mut lanes[0];
    let image = lane.programs().compile(&unedited("trap", ""), FOR_TEST_LANE).unwrap();
    let (trap, out) = (lane.programs().load(&image).unwrap().0, lane.allocate(4).unwrap());
    lane.launch(trap, &range(&[1], None), &[output(out, Element::U32)]).unwrap();

    let first = lane.inspect(&mut [Inspection::new(out, Hashing::AsIs)]).unwrap_err();
    assert_eq!(
        (first.kind, first.blame, first.fatal),
        (ErrorKind::KernelFault, Blame::Kernel, true)
    );
    assert_eq!(lane.read(out, 0, &mut [0; 4]).unwrap_err(), first);
    lane.free(out);
    lane.programs().unload(trap);
    assert_eq!(lanes[1].allocate(4).unwrap_err(), first);
    first
}

#[test]
fn failing_releases_leave_the_first_error() {
    with_stand_in("", || assert!(trap().message.contains("clFinish")));
}

#[test]
fn a_fault_that_only_an_event_shows_is_seen() {
    with_stand_in("late", || assert!(trap().message.contains("queued command")));
}
