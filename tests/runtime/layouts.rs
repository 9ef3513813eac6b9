//! The shapes and fields of arguments, against the structs and vectors of a kernel.

use crate::support::*;
use tercet::Element::{self, *};
use tercet::{ErrorKind, Field, Image, Kernel, Member, RawBuffer, Runtime, Source, StructLayout};

on_every_backend!(
    structs_in_buffers_are_checked_field_by_field,
    structs_by_value_are_checked_field_by_field,
    plain_arrays_must_suit_the_struct,
    padding_may_be_a_member_on_one_side,
);

mod unedited {
    on_cuda_and_opencl!(vectors_have_their_languages_sizes, unions_have_only_their_size_checked);

    use super::*;

    fn vectors_have_their_languages_sizes(devices: &str) {
        let rt = open(devices, "");
        let (right, wrong) = if devices == "cuda" { (3, 4) } else { (4, 3) };
        let points = kernel(&rt, "", "GLOBAL float3 *p", "p[1].y", true);
        assert_eq!(run(&rt, &points, &counting(&rt, &[12, right])).unwrap(), right as f32 + 1.0);
        run(&rt, &points, &counting(&rt, &[48])).unwrap();
        let remedy = format!("that dimension{} {right}", if right == 4 { " to" } else { "" });
        for shape in [&[12, wrong][..], &[5, wrong], &[3, 4, wrong], &[12, wrong, 1]] {
            invalid(run(&rt, &points, &counting(&rt, shape)), &["argument 1 (`p`)", &remedy]);
        }
        let xyz = [("x", 0, F32, 1), ("y", 4, F32, 1), ("z", 8, F32, 1)];
        assert_eq!(
            run(&rt, &points, &records(&rt, 4 * right as u32, &xyz)).unwrap(),
            right as f32 + 1.0
        );
        let mixed = records(&rt, 4 * right as u32, &[("xy", 0, F32, 2), ("id", 8, I32, 1)]);
        invalid(run(&rt, &points, &mixed), &["3 × f32 at byte 0", "`id` as i32 at byte 8"]);

        let pixels = kernel(&rt, "", "GLOBAL float4 *p", "p[1].y", true);
        for shape in [&[3, 4][..], &[3, 8], &[3, 2, 2], &[8, 1], &[1, 8]] {
            assert_eq!(run(&rt, &pixels, &counting(&rt, shape)).unwrap(), 5.0, "{shape:?}");
        }
        invalid(run(&rt, &pixels, &counting(&rt, &[4, 6])), &["[4, 6]", "a multiple of 4"]);
        invalid(run(&rt, &pixels, &records(&rt, 16, &xyz)), &["4 × f32", "no field"]);

        let rows = kernel(&rt, "", "GLOBAL float (*p)[4]", "p[1][1]", true);
        assert_eq!(run(&rt, &rows, &counting(&rt, &[3, 4])).unwrap(), 5.0);
        invalid(run(&rt, &rows, &counting(&rt, &[4, 3])), &["pad that dimension to 4"]);

        let pairs = kernel(&rt, "", "GLOBAL float2 *p", "p[1].y", true);
        assert_eq!(run(&rt, &pairs, &array(&rt, C64, &[2, 3])).unwrap(), 3.0);

        let body = "typedef struct { float mass; float3 at; } Body;";
        let bodies = kernel(&rt, body, "GLOBAL Body *p", "p[0].at.y", true);
        let packed = records(&rt, 16, &[("mass", 0, F32, 1), ("at", 4, F32, 3)]);
        let aligned = records(&rt, 32, &[("mass", 0, F32, 1), ("at", 16, F32, 4)]);
        let (right, wrong, y) =
            if right == 3 { (packed, aligned, 2.0) } else { (aligned, packed, 5.0) };
        assert_eq!(run(&rt, &bodies, &right).unwrap(), y);
        invalid(run(&rt, &bodies, &wrong), &["`at`", "at byte 4", "at byte 16"]);
    }

