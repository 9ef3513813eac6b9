//! The conformance suite on a real GPU, and what only CUDA has: partitions, graphs and faults.

use super::{cuda, rounding_down};
use crate::Language;
use crate::conformance::rig::{
    Rig, input, noise, output, passed_in_its_own_process, range, scalar,
};
use crate::cuda::Cuda;
use crate::lane::{Binding, Hashing, Program};
use crate::test_kernel::defects::{each_defect_is_caught, test_with};
use crate::test_kernel::tests::assert_wrong;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Barrier, Mutex};
use tercet_core::Element::U32;
use tercet_policies::{Blame, ErrorKind};

crate::conformance::suite! {
    backend: &Cuda,
    device: Gpu,
    ignore: "needs an NVIDIA GPU",
}

fn build(rig: &mut Rig, text: &str) -> Program {
    let image = rig.compile(&cuda("k", text));
    rig.lane.programs().load(&image).unwrap().0
}

/// The multiprocessors that a lane's launches reach.
fn multiprocessors(rig: &mut Rig) -> BTreeSet<u32> {
    const GROUPS: usize = 4096;
    const TEXT: &str = r#"__global__ void k(unsigned* out, unsigned ticks) {
    for (long long start = clock64(); clock64() - start < ticks;) {}
    asm("mov.u32 %0, %%smid;" : "=r"(out[blockIdx.x]));
}"#;
    let (program, out) = (build(rig, TEXT), rig.zeros::<u32>(GROUPS));
    let mut own = BTreeSet::new();
    // Launched directly, then as a graph, then as a graph with a changed node.
    for ticks in [9000_u32, 9000, 9000, 9000, 9001, 9002] {
        rig.lane.reset(out, None).unwrap();
        rig.launch(program, GROUPS * 256, &[output(out, U32), scalar(ticks)]);
        rig.inspect(out, Hashing::AsIs);
        own.extend(rig.download::<u32>(out, GROUPS));
    }
    own
}

