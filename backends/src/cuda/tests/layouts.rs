//! The layouts that the compiler reports for CUDA C++.

use super::cuda;
use crate::Cache;
use crate::compile::CompileFor;
use crate::cuda::compiler::Compiler;
use crate::cuda::nvrtc::Target;
use crate::kernel::members::listed;

fn layouts(entry: &str, text: &str) -> Vec<String> {
    let compiler = Compiler::new(Target { capability: 90, cuda_major: 13 }, Cache::default(), 1);
    listed(
        &compiler
            .compile(&cuda(entry, text), CompileFor::Lane("a"))
            .unwrap_or_else(|failure| panic!("{failure}")),
    )
}

fn assert_structs_are_described(before: &str) {
    let text = "
#define XYZ float x, y, z;
#define T 1
enum class Mode : short { Fast };
struct Point { XYZ };
namespace n { struct Base { char tag; }; }
template <class R, int N> struct __align__(16) Body : n::Base {
    __device__ Body() : mass(1) {}
    __device__ auto twice() const { return 2 * mass; }
    static const int count = N;
    typedef R real;
#ifdef ABSENT
    int absent;
#endif
    const R mass = 0;
    float3 speed;
    Point corners[N];
    Mode mode;
    bool flags[2][3];
    struct { uchar4 colour; } look;
};
struct Odd {
    union { float f; int i; } either;
    unsigned bits : 3;
    float *pointer;
    int known;
  private:
    int hidden;
};
union Either { float f; int i; };
#pragma pack(1)
struct Packed { char c; float f; };
__global__ void k(const Body<double, 2> *__restrict__ a, Point b, Odd *c, Either d, Packed *e,
                  const float3 *f, short4 g, const float (*h)[2][3], void *i, float j) {}";
    let expected = [
        "tag i8@0, mass f64@8, speed f32x3@16, corners[0].x f32@28, corners[0].y f32@32, \
         corners[0].z f32@36, corners[1].x f32@40, corners[1].y f32@44, corners[1].z f32@48, \
         mode enum i16@52, flags boolx6@54, look.colour u8x4@60",
        "x f32@0, y f32@4, z f32@8",
        "known i32@16",
        "",
        "c i8@0, f f32@1",
        "f32x3@0",
        "i16x4@0",
        "f32x6@0",
        "",
        "",
    ];
    // A plain `char` has the host's sign.
    let char = if std::ffi::c_char::MIN == 0 { "u8@0" } else { "i8@0" };
    assert_eq!(
        layouts("k", &format!("{before}{text}")),
        expected.map(|it| it.replace("i8@0", char))
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn members_come_from_the_compiler_needs_nvrtc() {
    assert_structs_are_described("");
}

#[test]
#[ignore = "needs nvcc"]
fn members_come_from_nvcc_too_needs_nvcc() {
    assert_structs_are_described("#include <stdio.h>\nint main() { return 0; }");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_struct_is_described_at_the_end_of_a_long_source_needs_nvrtc() {
    let function =
        |n| format!("__device__ int f{n}(int a{n}) {{ int b{n} = a{n}; return b{n}; }}\n");
    let text = (0..1500).map(function).collect::<String>()
        + "struct Late { short early; float late; };\n__global__ void k(Late *) {}";
    assert_eq!(layouts("k", &text), ["early i16@0, late f32@4"]);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_struct_that_breaks_the_probe_still_builds_needs_nvrtc() {
    // Trying `get` as a member compiles the function's body, which is wrong for this type.
    let text =
        "template <class V> struct Box { V value; __device__ auto get() { return value.x; } };
__global__ void k(Box<float> *box, float2 get) {}";
    assert_eq!(layouts("k", text), ["", "f32x2@0"]);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_struct_of_very_many_members_is_described_in_part_needs_nvrtc() {
    let level = |n| format!("struct S{n} {{ S{0} left, right; }};\n", n - 1);
    let levels: String = (1..=20).map(level).collect();
    let members: String = (0..1500).map(|n| format!("int m{n};\n")).collect();
    let text = format!(
        "struct S0 {{ int leaf; }};\n{levels}struct Wide {{ {members} }};
__global__ void deep(S20 *, S0) {{}} __global__ void wide(Wide *, S0) {{}}"
    );
    assert_eq!(layouts("deep", &text)[1], "leaf i32@0");
    assert!(layouts("wide", &text)[0].starts_with("m0 i32@0, m1 i32@4, "));
}
