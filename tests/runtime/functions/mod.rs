//! Functions in shared libraries and plain `fn`s. Models and Python callables are tested from Python.

mod faults;
mod in_flight;
mod plain;

use crate::support::*;
use std::path::PathBuf;
use tercet::{Blame, Element, ErrorKind, Kernel, Runtime, Source};

const SCALE: &[&str] = &["f32 factor", "const f32 x[n]", "f32 y[n]", "u32 n"];
const POSITIVES: &[&str] = &["call", "const i32* x", "i32* kept"];

/// A folder with the test's functions, built.
struct Library(tempfile::TempDir);

impl Library {
    fn new() -> Self {
        Self::of(include_str!("functions.c"))
    }

    fn of(text: &str) -> Self {
        let library = Self(tempfile::tempdir().unwrap());
        cc(&library.path(), text, &[&format!("-DLOG={:?}", library.0.path().join("log"))]);
        library
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("libfunctions.so")
    }

    fn load(&self, rt: &Runtime, name: &str, signature: &[&str]) -> tercet::Result<Kernel> {
        rt.kernel(Source::library(name, self.path(), signature)?)
    }
}

fn a_c_function_is_called_as_it_is_declared(devices: &str) {
    let rt = open(devices, "");
    // The library's folder is gone before the first launch.
    let scale = Library::new().load(&rt, "scale", SCALE).unwrap();
    let (x, y) = (rt.upload(&[1.0f32, 2.0, 3.0]).unwrap(), rt.zeros::<f32>(3).unwrap());
    let receipt = scale.call().scalar(1.5f32).input(&x).output(&y).scalar(3u32).run().unwrap();
    assert!(receipt.is_routine() && !receipt.report().unidentified_code);
    kill_workers(&rt);
    assert_eq!(y.read().unwrap(), [1.5, 3.0, 4.5]);
    assert!(scale.digests().keys().eq(["library"]));
}

#[test]
fn a_c_function_is_called_as_it_is_declared_here() {
    a_c_function_is_called_as_it_is_declared("native");
}

#[cfg(feature = "nats")]
#[test]
#[ignore = "needs nats-server"]
fn a_c_function_is_called_as_it_is_declared_on_an_agent_needs_nats() {
    crate::hosts::on_an_agent("native", a_c_function_is_called_as_it_is_declared);
}

#[test]
fn declared_shapes_are_checked_and_given_to_resizable_outputs() {
    let rt = open("native", "");
    let signature = ["const f64 x[rows][3]", "f64 sums[rows]", "i64 rows", "-> void"];
    let sum_rows = Library::new().load(&rt, "sum_rows", &signature).unwrap();
    let (x, sums) = (rt.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap(), rt.resizable::<f64>());
    let run = |rows: i64| sum_rows.call().input(&x).output(&sums).scalar(rows).run();
    refused(sums.read(), ErrorKind::InvalidInput, &["holds nothing until"]);
    run(2).unwrap();
    refused(run(3), ErrorKind::InvalidInput, &["`x`", "[rows = 3, 3]", "[6]"]);
    x.set_shape(&[3, 2]).unwrap();
    refused(run(2), ErrorKind::InvalidInput, &["[rows = 2, 3]", "[3, 2]"]);
    assert_eq!((sums.shape(), sums.read().unwrap()), (vec![2], vec![6.0, 15.0]));
    refused(sums.write(&[0.0; 2]), ErrorKind::InvalidInput, &["only from a function"]);
}

#[test]
fn an_output_takes_the_size_that_the_data_gives_it() {
    for (policy, is_tolerant) in [("", false), ("", true), ("[redundancy]\nreplicas = 2", false)] {
        let (rt, library) = (open("native", policy), Library::new());
        let source = Source::library("positives", library.path(), POSITIVES).unwrap();
        let tolerance = is_tolerant.then_some(tercet::Tolerance::Ulp(1));
        let positives = rt.kernel(tolerance.into_iter().fold(source, Source::tolerance)).unwrap();
        let kept = rt.resizable::<i32>();
        for x in [vec![3, -1, 4], vec![-1], (1..100_000).collect(), vec![7]] {
            positives.call().input(&rt.upload(&x).unwrap()).output(&kept).run().unwrap();
            let expected: Vec<_> = x.into_iter().filter(|&it| it > 0).collect();
            assert_eq!(kept.shape(), [expected.len() as u64, 1]);
            assert_eq!(kept.read().unwrap(), expected);
        }
        let (x, fixed) = (rt.upload(&[1, 2]).unwrap(), rt.zeros::<i32>(3).unwrap());
        let too_long = positives.call().input(&x).output(&fixed).run();
        refused(too_long, ErrorKind::InvalidInput, &["[2, 1]", "[3]"]);
    }
}

#[test]
fn a_function_chains_with_kernels_in_one_vote() {
    let rt = open("native", "");
    let positives = Library::new().load(&rt, "positives", POSITIVES).unwrap();
    let negate = "kernel void k(global int *x) { x[get_global_id(0)] *= -1; }";
    let negate = rt.kernel(Source::portable("k", negate)).unwrap();
    let (x, kept) = (rt.upload(&[-5, 6, -7]).unwrap(), rt.resizable::<i32>());
    let steps = [
        negate.launch([3]).in_out(&x),
        positives.call().input(&x).output(&kept),
        negate.launch([2]).in_out(&kept),
    ];
    let report = tercet::Sequence::of(steps).unwrap().run().unwrap().report();
    assert_eq!((report.launch, kept.read().unwrap()), (0, vec![-5, -7]));
    let ranged = positives.launch([3]).input(&x).output(&kept).run();
    refused(ranged, ErrorKind::InvalidInput, &["takes no range"]);
    refused(negate.call().in_out(&x).run(), ErrorKind::InvalidInput, &["needs a range"]);
}