fn claim(taken: &Mutex<BTreeSet<u32>>, own: &BTreeSet<u32>) {
    println!("{} multiprocessors", own.len());
    let mut taken = taken.lock().unwrap();
    assert!(taken.is_disjoint(own), "{own:?} and {taken:?}");
    taken.extend(own);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn partitions_are_disjoint_with_and_without_graphs() {
    let taken = Mutex::default();
    subject().on_three_lanes(|_, rig| claim(&taken, &multiprocessors(rig)));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_broken_fpu_fails_the_known_answer_test() {
    each_defect_is_caught(
        &mut subject().lane(),
        Language::Cuda,
        &[(&rounding_down("true"), "`f32`")],
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_known_answer_test_finds_one_broken_multiprocessor_of_its_partition() {
    if passed_in_its_own_process() {
        return;
    }
    subject().on_three_lanes(|_, rig| {
        let own = multiprocessors(rig);
        for id in own.iter().step_by(16).chain(own.last()) {
            let defect = rounding_down(&format!("id == {id}"));
            assert_wrong(test_with(rig, Language::Cuda, &defect), "`f32`");
        }
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn halves_are_disjoint_and_lanes_return_to_their_partitions() {
    let taken = Mutex::default();
    subject().on_three_lanes(|lane, rig| {
        let own = multiprocessors(rig);
        let moved = rig.lane.programs().run_on_half(true);
        assert_eq!(moved.is_ok(), lane < 2);
        if moved.is_ok() {
            let half = multiprocessors(rig);
            assert!(half.len() > own.len(), "{half:?} and {own:?}");
            claim(&taken, &half);
        }
        rig.lane.programs().run_on_half(false).unwrap();
        assert_eq!(multiprocessors(rig), own);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn long_buffers_hash_right_past_4_gib() {
    // Around the lengths at which a pass is added, and then past 32 bits.
    let edges = [16 << 20, 2 << 30].into_iter().flat_map(|edge| [edge, edge + 1]);
    for len in edges.chain([(100 << 20) - 1, (4 << 30) + (1 << 20) + 1027]) {
        crate::hash_rate("cuda", len).unwrap();
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn replayed_graphs_follow_their_arguments() {
    const TEXT: &str =
        "__global__ void k(unsigned* x, unsigned n) { x[threadIdx.x] = x[threadIdx.x] * 3 + n; }";
    let mut rig = subject().lane();
    let program = build(&mut rig, TEXT);
    let buffers: Vec<_> = (0..100).map(|_| rig.zeros::<u32>(2)).collect();
    // More patterns than are remembered, then few; short sequences, then one of many batches.
    for (patterns, launches, rounds) in [(100, 1, 300), (3, 2, 300), (1, 100_000, 1)] {
        for round in 0..rounds {
            let (x, items) = (buffers[round % patterns], 1 + round % 2);
            let mut expected = [0_u32; 2];
            rig.lane.reset(x, None).unwrap();
            for n in (round as u32 / 7..).take(launches) {
                rig.launch(program, items, &[output(x, U32), scalar(n)]);
                expected[..items].iter_mut().for_each(|x| *x = x.wrapping_mul(3).wrapping_add(n));
            }
            rig.expect(x, Hashing::AsIs, &expected);
        }
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn dynamic_shared_memory_and_deep_stacks_work() {
    const TEXT: &str = "__global__ void k(unsigned* x, unsigned last) {
    extern __shared__ unsigned shared[];
    volatile unsigned stack[1000];
    stack[last % 1000] = x[threadIdx.x];
    shared[last - threadIdx.x] = stack[last % 1000];
    __syncthreads();
    x[threadIdx.x] = shared[last - 63 + threadIdx.x];
}";
    subject().on_three_lanes(|lane, rig| {
        let image = rig.compile(&cuda("k", TEXT));
        let (program, limits) = rig.lane.programs().load(&image).unwrap();
        let (mut values, all) = (noise::<u32>(1, 64), limits.local_memory as u32);
        let x = rig.upload(&values);
        for on_half in [lane < 2, false] {
            rig.lane.programs().run_on_half(on_half).unwrap();
            rig.launch(program, 64, &[output(x, U32), Binding::Local(all), scalar(all / 4 - 1)]);
            values.reverse();
            rig.expect(x, Hashing::AsIs, &values);
        }
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_stuck_lane_does_not_stop_the_others() {
    // The first launch spins for some seconds, and thousands more wait behind it.
    const TEXT: &str = "__global__ void k(unsigned* x, long long ticks) {
    for (long long start = clock64(); clock64() - start < ticks;) {}
    *x += 1;
}";
    if passed_in_its_own_process() {
        return;
    }
    let (ready, finished) = (Barrier::new(3), AtomicU32::new(0));
    subject().on_three_lanes(|lane, rig| {
        let (program, x) = (build(rig, TEXT), rig.zeros::<u32>(1));
        ready.wait();
        if lane == 0 {
            rig.launch(program, 1, &[output(x, U32), scalar(5_000_000_000_i64)]);
            (1..5000).for_each(|_| rig.launch(program, 1, &[output(x, U32), scalar(0_i64)]));
            rig.expect(x, Hashing::AsIs, &[5000_u32]);
        } else {
            std::thread::sleep(std::time::Duration::from_millis(200));
            for round in 0..100_u32 {
                rig.lane.write(x, 0, &round.to_le_bytes()).unwrap();
                rig.launch(program, 1, &[output(x, U32), scalar(0_i64)]);
                rig.expect(x, Hashing::AsIs, &[round + 1]);
            }
        }
        let before = finished.fetch_add(1, Ordering::SeqCst);
        assert_eq!(before == 2, lane == 0, "lane {lane} finished after {before} others");
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_write_to_an_input_faults_and_resources_can_still_be_released() {
    if passed_in_its_own_process() {
        return;
    }
    let mut rig = subject().lane();
    assert!(rig.lane.protects_inputs());
    let program = build(&mut rig, "__global__ void k(unsigned* x) { *x = 1; }");
    let x = rig.zeros::<u32>(4 << 20);
    rig.lane.launch(program, &range(&[1], None), &[input(x, U32)]).unwrap();
    let failure = rig.lane.inspect(&mut []).unwrap_err();
    assert_eq!((failure.kind, failure.blame), (ErrorKind::KernelFault, Blame::Kernel), "{failure}");
    rig.lane.free(x);
    rig.lane.programs().unload(program);
    assert!(failure.fatal && rig.lane.inspect(&mut []).unwrap_err().fatal);
}
