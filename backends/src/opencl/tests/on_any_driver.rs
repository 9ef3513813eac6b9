//! Cases for unedited OpenCL C, which the conformance suite's portable kernels do not reach.

use super::unedited;
use crate::conformance::TestSubject;
use crate::conformance::rig::FOR_TEST_LANE;
use crate::conformance::rig::{input, output, range};
use crate::kernel::members::listed;
use crate::lane::{Binding, Hashing};
use tercet_core::Element::{F16, F32, F64, I16, U8, U32, U64};
use tercet_core::{ParamKind, Type};
use tercet_policies::ErrorKind;

pub fn unedited_source_is_strict_too(subject: &TestSubject) {
    let text = "kernel void k(constant float2* x, global float2* y) { *y = x[0] * x[0] + x[1]; }";
    let mut rig = subject.lane();
    let image = rig.compile(&unedited("k", text));
    let (kernel, _) = rig.lane.programs().load(&image).unwrap();
    let x = rig.upload(&[[0x3f80_0800_u32; 2], [0xbf80_1000; 2]]);
    let y = rig.upload(&[1.0_f32; 2]);
    rig.launch(kernel, 1, &[input(x, F32), output(y, F32)]);
    rig.expect(y, Hashing::AsIs, &[0_u32; 2]);
}

pub fn the_drivers_own_errors_name_the_place(subject: &TestSubject) {
    let mut rig = subject.lane();
    for (entry, text, says) in [
        ("k", "kernel void k() {\n\n    undeclared = ONE;\n}", "suite/case.cl:3:"),
        (
            "absent",
            "kernel void k(global int* x) { *x = 1; }",
            "no kernel `absent`; its kernels: k",
        ),
        ("k", "kernel void k() {}\0 cut off", "NUL"),
    ] {
        let mut code = unedited(entry, text);
        code.defines.push(("ONE".into(), "1".into()));
        let failure = rig.lane.programs().compile(&code, FOR_TEST_LANE).unwrap_err();
        assert_eq!((failure.kind, failure.fatal), (ErrorKind::Build, false), "{failure}");
        assert!(failure.message.contains(says), "{failure}");
    }
}

pub fn a_portable_kernel_may_have_a_built_ins_name(subject: &TestSubject) {
    let mut rig = subject.lane();
    let kernel = rig.build("normalize", "__kernel void normalize(__global uint* x) { x[0] = 1u; }");
    let x = rig.zeros::<u32>(1);
    rig.launch(kernel, 1, &[output(x, U32)]);
    rig.expect(x, Hashing::AsIs, &[1_u32]);
}

pub fn vectors_enums_and_pointer_typedefs_are_seen_through(subject: &TestSubject) {
    const TEXT: &str = "
typedef short3 triple;
typedef double wide;
typedef __global const float* view;
typedef float single;
enum Mode { FAST, EXACT };
struct Cell { char tag; float4 state; };
__kernel void k(triple a, __global wide* b, view c, enum Mode d, __global struct Cell* e,
                __constant uchar16* f, __local single* g, __global void* h, __global half* i,
                __global float (*j)[4], __global size_t* l, single m, __global uchar* const n) {}
#define single int
#define float double";
    let signature = subject.lane().compile(&unedited("k", TEXT)).signature.unwrap();
    let buffer = |pointee, constant| ParamKind::Buffer { pointee, constant };
    let expected = [
        ParamKind::Value(Type::Vector { element: I16, size: 8 }),
        buffer(Type::Number(F64), false),
        buffer(Type::Number(F32), true),
        ParamKind::Value(Type::Number(U32)),
        buffer(Type::Record(32), false),
        buffer(Type::Vector { element: U8, size: 16 }, true),
        ParamKind::Local,
        buffer(Type::Void, false),
        buffer(Type::Number(F16), false),
        buffer(Type::Number(F32), false),
        buffer(Type::Number(U64), false),
        ParamKind::Value(Type::Number(F32)),
        buffer(Type::Number(U8), false),
    ];
    assert_eq!(signature.params.iter().map(|param| param.kind).collect::<Vec<_>>(), expected);
}

