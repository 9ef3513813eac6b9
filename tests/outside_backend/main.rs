//! A backend that is written outside Tercet passes the conformance suite, and serves a runtime.
//! It is a program of its own, since a registered backend is seen by every runtime in the program.
#![allow(clippy::unwrap_used)]

mod backend;

use tercet::report::Verdict;
use tercet::{Policy, Runtime, Source};

mod conformance {
    tercet_backends::conformance::suite! {
        backend: &crate::backend::Squarer,
        device: Accelerator,
        skip: {
            kernels => "the device has only fixed functions",
            language => "the device has only fixed functions",
            groups => "the device has only fixed functions",
            bounds => "the device has only fixed functions",
            builtins => "the device has only fixed functions",
            maths => "the device has only fixed functions",
            building => "the device has only fixed functions",
        },
    }
}

const SQUARE: &str = "kernel void square(global const uint *x, global uint *y);";

/// Squares some numbers on three lanes, and gives the verdict.
fn square_on(rt: &Runtime) -> Verdict {
    let square = rt.kernel(Source::opencl("square", SQUARE)).unwrap();
    let (x, y) = (rt.upload(&[2u32, 3, 4]).unwrap(), rt.zeros::<u32>(3).unwrap());
    let receipt = square.launch([3]).input(&x).output(&y).run().unwrap();
    assert_eq!(y.read().unwrap(), [4, 9, 16]);
    let report = receipt.report();
    let backends: Vec<_> = report.ballots.iter().map(|ballot| &ballot.backend).collect();
    assert_eq!(backends, ["squarer"; 3]);
    report.verdict
}

#[test]
fn a_filter_chooses_it_by_name_and_its_lanes_vote() {
    let rt = Runtime::builder().devices("squarer").stateless().open().unwrap();
    assert_eq!(square_on(&rt), Verdict::Unanimous);
}

#[test]
fn a_policy_may_name_it() {
    let policy = Policy::from_toml("redundancy.backends = ['squarer', 'squarer', 'squarer']");
    let builder = Runtime::builder().policy(policy.unwrap()).devices("squarer:0");
    assert_eq!(square_on(&builder.stateless().open().unwrap()), Verdict::Unanimous);
}

#[cfg(feature = "inject")]
#[test]
fn a_fault_on_one_of_its_lanes_is_outvoted() {
    let rt = Runtime::builder().devices("squarer").stateless().open().unwrap();
    rt.inject("bitflip".parse().unwrap()).unwrap();
    assert_eq!(square_on(&rt), Verdict::Majority);
}