    fn unions_have_only_their_size_checked(devices: &str) {
        let rt = open(devices, "");
        let types = "enum Kind { REAL };
            typedef struct { union { int i; float f; } value; enum Kind kind; } Tagged;";
        let tagged = kernel(&rt, types, "GLOBAL Tagged *p", "p[1].value.f", true);
        for (value, kind) in [(F32, I32), (I32, U32)] {
            let given = records(&rt, 8, &[("value", 0, value, 1), ("kind", 4, kind, 1)]);
            assert_eq!(run(&rt, &tagged, &given).unwrap(), 2.0);
        }
        invalid(run(&rt, &tagged, &counting(&rt, &[4, 2])), &["`kind`"]);
    }
}

/// A kernel that stores `value`, in the portable language or else in each backend's own.
fn source(types: &str, param: &str, value: &str, unedited: bool) -> Source {
    let text = |kernel, global| {
        let text =
            format!("{types}\n{kernel} void k({param}, GLOBAL float *y) {{ *y = {value}; }}");
        text.replace("GLOBAL", global)
    };
    if !unedited {
        return Source::portable("k", text("kernel", "global"));
    }
    Source::opencl("k", text("kernel", "global"))
        .text(tercet::Language::Cuda, text("__global__", ""))
}

fn kernel(rt: &Runtime, types: &str, param: &str, value: &str, unedited: bool) -> Kernel {
    rt.kernel(source(types, param, value, unedited)).unwrap()
}

/// The kernel in each language that the devices take.
fn forms(rt: &Runtime, devices: &str, types: &str, param: &str, value: &str) -> Vec<Kernel> {
    let languages = if devices.starts_with("native") { &[false][..] } else { &[false, true] };
    languages.iter().map(|&unedited| kernel(rt, types, param, value, unedited)).collect()
}

fn run(rt: &Runtime, kernel: &Kernel, given: &RawBuffer) -> tercet::Result<f32> {
    let y = rt.zeros::<f32>(1)?;
    kernel.launch([1]).input(given).output(&y).run()?;
    Ok(y.read()?[0])
}

#[track_caller]
fn invalid(result: tercet::Result<f32>, words: &[&str]) {
    refused(result, ErrorKind::InvalidInput, words);
}

/// Whatever its type, its bytes are those of the floats 0, 1, 2 and so on.
fn array(rt: &Runtime, element: Element, shape: &[u64]) -> RawBuffer {
    let len = shape.iter().product::<u64>() as usize * element.size() as usize;
    let bytes: Vec<_> = (0..).flat_map(|n: u32| (n as f32).to_le_bytes()).take(len).collect();
    let buffer = rt.upload_bytes("given", element, &bytes).unwrap();
    buffer.set_shape(shape).unwrap();
    buffer
}

fn counting(rt: &Runtime, shape: &[u64]) -> RawBuffer {
    array(rt, F32, shape)
}

/// Each member's name, offset, type and length.
type Members<'a> = [(&'a str, u32, Element, u32)];

fn layout(members: &Members) -> StructLayout {
    StructLayout::new(members.iter().map(|&(name, at, of, count)| Member::new(name, at, of, count)))
}

fn records(rt: &Runtime, size: u32, members: &Members) -> RawBuffer {
    let buffer = array(rt, Record(size), &[4]);
    buffer.set_layout(&layout(members)).unwrap();
    buffer
}

const TRACK: &str = "typedef struct { float x, y; } Point;
    typedef struct { short id; Point ends[2]; int counts[2]; } Track;";

