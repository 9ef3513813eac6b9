//! Arrays as users save them. A buffer that is only read can be saved, which shows what was loaded.

use crate::support::{ADD_RESULT, INVALID, Sandbox, load, npy, refused};
use std::io::{Cursor, Write};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// The input of the usual job.
fn one_to_four() -> Vec<u8> {
    [1, 2, 3, 4].map(i32::to_le_bytes).concat()
}

fn npz(method: CompressionMethod, entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in entries {
        archive.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Other ways to write the header of 16 bytes: its `descr` and `shape`, and the dtype that it means.
const SPELLINGS: [(&str, &str, &str); 16] = [
    ("'<i4'", "(2L, 2L)", "i32"),
    ("u'=i4'", "(4,)", "i32"),
    ("'|f4'", "(0x4,)", "f32"),
    ("\"u2\"", "(\n  2, # rows, or 'lines\n  4,\r\n)", "u16"),
    ("'float64'", "(2,)", "f64"),
    ("'<f'", "(4,)", "f32"),
    ("'l'", "(2,)", "i64"),
    ("'<u1'", "(16,)", "u8"),
    ("'D'", "()", "c128"),
    ("'i4, f4'", "(2,)", "[('f0', '<i4'), ('f1', '<f4'), ]"),
    ("[(u'a', '=i4'), (u'2L#u', 'f4')]", "(2L,)", "[('a', '<i4'), ('2L#u', '<f4'), ]"),
    (r"[(u'\xe9\'', 'int64')]", "(2,)", r"[('é\'', '<i8'), ]"),
    ("[(('Range', 'r'), '<f4'), ((7, 't'), '<f4')]", "(2,)", "[('r', '<f4'), ('t', '<f4'), ]"),
    (
        "[('a', '<i2', 2), ('b', '<i2', (2L,))]",
        "(2,)",
        "[('a', '<i2', (2,)), ('b', '<i2', (2,)), ]",
    ),
    ("[('a', ('<i2', (2,)), (4,))]", "(1,)", "[('a', '<i2', (4,2,)), ]"),
    ("[['a', 'S3'], ['', 'V1']]", "(4,)", "[('a', '|S3'), ('', '|V1'), ]"),
];

/// A job that saves one array of each spelling, from an `.npy` file and from an `.npz` file.
fn job_with_each_spelling() -> Sandbox {
    let (sandbox, mut buffers) = (Sandbox::new(), String::new());
    let (mut params, mut args) = (String::new(), String::new());
    for (at, (descr, shape, _)) in SPELLINGS.iter().enumerate() {
        let array = npy(descr, false, shape, &one_to_four());
        sandbox.write(&format!("{at}.npz"), npz(CompressionMethod::Deflated, &[("x.npy", &array)]));
        sandbox.write(&format!("{at}.npy"), array);
        for end in ["npy", "npz"] {
            buffers += &format!("{end}{at} = {{ file = '{at}.{end}', save = '{end}{at}.npy' }}\n");
            params += &format!("global const void *{end}{at}, ");
            args += &format!("{{ in = '{end}{at}' }}, ");
        }
    }
    sandbox.write("k.cl", format!("kernel void k({params}global int *done) {{ *done = 1; }}"));
    let job = format!(
        "kernels.k.portable = 'k.cl'
launch = [{{ kernel = 'k', global = [1], args = [{args}{{ out = 'done' }}] }}]
[buffers]
done = {{ dtype = 'i32', shape = [] }}
{buffers}"
    );
    sandbox.write("job.toml", job);
    sandbox
}

#[test]
fn headers_are_read_however_they_are_spelt() {
    let sandbox = job_with_each_spelling();
    let receipt = sandbox.run(&[]).ok();
    for (at, (descr, _, dtype)) in SPELLINGS.iter().enumerate() {
        for name in [format!("npy{at}"), format!("npz{at}")] {
            assert_eq!(receipt["outputs"][&name]["dtype"], *dtype, "{descr}");
            assert!(sandbox.read(&format!("out/{name}.npy")).ends_with(&one_to_four()), "{descr}");
        }
    }
}

#[test]
#[ignore = "needs NumPy"]
fn each_spelling_means_what_it_does_to_numpy_needs_scipy() {
    let sandbox = job_with_each_spelling();
    sandbox.run(&[]).ok();
    sandbox.python(&format!(
        "import numpy as np
def parts(a):
    return [(n, parts(a[n])) for n in a.dtype.names] if a.dtype.names else (a.dtype, a.tolist())
for at in range({}):
    assert parts(np.load(f'out/npy{{at}}.npy')) == parts(np.load(f'{{at}}.npy')), at",
        SPELLINGS.len()
    ));
}

#[test]
fn bfloat16_weights_arrive_with_their_bits() {
    let header = r#"{"a": {"dtype": "BF16", "shape": [8], "data_offsets": [0, 16]}}"#;
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &one_to_four()].concat();
    let sandbox = job_reading("w.safetensors", ", dtype = 'bf16', save = 'a.npy'", &file);
    sandbox
        .write("add.cl", "kernel void add(global const void *a, global int *b, int n) { *b = n; }");
    assert_eq!(sandbox.run(&[]).ok()["outputs"]["a"]["dtype"], "bf16");
    assert!(sandbox.read("out/a.npy").ends_with(&one_to_four()));
}

/// Two tensors: `pad`, then the usual input as `a`.
fn safetensors() -> Vec<u8> {
    let header = r#"{"pad": {"dtype": "F8_E5M2", "shape": [4], "data_offsets": [0, 4]},
        "a": {"dtype": "I32", "shape": [4], "data_offsets": [4, 20]}}"#;
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[9; 4], &one_to_four()].concat()
}