pub fn members_come_from_the_compiler(subject: &TestSubject) {
    const TEXT: &str = r#"
#ifdef __cplusplus
extern "C" {
#endif
#define PACKED __attribute__((packed))
#define ALIGN(n) __attribute__((aligned(n)))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define POINT Alias
#if 0
typedef struct { int old; } Point;
#else
typedef struct { float x, y; /* float z; */ } Point, *PointPointer;
#endif
typedef Point Alias;
typedef float Row[3];
enum Mode { FAST };
int helper(void) { struct Body { int inner; } own = { '}' }; return own.inner; }
struct ALIGN(16) Body {
    char tag;
#ifdef WIDE
    long wide;
#elif 1
    short narrow;
#endif
    float3 min, path[2];
    POINT corners[2];
    enum Mode mode;
    Row row;
    uchar grid[2][3] ALIGN(4);
    struct { uchar4 colour; } looks[2];
    struct Tagged { uint id; } tagged;
    struct { int lifted; };
};
typedef struct Body Body;
typedef struct { union { float f; int i; } either; union { float g; int j; }; int known; } Odd;
typedef union { float f; int i; } Either;
typedef struct PACKED { char c; float f; } Packed;
typedef __global const Packed* View;
#ifdef __cplusplus
}
#endif
__kernel void k(__global const Body* a, Alias b, __global Odd* c, Either d, View e,
                __global float3* f, short4 g, __global float (*h)[2][3], __global Row* i,
                __global void* j, float l, __local Body* m) {}"#;
    let expected = [
        "tag i8@0, narrow i16@2, min f32x3@16, path[0] f32x3@32, path[1] f32x3@48, \
         corners[0].x f32@64, corners[0].y f32@68, corners[1].x f32@72, corners[1].y f32@76, \
         mode enum u32@80, row f32x3@84, grid u8x6@96, looks[0].colour u8x4@104, \
         looks[1].colour u8x4@108, tagged.id u32@112, lifted i32@116",
        "x f32@0, y f32@4",
        "known i32@8",
        "",
        "c i8@0, f f32@1",
        "f32x3@0",
        "i16x4@0",
        "f32x6@0",
        "f32x3@0",
        "",
        "",
        "",
    ];
    assert_eq!(listed(&subject.lane().compile(&unedited("k", TEXT))), expected);
}

pub fn a_struct_that_breaks_the_probe_still_builds(subject: &TestSubject) {
    let text = "#define NAME value\ntypedef struct { float NAME; } Box;
__kernel void k(__global Box* box, float2 pair) {}";
    let image = subject.lane().compile(&unedited("k", text));
    assert_eq!(listed(&image), ["", "f32x2@0"]);
    assert_eq!(image.signature.unwrap().params[0].kind.item(), Some(Type::Record(4)));
}

pub fn images_and_samplers_are_unsupported(subject: &TestSubject) {
    let mut rig = subject.lane();
    for param in ["__read_only image2d_t odd", "sampler_t odd", "picker odd"] {
        let text = format!("typedef sampler_t picker;\n__kernel void k({param}) {{}}");
        let failure =
            rig.lane.programs().compile(&unedited("k", &text), FOR_TEST_LANE).unwrap_err();
        assert_eq!(failure.kind, ErrorKind::Unsupported, "{failure}");
        assert!(failure.message.contains("`odd`"), "{failure}");
    }
}

pub fn only_source_that_can_drop_const_is_marked(subject: &TestSubject) {
    for (body, marked) in [
        ("y[0] = *(__global const float*)x * 2;", false),
        ("((__global float*)x)[0] = 1;", true),
        ("__global float* z = x; z[0] = 1;", true),
    ] {
        let text =
            format!("__kernel void k(__global const float* x, __global float* y) {{{body}}}");
        // The second build comes from the driver's cache.
        for _ in 0..2 {
            let image = subject.lane().compile(&unedited("k", &text));
            assert_eq!(image.may_discard_const, marked, "{body}");
        }
    }
}

pub fn the_limits_are_the_kernels_own_and_can_be_reached(subject: &TestSubject) {
    const TEXT: &str = "
__kernel __attribute__((reqd_work_group_size(8, 2, 1)))
void k(__global uint* out, __local uint* first, __local uint* second) {
    __local uint fixed[1024];
    size_t here = get_local_id(0) + 8 * get_local_id(1);
    fixed[here * 64] = 1;
    first[0] = 2;
    second[here] = 4;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (here == 0) out[get_group_id(1)] = fixed[out[get_group_id(1)] + 64] + first[0] + second[15];
}";
    let mut rig = subject.lane();
    let image = rig.compile(&unedited("k", TEXT));
    let (kernel, limits) = rig.lane.programs().load(&image).unwrap();
    assert_eq!(limits.required_group, Some([8, 2, 1]));
    // More work-groups in the second dimension than CUDA allows.
    let groups = 70_000;
    let out = rig.zeros::<u32>(groups);
    let locals = [5, limits.local_memory as u32 - 5].map(Binding::Local);
    let range = range(&[8, 2 * groups as u64], Some(&[8, 2]));
    rig.lane.launch(kernel, &range, &[output(out, U32), locals[0], locals[1]]).unwrap();
    rig.expect(out, Hashing::AsIs, &vec![7_u32; groups]);
}
