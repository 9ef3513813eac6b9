//! Prebuilt kernels, and the cache of source builds.

use crate::support::*;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use tercet::{ErrorKind, Format, Image, Kernel, Policy, Runtime, Source};

const SCALE: &str = "
    __kernel void scale(__global const uint *x, __global uint *y, uint by) {
        y[get_global_id(0)] = x[get_global_id(0)] * by + OFFSET;
    }";
const SIGNATURE: [&str; 3] = ["const u32* x", "u32* y", "u32 by"];

fn scale() -> Source {
    Source::portable("scale", SCALE).define("OFFSET", 1)
}

fn only(image: &Image) -> Source {
    Source::named("scale").image(Image::from_bytes(&image.to_bytes()).unwrap())
}

fn build(source: &Source, architecture: &str) -> Image {
    Image::build(source, &[architecture], &Policy::default()).unwrap()
}

#[test]
fn a_build_refuses_a_policy_that_a_runtime_would() {
    let mut policy = Policy::default();
    policy.rules.deadline.build = std::time::Duration::MAX;
    let error = Image::build(&scale(), &["x86-64"], &policy).unwrap_err();
    assert!(error.message().contains("deadline.build"), "{error}");
}

#[track_caller]
fn check(rt: &Runtime, source: Source) -> Kernel {
    let kernel = rt.kernel(source).unwrap_or_else(|error| panic!("{error}"));
    let (x, y) = (rt.upload(&[1u32, 2, 3]).unwrap(), rt.zeros::<u32>(3).unwrap());
    kernel.launch([3]).input(&x).output(&y).scalar(10u32).run().unwrap();
    assert_eq!(y.read().unwrap(), [11, 21, 31]);
    let error = kernel.launch([3]).input(&x).output(&y).scalar(1.5f32).run().unwrap_err();
    assert!(error.message().contains("`by`"), "{error}");
    kernel
}

/// The bytes of an image's one piece of code.
fn code_of(image: &Image) -> Vec<u8> {
    image.to_bytes().splitn(3, |byte| *byte == b'\n').nth(2).unwrap().to_vec()
}

fn an_image_runs_without_its_source(devices: &str) {
    let rt = open(devices, "");
    let image = rt.prebuild(&scale()).unwrap().image;
    check(&rt, only(&image));
    assert!(check(&rt, scale().image(image)).ranking()[0].prebuilt);
}

fn a_warm_or_damaged_cache_gives_the_same_results(devices: &str) {
    let folder = tempfile::tempdir().unwrap();
    let run = || {
        check(&builder(devices, "").cache(folder.path()).open().unwrap(), scale());
        let entries = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let inode = |path: &Path| std::os::unix::fs::MetadataExt::ino(&path.metadata().unwrap());
        entries.map(|path| (inode(&path), path)).collect::<std::collections::BTreeSet<_>>()
    };
    let cold = run();
    assert!(!cold.is_empty());
    assert_eq!(run(), cold, "a warm run writes nothing");
    cold.iter().for_each(|(_, path)| std::fs::write(path, "damaged").unwrap());
    assert!(run().iter().all(|(_, path)| std::fs::read(path).unwrap() != b"damaged"));
}

on_every_local_backend!(
    an_image_runs_without_its_source,
    a_warm_or_damaged_cache_gives_the_same_results
);

#[test]
fn every_damage_to_an_images_file_is_refused() {
    let good = open("native", "").prebuild(&scale()).unwrap().image.to_bytes();
    for at in (0..200).chain((200..good.len()).step_by(97)) {
        let mut flipped = good.clone();
        flipped[at] ^= 4;
        for bad in [&flipped, &good[..at]] {
            assert_eq!(Image::from_bytes(bad).unwrap_err().kind(), ErrorKind::InvalidInput);
        }
    }
    let newer = Image::from_bytes(b"tercet-image 3 x\n").unwrap_err();
    assert!(newer.message().contains("version 3"), "{newer}");
}

#[test]
fn an_image_of_other_source_is_not_run_in_its_place() {
    let rt = open("native", "");
    let image = rt.prebuild(&scale()).unwrap().image;
    let edited = Source::portable("scale", SCALE.replace('+', "-")).define("OFFSET", 1);
    for (source, says) in [
        (edited, "from other source"),
        (scale().define("OFFSET", 2), "with other defines"),
        (Source::named("scale").define("OFFSET", 2), "with other defines"),
        (Source::named("scale").entry("other"), "another entry point"),
        (scale().fast_floats(), "with other float settings"),
    ] {
        refused(rt.kernel(source.image(image.clone())), ErrorKind::InvalidInput, &[says]);
    }
}

