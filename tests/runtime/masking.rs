//! Faults within the budget give the right result, and the receipt names the lane.

use crate::support::*;
use tercet::report::{Outcome, Verdict};
use tercet::{ErrorKind, Source};

on_every_backend!(
    a_clean_chain_is_unanimous,
    one_lane_is_unchecked,
    a_flip_on_any_lane_is_outvoted_and_repaired,
    a_crash_or_a_hang_on_any_lane_is_masked,
    different_flips_everywhere_give_an_error,
    failed_lanes_cast_no_ballot,
    damaged_copies_are_caught_and_repaired,
    multiply_and_add_round_twice,
    a_damaged_resident_input_is_found_and_repaired,
    large_buffers_survive_the_loss_of_every_worker,
);

fn one_lane_is_unchecked(devices: &str) {
    let mut chain = Chain::new(open(devices, "redundancy.replicas = 1"));
    let receipt = chain.try_step().unwrap();
    let report = receipt.report();
    assert_eq!([receipt.verdict(), report.verdict], [Verdict::Unchecked; 2]);
    assert_eq!((report.ballots.len(), report.discrepancies()), (1, vec![]));
    assert!(receipt.is_routine());
    chain.verify();
}

fn a_clean_chain_is_unanimous(devices: &str) {
    let mut chain = Chain::new(open(devices, ""));
    let receipts = chain.run(200);
    assert!(receipts.iter().all(|receipt| receipt.is_routine()));
    chain.verify();
    let last = receipts[199].report();
    assert_eq!(last.outputs["state"], tercet::Digest::of(bytemuck::cast_slice(&chain.expected)));
    assert_eq!((last.launch, last.verdict, last.ballots.len()), (199, Verdict::Unanimous, 3));
}

fn a_flip_on_any_lane_is_outvoted_and_repaired(devices: &str) {
    let mut chain = Chain::new(open(devices, ""));
    for lane in 0..3 {
        inject(&chain.rt, &[&format!("bitflip:lane={lane},seed={lane}")]);
        let report = chain.step();
        let mut expected = [Outcome::Agreed; 3];
        expected[lane] = Outcome::Dissented;
        assert_eq!((report.verdict, outcomes(&report)), (Verdict::Majority, expected.into()));
        assert_eq!(findings(&report), ["transient/strike"]);
        assert_eq!(report.findings[0].lane, report.ballots[lane].lane);
        let wrong = &report.findings[0].differences["state"];
        assert_eq!((wrong.bytes, wrong.ranges.len()), (1, 1));
        assert_eq!(chain.step().verdict, Verdict::Unanimous, "the lane was not repaired");
    }
    chain.verify();
}

fn a_crash_or_a_hang_on_any_lane_is_masked(devices: &str) {
    let mut chain = Chain::new(open(devices, QUICK));
    for (lane, fault) in (0..3).flat_map(|lane| [(lane, "crash"), (lane, "hang")]) {
        inject(&chain.rt, &[&format!("{fault}:lane={lane}")]);
        let report = chain.step();
        assert!(
            matches!(report.ballots[lane].outcome, Outcome::Failed | Outcome::Late),
            "{report:#?}"
        );
        chain.verify();
        eventually("a unanimous vote", || {
            chain.step().ballots.len() == 3 && chain.try_step().unwrap().is_routine()
        });
    }
    chain.verify();
    assert_eq!(chain.rt.quarantined_now(), [""; 0]);
}

fn different_flips_everywhere_give_an_error(devices: &str) {
    let mut chain = Chain::new(open(devices, ""));
    chain.run(3);
    inject(&chain.rt, &["bitflip:lane=all,rate=1"]);
    let error = chain.try_step().unwrap_err();
    assert_eq!(error.receipt().unwrap().report().verdict, Verdict::None);
    chain.verify_strong(&error, ErrorKind::Nondeterministic);
    assert_eq!(chain.rt.quarantined_now(), [""; 0]);
}

/// The two lanes that fail hold equal buffers of zeros, which would outvote the right lane.
fn failed_lanes_cast_no_ballot(devices: &str) {
    let rt = open(devices, "[recovery]\nresources = []");
    let fill =
        Source::portable("fill", "kernel void fill(global int *y) { y[get_global_id(0)] = 7; }");
    let (fill, y) = (rt.kernel(fill).unwrap(), rt.upload(&[1; 64]).unwrap());
    inject(&rt, &["oom:lane=0", "oom:lane=1"]);
    let report = fill.launch([64]).output(&y).run().unwrap_err().receipt().unwrap().report();
    assert_eq!(outcomes(&report), [Outcome::Failed, Outcome::Failed, Outcome::Unconfirmed]);
    assert!(report.ballots[0].digests.is_empty() && report.ballots[1].digests.is_empty());
    assert_eq!(y.read().unwrap(), [1; 64]);

    inject(&rt, &["crash:lane=0", "crash:lane=1"]);
    assert_eq!(fill.launch([64]).output(&y).run().unwrap().report().attempts, 2);
    assert_eq!(y.read().unwrap(), [7; 64]);
}

fn damaged_copies_are_caught_and_repaired(devices: &str) {
    let mut chain = Chain::new(open(devices, ""));
    inject(&chain.rt, &["upload:lane=all,common=true", "readback"]);
    let report = chain.step();
    assert_eq!((report.verdict, report.attempts), (Verdict::Unanimous, 1));
    assert_eq!(findings(&report), ["transfer/strike"; 3]);
    chain.verify();
    assert_eq!(chain.rt.faults_fired(), [3, 1]);
}

fn multiply_and_add_round_twice(devices: &str) {
    let rt = open(devices, "");
    let source =
        "kernel void f(global const float *v, global float *y) { y[0] = v[0] * v[1] + v[2]; }";
    let kernel = rt.kernel(Source::portable("f", source)).unwrap();
    let v = rt.upload(&[0x3f80_0800, 0x3f80_0800, 0xbf80_1000].map(f32::from_bits)).unwrap();
    let y = rt.upload(&[1.0f32]).unwrap();
    assert!(kernel.launch([1]).input(&v).output(&y).run().unwrap().is_routine());
    assert_eq!(y.read().unwrap()[0].to_bits(), 0);
}

fn a_damaged_resident_input_is_found_and_repaired(devices: &str) {
    let mut chain = Chain::new(open(devices, ""));
    chain.step();
    inject(&chain.rt, &["input:lane=2"]);
    assert_eq!(findings(&chain.step()), ["memory/strike"]);
    assert_eq!(chain.step().verdict, Verdict::Unanimous);
    chain.verify();
}

fn large_buffers_survive_the_loss_of_every_worker(devices: &str) {
    let mut chain = Chain::of(open(devices, ""), (5 << 20) + 3);
    chain.run(3);
    kill_workers(&chain.rt);
    chain.run(2);
    kill_workers(&chain.rt);
    chain.verify();
}
