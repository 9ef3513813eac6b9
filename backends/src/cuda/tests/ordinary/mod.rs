//! Files as public projects write them. Each has a kernel `k(const float *, float *, unsigned)`.

use super::cuda;
use crate::compile::CompileFor;
use crate::conformance::rig::FOR_TEST_LANE;
use crate::cuda::compiler::Compiler;
use crate::cuda::nvrtc::Target;
use crate::{Cache, Format, Image};
use tercet_core::Failure;

const HOPPER: &str = include_str!("hopper.cu");

fn compile(text: &str, capability: i32, consumer: CompileFor<'_>) -> Result<Image, Failure> {
    Compiler::new(Target { capability, cuda_major: 13 }, Cache::default(), 1)
        .compile(&cuda("k", text), consumer)
}

#[track_caller]
fn assert_builds(text: &str) {
    let image = compile(text, 90, FOR_TEST_LANE).unwrap_or_else(|failure| panic!("{failure}"));
    assert_eq!(Format::Cubin.architecture_of(&image.bytes).unwrap(), "sm_90");
    assert!(image.signature.unwrap().params.iter().map(|it| &it.name).eq(["in", "out", "n"]));
}

#[track_caller]
fn assert_builds_without_nvcc(text: &str) {
    assert_builds(&format!("#ifndef __CUDACC_RTC__\n#error NVRTC refused it\n#endif\n{text}"));
}

#[test]
#[ignore = "needs NVRTC and NVIDIA's headers"]
fn the_c_librarys_headers_build_needs_nvrtc() {
    assert_builds_without_nvcc(include_str!("c_headers.cu"));
}

#[test]
#[ignore = "needs NVRTC and NVIDIA's headers"]
fn halves_cooperative_groups_and_cub_build_needs_nvrtc() {
    assert_builds_without_nvcc(include_str!("half.cu"));
    assert_builds_without_nvcc(include_str!("groups.cu"));
    assert_builds_without_nvcc(include_str!("block_sum.cu"));
}

#[test]
#[ignore = "needs nvcc"]
fn files_with_host_code_build_needs_nvcc() {
    assert_builds(include_str!("program.cu"));
    assert_builds(include_str!("library.cu"));
}

#[test]
#[ignore = "needs nvcc"]
fn a_mistake_is_reported_by_the_compiler_that_can_read_the_file_needs_nvcc() {
    let message = |text: &str| compile(text, 90, FOR_TEST_LANE).unwrap_err().message;
    let in_program = message(&include_str!("program.cu").replace("in[i]", "typo"));
    assert!(
        in_program.starts_with("dir/case.cu(23)") && in_program.contains("typo"),
        "{in_program}"
    );
    let missing = message("#include <absent.h>\n__global__ void k() {}");
    assert!(missing.contains("absent.h") && !missing.contains("NVRTC"), "{missing}");
    let no_kernel = message("__device__ void k() {}\nint main() {}");
    assert!(no_kernel.contains("does not name"), "{no_kernel}");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_lane_uses_sm_90a_where_the_source_asks_for_it_needs_nvrtc() {
    assert_builds(HOPPER);
    let guarded = format!("#ifndef __CUDA_ARCH_FEAT_SM90_ALL\n#error not sm_90a\n#endif\n{HOPPER}");
    assert_builds(&guarded);
    assert!(compile(HOPPER, 80, FOR_TEST_LANE).unwrap_err().message.contains("wgmma"));
    assert!(compile(HOPPER, 90, CompileFor::Image).unwrap_err().message.contains("`sm_90a`"));
}

#[test]
#[ignore = "needs nvcc"]
fn a_whole_program_may_use_sm_90a_needs_nvcc() {
    assert_builds(&format!("#include <vector>\n{HOPPER}"));
}