fn structs_in_buffers_are_checked_field_by_field(devices: &str) {
    let rt = open(devices, "");
    let (id, counts) = (("id", 0, I16, 1), ("counts", 20, I32, 2));
    let ends = ("ends", 4, F32, 4);
    for kernel in forms(&rt, devices, TRACK, "GLOBAL Track *p", "p[1].ends[1].y") {
        let with = |size, members: &Members| run(&rt, &kernel, &records(&rt, size, members));
        for right in [
            &[id, ends, counts][..],
            &[counts, ("z", 4, C64, 2), ("other name", 0, I16, 1)],
            &[id, ("text", 4, Record(16), 1), ("a", 20, I32, 1), ("b", 24, I32, 1)],
            &[id, ends, ("as integers", 4, I32, 4), counts],
        ] {
            assert_eq!(with(28, right).unwrap(), 11.0, "{right:?}");
        }
        invalid(
            with(26, &[id, ("ends", 2, F32, 4), ("counts", 18, I32, 2)]),
            &[
                "argument 1 (`p`)",
                "`ends[0].x` as f32 at byte 4",
                "`given` has `ends` as 4 × f32 at byte 2",
                "align=True",
            ],
        );
        invalid(
            with(28, &[id, ends, ("counts", 20, F32, 2)]),
            &["2 × i32", "2 × f32", "kernel's type"],
        );
        invalid(with(28, &[id, ends, ("counts", 20, U32, 2)]), &["2 × u32"]);
        invalid(with(28, &[id, ends, ("counts", 20, I32, 1)]), &["`counts` as i32 at byte 20"]);
        invalid(with(28, &[id, ("ends", 4, F32, 3), counts]), &["`ends[1].y`", "no field"]);
        let swapped =
            [id, ("a", 4, F32, 2), ("ends[1].y", 12, F32, 1), ("ends[1].x", 16, F32, 1), counts];
        invalid(with(28, &swapped), &["`ends[1].x` as f32 at byte 12", "at byte 16"]);

        // What a buffer is said to hold counts from the next launch on.
        let buffer = array(&rt, Record(28), &[4]);
        assert_eq!(run(&rt, &kernel, &buffer).unwrap(), 11.0);
        buffer.set_fields(&[Field { offset: 0, element: F32, count: 7 }]).unwrap();
        invalid(run(&rt, &kernel, &buffer), &["`id` as i16 at byte 0", "7 × f32"]);
    }
}

fn structs_by_value_are_checked_field_by_field(devices: &str) {
    let rt = open(devices, "");
    let types = "typedef struct { unsigned n; float gain; int pad; } Settings;";
    for kernel in forms(&rt, devices, types, "Settings s", "s.n * s.gain") {
        let y = rt.zeros::<f32>(1).unwrap();
        let with = |elements: &[Element], words: [u32; 3]| {
            let field = |(at, &element)| Field { offset: 4 * at, element, count: 1 };
            let layout = StructLayout::new((0_u32..).zip(elements).map(field));
            let launch = kernel.launch([1]).struct_with_layout(bytemuck::bytes_of(&words), &layout);
            launch.output(&y).run().map(|_| y.read().unwrap()[0])
        };
        let half = 0.5_f32.to_bits();
        for elements in [&[U32, F32, I32][..], &[U32, F32], &[I32, F32, F32]] {
            assert_eq!(with(elements, [6, half, 0]).unwrap(), 3.0, "{elements:?}");
        }
        // The same layouts, with values that the kernel would read as other numbers.
        invalid(with(&[I32, F32, F32], [-6_i32 as u32, half, 0]), &["`n` as u32", "has i32"]);
        invalid(with(&[I32, F32, F32], [6, half, half]), &["`pad` as i32", "has f32"]);
        invalid(with(&[F32, U32, I32], [half, 6, 0]), &["argument 1 (`s`)", "`n`", "has f32"]);
        invalid(with(&[U32], [6, 0, 0]), &["`gain`", "no field"]);
        invalid(with(&[U32, F32, I32, I32], [6, half, 0]), &["within the struct's 12 bytes"]);
    }
}

