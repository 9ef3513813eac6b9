//! Scratch buffers and arguments by name.

use crate::support::*;
use tercet::{Element, ErrorKind, Language, Source};

on_every_backend!(scratch_lives_for_one_sequence_and_is_not_voted_on, arguments_can_be_named);

const SHIFT: &str = "
    kernel void shift(global const int *from, global int *to, int by) {
        size_t i = get_global_id(0);
        to[i] += from[(i + 1) % get_global_size(0)] + by;
    }";

fn scratch_lives_for_one_sequence_and_is_not_voted_on(devices: &str) {
    let rt = open(devices, "");
    let shift = rt.kernel(Source::portable("shift", SHIFT)).unwrap();
    let (y, between) = (
        rt.upload(&[1, 2, 3]).unwrap().named("y"),
        rt.scratch("between", Element::I32, 3).unwrap(),
    );
    let there = || shift.launch([3]).input(&y).output(&between).scalar(10);
    let back = || shift.launch([3]).input(&between).output(&y).scalar(0);
    for _ in 0..2 {
        let report = rt.sequence().then(there()).then(back()).run().unwrap().report();
        assert_eq!(report.outputs.keys().collect::<Vec<_>>(), ["y"]);
    }
    let error = back().run().unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidInput && error.message().contains("`between` is scratch"),
        "{error}"
    );
    kill_workers(&rt);
    assert_eq!(y.read().unwrap(), [22, 23, 21]);
}

fn arguments_can_be_named(devices: &str) {
    let rt = open(devices, "");
    let other_order = "__global__ void shift(int by, int *to, const int *from) {
        to[threadIdx.x] += from[(threadIdx.x + 1) % blockDim.x] + by;
    }";
    let shift =
        rt.kernel(Source::portable("shift", SHIFT).text(Language::Cuda, other_order)).unwrap();
    let (x, y) = (rt.upload(&[1, 2, 3]).unwrap(), rt.zeros::<i32>(3).unwrap());
    let begun = || shift.launch_groups([3], [3]).param("to").output(&y).param("by").scalar(10);
    begun().param("from").input(&x).run().unwrap();
    assert_eq!(y.read().unwrap(), [12, 13, 11]);
    for (launch, says) in [
        (begun().param("form").input(&x), "no parameter `form`"),
        (begun().param("by").scalar(1), "given twice"),
        (begun().input(&x), "every argument by name"),
        (begun(), "takes 3 arguments"),
    ] {
        let error = launch.run().unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.message().contains(says),
            "{error}"
        );
    }
}
