//! Every row of the benchmark, with its targets.
//!
//! Most rows compare Tercet with peers on one workload, and are one line here. The others have a
//! function in the file named for their subject.

mod bindings;
mod campaign;
mod command;
mod concurrency;
mod control_loop;
mod faults;
mod footprint;
mod functions;
mod groups;
pub mod hosts;
mod opencl;
mod scale;
mod transfers;

use crate::bench::Side::{CopyBack, Fused, Hpx, Once, Pair, Pocl, Streams, Three, Torch};
use crate::bench::Side::{Tolerant, TolerantAtomics};
use crate::bench::{Bench, Side};
use crate::error::Result;
use crate::on_tercet::Backend::{Cuda, Native, Rust};
use crate::table::Target::{self, AtMost, Faster};
use crate::work::Task::{Chain, Churn, Diagonal, Heat, Matmul, Saxpy, Sobel, Stencil};
use crate::work::{MATRIX_SIDE, PERIOD, STENCIL_WIDTH, Work, depth_lasting};
use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

type Measure = dyn Fn(&mut Bench) -> Result<()>;

pub struct Row {
    pub name: String,
    pub measure: Box<Measure>,
}

fn row(name: &str, measure: impl Fn(&mut Bench) -> Result<()> + 'static) -> Row {
    Row { name: name.into(), measure: Box::new(measure) }
}

/// Each line is Tercet's side, a peer, and the target for their ratio.
fn compare(name: &str, work: Work, lines: &[(Side, Side, Target)]) -> Row {
    let lines = lines.to_vec();
    row(name, move |bench| bench.compare(work, &lines))
}

