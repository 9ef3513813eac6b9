//! Every fuzz target, in one program. `TERCET_FUZZ_TARGET` chooses one; see `scripts/fuzz`.
#![no_main]
// The borrowed modules hold more than their parsers.
#![allow(dead_code, unused_imports)]

mod command;
mod kernels;
mod library;
mod scratch;

#[path = "../../cli/src/array/mod.rs"]
mod array;
#[path = "../../cli/src/commands/campaign/claim.rs"]
mod claim;
#[path = "../../cli/src/compiler_log.rs"]
mod compiler_log;
#[path = "../../cli/src/device_id.rs"]
mod device_id;
#[path = "../../cli/src/draft.rs"]
mod draft;
#[path = "../../cli/src/duration.rs"]
mod duration;
#[path = "../../cli/src/job/mod.rs"]
mod job;
#[path = "../../cli/src/out_folder.rs"]
mod out_folder;
#[path = "../../cli/src/output.rs"]
mod output;
#[path = "../../cli/src/problem.rs"]
mod problem;
#[path = "../../cli/src/receipt/mod.rs"]
mod receipt;
#[path = "../../cli/src/text_file.rs"]
mod text_file;

use std::sync::LazyLock;
use tercet::{Error, Result, split_id};

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match &*std::env::var("TERCET_FUZZ_TARGET").unwrap_or_default() {
        "cache" => library::cache,
        "claim" => command::claim,
        "cuda" => kernels::cuda,
        "firmware" => library::firmware,
        "foreign" => kernels::foreign,
        "frames" => library::frames,
        "image" => kernels::image,
        "include" => kernels::include,
        "job" => command::job,
        "ledger" => library::ledger,
        "npy" => |data| command::array("a.npy", data),
        "npz" => |data| command::array("a.npz", data),
        "opencl" => kernels::opencl,
        "policy" => library::policy,
        "portable" => kernels::portable,
        "receipt" => command::receipt,
        "safetensors" => |data| command::array("a.safetensors", data),
        "sysfs" => library::sysfs,
        "words" => library::words,
        other => panic!("there is no target `{other}`"),
    });

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));
