//! What each fault model does to real memory.

use crate::support::*;
use tercet::{Runtime, Source};

on_every_backend!(
    damage_has_the_shape_of_its_model,
    a_lasting_fault_in_kernels_fails_the_known_answer_tests_kernel
);

const WORDS: usize = 1024;
const RIGHT: u32 = 0x5555_aaaa;

/// The words that are wrong when every lane suffers the fault alike, and what they hold.
fn damage(rt: &Runtime, fault: &str) -> Vec<(usize, u32)> {
    let source = format!("kernel void f(global uint *y) {{ y[get_global_id(0)] = {RIGHT}u; }}");
    let (fill, y) = (rt.kernel(Source::portable("f", source)).unwrap(), rt.zeros(WORDS).unwrap());
    inject(rt, &[&format!("{fault},lane=all,common=true")]);
    fill.launch_groups([WORDS], [64]).output(&y).run().unwrap().wait();
    y.read().unwrap().into_iter().enumerate().filter(|&(_, word)| word != RIGHT).collect()
}

fn damage_has_the_shape_of_its_model(devices: &str) {
    let rt = open(devices, "");
    let flipped = |word: u32| (word ^ RIGHT).count_ones();
    let mut stuck_showed = false;
    for seed in 1..=4 {
        let of = |kind: &str| damage(&rt, &format!("{kind}:seed={seed}"));
        assert!(matches!(of("bitflip")[..], [(_, word)] if flipped(word) == 1));
        assert!(matches!(of("bits")[..], [(_, word)] if (2..=8).contains(&flipped(word))));
        assert!(matches!(of("word")[..], [(_, word)] if flipped(word) > 4));
        assert!(matches!(of("zero")[..], [(_, 0)]));
        let (stripe, group, stuck) = (of("stripe"), of("group"), of("stuck"));
        assert!(stripe.len() == WORDS / 32 && stripe.iter().all(|w| w.0 % 32 == stripe[0].0));
        assert_eq!(group, (group[0].0 / 64 * 64..).take(64).map(|at| (at, 0)).collect::<Vec<_>>());
        assert!(
            stuck.iter().all(|w| stuck.len() == WORDS && w.1 == stuck[0].1 && flipped(w.1) == 1)
        );
        stuck_showed |= !stuck.is_empty();
        assert_eq!([of("skip").len(), of("stale").len()], [WORDS; 2]);
    }
    assert!(stuck_showed);
}

fn a_lasting_fault_in_kernels_fails_the_known_answer_tests_kernel(devices: &str) {
    let mut chain = Chain::new(open(devices, ""));
    let lane = chain.step().ballots.remove(0).lane;
    let test_with = |fault: &str| {
        chain.rt.clear_faults();
        inject(&chain.rt, &[&format!("{fault},lane=0,launch=0")]);
        chain.rt.release(&lane)
    };
    for kind in ["bitflip", "bits", "word", "zero", "stuck", "stripe", "skip", "group", "stale"] {
        let error = test_with(&format!("{kind}:persistent=true")).unwrap_err();
        assert!(error.message().contains("in group"), "{kind}: {error}");
        test_with(&format!("{kind}:data=1")).unwrap();
    }
    for kind in ["input", "decay", "upload", "readback", "hasher"] {
        let error = test_with(&format!("{kind}:persistent=true")).unwrap_err();
        assert!(error.message().contains("of 1000 bytes"), "{kind}: {error}");
    }
}

#[test]
fn an_intermediate_fault_strikes_between_the_launches_of_a_sequence() {
    let rt = open("native", "");
    let source = "kernel void f(global const uint *x, global uint *y) { *y = *x; }";
    let copy = rt.kernel(Source::portable("f", source)).unwrap();
    let (x, y) = (rt.upload(&[RIGHT]).unwrap(), rt.zeros::<u32>(1).unwrap());
    let between = rt.scratch("between", tercet::Element::U32, 1).unwrap();
    for (lanes, flipped) in [("all,common=true", 1), ("1", 0)] {
        rt.clear_faults();
        inject(&rt, &[&format!("intermediate:lane={lanes}")]);
        let first = copy.launch([1]).input(&x).output(&between);
        rt.sequence().then(first).then(copy.launch([1]).input(&between).output(&y)).run().unwrap();
        rt.settle().unwrap();
        assert_eq!((y.read().unwrap()[0] ^ RIGHT).count_ones(), flipped);
        assert!(rt.faults_fired()[0] > 0 && x.read().unwrap() == [RIGHT]);
    }
}

#[test]
fn damage_to_one_steps_output_spreads_through_the_later_steps() {
    let rt = open("native", "");
    let source = "kernel void f(global uint *x) { *x ^= *x << 1 | *x >> 31; }";
    let spread = rt.kernel(Source::portable("f", source)).unwrap();
    for (step, changed_bits) in
        [("", 1..2), (",step=1", 1..2), (",step=0", 2..32), (",step=2", 2..32)]
    {
        let x = rt.zeros::<u32>(1).unwrap();
        rt.clear_faults();
        inject(&rt, &[&format!("bitflip:lane=all,common=true,seed=3{step}")]);
        rt.sequence().then(spread.launch([1]).in_out(&x)).iterations(0..2).run().unwrap();
        let found = x.read().unwrap()[0];
        assert!(changed_bits.contains(&found.count_ones()), "{step}: {found:#x}");
    }
}

#[test]
fn an_intermittent_fault_fails_its_share_of_known_answer_tests() {
    let mut chain = Chain::new(open("native", "[scrub]\nhasher = 'off'"));
    inject(&chain.rt, &["bitflip:rate=0.25,seed=1"]);
    let lane = chain.step().ballots.remove(0).lane;
    let failed = (0..40).filter(|_| chain.rt.release(&lane).is_err()).count();
    assert!((4..=16).contains(&failed), "{failed}");
}

#[test]
fn a_fault_with_nothing_to_strike_has_not_fired() {
    let rt = open("native", "");
    assert_eq!(damage(&rt, "input:seed=1"), []);
    assert_eq!(rt.faults_fired(), [0]);
}

#[test]
fn a_lane_whose_copies_or_digests_are_always_wrong_goes_at_its_first_strike() {
    for fault in ["hasher", "stuck_hasher", "upload", "input"] {
        let mut chain = Chain::new(open("native", "[quarantine]\nstrikes = 32"));
        inject(&chain.rt, &[&format!("{fault}:lane=1,persistent=true")]);
        let lane = chain.step().ballots.remove(1).lane;
        chain.rt.settle().unwrap();
        assert_eq!(chain.rt.quarantined_now(), [lane], "{fault}");
        chain.verify();
    }
}

/// The third lane's copy may be asked of the damaged one, whose damage is then detected twice.
#[test]
fn one_damaged_input_costs_a_pair_one_strike() {
    for lane in 0..2 {
        let mut chain = Chain::new(open("native", "[redundancy]\nreplicas = 2"));
        chain.step();
        inject(&chain.rt, &[&format!("input:lane={lane}")]);
        let mut found = findings(&chain.step());
        found.retain(|finding| finding != "memory/none");
        assert_eq!(found, ["memory/strike"]);
        chain.verify();
    }
}
