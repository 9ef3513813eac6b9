//! Compiling with NVRTC, which needs no GPU.

use super::cuda;
use crate::conformance::language::{
    FLOAT_VECTORS, HABITS, INTEGER_VECTORS, LANGUAGE, POINTERS, checks,
};
use crate::conformance::rig::FOR_TEST_LANE;
use crate::conformance::rig::portable;
use crate::cuda::compiler::Compiler;
use crate::cuda::nvrtc::Target;
use crate::{Cache, Code};
use tercet_core::{Element::*, ParamKind, ParamKind::Value, Type, Type::*};
use tercet_policies::ErrorKind;

fn compiler(capability: i32) -> Compiler {
    let compiler = Compiler::new(Target { capability, cuda_major: 13 }, Cache::default(), 1);
    compiler.version().unwrap();
    compiler
}

fn params(code: &Code) -> Vec<ParamKind> {
    let image =
        compiler(90).compile(code, FOR_TEST_LANE).unwrap_or_else(|failure| panic!("{failure}"));
    image.signature.unwrap().params.into_iter().map(|param| param.kind).collect()
}

fn refusal(code: &Code) -> String {
    let failure = compiler(90).compile(code, FOR_TEST_LANE).unwrap_err();
    assert_eq!((failure.kind, failure.fatal), (ErrorKind::Build, false), "{failure}");
    failure.message
}

fn buffer(pointee: Type, constant: bool) -> ParamKind {
    ParamKind::Buffer { pointee, constant }
}

#[test]
#[ignore = "needs NVRTC"]
fn the_helpers_compile_for_old_and_new_chips() {
    for capability in [75, 87, 90] {
        assert!(compiler(capability).helper_image().unwrap().starts_with(b"\x7fELF"));
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn a_compiler_that_does_not_suit_says_why() {
    let reason = |capability, cuda_major| {
        Compiler::new(Target { capability, cuda_major }, Cache::default(), 1).version()
    };
    assert!(reason(20, 13).unwrap_err().contains("sm_20"));
    assert!(reason(90, 11).unwrap_err().contains("too new"));
}

#[test]
#[ignore = "needs NVRTC"]
fn signatures_come_from_the_compiler() {
    let text = "
#define T 1
#define List 2
typedef const float fixed;
struct Pair { char tag; double weight; };
enum class Mode : unsigned char { Fast };
__global__ void all(fixed* __restrict__ a, volatile long long* b, const float3* c, Pair* const d,
                    void* e, const short (*f)[4], __half* g, bool h, size_t i, Pair j, uchar4 k,
                    Mode l, const double m) {}";
    let expected = [
        buffer(Number(F32), true),
        buffer(Number(I64), false),
        buffer(Vector { element: F32, size: 12 }, true),
        buffer(Type::Record(16), false),
        buffer(Void, false),
        buffer(Number(I16), true),
        buffer(Number(F16), false),
        Value(Number(Bool)),
        Value(Number(U64)),
        Value(Type::Record(16)),
        Value(Vector { element: U8, size: 4 }),
        Value(Number(U8)),
        Value(Number(F64)),
    ];
    assert_eq!(params(&cuda("all", text)), expected);
}

#[test]
#[ignore = "needs NVRTC"]
fn entry_points_may_be_plain_templates_or_in_namespaces() {
    let text = r#"
extern "C" __global__ void plain() {}
static __global__ void hidden(int) {}
namespace outer { template <class T, int N> __global__ void fill(T* out) { *out = N; } }"#;
    assert_eq!(params(&cuda("plain", text)), []);
    assert_eq!(params(&cuda("hidden", text)), [Value(Number(I32))]);
    assert_eq!(params(&cuda("outer::fill<double, 3>", text)), [buffer(Number(F64), false)]);
}

#[test]
#[ignore = "needs NVRTC"]
fn portable_kernels_compile() {
    let text = "__kernel void norm(__global const float* x, __global float* y, float a) {
    y[get_global_id(0)] = a * x[get_global_id(0)];
}";
    let expected = [buffer(Number(F32), true), buffer(Number(F32), false), Value(Number(F32))];
    assert_eq!(params(&portable("norm", text)), expected);
}

#[test]
#[ignore = "needs NVRTC"]
fn errors_point_at_the_users_line() {
    let mut code = cuda("k", "\n__global__ void k(int* out) {\n    *out = ONE + missing;\n}");
    code.defines.push(("ONE".into(), "1".into()));
    let message = refusal(&code);
    assert!(message.starts_with("dir/case.cu(3)") && message.contains("missing"), "{message}");

    let template = "template <class T> __global__ void k(T* out) {\n    out->field = 1;\n}";
    assert!(refusal(&cuda("k<int>", template)).contains("dir/case.cu(2)"));
    assert!(refusal(&cuda("k", "__global__ void k() {}\0")).contains("NUL"));
}

#[test]
#[ignore = "needs NVRTC"]
fn an_entry_point_that_is_no_kernel_is_named() {
    let text =
        "__device__ void helper() {} __global__ void two(int) {} __global__ void two(float) {}
__device__ int variable;";
    for entry in ["absent", "helper", "two", "variable", "not a name"] {
        let message = refusal(&cuda(entry, text));
        assert!(message.starts_with(&format!("dir/case.cu: `{entry}` does not")), "{message}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn the_whole_portable_language_compiles() {
    params(&crate::conformance::rig::portable("k", &tercet_lang::kernel_with_every_builtin()));
    for text in [HABITS, LANGUAGE, INTEGER_VECTORS, FLOAT_VECTORS, POINTERS] {
        params(&checks(text));
    }
    params(&portable("k", crate::conformance::bounds::MISTAKES));
    params(&portable("k", r#"kernel void k(float2 v, long n) { printf("%v2f %ld??\n", v, n); }"#));
}

#[test]
#[ignore = "needs NVRTC"]
fn parameters_have_their_names() {
    let text = "template <class T> __global__ void k(const T* in, T* __restrict__ out, int) {}";
    let signature =
        compiler(90).compile(&cuda("k<float>", text), FOR_TEST_LANE).unwrap().signature.unwrap();
    assert!(signature.params.iter().map(|param| &param.name).eq(["in", "out", ""]));
}

#[test]
#[ignore = "needs NVRTC"]
#[cfg(feature = "opencl")]
fn generated_kernels_compile() {
    for code in crate::conformance::compared::generated() {
        assert!(params(&code).len() >= 6);
    }
}
