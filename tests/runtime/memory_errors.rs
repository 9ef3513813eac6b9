//! Kernels that read or write memory that is not theirs.

use crate::support::*;
use tercet::report::Verdict;
use tercet::{Blame, Buffer, Error, ErrorKind, HealthState, Kernel, Language, Runtime, Source};

fn text(body: &str) -> String {
    format!(
        "kernel void k(global const float *a, global const float *b, global float *y, long at) {{
            long i = get_global_id(0); {body}
        }}"
    )
}

fn kernel(rt: &Runtime, devices: &str, body: &str) -> Kernel {
    rt.kernel(unchecked(devices, "k", &text(body))).unwrap()
}

fn ones(rt: &Runtime, name: &str, count: usize) -> Buffer<f32> {
    rt.upload(&vec![1.0; count]).unwrap().named(name)
}

#[track_caller]
fn assert_says(error: &Error, words: &[&str]) {
    assert_blames(error, ErrorKind::KernelFault, Blame::Kernel);
    assert!(words.iter().all(|word| error.message().contains(word)), "{error}");
}

#[track_caller]
fn assert_no_strike(rt: &Runtime) {
    rt.settle().unwrap();
    let states = rt.lanes().into_iter().map(|lane| rt.health(&lane).unwrap());
    states
        .for_each(|it| assert!(matches!(it, HealthState::Healthy | HealthState::Unknown), "{it}"));
}

fn a_portable_kernels_fault_names_the_line_the_buffer_and_the_index(devices: &str) {
    let rt = open(devices, "");
    let add = rt.kernel(Source::portable("k", text("y[i] = a[i] + 0 * b[i + at];"))).unwrap();
    let (long, short, y) =
        (ones(&rt, "long", 1024), ones(&rt, "short", 1000), ones(&rt, "y", 1024));
    let launch =
        |at: i64| add.launch([1000]).input(&long).input(&short).output(&y).scalar(at).run();
    for (at, index) in [(1, 1000), (-1, -1)] {
        let says = format!("k:2: index {index} is outside `b`, which has 1000 items");
        assert_says(&launch(at).unwrap_err(), &[&says, "`short`, passed as `b`"]);
        assert_eq!(y.read().unwrap(), [1.0; 1024]);
    }
    assert!(launch(0).unwrap().is_routine());
    assert_no_strike(&rt);
}

fn a_read_outside_a_buffer_fails_and_names_it(devices: &str) {
    let rt = open(devices, "");
    let add = kernel(&rt, devices, "y[i] = a[i] + b[i + at];");
    let (long, short, y) =
        (ones(&rt, "long", 1024), ones(&rt, "short", 1000), ones(&rt, "y", 1024));
    // Just past the end, just before the start, and nearly 16 KiB away on each side.
    for (items, at) in [(1024, 0), (1001, 0), (1000, -1), (1, 5000), (1, -4000_i64)] {
        let error = add.launch([items]).input(&long).input(&short).output(&y).scalar(at).run();
        assert_says(&error.unwrap_err(), &["outside its buffers", "`short`, passed as `b`"]);
        assert_eq!(y.read().unwrap(), [1.0; 1024]);
    }
    let sound = add.launch([1000]).input(&long).input(&short).output(&y).scalar(0_i64);
    assert!(sound.run().unwrap().is_routine());
    assert_eq!(y.read().unwrap()[999..1001], [2.0, 0.0]);
    assert_no_strike(&rt);
}

fn a_write_outside_a_buffer_names_it(devices: &str) {
    let rt = open(devices, "");
    let (poke, x) = (kernel(&rt, devices, "y[at] = 666;"), ones(&rt, "x", 1000));
    let error = poke
        .launch([1])
        .input(&x)
        .input(&x)
        .output(&ones(&rt, "target", 1000))
        .scalar(1000_i64)
        .run();
    assert_says(&error.unwrap_err(), &["wrote outside its buffers", "`target`, passed as `y`"]);
}

/// If garbage can only turn the answer one of two ways, two of three lanes always agree.
fn a_read_that_only_splits_the_vote_is_blamed_on_the_kernel(devices: &str) {
    let rt = open(devices, "");
    let (test, x, y) =
        (kernel(&rt, devices, "y[i] = b[i] > 0;"), ones(&rt, "x", 1000), ones(&rt, "y", 1001));
    let launch =
        |items: usize| test.launch([items]).input(&x).input(&x).output(&y).scalar(0_i64).run();
    let report = launch(1001).unwrap().report();
    assert_eq!(findings(&report), ["undefined_read/take_back_strikes"]);
    assert_eq!((report.verdict, report.findings[0].blame), (Verdict::Majority, Blame::Kernel));
    for _ in 0..5 {
        assert_says(&launch(1001).unwrap_err(), &["read outside its buffers", "`x`"]);
    }
    assert_no_strike(&rt);
    // A real fault is still masked.
    inject(&rt, &["bitflip:lane=1"]);
    assert_eq!(findings(&launch(1000).unwrap().report()), ["transient/strike"]);
}

