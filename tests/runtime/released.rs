//! The Rust programs of the released manual, unchanged. See `tests/released/README.md`.

use crate::support::in_own_process_under;
use std::path::Path;

/// Makes each file of `tests/released/manual` a module with a `run` function, and lists the files.
macro_rules! programs {
    ($($(#[$attribute:meta])* $name:ident: $file:literal,)+) => {
        const PROGRAMS: &[&str] = &[$($file),+];
        $($(#[$attribute])* mod $name {
            include!(concat!("../released/manual/", $file));

            pub fn run() {
                main().unwrap();
            }
        })+
    };
}

programs! {
    campaigns: "campaigns-1.rs",
    devices: "devices-1.rs",
    embedded: "embedded-1.rs",
    #[cfg(feature = "nats")]
    hosts: "hosts-1.rs",
    images: "images-1.rs",
    monitoring: "monitoring-1.rs",
    readme: "readme-1.rs",
    rust_first: "rust-1.rs",
    rust_errors: "rust-2.rs",
    rust_checks: "rust-3.rs",
    selector: "selection-1.rs",
    cooperative: "selection-2.rs",
}

/// The one block that is a statement, which `include!` cannot take. It is compared with its file.
const CLOSURE: &str = "kernels-1.rs";

fn manual() -> &'static Path {
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/manual").as_ref()
}

/// Calls `test` in a process of its own, whose working folder and state folder are temporary.
fn isolated(wrapper: &[&str], test: impl FnOnce()) {
    let folder = tempfile::tempdir().unwrap();
    if in_own_process_under(wrapper, &[("XDG_STATE_HOME", folder.path().as_os_str())]) {
        std::env::set_current_dir(&folder).unwrap();
        test();
    }
}

#[test]
fn no_program_is_left_out() {
    for file in std::fs::read_dir(manual()).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        assert!(!name.ends_with(".rs") || name == CLOSURE || PROGRAMS.contains(&&*name), "{name}");
    }
}

#[test]
fn the_programs_that_need_only_a_cpu_run() {
    isolated(&[], || {
        campaigns::run();
        devices::run();
        embedded::run();
        monitoring::run();
        readme::run();
        rust_first::run();
        rust_errors::run();
        rust_checks::run();
        selector::run();
    });
}

#[test]
fn the_closure_runs() {
    macro_rules! with_text {
        ($text:ident: $($statement:tt)+) => {
            let $text = stringify!($($statement)+);
            $($statement)+
        };
    }
    with_text! { text:
        let saxpy = tercet::Source::rust("saxpy", |call| {
            let (a, x, y) = (call.scalar::<f32>(0)?, call.input::<f32>(1)?, call.output::<f32>(2)?);
            y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
            Ok(())
        });
    }
    let tokens = |text: &str| text.split_whitespace().collect::<String>();
    assert_eq!(tokens(text), tokens(&std::fs::read_to_string(manual().join(CLOSURE)).unwrap()));

    let rt = crate::support::open("rust", "");
    let (x, y) = (rt.upload(&[1.0f32]).unwrap(), rt.upload(&[10.0f32]).unwrap());
    rt.kernel(saxpy).unwrap().launch([1]).scalar(2.0f32).input(&x).in_out(&y).run().unwrap();
    assert_eq!(y.read().unwrap(), [12.0]);
}

#[test]
#[ignore = "needs NVRTC"]
fn the_image_is_built_and_loaded_needs_nvrtc() {
    isolated(&[], || {
        std::fs::write("blur.cl", "kernel void blur(global float *y) { *y = 1; }").unwrap();
        images::run();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_cooperative_kernel_runs_needs_gpu() {
    isolated(&[], || {
        let source = "__global__ void relax(float *y) { y[blockIdx.x * 256 + threadIdx.x] += 1; }";
        std::fs::write("relax.cu", source).unwrap();
        cooperative::run();
    });
}

#[test]
#[cfg(feature = "nats")]
#[ignore = "needs nats-server"]
fn the_agent_is_found_needs_nats() {
    // The program names a fixed port, so it gets a network of its own.
    let raise_loopback = "ip link set lo up && exec \"$@\"";
    isolated(&["unshare", "--map-root-user", "--net", "sh", "-c", raise_loopback, "sh"], || {
        let _broker = crate::hosts::Broker::with("listen: \"127.0.0.1:4333\"");
        hosts::run();
    });
}
