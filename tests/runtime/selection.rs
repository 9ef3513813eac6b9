//! Which devices a kernel gets, why others are refused, and what its launches may ask.

use crate::support::*;
use std::ffi::OsStr;
use tercet::ErrorKind::{InvalidInput, Unsupported};
use tercet::{Feature, Format, Image, Language, Need, Progress, Runtime, Source};

const ONE: &str = "__kernel void one(__global uint *y) { y[get_global_id(0)] = 1; }";
/// `native` has no place for this barrier.
const WAITS: &str = "int waited(void) { barrier(CLK_LOCAL_MEM_FENCE); return 0; }
__kernel void one(__global uint *y) {
    do y[get_global_id(0)] = 1; while (waited());
}";

fn one() -> Source {
    Source::portable("one", ONE)
}

/// Runs the kernel, and gives the device and backend of each ballot.
fn voters(rt: &Runtime, source: Source) -> Vec<String> {
    let (kernel, y) = (rt.kernel(source).unwrap(), rt.zeros::<u32>(4).unwrap());
    let report = kernel.launch([4]).output(&y).run().unwrap().report();
    assert_eq!(y.read().unwrap(), [1; 4]);
    report.ballots.iter().map(|ballot| format!("{} {}", ballot.device, ballot.backend)).collect()
}

#[test]
fn a_selector_ranks_first_and_removes_nothing() {
    let score = |it: &tercet::Candidate<'_>| match (it.kernel, it.device) {
        ("one", "virtual:3") => 5,
        (_, "virtual:0") => -1,
        (_, "virtual:1") => panic!("a selector's own bug"),
        _ => 0,
    };
    let rt = virtual_devices(4, "").selector(score).open().unwrap();
    assert_eq!(voters(&rt, one()), ["virtual:3 native", "virtual:2 native", "virtual:0 native"]);
    let ranks = rt.rank(&one()).unwrap();
    assert_eq!((ranks[3].rank, &*ranks[3].device), (Some(4), "virtual:1"));
    assert!(ranks[1].reason.contains("selector"), "{ranks:?}");

    let rt = virtual_devices(4, "").prefer("virtual:2, virtual:1").open().unwrap();
    assert_eq!(voters(&rt, one())[..2], ["virtual:2 native", "virtual:1 native"]);
    refused(virtual_devices(1, "").prefer("gpu").open(), InvalidInput, &["`gpu`"]);
}

#[test]
#[ignore = "needs PoCL"]
fn an_image_outranks_the_backend_and_the_selector_outranks_both_needs_pocl() {
    let image = open(POCL, "").prebuild(&one()).unwrap().image;
    let rt = open("cpu", "");
    assert_eq!(voters(&rt, one())[0], "cpu native");
    assert_eq!(voters(&rt, one().image(image.clone()))[0], "cpu opencl");
    assert!(rt.rank(&one().image(image.clone())).unwrap()[1].reason.contains("no image"));

    let preferring = builder("cpu", "").prefer("native").open().unwrap();
    assert_eq!(voters(&preferring, one().image(image.clone()))[0], "cpu native");
    let ranks = preferring.rank(&Source::named("one").image(image)).unwrap();
    let listed: Vec<_> = ranks.iter().map(|rank| (&*rank.backend, rank.rank)).collect();
    assert_eq!(listed, [("opencl", Some(1)), ("native", None)]);
}

#[test]
fn each_refusal_names_the_feature_the_device_and_the_way_out() {
    let rt = open("native", "");
    let need = |text: &str| one().needs(text.parse::<Need>().unwrap());
    for (source, feature, way_out) in [
        (Source::portable("one", WAITS), "a barrier within a loop's test", "use another backend"),
        (Source::cuda("k", "__global__ void k() {}"), "`cuda` source", "add a `portable` form"),
        (need("sub_groups"), "lacks `sub_groups`", "use a device or backend"),
        (need("parallel work_item in work_group"), "only `weakly_parallel`", "use a device"),
        (one().needs(Progress::CONCURRENT_WORK_GROUPS), "concurrent work_group", "use a device"),
    ] {
        refused(rt.kernel(source), Unsupported, &["cpu through `native`", feature, way_out]);
    }
    voters(&rt, one().needs(Feature::Fp64));
}

