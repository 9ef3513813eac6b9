//! Compiling and loading: signatures, messages and images.

use super::rig::{TestSubject, output, portable, scalar};
use crate::conformance::rig::FOR_TEST_LANE;
use crate::lane::Hashing;
use tercet_core::{Element, ParamKind, Type};
use tercet_policies::ErrorKind;

const TWO_KERNELS: &str = "
__kernel void twice(__global uint* out, uint x) { out[0] = x * 2u; }
__kernel void thrice(__global uint* out, uint x) { out[0] = x * 3u; }";

pub fn signatures_see_through_typedefs_and_defines(subject: &TestSubject) {
    const TEXT: &str = "
typedef float real;
typedef real sample;
typedef const short fixed_short;
typedef struct { uchar tag; double weight; } Pair;
#define COUNT ulong
__kernel void typed(__global const sample* a, __global GIVEN* b, __global fixed_short* c,
                    __global Pair* d, __global uchar* const e, sample f, const COUNT g, Pair h,
                    unsigned int i, char j) {
    b[0] = (GIVEN)a[0] + c[0] + d[0].tag + e[0] + (GIVEN)f + (GIVEN)g + h.tag + (GIVEN)i + j;
}";
    let mut code = portable("typed", TEXT);
    code.defines.push(("GIVEN".into(), "int".into()));
    let signature = subject.lane().compile(&code).signature.unwrap();
    let buffer = |pointee, constant| ParamKind::Buffer { pointee, constant };
    let expected = [
        buffer(Type::Number(Element::F32), true),
        buffer(Type::Number(Element::I32), false),
        buffer(Type::Number(Element::I16), true),
        buffer(Type::Record(16), false),
        buffer(Type::Number(Element::U8), false),
        ParamKind::Value(Type::Number(Element::F32)),
        ParamKind::Value(Type::Number(Element::U64)),
        ParamKind::Value(Type::Record(16)),
        ParamKind::Value(Type::Number(Element::U32)),
        ParamKind::Value(Type::Number(Element::I8)),
    ];
    assert_eq!(signature.params.iter().map(|param| param.kind).collect::<Vec<_>>(), expected);
    for (param, name) in signature.params.iter().zip('a'..) {
        assert!(param.name.is_empty() || param.name == name.to_string(), "{param:?}");
    }
}

pub fn a_cast_that_drops_const_is_guarded_against(subject: &TestSubject) {
    let text = "__kernel void sly(__global const uint* x) { ((__global uint*)x)[0] = 1u; }";
    let mut rig = subject.lane();
    assert!(rig.compile(&portable("sly", text)).may_discard_const || rig.lane.protects_inputs());
}

pub fn a_compile_error_names_origin_and_line(subject: &TestSubject) {
    let text = "__kernel void broken(__global uint* out) {\n\n    out[0] = undeclared;\n}\n";
    let mut code = portable("broken", text);
    code.defines = vec![("ONE".into(), "1".into()), ("TWO".into(), "2".into())];
    let mut rig = subject.lane();
    let failure = rig.lane.programs().compile(&code, FOR_TEST_LANE).unwrap_err();
    assert_eq!((failure.kind, failure.fatal), (ErrorKind::Build, false), "{failure}");
    let says = |text: &str| failure.message.contains(text);
    assert!(says("suite/case.cl:3") || says("suite/case.cl(3)"), "{failure}");
    assert!(says("undeclared"), "{failure}");
    rig.build("twice", TWO_KERNELS);
}

pub fn a_missing_entry_point_is_named(subject: &TestSubject) {
    let mut rig = subject.lane();
    rig.build("twice", TWO_KERNELS);
    let failure =
        rig.lane.programs().compile(&portable("fourfold", TWO_KERNELS), FOR_TEST_LANE).unwrap_err();
    assert!(matches!(failure.kind, ErrorKind::Build | ErrorKind::InvalidInput), "{failure:?}");
    assert!(!failure.fatal && failure.message.contains("fourfold"), "{failure:?}");
}

pub fn an_image_loads_on_a_fresh_lane(subject: &TestSubject) {
    let image = subject.lane().compile(&portable("thrice", TWO_KERNELS));
    let mut rig = subject.lane();
    let (thrice, limits) = rig.lane.programs().load(&image).unwrap();
    assert!(limits.group_size >= 32 && limits.required_group.is_none(), "{limits:?}");
    let out = rig.zeros::<u32>(1);
    rig.launch(thrice, 1, &[output(out, Element::U32), scalar(5_u32)]);
    rig.expect(out, Hashing::AsIs, &[15_u32]);
}

pub fn unloading_one_kernel_leaves_the_others(subject: &TestSubject) {
    let mut rig = subject.lane();
    let [gone, thrice] = ["twice", "thrice"].map(|entry| rig.build(entry, TWO_KERNELS));
    rig.lane.programs().unload(gone);
    let twice = rig.build("twice", TWO_KERNELS);
    let out = rig.zeros::<u32>(1);
    for (program, expected) in [(thrice, 15_u32), (twice, 10)] {
        rig.launch(program, 1, &[output(out, Element::U32), scalar(5_u32)]);
        rig.expect(out, Hashing::AsIs, &[expected]);
    }
}