/// As `compare`, for the workload that `with_models.py` has under the row's name.
fn in_python(name: &'static str, lines: &[(&'static str, &'static str, Target)]) -> Row {
    let lines = lines.to_vec();
    row(name, move |bench| functions::compare(bench, name, &lines))
}

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    let (gpu, gpu_pair, cpu) = (Three(Cuda), Pair(Cuda), Three(Native));
    let saxpy = |bytes| Work::new(Saxpy, bytes);
    let chain = |bytes| Work::new(Chain, bytes);
    // The depths give the named times on a GPU at 2 GHz.
    let blocks_32 = |depth| Work::new(Churn, 16 * KIB).depth(depth);
    let task = |micros| Work::new(Churn, 4).depth(depth_lasting(Duration::from_micros(micros)));
    let stencil = Work::new(Stencil, 4 * STENCIL_WIDTH * 4 * PERIOD).depth(1000);
    let diagonal = Work::new(Diagonal, 4 * MATRIX_SIDE * MATRIX_SIDE).depth(1000);

    let small = |faster| [(gpu, Torch, Faster(faster)), (gpu, Fused, AtMost(2.0)), (gpu, Streams, AtMost(2.0))];
    let large = [
        (gpu, CopyBack, Faster(30.0)), (gpu, Torch, AtMost(1.1)), (gpu_pair, Torch, Faster(1.4)),
        (gpu, Fused, Target::None), (gpu, Streams, Target::None), (gpu_pair, Fused, Faster(1.2)),
        (Tolerant, gpu, AtMost(1.5)), (TolerantAtomics, gpu, AtMost(1.5)),
    ];
    let pocl = [(cpu, Pocl, Faster(2.0))];
    let example = [(cpu, Pocl, Target::None)];
    // With a core for each replica, leaving one out saves no time.
    let has_two_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 2);
    let pair_target = if has_two_cores { Faster(2.0) } else { Target::None };
    let hpx = [(Three(Rust), Hpx, Faster(1.0)), (Pair(Rust), Hpx, pair_target)];
    let network = |once, thrice, [in_turn, at_once]: [Target; 2]| [
        ("tensors", "eager, once", Faster(once)), ("tensors", "eager, 3 and equal", Faster(thrice)),
        ("buffers", "3 graphs in turn", in_turn), ("buffers", "3 graphs on streams", at_once),
        ("buffers", "graph, once", Target::None),
    ];
    let onnx = |[in_turn, at_once]: [Target; 2]| [("three lanes", "3 runs in turn", in_turn), ("three lanes", "3 pinned processes", at_once)];
    let in_groups = |kernel, n, floats, global, local| {
        let work = groups::GroupWork { kernel, n, floats, global, local };
        row(&format!("cpu/groups/{kernel}"), move |bench| groups::against_pocl(bench, work))
    };
    vec![
        compare("gpu/32-blocks/100us", blocks_32(24_000), &[(gpu, Streams, AtMost(1.1)), (gpu, Fused, Faster(2.0))]),
        compare("gpu/32-blocks/1ms", blocks_32(240_000), &[(gpu, Streams, AtMost(1.1)), (gpu, Fused, Faster(2.7)), (gpu, Once, AtMost(1.15))]),
        compare("gpu/compute-bound", Work::new(Churn, 16 * MIB).depth(6000), &[(gpu, Once, AtMost(3.05)), (gpu_pair, Once, AtMost(2.05))]),
        compare("gpu/saxpy/4KiB", saxpy(4 * KIB), &small(3.0)),
        compare("gpu/saxpy/100004B", saxpy(100_004), &small(2.0)),
        compare("gpu/saxpy/1MiB", saxpy(MIB), &small(2.0)),
        compare("gpu/saxpy/256MiB", saxpy(256 * MIB), &large),
        compare("gpu/in-place/4KiB", chain(4 * KIB), &[(gpu, Torch, Faster(3.0))]),
        compare("gpu/in-place/1MiB", chain(MIB), &[(gpu, Torch, Faster(2.0))]),
        compare("gpu/in-place/256MiB", chain(256 * MIB), &[(gpu, CopyBack, Faster(20.0)), (gpu, Torch, AtMost(1.1)), (gpu, Fused, Target::None)]),
        compare("gpu/sequence/stencil", stencil, &[(gpu, Once, AtMost(3.1))]),
        compare("gpu/sequence/diagonal", diagonal, &[(gpu, Once, AtMost(3.1)), (gpu, Streams, Target::None)]),
        compare("gpu/matmul/1001x1001", Work::plane(Matmul, 1001, 1001), &[(gpu, Once, Target::None), (gpu, Fused, Target::None), (gpu, Streams, Target::None)]),
        row("gpu/blake3/cuda", |bench| transfers::hash_rate(bench, "cuda", 1.6e12)),
        row("gpu/blake3/opencl", |bench| transfers::hash_rate(bench, "opencl", 1.3e12)),
        row("gpu/transfer", move |bench| transfers::transfer(bench, Cuda, saxpy(1024 * MIB))),
        row("gpu/control-loop", move |bench| control_loop::by_default(bench, Cuda, saxpy(64 * KIB))),
        row("gpu/control-loop/real-time", move |bench| control_loop::in_real_time(bench, Cuda, saxpy(64 * KIB))),
        row("gpu/urgent-loop", concurrency::loop_on_gpu),
        row("gpu/in-flight/4KiB", move |bench| concurrency::in_flight_on_gpu(bench, saxpy(4 * KIB), AtMost(1.0))),
        row("gpu/in-flight/1MiB", move |bench| concurrency::in_flight_on_gpu(bench, saxpy(MIB), AtMost(1.5))),
        row("gpu/in-flight/256MiB", move |bench| concurrency::in_flight_on_gpu(bench, saxpy(256 * MIB), AtMost(1.15))),
        row("gpu/in-flight/in-place", move |bench| concurrency::in_flight_on_gpu(bench, chain(256 * MIB), AtMost(1.15))),
        row("gpu/scale", move |bench| scale::tenfold(bench, Cuda, 25 * MIB)),
        row("gpu/faulty-lane", move |bench| faults::faulty_lane(bench, Cuda, blocks_32(240_000))),
        row("gpu/deadline", |bench| faults::deadline(bench, Cuda, 5)),
        row("gpu/recovery", move |bench| faults::recovery(bench, chain(512 * MIB))),
        row("gpu/idle", |bench| footprint::idle(bench, Cuda)),
        row("gpu/from-c", move |bench| bindings::added(bench, bindings::C, Cuda, saxpy(4 * KIB))),
        row("gpu/from-python", move |bench| bindings::added(bench, bindings::PYTHON, Cuda, saxpy(4 * KIB))),
        row("gpu/from-python/torch", move |bench| bindings::python_against_torch(bench, saxpy(4 * KIB))),
        in_python("gpu/torch/resnet50", &network(2.0, 7.0, [Faster(1.7), AtMost(1.2)])),
        in_python("gpu/torch/mobilenet_v3_large", &network(1.5, 5.0, [Target::None; 2])),
        in_python("gpu/torch/vit_b_16", &network(1.5, 5.0, [Target::None; 2])),
        in_python("gpu/torch/resnet50/64", &[("tensors", "graph, once", AtMost(3.1)), ("pair first", "graph, once", AtMost(2.1))]),
        in_python("gpu/tensor/25MB", &[("on the GPU", "through the host", Faster(25.0))]),
        row("gpu/command", command::devices),
        compare("cpu/saxpy/4KiB", saxpy(4 * KIB), &pocl),
        compare("cpu/saxpy/100004B", saxpy(100_004), &pocl),
        compare("cpu/saxpy/1MiB", saxpy(MIB), &pocl),
        compare("cpu/saxpy/64MiB", saxpy(64 * MIB), &pocl),
        compare("cpu/edges/512x512", Work::plane(Sobel, 512, 512), &example),
        compare("cpu/edges/1921x1081", Work::plane(Sobel, 1921, 1081), &example),
        compare("cpu/heat/251x189", Work::plane(Heat, 251, 189).depth(1000), &example),
        in_groups("product", 384, [384 * 384; 2], [384; 2], [16; 2]),
        in_groups("reduction", 4 * MIB, [4 * MIB, 16 * KIB], [4 * MIB, 1], [256, 1]),
        in_groups("scan", 2 * MIB, [2 * MIB; 2], [2 * MIB, 1], [256, 1]),
        in_groups("filter", 1024, [4 * MIB; 2], [1024; 2], [256, 1]),
        row("cpu/opencl/stencil", opencl::stencil),
        row("cpu/opencl/convolution", opencl::convolution),
        compare("cpu/rust/200us", task(200), &hpx),
        compare("cpu/rust/2ms", task(2000), &hpx),
        row("cpu/transfer", move |bench| transfers::transfer(bench, Native, saxpy(64 * MIB))),
        row("cpu/urgent-loop", concurrency::loop_on_cpu),
        row("cpu/in-flight/4KiB", move |bench| {
            let runtime = bench.runtime(Native, "")?;
            concurrency::in_flight(bench, &runtime, saxpy(4 * KIB), Target::None)
        }),
        row("cpu/scale", |bench| scale::tenfold(bench, Native, 8 * MIB)),
        row("cpu/faulty-lane", move |bench| faults::faulty_lane(bench, Native, task(1000))),
        row("cpu/deadline", |bench| faults::deadline(bench, Native, 40)),
        row("cpu/campaign", move |bench| campaign::data_faults(bench, saxpy(4 * KIB))),
        row("cpu/idle", |bench| footprint::idle(bench, Native)),
        row("cpu/memory", move |bench| footprint::memory(bench, 64 * MIB)),
        row("cpu/from-c", move |bench| bindings::added(bench, bindings::C, Native, saxpy(4 * KIB))),
        row("cpu/from-python", move |bench| bindings::added(bench, bindings::PYTHON, Native, saxpy(4 * KIB))),
        row("cpu/empty", functions::empty),
        in_python("cpu/onnx/resnet50", &onnx([Faster(1.0), AtMost(1.1)])),
        in_python("cpu/onnx/resnet18", &onnx([Target::None; 2])),
        in_python("cpu/onnx/mobilenet_v2", &onnx([Target::None; 2])),
        row("cpu/command", command::example),
        row("hosts/launch", move |bench| hosts::launch(bench, saxpy(4 * KIB))),
        row("hosts/in-flight/4KiB", move |bench| hosts::in_flight(bench, saxpy(4 * KIB))),
        row("hosts/in-flight/1MiB", move |bench| hosts::in_flight(bench, saxpy(MIB))),
        row("hosts/wire", |bench| hosts::wire(bench, 4 * KIB, 64 * MIB)),
        row("hosts/upload", |bench| hosts::upload(bench, 1024 * MIB)),
    ]
}
