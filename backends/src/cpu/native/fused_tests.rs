//! Large launches whose work-items keep to their own items are run and hashed piece by piece.

use super::SharedObject;
use super::tests::on_several_cores;
use crate::conformance::rig::{Rig, input, noise, output, portable, scalar};
use crate::cpu::kernel::CpuKernel;
use crate::lane::{Hashing, Inspection};
use tercet_core::Element::{F32, U8, U32};
use tercet_voter::Digest;

/// Enough for three threads, and no multiple of anything.
const COUNT: usize = 13 * (32 << 10) + 77;

fn on_one_core_and_three(case: impl Fn(&mut Rig)) {
    for cores in [0..1, 0..3] {
        let mut subject = on_several_cores();
        subject.cores = cores.collect();
        case(&mut subject.lane());
    }
}

#[test]
fn only_a_buffer_that_is_subscripted_with_the_id_alone_counts_as_own() {
    let mut rig = on_several_cores().lane();
    for (body, sizes) in [
        ("a[i] = b[get_global_id(0)];", [4, 1]),
        ("if (i < n) a[i] += b[i + 1];", [4, 0]),
        ("size_t j = i; for (int k = 0; k < n; k++) a[j] += b[k];", [4, 0]),
        ("int t = 0; put(&t); a[i] = t; b[i]++;", [4, 1]),
        ("a[i] = 1; a[0] = 2; *b = 3;", [0, 0]),
        ("a[(short)i] = 1; b[get_global_id(1)] = 1;", [0, 0]),
        ("uchar c = i; a[c] = 1; b[i] = 1;", [0, 1]),
        ("a[i] = 1; i++; b[i] = 1;", [0, 0]),
        ("put(&i); a[i] = b[i];", [0, 0]),
        ("a++; a[i] = 1; b = b + n; b[i] = 1;", [0, 0]),
        ("((global uchar *)a)[i] = 1; (b + 1)[i] = 1;", [0, 0]),
        ("global int *p = &a[i]; p[1] = b[i];", [0, 0]),
        ("a[i] = 1; spread(a); b[i] = 1;", [0, 1]),
        ("a[i] = 1; atomic_inc(a); int j = n ? i : 0; b[j] = 1;", [0, 0]),
        ("a[i] = 1; { int i = n; b[i] = 1; }", [4, 0]),
    ] {
        let text = format!(
            "void put(int *to) {{ *to = 7; }}
            void spread(global int *a) {{ a[get_global_id(0) + 1] = 7; }}
            kernel void k(global int *a, global uchar *b, int n) {{ int i = get_global_id(0); {body} }}"
        );
        let kernel = SharedObject::open(&rig.compile(&portable("k", &text))).unwrap();
        let found = [0, 1, 2, 3, 1000].map(|at| kernel.own_item_size(at).unwrap_or(0));
        assert_eq!(found, [sizes[0], sizes[1], 0, 0, 0], "{body}");
    }
}

#[test]
fn a_fused_pass_gives_what_three_passes_would() {
    let text =
        "kernel void k(global const float *x, global float *some, global uchar *sum, int n) {
        int i = get_global_id(0);
        if (i >= n) return;
        if (i % 3) some[i] = x[i];
        sum[i] += i;
    }";
    let (bits, bytes) = (noise::<u32>(1, COUNT), noise::<u8>(2, 2 * COUNT));
    on_one_core_and_three(|rig| {
        let (kernel, x, before) = (rig.build("k", text), rig.upload(&bits), rig.upload(&bytes));
        // The range is as long as the floats, longer, and shorter.
        for items in [COUNT, 3 * COUNT, COUNT - 30_000] {
            let (some, sum) = (rig.upload(&bits), rig.upload(&noise::<u8>(3, 2 * COUNT)));
            let reached = items.min(COUNT);
            rig.lane.reset(some, None).unwrap();
            rig.lane.reset(sum, Some(before)).unwrap();
            let args = [input(x, F32), output(some, F32), output(sum, U8), scalar(reached as i32)];
            rig.launch(kernel, items, &args);
            let mut inspections = [
                Inspection::new(sum, Hashing::AsIs),
                Inspection::new(x, Hashing::AsIs),
                Inspection::new(some, Hashing::AsIs),
            ];
            rig.lane.inspect(&mut inspections).unwrap();

            let float = |at| if at % 3 > 0 && at < reached { bits[at] } else { 0 };
            let byte = |at: usize| bytes[at].wrapping_add(if at < reached { at as u8 } else { 0 });
            let floats: Vec<_> = (0..COUNT).map(float).collect();
            let sums: Vec<_> = (0..2 * COUNT).map(byte).collect();
            let expected = [&sums, bytemuck::cast_slice(&bits), bytemuck::cast_slice(&floats)];
            assert_eq!(
                inspections.map(|inspection| inspection.digest),
                expected.map(Digest::of),
                "{items}"
            );
            rig.expect(some, Hashing::AsIs, &floats);
            rig.expect(sum, Hashing::AsIs, &sums);
        }
    });
}

#[test]
fn deferred_work_takes_effect_in_order() {
    let text = "kernel void add(global const uint *x, global uint *y) {
        y[get_global_id(0)] += x[get_global_size(0) - 1 - get_global_id(0)];
    }";
    on_one_core_and_three(|rig| {
        let add = rig.build("add", text);
        let mut model = [1, 2, 3].map(|seed| noise::<u32>(seed, COUNT));
        let buffers = model.each_ref().map(|values| rig.upload(values));
        for [choice, to, from] in noise::<[u8; 3]>(4, 150) {
            let to = usize::from(to) % 3;
            let from = (to + 1 + usize::from(from) % 2) % 3;
            match choice % 16 {
                0 => {
                    rig.lane.reset(buffers[to], None).unwrap();
                    model[to].fill(0);
                }
                1..6 => {
                    rig.lane.reset(buffers[to], Some(buffers[from])).unwrap();
                    model[to] = model[from].clone();
                }
                6..11 => {
                    rig.launch(add, COUNT, &[input(buffers[from], U32), output(buffers[to], U32)]);
                    let sums = model[to].iter().zip(model[from].iter().rev());
                    model[to] = sums.map(|(y, x)| y.wrapping_add(*x)).collect();
                }
                11 | 12 => {
                    model[to] = noise(choice.into(), COUNT);
                    rig.lane.write(buffers[to], 0, bytemuck::cast_slice(&model[to])).unwrap();
                }
                13 => assert!(rig.download::<u32>(buffers[to], COUNT) == model[to]),
                _ => rig.expect(buffers[to], Hashing::AsIs, &model[to]),
            }
        }
    });
}

#[test]
fn a_fused_pass_past_the_end_faults_or_breaks_the_guard() {
    let text = "kernel void k(global uint *out) { out[get_global_id(0)] = 1; }";
    on_one_core_and_three(|rig| {
        let (kernel, out) = (rig.build("k", text), rig.zeros::<u32>(COUNT));
        rig.launch(kernel, COUNT + 1, &[output(out, U32)]);
        let failure = rig.lane.inspect(&mut []).unwrap_err();
        assert!(failure.message.contains(&format!("index {COUNT} is outside `out`")), "{failure}");
        let unchecked = rig.build_unchecked("k", text);
        rig.launch(unchecked, COUNT + 1, &[output(out, U32)]);
        assert!(!rig.inspect(out, Hashing::AsIs).guard_intact);
    });
}
