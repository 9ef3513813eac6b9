//! CUDA and OpenCL kernels in the style of PolyBench/GPU, Rodinia, SHOC and the CUDA samples run as
//! they are. The floats here are small whole numbers, so every order of adding them is exact.

use crate::support::{assert_blames, open};
use tercet::report::Verdict;
use tercet::{Blame, Element, ErrorKind, Kernel, Language, Launch, Runtime, Source};

/// Builds a kernel of suite.cu and suite.cl from files, as a user would.
fn kernel(rt: &Runtime, source: Source) -> Kernel {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    write("common.h", include_str!("common.h"));
    let source = source.file(Language::Cuda, write("suite.cu", include_str!("suite.cu"))).unwrap();
    let source = source.file(Language::OpenCl, write("suite.cl", include_str!("suite.cl")));
    rt.kernel(source.unwrap()).unwrap()
}

fn load(devices: &str, name: &str) -> (Runtime, Kernel) {
    let rt = open(devices, "");
    let kernel = kernel(&rt, Source::named(name));
    (rt, kernel)
}

#[track_caller]
fn agree(launch: Launch<'_>) {
    let report = launch.run().unwrap().report();
    assert!(report.verdict != Verdict::None && report.attempts == 1, "{report:#?}");
    let answers = report.ballots.iter().filter(|ballot| ballot.outcome.name() != "late");
    answers.for_each(|ballot| assert_eq!(ballot.digests, report.outputs, "{report:#?}"));
}

#[track_caller]
fn refused(launch: Launch<'_>, says: &str) {
    let error = launch.run().unwrap_err();
    assert_blames(&error, ErrorKind::InvalidInput, Blame::Caller);
    assert!(error.message().contains(says), "{error}");
}

fn small<T: From<u8>>(count: usize) -> Vec<T> {
    (0..count).map(|i| T::from((i * i % 251 % 23) as u8)).collect()
}

fn a_define_sets_a_typedef_and_inputs_need_no_const(devices: &str) {
    const N: usize = 37;
    let rt = open(devices, "");
    let gemm = kernel(&rt, Source::named("gemm").define("DATA_TYPE", "double"));
    let all = small::<f64>(3 * N * N);
    let [a, b, c] = [0, 1, 2].map(|at| &all[at * N * N..][..N * N]);
    let [on_a, on_b, on_c] = [a, b, c].map(|values| rt.upload(values).unwrap());
    let launch = || gemm.launch_groups([64, 40], [32, 8]).input(&on_a).input(&on_b).in_out(&on_c);
    refused(launch().scalar(3_f32).scalar(N as i32), "f64");
    agree(launch().scalar(3_f64).scalar(N as i32));
    let product = |at: usize| (0..N).map(|k| a[at / N * N + k] * b[k * N + at % N]).sum::<f64>();
    let expected: Vec<_> = (0..N * N).map(|at| c[at] + 3.0 * product(at)).collect();
    assert_eq!(on_c.read().unwrap(), expected);
}

fn borders_that_are_never_written_in_three_dimensions(devices: &str) {
    let (rt, laplace) = load(devices, "laplace");
    let (size, cells) = ([13_i32, 7, 6, 0], small::<i32>(13 * 7 * 6));
    let expected = |border| {
        let cell = |at: usize| match (at % 13, at / 13 % 7, at / 91) {
            (1..12, 1..6, 1..5) => {
                [1, 13, 91].map(|by| cells[at - by] + cells[at + by] - 2 * cells[at]).iter().sum()
            }
            _ => border,
        };
        (0..cells.len()).map(cell).collect::<Vec<i32>>()
    };
    let (field, out) = (rt.upload(&cells).unwrap(), rt.upload(&vec![-9; cells.len()]).unwrap());
    let size = bytemuck::bytes_of(&size);
    agree(laplace.launch_grid([2, 2, 3], [8, 4, 2]).input(&field).in_out(&out).struct_bytes(size));
    assert_eq!(out.read().unwrap(), expected(-9));
    agree(laplace.launch([13, 7, 6]).input(&field).output(&out).struct_bytes(size));
    assert_eq!(out.read().unwrap(), expected(0));
}

fn dynamic_work_group_memory_and_barriers(devices: &str) {
    let (rt, reduce) = load(devices, "reduce");
    let values = small::<f32>(10_001);
    let (input, sums) = (rt.upload(&values).unwrap(), rt.zeros::<f32>(4).unwrap());
    let launch = reduce.launch_grid([4], [128]).input(&input).output(&sums);
    agree(launch.local_memory(128 * 4).scalar(values.len() as u32));
    let of_group = |group| values.chunks(128).skip(group).step_by(4).flatten().sum::<f32>();
    assert_eq!(sums.read().unwrap(), [0, 1, 2, 3].map(of_group));
}

fn static_work_group_memory_and_integer_atomics(devices: &str) {
    let (rt, histogram) = load(devices, "histogram");
    let levels = small::<u8>(4 * 64 * 50);
    let (pixels, bins) = (rt.upload(&levels).unwrap(), rt.zeros::<u32>(16).unwrap());
    let count = |bin| levels.iter().filter(|level| *level % 16 == bin).count() as u32;
    // With no work-group size given, one that the kernel allows is chosen.
    for launch in [histogram.launch_grid([50], [64]), histogram.launch([64 * 50])] {
        agree(launch.input(&pixels).output(&bins));
        assert_eq!(bins.read().unwrap(), (0..16).map(count).collect::<Vec<_>>());
    }
}

