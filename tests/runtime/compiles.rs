//! A fault in one run of the compiler.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tercet::{ErrorKind, Image, Policy, Source};

/// A compiler that counts its runs. In the run that `faulty` names it turns 111 into 666, and with
/// `unsteady` it
/// never gives the same bytes twice.
const COMPILER: &str = r#"#!/bin/sh
[ "$1" = --version ] && exec cc --version
here=${0%/*} run=1
until mkdir "$here/runs/$run" 2>/dev/null; do run=$((run + 1)); done
[ "$run" != "$(cat "$here/faulty")" ] || sed -i s/111/666/ "$TMPDIR/kernel.c"
[ ! -e "$here/unsteady" ] || echo "const int run = $run;" >>"$TMPDIR/kernel.c"
exec cc "$@"
"#;

/// In a process of its own, gives the folder of the compiler that it uses.
fn with_flawed_compiler() -> Option<PathBuf> {
    let folder = tempfile::tempdir().unwrap();
    let compiler = folder.path().join("cc");
    std::fs::write(&compiler, COMPILER).unwrap();
    std::fs::set_permissions(&compiler, std::fs::Permissions::from_mode(0o755)).unwrap();
    in_own_process(&[("TERCET_CC", compiler.as_os_str())])
        .then(|| Path::new(&std::env::var_os("TERCET_CC").unwrap()).with_file_name(""))
}

/// Does `work` with that run of the compiler faulty, and counts the runs.
fn runs(folder: &Path, faulty: u32, work: impl FnOnce()) -> usize {
    let _ = std::fs::remove_dir_all(folder.join("runs"));
    std::fs::create_dir(folder.join("runs")).unwrap();
    std::fs::write(folder.join("faulty"), faulty.to_string()).unwrap();
    work();
    folder.join("runs").read_dir().unwrap().count()
}

fn source() -> Source {
    Source::portable("k", "kernel void k(global uint *y) { y[0] = 111; }")
}

fn check(cache: &Path, source: Source) {
    let rt = builder("native", "").cache(cache).open().unwrap();
    let (kernel, y) = (rt.kernel(source).unwrap(), rt.zeros::<u32>(1).unwrap());
    let receipt = kernel.launch([1]).output(&y).run().unwrap();
    assert_eq!((y.read().unwrap(), receipt.is_routine()), (vec![111], true));
}

#[test]
fn a_faulty_run_reaches_neither_the_cache_nor_an_image() {
    let Some(folder) = with_flawed_compiler() else { return };
    for faulty in 1..=3 {
        let cache = tempfile::tempdir().unwrap();
        assert!(runs(&folder, faulty, || check(cache.path(), source())) >= 2);
        assert_eq!(runs(&folder, 0, || check(cache.path(), source())), 0);
        let count = runs(&folder, faulty, || {
            let image = Image::build(
                &source(),
                &[std::env::consts::ARCH.replace('_', "-").as_str()],
                &Policy::default(),
            );
            check(cache.path(), Source::named("k").image(image.unwrap()));
        });
        assert_eq!(count, if faulty == 3 { 2 } else { 3 });
    }
}

#[test]
fn with_a_compiler_that_never_repeats_itself_each_lane_has_its_own_code() {
    let Some(folder) = with_flawed_compiler() else { return };
    std::fs::write(folder.join("unsteady"), "").unwrap();
    let cache = tempfile::tempdir().unwrap();
    assert!(runs(&folder, 0, || check(cache.path(), source())) >= 6);
    assert_eq!(cache.path().read_dir().unwrap().count(), 1 + 3);
    assert_eq!(runs(&folder, 0, || check(cache.path(), source())), 0);
    let refusal = open("native", "").prebuild(&source()).map(|built| built.image);
    refused(refusal, ErrorKind::Unsupported, &["three runs"]);
}

/// If it did not, the cache would have an entry for each lane, and no image.
fn a_real_compiler_repeats_itself(devices: &str) {
    let cache = tempfile::tempdir().unwrap();
    let rt = builder(devices, "").cache(cache.path()).open().unwrap();
    let entries = || cache.path().read_dir().map_or(0, Iterator::count);
    rt.kernel(source()).unwrap();
    let before = entries();
    let cuda = "namespace { __device__ __noinline__ int f(int x) { return 3 * x; } }
        static __device__ const int table[2] = {1, 2};
        __global__ void k(int *y) { y[0] = f(table[y[1]]); }";
    let other = Source::portable("k", "kernel void k(global int *y) { y[0] = 3; }")
        .text(tercet::Language::OpenCl, "kernel void k(global int *y) { y[0] = sin((float)y[1]); }")
        .text(tercet::Language::Cuda, cuda);
    rt.kernel(other.clone()).unwrap();
    // CUDA has one more, for the type of the table.
    assert_eq!(entries(), before + 1 + usize::from(devices == "cuda"));
    rt.prebuild(&other).unwrap();
}

on_every_local_backend!(a_real_compiler_repeats_itself);