#[test]
fn each_lane_sets_up_and_tears_down() {
    let (rt, library) = (open("native", ""), Library::new());
    let weighted = library.load(&rt, "weighted", &["call", "const u64* x", "u64* y"]).unwrap();
    rt.settle().unwrap();
    drop(weighted);
    let log = || std::fs::read_to_string(library.0.path().join("log")).unwrap_or_default();
    eventually("three tear-downs", || log().lines().count() == 3);
    let error = library.load(&rt, "unready", &["call"]).unwrap_err();
    assert_blames(&error, ErrorKind::KernelReported, Blame::Kernel);
    assert!(error.code() == Some(5) && error.message().contains("no licence"), "{error}");
}

#[test]
fn a_library_brings_those_beside_it_and_a_rebuilt_one_is_never_taken_for_the_old() {
    let (rt, folder) = (open("native", ""), tempfile::tempdir().unwrap());
    let [main, helper] = ["bin/libmain.so", "lib/libhelper.so"].map(|it| folder.path().join(it));
    [&main, &helper].iter().for_each(|it| std::fs::create_dir(it.parent().unwrap()).unwrap());
    let load = |value: i32| {
        cc(&helper, &format!("int value(void) {{ return {value}; }}"), &[]);
        let text = "int value(void); int get(int *y) { *y = value(); return 0; }";
        cc(&main, text, &["-L../lib", "-lhelper", "-Wl,-rpath,$ORIGIN/../lib"]);
        rt.kernel(Source::library("get", &main, &["i32* y"]).unwrap())
    };
    let y = rt.zeros::<i32>(1).unwrap();
    let get = |kernel: &Kernel| kernel.call().output(&y).run().and_then(|_| y.read()).unwrap()[0];
    let old = load(1).unwrap();
    rt.settle().unwrap();
    refused(load(2), ErrorKind::Unsupported, &["another libhelper.so"]);
    let digests = old.digests().clone();
    assert_eq!(get(&old), 1);
    drop(old);
    rt.settle().unwrap();
    let new = load(3).unwrap();
    assert!(get(&new) == 3 && *new.digests() != digests);
}

#[test]
fn mistakes_in_a_library_or_its_signature_are_named() {
    let (rt, library) = (open("native", ""), Library::new());
    refused(library.load(&rt, "absent", SCALE), ErrorKind::InvalidInput, &["no function `absent`"]);
    let no_function =
        Library::of("int table[1]; int getpid(void); int f(void) { return getpid(); }");
    for name in ["table", "getpid"] {
        refused(no_function.load(&rt, name, &["u32 n"]), ErrorKind::InvalidInput, &["no function"]);
    }
    refused(library.load(&rt, "scale", &[]), ErrorKind::InvalidInput, &["`signature`"]);
    refused(library.load(&rt, "scale", &["float x"]), ErrorKind::InvalidInput, &["`float x`"]);
    let text = library.path().with_extension("c");
    refused(Source::library("f", text, &[]), ErrorKind::InvalidInput, &["not a native library"]);
    let needy = Library::of("int missing(void); int f(void) { return missing(); }");
    refused(needy.load(&rt, "f", SCALE), ErrorKind::Unsupported, &["undefined symbol: missing"]);
    let on_gpu = rt.kernel(Source::cuda_library("scale", library.path(), SCALE).unwrap());
    refused(on_gpu, ErrorKind::Unsupported, &["`cuda` backend"]);

    let scale = library.load(&rt, "scale", SCALE).unwrap();
    let x = rt.zero_bytes("x", Element::BF16, 1).unwrap();
    let mistyped = scale.call().scalar(1f32).input(&x).output(&x).scalar(1u32).run();
    refused(mistyped, ErrorKind::InvalidInput, &["f32", "bf16"]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_function_works_on_a_gpus_memory_on_any_stream_needs_gpu() {
    let (rt, library) = (open("cuda", ""), Library::of(include_str!("on_gpu.c")));
    let signature = ["call", "const u32* x", "u32* y", "u64 n", "stream"];
    let values: Vec<u32> = (1..=1 << 24).collect();
    let (x, y) = (rt.upload(&values).unwrap(), rt.resizable::<u32>());
    for name in ["first", "first_elsewhere"] {
        let first = rt.kernel(Source::cuda_library(name, library.path(), &signature).unwrap());
        let first = first.unwrap();
        for (n, fault) in [(5, None), (1 << 24, None), (1000, Some("bitflip:lane=1")), (7, None)] {
            inject(&rt, fault.as_slice());
            let receipt = first.call().input(&x).output(&y).scalar(n as u64).run().unwrap();
            rt.settle().unwrap();
            assert_eq!(receipt.is_routine(), fault.is_none());
            if n == 7 {
                kill_workers(&rt);
            }
            assert!(y.read().unwrap() == values[..n]);
        }
    }
}