fn structs_by_value_and_in_buffers_have_their_size_checked(devices: &str) {
    let (rt, edge_costs) = load(devices, "edge_costs");
    let fields = small::<i32>(2 * 30);
    let records = |size| {
        rt.upload_bytes("nodes", Element::Record(size), bytemuck::cast_slice(&fields)).unwrap()
    };
    let (nodes, too_long, out) = (records(8), records(12), rt.zeros::<f64>(30).unwrap());
    let settings = [(-1_i64).to_le_bytes(), 0.5_f64.to_le_bytes(), 7_i64.to_le_bytes()].concat();
    let launch =
        |nodes, settings| edge_costs.launch([30]).input(nodes).output(&out).struct_bytes(settings);
    refused(launch(&nodes, &settings[..18]), "24");
    refused(launch(&too_long, &settings), "12");
    agree(launch(&nodes, &settings));
    let expected = fields.chunks(2).map(|node| f64::from(node[0] + 7) - f64::from(node[1]) / 2.0);
    assert_eq!(out.read().unwrap(), expected.collect::<Vec<_>>());
}

fn vector_types_and_constant_data(devices: &str) {
    let (rt, smooth) = load(devices, "smooth");
    let (values, gains, bias) = (small::<f32>(4 * 22), [2_f32, -4.0], [100_f32, 200.0]);
    let [input, on_gains] = [&values[..], &gains].map(|values| rt.upload(values).unwrap());
    let (out, integers) = (rt.zeros::<f32>(4 * 20).unwrap(), rt.zeros::<i32>(4 * 22).unwrap());
    let [wrong, right] = [&*integers, &*input].map(|input| {
        let launch = smooth.launch([20]).input(input).output(&out).input(&on_gains);
        launch.struct_bytes(bytemuck::bytes_of(&bias))
    });
    refused(wrong, "i32");
    agree(right);
    let smoothed = |i: usize| (values[i] + 2.0 * values[i + 4] + values[i + 8]) / 4.0;
    let expected: Vec<_> = (0..80).map(|i| smoothed(i) * gains[i / 4 % 2] + bias[i % 2]).collect();
    assert_eq!(out.read().unwrap(), expected);
}

fn one_buffer_passed_twice(devices: &str) {
    let (rt, add) = load(devices, "add");
    let values = small::<i32>(500);
    let (x, y) = (rt.upload(&values).unwrap(), rt.zeros::<i32>(500).unwrap());
    let times = |factor| values.iter().map(|value| factor * value).collect::<Vec<_>>();
    agree(add.launch([500]).input(&x).input(&x).output(&y));
    agree(add.launch([500]).input(&x).input(&y).output(&x));
    assert_eq!((x.read().unwrap(), y.read().unwrap()), (times(3), times(2)));
}

fn a_write_to_an_input_without_const_is_caught(devices: &str) {
    let (rt, add) = load(devices, "add");
    let values = small::<i32>(500);
    let [x, victim] = [(); 2].map(|()| rt.upload(&values).unwrap());
    let error = add.launch([500]).input(&x).input(&x).input(&victim).run().unwrap_err();
    assert_blames(&error, ErrorKind::KernelFault, Blame::Kernel);
    assert_eq!(victim.read().unwrap(), values);
}

on_cuda_and_opencl!(
    a_define_sets_a_typedef_and_inputs_need_no_const,
    borders_that_are_never_written_in_three_dimensions,
    dynamic_work_group_memory_and_barriers,
    static_work_group_memory_and_integer_atomics,
    structs_by_value_and_in_buffers_have_their_size_checked,
    vector_types_and_constant_data,
    one_buffer_passed_twice,
    a_write_to_an_input_without_const_is_caught,
);

#[test]
#[ignore = "needs PoCL"]
fn a_kernel_may_be_named_like_a_built_in_needs_pocl() {
    let rt = open("cpu,!native,!rust", "");
    let source = "kernel void step(global int *x) { x[get_global_id(0)] = 7; }";
    let (step, x) =
        (rt.kernel(Source::opencl("step", source)).unwrap(), rt.zeros::<i32>(2).unwrap());
    agree(step.launch([2]).output(&x));
    assert_eq!(x.read().unwrap(), [7, 7]);
}

fn sample(entry: &str) -> (Runtime, Kernel) {
    let rt = open("cuda", "");
    let kernel =
        rt.kernel(Source::cuda("sample", include_str!("samples.cu")).entry(entry)).unwrap();
    (rt, kernel)
}

#[test]
#[ignore = "needs a GPU"]
fn a_template_with_cooperative_groups_needs_gpu() {
    let (rt, by_tile) = sample("sums::by_tile<long long, 16>");
    let values = small::<i64>(256);
    let (input, sums) = (rt.upload(&values).unwrap(), rt.zeros::<i64>(16).unwrap());
    agree(by_tile.launch_grid([4], [64]).input(&input).output(&sums));
    let expected: Vec<i64> = values.chunks(16).map(|tile| tile.iter().sum()).collect();
    assert_eq!(sums.read().unwrap(), expected);
}

#[test]
#[ignore = "needs a GPU"]
fn half_precision_needs_gpu() {
    const ONE_TWO_THREE_FIVE: [u16; 4] = [0x3c00, 0x4000, 0x4200, 0x4500];
    let (rt, halve) = sample("halve");
    let pairs = rt.upload_bytes("pairs", Element::F16, bytemuck::bytes_of(&ONE_TWO_THREE_FIVE));
    let (pairs, means) = (pairs.unwrap(), rt.zero_bytes("means", Element::F16, 2).unwrap());
    let wide = rt.zeros::<f32>(2).unwrap();
    agree(halve.launch([2]).input(&pairs).output(&means).output(&wide));
    assert_eq!(wide.read().unwrap(), [1.5, 4.0]);
    assert_eq!(*means.read_bytes().unwrap(), [0x00, 0x3e, 0x00, 0x44]);
}
