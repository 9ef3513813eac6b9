//! Every fuzz target, in one program. `TERCET_FUZZ_TARGET` chooses one; see `scripts/fuzz`.
#![no_main]
// The modules that are included by path hold more than their parsers.
#![allow(dead_code, unused_imports)]

mod job;
mod kernels;
mod library;
mod scratch;

// The command has no library, so its parser of ids and its rendering of errors are included.
#[path = "../../cli/src/device_id.rs"]
mod device_id;
#[path = "../../cli/src/diagnostic.rs"]
mod diagnostic;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match &*std::env::var("TERCET_FUZZ_TARGET").unwrap_or_default() {
        "cache" => library::cache,
        "claim" => job::claim,
        "cuda" => kernels::cuda,
        "firmware" => library::firmware,
        "foreign" => kernels::foreign,
        "frames" => library::frames,
        "image" => kernels::image,
        "include" => kernels::include,
        "job" => job::job,
        "ledger" => library::ledger,
        "npy" => |data| job::array("a.npy", data),
        "npz" => |data| job::array("a.npz", data),
        "opencl" => kernels::opencl,
        "policy" => library::policy,
        "portable" => kernels::portable,
        "receipt" => job::receipt,
        "safetensors" => |data| job::array("a.safetensors", data),
        "sysfs" => library::sysfs,
        "words" => library::words,
        other => panic!("there is no target `{other}`"),
    });

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));
