//! A kernel's variables are bound to buffers, or else carry nothing from one launch to the next.

use crate::support::*;
use tercet::{Blame, ErrorKind, Kernel, Runtime, Sequence, Source};

/// Makes a test for `cuda`, and for each OpenCL driver.
macro_rules! with_variables {
    ($($test:ident),+ $(,)?) => {
        mod needs_gpu_cuda {
            $(#[test] #[ignore = "needs a GPU"] fn $test() { super::$test("cuda") })+
        }
        mod needs_gpu_opencl {
            $(#[test] #[ignore = "needs a GPU"] fn $test() { super::$test("opencl,!cpu") })+
        }
        mod needs_recent_pocl {
            $(#[test] #[ignore = "needs PoCL 4"] fn $test() { super::$test(crate::support::POCL) })+
        }
    };
}

with_variables!(
    bound_variables_are_voted_rolled_back_and_replayed,
    a_launch_that_leaves_a_variable_changed_fails,
    a_counter_that_resets_itself_needs_no_binding,
    a_binding_lasts_for_its_own_launch,
    kernels_share_a_variable_through_its_buffer,
    wrong_bindings_are_refused,
);

/// Builds OpenCL C, or the same as CUDA C++.
fn build(rt: &Runtime, devices: &str, entry: &str, text: &str) -> tercet::Result<Kernel> {
    let cuda = "#define VARIABLE __device__
        #define atomic_inc(p) atomicAdd(p, 1)\ntypedef unsigned uint;\n#line 1\n";
    rt.kernel(match devices {
        "cuda" => Source::cuda(
            entry,
            cuda.to_owned() + &text.replace("global ", "").replace("kernel", "__global__"),
        ),
        _ => Source::opencl(entry, text.replace("VARIABLE", "global")),
    })
}

const COUNTER: &str = "#pragma OPENCL EXTENSION all : disable
    #define COUNT(what) VARIABLE uint what##s
    VARIABLE uint taps[3] = {1, 1, 1}; COUNT(call);
    kernel void k(global uint *y, global uint *status) {
        y[0] = ++calls * (taps[0] + taps[2]);
        *status = taps[1] == 99;
    }";

fn bound_variables_are_voted_rolled_back_and_replayed(devices: &str) {
    let rt = open(devices, "");
    let kernel = build(&rt, devices, "k", COUNTER).unwrap();
    let [taps, calls, y] = [&[3, 0, 4][..], &[0], &[0]].map(|it| rt.upload::<u32>(it).unwrap());
    let launch = || {
        let launch = kernel.launch([1]).symbol("calls").in_out(&calls).output(&y).status();
        launch.symbol("taps").input(&taps)
    };
    for round in 1..=6 {
        match round {
            2 => inject(&rt, &["bitflip:lane=1"]),
            3 => inject(&rt, &["crash:lane=0"]),
            5 => kill_workers(&rt),
            _ => {}
        }
        launch().run().unwrap().wait();
    }
    kill_workers(&rt);
    assert_eq!([&calls, &y].map(|it| it.read().unwrap()), [[6], [42]]);

    taps.write(&[3, 99, 4]).unwrap();
    assert_eq!(launch().run().unwrap_err().kind(), ErrorKind::KernelReported);
    taps.write(&[5, 0, 5]).unwrap();
    Sequence::from(launch()).iterations(0..200).run().unwrap();
    assert_eq!([&calls, &y].map(|it| it.read().unwrap()), [[206], [2060]]);
    assert!(rt.quarantined_now().is_empty());
}

fn a_launch_that_leaves_a_variable_changed_fails(devices: &str) {
    let rt = open(devices, "");
    let kernel = build(&rt, devices, "k", COUNTER).unwrap();
    let (y, calls) = (rt.upload(&[9_u32]).unwrap(), rt.upload(&[4_u32]).unwrap().named("count"));
    let launch = || kernel.launch([1]).output(&y).status();
    for _ in 0..4 {
        let error = launch().run().unwrap_err();
        assert_blames(&error, ErrorKind::KernelFault, Blame::Kernel);
        assert!(error.message().contains("left its variable `calls` changed"), "{error}");
    }
    let error = launch().symbol("calls").input(&calls).run().unwrap_err();
    assert!(error.message().contains("bound as `in`; the buffer is `count`"), "{error}");
    // The next launch would overwrite what this one left.
    let both = Sequence::from(launch()).then(launch().symbol("calls").in_out(&calls));
    assert_eq!(both.run().unwrap_err().kind(), ErrorKind::KernelFault);
    assert_eq!([&calls, &y].map(|it| it.read().unwrap()), [[4], [9]]);

    launch().symbol("calls").output(&calls).run().unwrap();
    assert_eq!([&calls, &y].map(|it| it.read().unwrap()), [[1], [2]]);
    assert!(rt.quarantined_now().is_empty());
}

fn a_counter_that_resets_itself_needs_no_binding(devices: &str) {
    let rt = open(devices, "");
    let text = "VARIABLE uint done = 0;
        #ifdef OLD\nVARIABLE uint table[4];\n#endif
        kernel void k(global uint *y) { if (atomic_inc(&done) == 999) done = 0, y[0] += 1; }";
    let (kernel, y) = (build(&rt, devices, "k", text).unwrap(), rt.zeros::<u32>(1).unwrap());
    let launch = || kernel.launch_grid([1000], [1]).in_out(&y);
    (0..20).for_each(|_| assert!(launch().run().unwrap().is_routine()));
    Sequence::from(launch()).iterations(0..30).run().unwrap();
    assert_eq!(y.read().unwrap(), [50]);
}

fn a_binding_lasts_for_its_own_launch(devices: &str) {
    let rt = open(devices, "");
    let text = "#ifndef OTHER\nVARIABLE uint gain = 7;\n#endif\n#define LINE __LINE__
        kernel void k(global uint *y) { y[0] = y[0] * 10 + gain * (LINE == 5); }";
    let kernel = build(&rt, devices, "k", text).unwrap();
    let [y, gain] = [0_u32, 3].map(|it| rt.upload(&[it]).unwrap());
    let plain = || kernel.launch([1]).in_out(&y);
    let bound = || plain().symbol("gain").input(&gain);
    [plain(), bound(), plain()].into_iter().for_each(|it| _ = it.run().unwrap());
    Sequence::of([bound(), bound(), plain(), bound()]).unwrap().run().unwrap();
    plain().run().unwrap();
    assert_eq!(y.read().unwrap(), [73733737]);
}

fn kernels_share_a_variable_through_its_buffer(devices: &str) {
    let rt = open(devices, "");
    let text = "VARIABLE uint table[100000];
        kernel void fill(uint value) { table[99999] = value; }
        kernel void look(global uint *y) { y[0] += table[99999]; }";
    let [fill, look] = ["fill", "look"].map(|entry| build(&rt, devices, entry, text).unwrap());
    let (y, table) = (rt.zeros::<u32>(1).unwrap(), rt.zeros::<u32>(100_000).unwrap());
    let error = look.launch([1]).in_out(&y).run().unwrap_err();
    assert_blames(&error, ErrorKind::InvalidInput, Blame::Caller);
    assert!(error.message().contains("another kernel of the file writes `table`"), "{error}");

    let fill = fill.launch([1]).iteration(tercet::Element::U32).symbol("table").output(&table);
    let look = look.launch([1]).in_out(&y).symbol("table").input(&table);
    Sequence::of([fill, look]).unwrap().iterations(1..5).run().unwrap();
    assert_eq!((y.read().unwrap()[0], table.read().unwrap()[99999]), (10, 4));
}

fn wrong_bindings_are_refused(devices: &str) {
    let rt = open(devices, "");
    let kernel = build(&rt, devices, "k", COUNTER).unwrap();
    let [y, one, three] = [1, 1, 3].map(|len| rt.zeros::<u32>(len).unwrap());
    let floats = rt.zeros::<f32>(3).unwrap();
    let launch = || kernel.launch([1]).output(&y).status();
    for (launch, words) in [
        (launch().symbol("tap").input(&three), "`tap` is not one of the kernel's variables"),
        (launch().symbol("taps").input(&one), "`taps` has 12 bytes, and its buffer has 4"),
        (launch().symbol("taps").input(&floats), "the variable `taps` must be a buffer of u32"),
        (launch().symbol("calls").scalar(1_u32), "can only be bound to a buffer"),
        (launch().symbol("calls"), "can only be bound to a buffer"),
        (launch().symbol("calls").input(&one).symbol("calls").input(&one), "bound twice"),
        (launch().symbol("calls").in_out(&y), "can be passed only once"),
    ] {
        let error = launch.run().unwrap_err();
        assert_blames(&error, ErrorKind::InvalidInput, Blame::Caller);
        assert!(error.message().contains(words), "{error}");
    }
    let named = kernel.launch([1]).param("status").status().symbol("calls").in_out(&one);
    named.param("y").output(&y).run().unwrap();
    assert_eq!(y.read().unwrap(), [2]);
}

#[test]
#[ignore = "needs a GPU"]
fn needs_gpu_a_constant_is_filled_by_its_binding() {
    let rt = open("cuda", "");
    let text = "namespace filter { __constant__ float taps[2]; }
        __global__ void k(float *y) { extern __shared__ float s[]; *s = filter::taps[1]; *y = *s; }";
    let kernel = rt.kernel(Source::cuda("k", text)).unwrap();
    let (y, taps) = (rt.zeros::<f32>(1).unwrap(), rt.zeros::<f32>(2).unwrap());
    let launch = || kernel.launch([1]).output(&y).local_memory(4);
    assert!(launch().run().unwrap_err().message().contains("`taps` has no initialiser"));
    assert!(
        launch().symbol("taps").in_out(&taps).run().unwrap_err().message().contains("constant")
    );
    for (name, value) in [("taps", 2.5), ("filter::taps", 4.0)] {
        taps.write(&[0.0, value]).unwrap();
        launch().symbol(name).input(&taps).run().unwrap();
        assert_eq!(y.read().unwrap(), [value]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn needs_gpu_the_variables_of_foreign_code_are_checked_and_bound() {
    let ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.global .u32 calls = 5;
        .visible .entry k() { .reg .b32 %r; atom.global.add.u32 %r, [calls], 1; }";
    let image = tercet::Image::foreign(tercet::Format::Ptx, ptx.as_bytes(), &[""; 0]).unwrap();
    let rt = open("cuda", "");
    let (kernel, calls) =
        (rt.kernel(Source::named("k").image(image)).unwrap(), rt.zeros::<u32>(1).unwrap());
    assert_eq!(kernel.launch([8]).run().unwrap_err().kind(), ErrorKind::KernelFault);
    kernel.launch([8]).symbol("calls").in_out(&calls).run().unwrap();
    assert_eq!(calls.read().unwrap(), [8]);
}

#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_what_cannot_be_checked_is_refused() {
    let rt = open(POCL, "");
    let text = "kernel void k(global uint *y) { static global uint calls = 0; y[0] = ++calls; }";
    // A driver without such variables refuses it by itself.
    assert_eq!(build(&rt, POCL, "k", text).unwrap_err().kind(), ErrorKind::Build);
}

#[test]
fn a_kernel_without_variables_takes_no_binding() {
    for source in [
        Source::portable(
            "k",
            "constant uint t[1] = {1}; kernel void k(global uint *y) { *y = *t; }",
        ),
        Source::rust("k", |call| call.output::<u32>(0).map(drop)),
    ] {
        let rt = open("native,rust", "");
        let (kernel, [y, t]) =
            (rt.kernel(source).unwrap(), [(); 2].map(|()| rt.zeros::<u32>(1).unwrap()));
        let error = kernel.launch([1]).output(&y).symbol("t").input(&t).run().unwrap_err();
        assert_blames(&error, ErrorKind::InvalidInput, Blame::Caller);
        assert!(error.message().contains("variables"), "{error}");
    }
}
