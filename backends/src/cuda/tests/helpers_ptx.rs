//! Keeps the shipped PTX of the helper kernels in step with their source.

use crate::Cache;
use crate::cuda::compiler::{Compiler, HELPERS_PTX, own_source};
use crate::cuda::nvrtc::Target;
use tercet_voter::Digest;

/// What the oldest driver in use, that of CUDA 12.0, reads.
const VERSION: &str = ".version 8.0";

fn heading() -> String {
    format!("// Generated from the helper kernels' source {}.", Digest::of(own_source().as_bytes()))
}

#[test]
fn it_was_made_from_the_present_source() {
    assert!(
        HELPERS_PTX.lines().take(2).eq([&*heading(), VERSION]),
        "helpers.ptx is stale. With NVRTC at hand, 12 if possible, run: TERCET_REWRITE_PTX=1 \
         cargo test -p tercet-backends helpers_ptx -- --ignored"
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn it_can_be_made_again_needs_nvrtc() {
    let compiler =
        |capability| Compiler::new(Target { capability, cuda_major: 13 }, Cache::default(), 1);
    let oldest = [50, 75].map(compiler).into_iter().find(|compiler| compiler.version().is_ok());
    let ptx = String::from_utf8(oldest.unwrap().for_ptx().helper_image().unwrap()).unwrap();
    let body = ptx.lines().skip_while(|line| !line.starts_with(".target")).map(str::trim);
    let body: Vec<_> = body.filter(|line| !line.is_empty() && !line.starts_with("//")).collect();
    let entries = |text: &str| text.matches(".entry tercet_").count();
    let text = format!("{}\n{VERSION}\n{}\n", heading(), body.join("\n"));
    if std::env::var_os("TERCET_REWRITE_PTX").is_some() {
        return std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/src/cuda/helpers.ptx"), text)
            .unwrap();
    }
    assert_eq!(entries(&text), entries(HELPERS_PTX));
}
