//! The variables that are found in CUDA C++, and which of them need a binding.

use super::cuda;
use crate::compile::CompileFor;
use crate::cuda::compiler::Compiler;
use crate::cuda::nvrtc::Target;
use crate::{Cache, Format, Image};
use tercet_core::Variable;

fn build(text: &str, for_ptx: bool) -> Image {
    let compiler = Compiler::new(Target { capability: 90, cuda_major: 13 }, Cache::default(), 1);
    let compiler = if for_ptx { compiler.for_ptx() } else { compiler };
    compiler
        .compile(&cuda("k", text), CompileFor::Image)
        .unwrap_or_else(|failure| panic!("{failure}"))
}

fn listed(variables: &[Variable]) -> Vec<String> {
    let line = |it: &Variable| format!("{} {} {:?}", it.param.name, it.size, it.usage);
    let mut lines: Vec<_> = variables.iter().map(line).collect();
    lines.sort();
    lines
}

const MANY: &str = r#"
struct Pose { float x; int id; };
namespace n { __constant__ float taps[2][3] = {1}; namespace { __device__ Pose pose; } }
static __device__ int gain = 2;
__device__ const int fixed[2] = {6, 7};
__device__ __managed__ double total;
__device__ short idle;
__global__ void k(float *y, int i) {
    static int calls;
    y[0] = n::taps[1][i] + gain + fixed[i] + n::pose.x + ++calls + sin((double)y[1]);
    total += 1;
    printf("%d", i);
}"#;

fn assert_many_are_found(after: &str) {
    let signature = build(&format!("{MANY}\n{after}"), false).signature.unwrap();
    let expected = [
        "gain 4 Read",
        "idle 2 Unused",
        "k::calls 4 Written",
        "n::pose 8 Read",
        "n::taps 24 Read",
        "total 8 Written",
    ];
    assert_eq!(listed(signature.variables()), expected);
    let param =
        |name| &signature.variables().iter().find(|it| it.param.name == name).unwrap().param;
    assert_eq!(param("n::taps").kind.to_string(), "a buffer of f32");
    assert_eq!(param("total").kind.to_string(), "a buffer of f64");
    assert_eq!(param("n::pose").layout.as_ref().unwrap().fields().len(), 2);
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_variables_have_their_names_sizes_and_types() {
    assert_many_are_found("");
}

#[test]
#[ignore = "needs nvcc"]
fn needs_nvcc_variables_have_their_names_sizes_and_types() {
    assert_many_are_found("#include <stdio.h>\nint main() { k<<<1, 1>>>(0, 0); }");
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_code_without_source_has_variables_too() {
    let found = |format| {
        listed(&crate::cuda::variables::of_image(format, &build(MANY, format == Format::Ptx)))
    };
    let [cubin, ptx] = [Format::Cubin, Format::Ptx].map(found);
    assert_eq!((cubin.len(), ptx.len()), (7, 7), "{cubin:?} {ptx:?}");
    assert_eq!((&*cubin[1], &*ptx[1]), ("gain 4 Written", "gain 4 Read"));
}

/// Checks why `t` needs a binding, given what stands before and after a kernel that reads it.
fn assert_reasons(cases: &[(&str, &str, Option<&str>)]) {
    for (before, after, expected) in cases {
        let text = format!("{before}\n__global__ void k(float *y) {{ *y = t[1]; }}\n{after}");
        let signature = build(&text, false).signature.unwrap();
        let reasons: Vec<_> =
            signature.variables().iter().flat_map(|it| &it.needs_binding).collect();
        assert_eq!(reasons.len(), expected.iter().len(), "{text}: {reasons:?}");
        assert!(reasons.iter().zip(expected).all(|(it, words)| it.contains(words)), "{reasons:?}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_a_table_that_nothing_fills_needs_a_binding() {
    let blank = Some("`t` has no initialiser");
    assert_reasons(&[
        ("__constant__ float t[2 * 4];", "", blank),
        ("namespace n { __constant__ float t[2] = {1}; } __constant__ float t[2];", "", blank),
        (
            "__device__ float t[2]; __device__ __noinline__ void put(float *p) { p[1] = 2; }",
            "__global__ void init(float *y) { put(t); put(y); }",
            Some("another kernel"),
        ),
        ("#define FIXED __constant__\nFIXED float u = 1, t[2];", "", blank),
        (
            "#if 0\n__constant__ float t[2] = {0};\n#else\n__constant__ float t[2];\n#endif",
            "",
            blank,
        ),
        ("__constant__ float t[2]{1, 2}, unread;", "", None),
        ("#define FIXED __constant__\nFIXED float t[2] = {0};", "", None),
        ("#ifdef OLD\n__constant__ float t[2];\n#else\n__device__ float t[2];\n#endif", "", None),
        (
            "__device__ float t[2] = {1};",
            "#ifdef TUNE\nint main() { cudaMemcpyToSymbol(t); }\n#endif",
            None,
        ),
        ("__device__ float t[2];", "__global__ void init() { t[1] = 2; }", Some("another kernel")),
    ]);
}

#[test]
#[ignore = "needs nvcc"]
fn needs_nvcc_a_table_that_host_code_writes_needs_a_binding() {
    let (table, writes, may) =
        ("__device__ float t[2] = {1};", Some("code writes `t`"), Some("may write"));
    assert_reasons(&[
        (table, "int main() { float v; cudaMemcpyToSymbol(t, &v, 4); }", writes),
        (
            table,
            "#define GET(s) cudaGetSymbolAddress(&p, s)\nint main() { void *p; GET(t); }",
            writes,
        ),
        ("__device__ float t[2];", "int main() { auto &s = t; cudaMemcpyToSymbol(s, 0, 4); }", may),
        (
            "__constant__ float t[2] = {0};",
            "int main() { void *p = t; cudaMemcpyToSymbol(p, 0, 4); }",
            may,
        ),
        ("__managed__ float t[2];", "int main() { t[1] = 2; }", may),
        (table, "int main() { float v; cudaMemcpyFromSymbol(&v, t, 4); }", None),
        (table, "__constant__ int u; int main() { int t; cudaMemcpyToSymbol(u, &t, 4); }", None),
    ]);
}