fn plain_arrays_must_suit_the_struct(devices: &str) {
    let rt = open(devices, "");
    let types = "typedef struct { float a, b[3]; } Quad; typedef struct { float a; int b; } Mixed;";
    for kernel in forms(&rt, devices, types, "GLOBAL Quad *p", "p[1].b[0]") {
        let with = |element, shape: &[u64]| run(&rt, &kernel, &array(&rt, element, shape));
        for (element, shape) in [
            (F32, &[12][..]),
            (F32, &[3, 4]),
            (F32, &[3, 2, 2]),
            (C64, &[3, 2]),
            (U8, &[48]),
            (U8, &[3, 16]),
        ] {
            assert_eq!(with(element, shape).unwrap(), 5.0, "{element} {shape:?}");
        }
        invalid(with(F32, &[4, 3]), &["`given` has the shape [4, 3]", "pad that dimension to 4"]);
        invalid(with(U8, &[4, 12]), &["12 bytes, not 16"]);
        invalid(with(I32, &[3, 4]), &["`a` as f32 at byte 0", "only i32"]);
        invalid(with(F64, &[6]), &["only f64"]);

        let scratch = rt.scratch("work", F32, 12).unwrap();
        scratch.set_shape(&[4, 3]).unwrap();
        let y = rt.zeros::<f32>(1).unwrap();
        let launch = kernel.launch([1]).output(&scratch).output(&y);
        refused(launch.check(), ErrorKind::InvalidInput, &["`work` has the shape [4, 3]"]);
    }
    for kernel in forms(&rt, devices, types, "GLOBAL Mixed *p", "p[1].a") {
        assert_eq!(run(&rt, &kernel, &array(&rt, U8, &[16])).unwrap(), 2.0);
        invalid(
            run(&rt, &kernel, &counting(&rt, &[2, 2])),
            &["`b` as i32 at byte 4", "structured"],
        );
    }
    refused(
        counting(&rt, &[6]).set_shape(&[2, 2]),
        ErrorKind::InvalidInput,
        &["[2, 2]", "24 bytes"],
    );
}

fn padding_may_be_a_member_on_one_side(devices: &str) {
    let rt = open(devices, "");
    let types = "typedef struct { short a; float b; float c; int _pad0; } Padded;";
    let named = [("a", 0, I16, 1), ("b", 4, F32, 1), ("c", 8, F32, 1)];
    for kernel in forms(&rt, devices, types, "GLOBAL Padded *p", "p[1].c") {
        for more in [&[][..], &[("gap", 2, U8, 2)], &[("_pad0", 2, U8, 2), ("rest", 12, F32, 1)]] {
            assert_eq!(
                run(&rt, &kernel, &records(&rt, 16, &[&named, more].concat())).unwrap(),
                6.0
            );
        }
        invalid(run(&rt, &kernel, &records(&rt, 12, &named)), &["pad that to 16 bytes"]);
    }
}

const PAIR: &str = "typedef struct { int id; float value; } Pair;";

#[test]
fn an_image_carries_its_layouts() {
    let rt = open("native", "");
    let built = rt.prebuild(&source(PAIR, "GLOBAL Pair *p", "p[1].value", false)).unwrap();
    let image = Image::from_bytes(&built.image.to_bytes()).unwrap();
    let kernel = rt.kernel(Source::named("k").image(image)).unwrap();
    let pairs = |id| records(&rt, 8, &[("id", 0, id, 1), ("value", 4, F32, 1)]);
    assert_eq!(run(&rt, &kernel, &pairs(I32)).unwrap(), 3.0);
    invalid(run(&rt, &kernel, &pairs(F32)), &["`id` as i32"]);
}

/// Release 0.1.0 built the fixture from the source of the test above.
#[test]
#[cfg(target_arch = "x86_64")]
fn an_image_without_layouts_runs_and_keeps_its_digest() {
    let rt = open("native", "");
    let image = Image::from_bytes(include_bytes!("../fixtures/pair-v1.image")).unwrap();
    let kernel = rt.kernel(Source::named("k").image(image)).unwrap();
    assert_eq!(run(&rt, &kernel, &records(&rt, 8, &[("both", 0, F32, 2)])).unwrap(), 3.0);
    invalid(run(&rt, &kernel, &records(&rt, 12, &[("all", 0, F32, 3)])), &["8-byte struct"]);
    let digests: Vec<_> = kernel.digests().values().map(ToString::to_string).collect();
    assert_eq!(digests, ["c542ef9ed355dd4f0856880671bd3ac6e036fc7fd65f2ed1532528d7081a1c2f"]);
}
