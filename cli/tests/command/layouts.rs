//! A job's shapes and fields, against the structs and vectors of its kernel.

use crate::support::{Finished, Sandbox, load, npy};

const TYPES: &str = "typedef struct { float x, y; } Point;
typedef struct { uchar tag; Point ends[2]; } Line;";

/// Runs a kernel that stores `value`. `p.npy` holds the floats 0, 1, 2 and so on, as `len` bytes.
fn run(
    form: &str,
    param: &str,
    value: &str,
    arg: &str,
    array: (&str, &str, usize),
) -> (Sandbox, Finished) {
    let (sandbox, (descr, shape, len)) = (Sandbox::new(), array);
    let bytes: Vec<_> = (0..).flat_map(|n: u32| (n as f32).to_le_bytes()).take(len).collect();
    sandbox.write("p.npy", npy(descr, false, shape, &bytes));
    sandbox.write(
        "k.cl",
        format!("{TYPES}\nkernel void k({param}, global float *y) {{ *y = {value}; }}"),
    );
    sandbox.write(
        "job.toml",
        format!(
            "kernels.k.{form} = 'k.cl'
buffers.p.file = 'p.npy'
buffers.work = {{ like = 'p', scratch = true }}
buffers.y = {{ dtype = 'f32', shape = [], save = 'y.npy' }}
[[launch]]
kernel = 'k'
global = [1]
args = [{arg}, {{ out = 'y' }}]"
        ),
    );
    let finished = sandbox.run(&["--devices", if form == "opencl" { "cpu" } else { "native" }]);
    (sandbox, finished)
}

#[track_caller]
fn gives((sandbox, finished): (Sandbox, Finished), expected: f32) {
    finished.ok();
    assert_eq!(load::<f32>(sandbox.path("out/y.npy")), [expected]);
}

#[track_caller]
fn refuses((_, finished): (Sandbox, Finished), words: &[&str]) {
    finished.failed(2, "invalid_input", &[&["job.toml:8:9", "argument 1 (`p`)"], words].concat());
}

#[test]
fn a_structured_array_must_have_the_kernels_fields() {
    let with = |arg, gap: &str, point: &str| {
        let descr = format!("[('tag', '|u1'), {gap} ('ends', [{point}], (2,))]");
        let len = if gap.is_empty() { 2 * 17 } else { 2 * 20 };
        run("portable", "global Line *p", "p[1].ends[1].x", arg, (&descr, "(2,)", len))
    };
    let (input, gap, xy) = ("{ in = 'p' }", "('', '|V3'),", "('x', '<f4'), ('y', '<f4')");
    gives(with(input, gap, xy), 8.0);
    gives(with(input, "('note', '|S3'),", xy), 8.0);
    let packed = ["`ends[0].x` as f32 at byte 4", "`ends[0].x` as f32 at byte 1", "align=True"];
    refuses(with(input, "", xy), &packed);
    refuses(with(input, gap, "('y', '<f4'), ('x', '<f4')"), &["at byte 4", "at byte 8"]);
    let integers = "('x', '<f4'), ('y', '<i4')";
    refuses(with(input, gap, integers), &["`p` has `ends[0].y` as i32"]);
    refuses(with("{ out = 'work' }", gap, integers), &["`work` has `ends[0].y` as i32"]);
}

#[test]
fn a_plain_array_must_have_the_structs_rows_and_type() {
    let with = |descr, shape| {
        run("portable", "global Point *p", "p[1].y", "{ in = 'p' }", (descr, shape, 24))
    };
    gives(with("'<f4'", "(3, 2)"), 3.0);
    refuses(with("'<f4'", "(2, 3)"), &["the shape [2, 3]"]);
    refuses(with("'<i4'", "(3, 2)"), &["`x` as f32", "only i32"]);
}

#[test]
fn a_struct_by_value_must_have_the_kernels_fields() {
    let with = |last: &str| {
        let arg = format!(
            "{{ struct = [{{ i8 = 1 }}, {{ struct = [{{ f32 = 2 }}, {{ f32 = 3 }}] }}, {{ f32 = 4 }}, {last}] }}"
        );
        run("portable", "Line p", "p.tag + p.ends[1].y", &arg, ("'<f4'", "()", 4))
    };
    gives(with("{ f32 = 5 }"), 6.0);
    refuses(with("{ i32 = 5 }"), &["`ends[1].y` as f32 at byte 16", "has i32 at byte 16"]);
}

#[test]
#[ignore = "needs PoCL"]
fn float3_takes_rows_of_four_needs_pocl() {
    let with = |shape| {
        run("opencl", "global const float3 *p", "p[1].x", "{ in = 'p' }", ("'<f4'", shape, 96))
    };
    gives(with("(6, 4)"), 4.0);
    refuses(with("(8, 3)"), &["the shape [8, 3]", "pad that dimension to 4"]);
}