fn job_reading(file: &str, more: &str, contents: &[u8]) -> Sandbox {
    let sandbox = Sandbox::with_job(&[("\"a.npy\"", &format!("\"{file}\"{more}"))]);
    sandbox.write(file, contents);
    sandbox
}

#[test]
fn archives_and_raw_files_are_read() {
    let array = npy("'<i4'", false, "(4,)", &one_to_four());
    let cases = [
        ("x.npz", "", npz(CompressionMethod::Stored, &[("arr_0.npy", &array)])),
        ("x.npz", "", npz(CompressionMethod::Deflated, &[("z.npy", b""), ("a.npy", &array)])),
        (
            "x.NPZ",
            ", array = 'y'",
            npz(CompressionMethod::Stored, &[("a.npy", b""), ("y.npy", &array)]),
        ),
        ("x.safetensors", "", safetensors()),
        ("x.dat", ", dtype = 'i32', shape = [2, 2]", one_to_four()),
    ];
    for (file, more, contents) in cases {
        let sandbox = job_reading(file, more, &contents);
        sandbox.run(&[]).ok();
        assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT, "{file}");
    }
}

#[test]
fn fortran_order_and_big_endian_are_saved_as_c_order_and_little_endian() {
    let sandbox = Sandbox::with_job(&[("\"a.npy\"", "\"a.npy\", save = \"a.npy\"")]);
    let (x, y, z) = (37, 5, 70);
    let c_index = |at: i32| (at % x * y + at / x % y) * z + at / (x * y);
    let data: Vec<_> = (0..x * y * z).flat_map(|at| c_index(at).to_be_bytes()).collect();
    sandbox.write("a.npy", npy("'>i4'", true, "(37, 1, 5, 70)", &data));
    let receipt = sandbox.run(&[]).ok();
    assert_eq!(receipt["outputs"]["a"]["shape"], serde_json::json!([37, 1, 5, 70]));
    assert!(load::<i32>(sandbox.path("out/a.npy")).into_iter().eq(0..x * y * z));
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn damaged_and_unusable_files_are_refused() {
    let ints = |shape: &str, data: &[u8]| npy("'<i4'", false, shape, data);
    let whole = ints("(4,)", &one_to_four());
    let archive = npz(CompressionMethod::Stored, &[("a.npy", &whole)]);
    let mut flipped = archive.clone();
    flipped[archive.windows(16).position(|bytes| bytes == one_to_four()).unwrap()] ^= 1;
    let deep = format!("{}{}", "(".repeat(5000), ")".repeat(5000));
    let cases = [
        ("a.npy", "", ints("(4,)", &[0; 15]), "truncated: i32 [4] takes 16 bytes, but it holds 15"),
        ("a.npy", "", ints("(4,)", &[0; 17]), "too long: i32 [4] takes 16 bytes, but it holds 17"),
        ("a.npy", "", whole[..30].into(), "truncated: its header"),
        ("a.npy", "", Vec::new(), "truncated"),
        ("a.npy", "", ints("(1000000000000000,)", &[0; 16]), "takes 4000000000000000 bytes"),
        ("a.npy", "", ints("(4294967296, 4294967296, 4)", &[]), "overflows"),
        ("a.npy", "", ints(&deep, &[]), "nests"),
        ("a.npy", "", b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(), "truncated: its header"),
        ("a.npy", "", b"\x93NUMPY\x04\x00".into(), "version 4.0"),
        ("a.npy", "", b"1,2,3,4\n5,6,7,8\n".into(), "not an .npy file"),
        ("a.npy", "", npy("'|O'", false, "(1,)", b"\x80\x04N."), "pickled"),
        ("a.npy", "", npy("[('x', '|O')]", false, "(1,)", b"\x80\x04N."), "pickled"),
        ("a.npy", "", npy("'<U1'", false, "(1,)", &[0; 4]), "dtype '<U1'"),
        ("a.npy", "", npy("'<f3'", false, "(1,)", &[0; 3]), "dtype \"<f3\" is not known"),
        ("a.npy", "", npy("[(1, '<f4')]", false, "(1,)", &[0; 4]), "a field of its dtype"),
        ("a.npy", "", ints("(-4,)", &[0; 16]), "each from 0"),
        ("a.npz", "", archive[..archive.len() - 30].into(), "truncated"),
        ("a.npz", "", flipped, "checksum"),
        ("a.npz", ", array = 'z'", archive, "no array called `z`"),
        ("a.safetensors", "", safetensors().split_last().unwrap().1.into(), "truncated"),
        ("a.safetensors", "", vec![0xff; 64], "claims a header"),
        ("a.safetensors", ", array = 'pad'", safetensors(), "dtype F8_E5M2"),
        ("a.bin", ", dtype = 'i32', shape = [5]", one_to_four(), "takes 20 bytes, but it holds 16"),
    ];
    for (file, more, contents, words) in cases {
        refused(&job_reading(file, more, &contents), INVALID, "job.toml:5:14", &[file, words]);
    }
}

const SAVE_WITH_NUMPY: &str = r#"
import numpy as np, pickle
rng = np.random.default_rng(1)
plain = '? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16'.split()
records = [
    np.dtype([('a', 'u1'), ('b', 'f8'), ('c', 'i2', (2, 3))], align=True),
    np.dtype([('größe', 'c8'), ('in', [('x', 'u2'), ('s', 'S3')], (2,)), ('t', 'U2')]),
    np.dtype([('速度', 'f4'), ("it's (", 'u1')]),
]
def sample(dtype, shape):
    a = np.zeros(shape, dtype)
    def fill(part):
        if part.dtype.names: [fill(part[name]) for name in part.dtype.names]
        else: part[...] = rng.integers(0, 99, part.shape) + (1j if part.dtype.kind == 'c' else 0)
    fill(a)
    return a
arrays = [sample(np.dtype(dtype).newbyteorder(ends), (33, 2, 41)).copy(order)
          for dtype in plain + records for ends, order in ['<C', '>F']]
arrays += [sample('f4', shape) for shape in [(), (0,), (3, 0, 2)]]
ctype = {'b1': 'uchar', 'i1': 'char', 'u1': 'uchar', 'i2': 'short', 'u2': 'ushort', 'i4': 'int',
         'u4': 'uint', 'i8': 'long', 'u8': 'ulong', 'f4': 'float', 'f8': 'double'}
buffers, args, params = [], [], []
for n, a in enumerate(arrays):
    file = f'{n}.np' + 'yyz'[n % 3]
    if n % 3 == 2: (np.savez if n % 2 else np.savez_compressed)(file, a)
    elif n % 3 == 1 and not a.dtype.names: np.lib.format.write_array(open(file, 'wb'), a, (2 + n % 2, 0))
    else: np.save(file, a)
    buffers.append(f'x{n} = {{ file = "{file}", save = "{n}.npy" }}')
    args.append(f'{{ in = "x{n}" }}')
    params.append(f'__global const {ctype.get(a.dtype.str[1:], "void")} *x{n}')
open('k.cl', 'w').write(f'__kernel void k({", ".join(params)}, __global int *done) {{ *done = 1; }}')
open('job.toml', 'w').write('\n'.join([
    'kernels.k.portable = "k.cl"', '[buffers]', *buffers, 'done = { dtype = "i32", shape = [] }',
    '[[launch]]', 'kernel = "k"', 'global = [1]', f'args = [{", ".join(args)}, {{ out = "done" }}]']))
pickle.dump(arrays, open('expected.pickle', 'wb'))
"#;

const LOAD_WITH_NUMPY: &str = "
import numpy as np, pickle
for n, expected in enumerate(pickle.load(open('expected.pickle', 'rb'))):
    found = np.load(f'out/{n}.npy')
    assert found.dtype == expected.dtype.newbyteorder('<'), (n, found.dtype)
    assert found.flags.c_contiguous and found.shape == expected.shape, n
    assert (found == expected).all(), n
";

#[test]
#[ignore = "needs NumPy"]
fn what_numpy_saves_comes_back_to_numpy_needs_scipy() {
    let sandbox = Sandbox::new();
    sandbox.python(SAVE_WITH_NUMPY);
    sandbox.run(&[]).ok();
    sandbox.python(LOAD_WITH_NUMPY);
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}