#[test]
#[ignore = "needs PoCL"]
fn other_lanes_are_tried_before_a_kernel_is_refused_needs_pocl() {
    let (rt, waits) = (open("cpu", ""), Source::portable("one", WAITS));
    assert_eq!(voters(&rt, waits.clone()), ["cpu opencl"; 3]);
    assert_eq!(voters(&rt, one().needs(Feature::Atomics64)), ["cpu opencl"; 3]);
    assert_eq!(voters(&rt, one().needs(Feature::Barriers)), ["cpu native"; 3]);

    let kernel = rt.kernel(waits).unwrap();
    let ranks = kernel.ranking();
    assert_eq!((&*ranks[0].backend, ranks[0].rank, ranks[1].rank), ("opencl", Some(1), None));
    assert!(ranks[1].reason.starts_with("it cannot run a barrier"), "{ranks:?}");
    let lanes = kernel.limits();
    assert!(lanes.iter().any(|lane| lane.backend == "native"));
    for lane in lanes {
        let (is_able, size) = (lane.backend == "opencl", u64::from(lane.work_group_size));
        assert_eq!(lane.unsupported.is_none(), is_able);
        assert_eq!(lane.concurrent_groups(size, lane.local_memory), u64::from(is_able));
        assert_eq!(lane.concurrent_groups(size + 1, 0), 0);
        assert_eq!(lane.concurrent_groups(1, lane.local_memory + 1), 0);
    }
}

/// A module that holds `__kernel void one(__global uint *y) { *y = 1; }`.
fn spirv() -> Image {
    let name = u32::from_le_bytes(*b"one\0");
    let instructions: [&[u32]; 14] = [
        &[17, 4],          // OpCapability Addresses
        &[17, 6],          // OpCapability Kernel
        &[14, 2, 2],       // OpMemoryModel Physical64 OpenCL
        &[15, 6, 6, name], // OpEntryPoint Kernel %6
        &[19, 1],          // %1 = void
        &[21, 2, 32, 0],   // %2 = uint
        &[32, 3, 5, 2],    // %3 = __global uint *
        &[33, 4, 1, 3],    // %4 = void (%3)
        &[43, 2, 5, 1],    // %5 = 1
        &[54, 1, 6, 0, 4], // %6 = OpFunction
        &[55, 3, 7],       // %7 = OpFunctionParameter
        &[248, 8],         // OpLabel
        &[62, 7, 5],       // OpStore %7 %5
        &[253],            // OpReturn
    ];
    let mut words = vec![0x0723_0203, 0x1_0000, 0, 9, 0];
    for instruction in instructions.into_iter().chain([&[56][..]]) {
        words.push((instruction.len() as u32) << 16 | instruction[0]);
        words.extend(&instruction[1..]);
    }
    let bytes: Vec<_> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    Image::foreign(Format::SpirV, &bytes, &["u32* y"]).unwrap()
}

#[cfg(feature = "opencl")]
mod on_odd_drivers {
    use super::*;
    use tercet::{ProgressGuarantee, Scope, Standard, Version};

    fn stand_in(scenario: &str) -> Option<Runtime> {
        with_stand_in_opencl(&[("STAND_IN_OPENCL", OsStr::new(scenario))])
            .then(|| open("opencl", ""))
    }

    #[test]
    fn source_on_a_device_with_no_compiler() {
        let Some(rt) = stand_in("no-compiler") else { return };
        refused(
            rt.kernel(one()),
            Unsupported,
            &["cpu through `opencl`", "no compiler", "tercet build"],
        );
        let binary = Image::foreign(Format::OpenClBinary, &[1], &["u32* y"]).unwrap();
        rt.kernel(one().image(binary)).unwrap();
    }

    #[test]
    fn fp64_whether_it_is_declared_or_only_used() {
        let Some(rt) = stand_in("no-fp64") else { return };
        let uses = Source::named("one").text(Language::OpenCl, "double uses_fp64;");
        for source in [uses, one().needs(Feature::Fp64)] {
            refused(
                rt.kernel(source),
                Unsupported,
                &["cpu through `opencl`", "fp64", "use a device"],
            );
        }
    }

    #[test]
    fn a_high_version_implies_no_optional_feature_and_no_spirv() {
        let Some(rt) = stand_in("bare-10.0") else { return };
        let device = rt.inventory().devices.remove(0).toolchains.remove(0).capabilities;
        assert_eq!(device.versions[&Standard::OpenCl], Version::new(10, 0));
        let always =
            [Feature::Fp64, Feature::Denormals, Feature::Barriers, Feature::WorkGroupMemory];
        assert_eq!(device.features, always.into());
        rt.kernel(one().needs("opencl >= 3.0".parse::<Need>().unwrap())).unwrap();
        let il = Source::named("one").image(spirv());
        refused(rt.kernel(il), Unsupported, &["cpu through `opencl`", "SPIR-V", "kernel's source"]);
    }