fn library(text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.c"), text).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "k.c", "-o", "k.so"]).current_dir(folder.path());
    assert!(cc.status().unwrap().success());
    std::fs::read(folder.path().join("k.so")).unwrap()
}

const IN_C: &str = "#include <stdint.h>
void scale(void *const *args, const uint64_t range[3][3], uint64_t first, uint64_t last) {
    const uint32_t *x = *(uint32_t **)args[0];
    uint32_t *y = *(uint32_t **)args[1], by = *(uint32_t *)args[2];
    for (uint64_t i = first; i < last; i++) y[i] = x[i] * by + 1;
}";

#[test]
fn a_foreign_library_runs_and_one_that_does_not_fit_is_passed_over() {
    let (rt, good) = (open("native", ""), library(IN_C));
    let image = |bytes: &[u8]| Image::foreign(Format::Native, bytes, &SIGNATURE);
    check(&rt, Source::named("scale").image(image(&good).unwrap()));
    refused(
        rt.kernel(Source::named("typo").image(image(&good).unwrap())),
        ErrorKind::InvalidInput,
        &["no kernel `typo`"],
    );
    let calls_libc = library("int getpid(void); int scale(void) { return getpid(); }");
    let of_libc = Source::named("getpid").image(image(&calls_libc).unwrap());
    refused(rt.kernel(of_libc), ErrorKind::InvalidInput, &["no kernel `getpid`"]);
    let crashes = library("__attribute__((constructor)) void scale(void) { __builtin_trap(); }");
    refused(rt.kernel(only(&image(&crashes).unwrap())), ErrorKind::KernelFault, &["while loading"]);
    refused(image(&good[..good.len() / 2]), ErrorKind::InvalidInput, &["cut short"]);
    refused(image(&good).unwrap().for_processor("sm_90"), ErrorKind::InvalidInput, &["sm_90"]);

    let mut for_risc_v = good.clone();
    for_risc_v[18] = 243;
    let unresolved = library("void elsewhere(void); void scale(void) { elsewhere(); }");
    for (bytes, says) in [(for_risc_v, "another processor"), (unresolved, "elsewhere")] {
        let image = image(&bytes).unwrap();
        refused(rt.kernel(only(&image)), ErrorKind::Unsupported, &["cpu through `native`", says]);
        check(&rt, scale().image(image));
    }
}

#[test]
#[ignore = "needs PoCL"]
fn a_foreign_opencl_binary_is_checked_by_its_driver_needs_pocl() {
    let rt = open(POCL, "");
    let source = Source::opencl("scale", SCALE).define("OFFSET", 1);
    let binary = code_of(&rt.prebuild(&source).unwrap().image);
    let foreign = |bytes: &[u8], signature: &[&str]| {
        Source::named("scale")
            .image(Image::foreign(Format::OpenClBinary, bytes, signature).unwrap())
    };
    check(&rt, foreign(&binary, &SIGNATURE));
    for (signature, says) in [
        (&SIGNATURE[..2], "3 parameters, not 2"),
        (&["const u32* x", "u32 y", "u32 by"], "parameter 2 is a buffer"),
        (&["const f32* x", "u32* y", "u32 by"], "parameter 1 is a buffer of `uint`"),
    ] {
        refused(rt.kernel(foreign(&binary, signature)), ErrorKind::InvalidInput, &[says]);
    }
    refused(rt.kernel(foreign(&[7; 500], &SIGNATURE)), ErrorKind::Unsupported, &["refuses"]);
}

#[test]
#[ignore = "needs NVRTC"]
fn cuda_images_are_built_with_no_gpu_needs_nvrtc() {
    let names = ["sm_80", "sm_90", "sm_90a", "sm_100f", "sm_120", "compute_80", "compute_90a"];
    let image = Image::build(&scale(), &names, &Policy::default()).unwrap();
    assert_eq!(image.targets().map(|(_, architecture)| architecture).collect::<Vec<_>>(), names);
    refused(
        open("native", "").kernel(only(&image)),
        ErrorKind::Unsupported,
        &["cannot load a cubin"],
    );
    let cubin = code_of(&build(&scale(), "sm_90"));
    let cut = Image::foreign(Format::Cubin, &cubin[..cubin.len() - 1], &SIGNATURE);
    refused(cut, ErrorKind::InvalidInput, &["cut short"]);
    refused(
        Image::build(&scale(), &["sm_20"], &Policy::default()),
        ErrorKind::Unsupported,
        &["sm_20"],
    );
}

