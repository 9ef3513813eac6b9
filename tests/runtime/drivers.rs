//! Drivers that are missing or broken.

use crate::support::*;
use tercet::{Blame, ErrorKind, Guarantee, Source};

#[test]
#[cfg(feature = "opencl")]
fn releases_that_fail_after_a_fault_leave_the_first_error() {
    if with_stand_in_opencl(&[]) {
        let rt = open("opencl", "");
        let kernel = |name: &str| {
            rt.kernel(Source::opencl(name, format!("kernel void {name}(global uint *y) {{}}")))
                .unwrap()
        };
        let (trap, idle, y) = (kernel("trap"), kernel("idle"), rt.upload(&[3u32; 16]).unwrap());
        let error = trap.launch([1]).in_out(&y).run().unwrap_err();
        assert_blames(&error, ErrorKind::KernelFault, Blame::Kernel);
        assert_eq!(error.guarantee(), Guarantee::Strong);
        drop(trap);
        idle.launch([1]).in_out(&y).run().unwrap();
        assert_eq!(y.read().unwrap(), [3; 16]);
    }
}

#[test]
fn with_no_compiler_and_no_driver_closures_still_run() {
    let nothing = std::ffi::OsStr::new("/nonexistent");
    let hidden = ["TERCET_CC", "TERCET_NVRTC", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"]
        .map(|name| (name, nothing));
    if in_own_process(&hidden) {
        let rt = open("", "");
        let unavailable = rt.inventory().unavailable;
        assert!(
            unavailable.iter().any(|u| u.backend == "native" && u.reason.contains("/nonexistent")),
            "{unavailable:?}"
        );
        let error = rt.kernel(Source::portable("k", "kernel void k() {}")).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.message().contains("compiler"),
            "{error}"
        );
        let (one, y) = (
            Source::rust("one", |call| call.output(0).map(|y| y[0] = 1u8)),
            rt.zeros::<u8>(1).unwrap(),
        );
        rt.kernel(one).unwrap().launch([1]).output(&y).run().unwrap();
        assert_eq!(y.read().unwrap(), [1]);
    }
}

#[test]
fn a_filter_that_leaves_nothing_is_named() {
    let error = builder("native,!cpu", "").open().unwrap_err();
    assert!(
        error.kind() == ErrorKind::NoDevice && error.message().contains("native,!cpu"),
        "{error}"
    );
}