    #[test]
    fn what_a_device_reports_is_used() {
        let Some(rt) = stand_in("rich") else { return };
        let device = rt.inventory().devices.remove(0).toolchains.remove(0).capabilities;
        assert_eq!(device.versions[&Standard::OpenClC], Version::new(3, 0));
        assert_eq!(device.versions[&Standard::SpirV], Version::new(1, 10));
        let of_sub_groups = device.guarantee(Scope::SubGroup, Scope::WorkGroup);
        assert_eq!(of_sub_groups, Some(ProgressGuarantee::Concurrent));
        let source = Source::named("one").image(spirv()).needs(Feature::WorkGroupCollectives);
        let lane = rt.kernel(source).unwrap().limits().remove(0);
        assert_eq!((lane.sub_group_size, lane.sub_groups), (16, 16));
        // The stand-in builds this only when it is told to read OpenCL C 3.0.
        let later = Source::opencl("one", "work_group_any");
        assert!(rt.kernel(later.clone()).is_err());
        rt.kernel(later.needs(Feature::WorkGroupCollectives)).unwrap();
    }
}

mod needs_gpu {
    use super::*;
    use tercet::Separation;

    /// Each block waits for all the others, and then counts them. If they do not all run at once
    /// it gives up after a second or two, and the count is short.
    const MEET: &str = "__global__ void meet(unsigned *arrived, unsigned *seen) {
        extern __shared__ unsigned shared[];
        if (threadIdx.x == 0) {
            atomicAdd(arrived, 1);
            long long start = clock64();
            do shared[0] = atomicAdd(arrived, 0);
            while (shared[0] < gridDim.x && clock64() - start < 2000000000ll);
            seen[blockIdx.x] = shared[0];
        }
    }";
    const SYNC: &str = "#include <cooperative_groups.h>
    __global__ void meet(unsigned *arrived, unsigned *seen) {
        if (threadIdx.x == 0) atomicAdd(arrived, 1);
        cooperative_groups::this_grid().sync();
        if (threadIdx.x == 0) seen[blockIdx.x] = atomicAdd(arrived, 0);
    }";

    #[test]
    #[ignore = "needs a GPU"]
    fn a_grid_wide_barrier_runs_at_the_limit_on_three_partitions_and_is_refused_above_it() {
        let rt = open("cuda", "[redundancy]\nseparation = 'partition'");
        for text in [MEET, SYNC] {
            let source = Source::cuda("meet", text).needs(Progress::CONCURRENT_WORK_GROUPS);
            let kernel = rt.kernel(source).unwrap();
            let lanes = kernel.limits();
            assert_eq!((lanes.len(), lanes[0].sub_group_size), (3, 32));
            let all = lanes[0].local_memory as u32;
            for (size, bytes) in
                [(32, 4), (96, 4), (256, 4), (1024, 4), (128, 20_000), (64, 60_000), (64, all)]
            {
                let most = kernel.concurrent_groups(size, bytes.into());
                println!("{most} work-groups of {size} with {bytes} bytes");
                let (arrived, seen) =
                    (rt.zeros::<u32>(1).unwrap(), rt.zeros::<u32>(most as usize).unwrap());
                let launch = |groups| {
                    kernel
                        .launch_grid([groups], [size])
                        .output(&arrived)
                        .output(&seen)
                        .local_memory(bytes)
                };
                // A batch that recurs would become a graph.
                for _ in 0..5 {
                    let report = launch(most).run().unwrap().report();
                    assert_eq!(report.separation, Separation::Partition);
                    assert_eq!(report.verdict, tercet::report::Verdict::Unanimous);
                    assert_eq!(seen.read().unwrap(), vec![most as u32; most as usize]);
                }
                refused(launch(most + 1).run(), InvalidInput, &[&format!("at most {most} ")]);
            }
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_grid_wide_barrier_gets_all_its_groups_beside_other_launches() {
        let rt = open("cuda", "[redundancy]\nseparation = 'partition'");
        let source = Source::cuda("meet", MEET).needs(Progress::CONCURRENT_WORK_GROUPS);
        let (meet, mut plain) = (rt.kernel(source).unwrap(), Chain::of(rt.clone(), 1 << 20));
        let most = meet.concurrent_groups(256, 4);
        let keep_meeting = |priority| {
            let [arrived, seen] = [1, most as usize].map(|len| rt.zeros::<u32>(len).unwrap());
            for _ in 0..300 {
                let launch = meet.launch_grid([most], [256]).output(&arrived).output(&seen);
                let receipt = launch.local_memory(4).priority(priority).run().unwrap();
                assert_eq!(receipt.report().verdict, tercet::report::Verdict::Unanimous);
                assert_eq!(seen.read().unwrap(), vec![most as u32; most as usize]);
            }
        };
        std::thread::scope(|scope| {
            use tercet::Priority::{Normal, Urgent};
            let threads = [Normal, Normal, Urgent].map(|it| scope.spawn(move || keep_meeting(it)));
            while !threads.iter().all(|thread| thread.is_finished()) {
                plain.step();
            }
        });
        plain.verify();
    }
}