mod needs_gpu {
    use super::*;

    const IN_CUDA: &str = r#"
        __constant__ unsigned table[2] = {7, 1};
        extern "C" __global__ void scale(const unsigned *x, unsigned *y, unsigned by) {
            y[threadIdx.x] = x[threadIdx.x] * by + table[by / 10];
        }"#;

    fn chip(rt: &Runtime) -> String {
        rt.inventory().devices[0].toolchains[0].capabilities.architecture.clone()
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_prebuilt_cubin_and_ptx_run_with_nvrtc_hidden() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["TERCET_TEST_CUBIN", "TERCET_TEST_PTX"];
        let paths = files.map(|name| folder.path().join(name));
        if std::env::var_os(files[0]).is_none() {
            let cubin = open("cuda", "").prebuild(&scale()).unwrap().image;
            std::fs::write(&paths[0], cubin.to_bytes()).unwrap();
            std::fs::write(&paths[1], build(&scale(), "compute_75").to_bytes()).unwrap();
        }
        let hidden = ("TERCET_NVRTC", OsStr::new("/nonexistent"));
        if in_own_process(&[
            hidden,
            (files[0], paths[0].as_os_str()),
            (files[1], paths[1].as_os_str()),
        ]) {
            let rt = builder("cuda", "").no_cache().open().unwrap();
            refused(
                rt.kernel(scale()),
                ErrorKind::Unsupported,
                &["gpu:", "no compiler", "tercet build"],
            );
            for file in files {
                check(&rt, only(&Image::load(std::env::var_os(file).unwrap()).unwrap()));
            }
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn foreign_code_is_checked_and_what_does_not_fit_is_passed_over() {
        let (rt, source) = (open("cuda", ""), Source::cuda("scale", IN_CUDA));
        let foreign = |format, bytes: &[u8], signature: &[&str]| {
            Source::named("scale").image(Image::foreign(format, bytes, signature).unwrap())
        };
        let cubin = code_of(&build(&source, &chip(&rt)));
        check(&rt, foreign(Format::Cubin, &cubin, &SIGNATURE));
        let wrong = |signature| rt.kernel(foreign(Format::Cubin, &cubin, signature));
        refused(wrong(&SIGNATURE[..2]), ErrorKind::InvalidInput, &["3 parameters, not 2"]);
        refused(
            wrong(&["u32*", "u32*", "u64"]),
            ErrorKind::InvalidInput,
            &["parameter 3 is 4 bytes"],
        );
        let typo = foreign(Format::Cubin, &cubin, &SIGNATURE).entry("typo");
        refused(rt.kernel(typo), ErrorKind::InvalidInput, &["no kernel `typo`"]);

        let other = if chip(&rt).starts_with("sm_8") { "sm_90" } else { "sm_80" };
        refused(rt.kernel(only(&build(&source, other))), ErrorKind::Unsupported, &[other]);
        let ptx = b".version 99.0\n.target sm_75\n.address_size 64\n";
        let future = foreign(Format::Ptx, ptx, &SIGNATURE);
        refused(rt.kernel(future.clone()), ErrorKind::Unsupported, &["refuses"]);
        check(&rt, future.text(tercet::Language::Cuda, IN_CUDA));
    }

    #[test]
    #[ignore = "needs a GPU and nvcc"]
    fn a_whole_program_is_built_with_nvcc() {
        let program = format!(
            "#include <stdio.h>\n{IN_CUDA}\nint main() {{ scale<<<1, 1>>>(0, 0, 0); puts(\"\"); }}"
        );
        check(&open("cuda", ""), Source::cuda("scale", program));
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn without_nvcc_a_whole_program_is_told_what_to_move_needs_nvrtc() {
    if in_own_process(&[("TERCET_NVCC", OsStr::new("/nonexistent"))]) {
        let program = "#include <stdio.h>\n__global__ void k() {}\nint main() { k<<<1, 1>>>(); }";
        let built = Image::build(&Source::cuda("k", program), &["sm_90"], &Policy::default());
        refused(built, ErrorKind::Build, &["main()", "tercet[cuda]", "move the kernels"]);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn without_a_host_compiler_nvcc_is_told_to_need_one_needs_nvcc() {
    if in_own_process(&[("NVCC_CCBIN", OsStr::new("/nonexistent/g++"))]) {
        let source = Source::cuda("k", "#include <vector>\n__global__ void k() {}");
        let built = Image::build(&source, &["sm_90"], &Policy::default());
        refused(built, ErrorKind::Build, &["#include <vector>", "Install g++"]);
    }
}
