//! Files as public projects write them. Each has a kernel `k(const float *, float *, unsigned)`.

use super::cuda;
use crate::compile::CompileFor;
use crate::conformance::TestSubject;
use crate::conformance::rig::{FOR_TEST_LANE, input, output, range, scalar};
use crate::cuda::Cuda;
use crate::cuda::compiler::Compiler;
use crate::cuda::nvrtc::Target;
use crate::lane::Hashing;
use crate::{Cache, DeviceKind, Format, Image};
use tercet_core::{Element::F32, Failure};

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

/// The first two results of one block of 128 threads, whose input is all ones.
fn run_on_ones(text: &str) -> Vec<f32> {
    let mut rig = TestSubject::new(&Cuda, DeviceKind::Gpu).lane();
    let image = rig.compile(&cuda("k", text));
    let program = rig.lane.programs().load(&image).unwrap().0;
    let (ones, out) = (rig.upload(&[1.0_f32; 512]), rig.zeros::<f32>(128));
    let args = [input(ones, F32), output(out, F32), scalar(128_u32)];
    rig.lane.launch(program, &range(&[128], Some(&[128])), &args).unwrap();
    rig.inspect(out, Hashing::AsIs);
    rig.download(out, 2)
}

#[test]
#[ignore = "needs an NVIDIA GPU and nvcc"]
fn each_file_gives_its_answer_needs_gpu() {
    for (text, expected) in [
        (include_str!("c_headers.cu"), [std::f32::consts::PI; 2]),
        (include_str!("half.cu"), [1.0, 1.0]),
        (include_str!("groups.cu"), [32.0, 32.0]),
        (include_str!("block_sum.cu"), [128.0, 0.0]),
        (include_str!("program.cu"), [1.0, 1.0]),
        (include_str!("library.cu"), [1.0, 2.0]),
    ] {
        assert_eq!(run_on_ones(text), expected, "{text}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 9.0"]
fn code_for_sm_90a_runs_needs_gpu() {
    assert_eq!(run_on_ones(HOPPER), [1.0, 1.0]);
}