#[test]
fn with_a_tolerance_too_such_a_read_fails_from_the_second_launch_on() {
    let rt = open("native", "");
    let source = unchecked("native", "k", &text("y[i] = b[i] > 0;"));
    let test = rt.kernel(source.tolerance(tercet::Tolerance::Ulp(4))).unwrap();
    let (x, y) = (ones(&rt, "x", 1000), ones(&rt, "y", 1001));
    let launch =
        |items: usize| test.launch([items]).input(&x).input(&x).output(&y).scalar(0_i64).run();
    assert_eq!(findings(&launch(1001).unwrap().report()), ["undefined_read/take_back_strikes"]);
    (0..5).for_each(|_| {
        assert_says(&launch(1001).unwrap_err(), &["read outside its buffers", "`x`"])
    });
    inject(&rt, &["skip:lane=1"]);
    assert_eq!(launch(1000).unwrap().report().verdict, Verdict::Majority);
}

/// With more buffers than a GPU has slots.
fn a_stray_store_reaches_no_other_buffer(devices: &str) {
    let rt = open(devices, "");
    let (poke, add) =
        (kernel(&rt, devices, "y[at] = 666;"), kernel(&rt, devices, "y[i] = a[i] + b[i];"));
    let others: Vec<_> = (0..300).map(|_| ones(&rt, "other", 1024)).collect();
    let (y, z) = (ones(&rt, "y", 1024), ones(&rt, "z", 1024));
    let check_all = || {
        for x in &others {
            let sound = add.launch([1024]).input(x).input(&others[0]).output(&z).scalar(0_i64);
            assert!(sound.run().unwrap().is_routine());
            assert_eq!(z.read().unwrap(), [2.0; 1024]);
        }
    };
    check_all();
    for at in [1200, 2200, 7 << 10, 13_000, 200_000, -300, -3000_i64] {
        match poke.launch([1]).input(&z).input(&z).in_out(&y).scalar(at).run() {
            Ok(_) => check_all(),
            Err(error) => assert_says(&error, &["outside its buffers"]),
        }
    }
    check_all();
    assert_eq!(y.read().unwrap(), [1.0; 1024]);
    assert_no_strike(&rt);
}

on_every_backend!(
    a_portable_kernels_fault_names_the_line_the_buffer_and_the_index,
    a_read_outside_a_buffer_fails_and_names_it,
    a_write_outside_a_buffer_names_it,
    a_read_that_only_splits_the_vote_is_blamed_on_the_kernel,
    a_stray_store_reaches_no_other_buffer,
);

mod work_group_memory {
    use super::*;

    fn a_portable_kernels_starts_as_zeros(devices: &str) {
        let rt = open(devices, "");
        let text = "typedef struct { uchar tag; double sum; } Tally;
        kernel void k(global uint *y, local uchar *sized, int skip) {
            size_t i = get_local_id(1) * 4 + get_local_id(0);
            if (skip) return;
            local uint bins[77], count;
            local Tally tally;
            local uchar odd[3];
            if (i == 0) tally.sum += 2, odd[2] += 3, sized[1000] += 4;
            atomic_inc(&bins[76 - i]), atomic_inc(&count);
            barrier(CLK_LOCAL_MEM_FENCE);
            y[get_group_id(0) * 12 + i] = bins[76 - i] + count + tally.sum + odd[2] + sized[1000];
        }";
        let (kernel, y) =
            (rt.kernel(Source::portable("k", text)).unwrap(), rt.zeros::<u32>(12_000).unwrap());
        for _ in 0..3 {
            let launch = kernel.launch_groups([4000, 3], [4, 3]).output(&y).local_memory(1001);
            assert!(launch.scalar(0).run().unwrap().is_routine());
            assert_eq!(y.read().unwrap(), [1 + 12 + 2 + 3 + 4; 12_000]);
        }
    }

    /// One lane is made to differ, as leftovers on a device may or may not.
    fn an_unedited_kernel_that_reads_it_unwritten_costs_no_strike(devices: &str) {
        let rt = open(devices, "");
        let source = Source::opencl(
            "k",
            "kernel void k(global uint *y) { volatile local uint t[8]; y[0] = t[5]; }",
        )
        .text(
            Language::Cuda,
            "__global__ void k(unsigned *y) { volatile __shared__ unsigned t[8]; y[0] = t[5]; }",
        );
        let (kernel, y) = (rt.kernel(source).unwrap(), rt.zeros::<u32>(1).unwrap());
        let mut blamed = 0;
        for _ in 0..6 {
            inject(&rt, &["bitflip:lane=1"]);
            blamed += match kernel.launch([1]).output(&y).run() {
                Ok(receipt) => {
                    receipt.report().findings.iter().filter(|it| it.blame == Blame::Kernel).count()
                }
                Err(error) => usize::from(error.message().contains("work-group memory")),
            };
        }
        assert!(blamed > 0);
        assert_no_strike(&rt);
    }

    #[test]
    #[ignore = "needs PoCL"]
    fn needs_pocl_the_first_launch_finds_other_bytes_on_each_lane() {
        let rt = open(POCL, "");
        let text = "kernel void k(global uint *y) { volatile local uint t[8]; y[0] = ++t[5]; }";
        let (kernel, y) =
            (rt.kernel(Source::opencl("k", text)).unwrap(), rt.zeros::<u32>(1).unwrap());
        assert_eq!(kernel.launch([1]).output(&y).run().unwrap_err().blame(), Blame::Kernel);
        assert_no_strike(&rt);
    }

    on_cuda_and_opencl!(an_unedited_kernel_that_reads_it_unwritten_costs_no_strike);

    mod of_a_portable_kernel {
        use super::a_portable_kernels_starts_as_zeros as starts_as_zeros;

        on_every_local_backend!(starts_as_zeros);
    }
}
