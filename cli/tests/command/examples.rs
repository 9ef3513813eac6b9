//! The examples, against independent references, on each backend.

use crate::support::{Sandbox, column, in_repository, load, run_example};

const SIDE: usize = 512;

fn camera() -> Vec<u8> {
    load(in_repository("examples/edges/camera.npy"))
}

fn sobel(image: &[u8]) -> Vec<f32> {
    const MASK: [[i32; 3]; 3] = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]];
    let near = |at: usize, by: usize| (at + by).saturating_sub(1).min(SIDE - 1);
    let magnitude = |at: usize| {
        let (mut across, mut down) = (0, 0);
        for (row, col) in (0..9).map(|cell| (cell / 3, cell % 3)) {
            let pixel = i32::from(image[near(at / SIDE, row) * SIDE + near(at % SIDE, col)]);
            across += MASK[row][col] * pixel;
            down += MASK[col][row] * pixel;
        }
        f64::from(across * across + down * down).sqrt() as f32
    };
    (0..SIDE * SIDE).map(magnitude).collect()
}

/// Runs the edge detector on three lanes of one backend, and compares every bit.
fn edges_on(filter: &str, backend: &str, device: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let ballots = run_example(&sandbox, "edges", &["--devices", filter]);
    assert_eq!(column(&ballots, "backend"), [backend; 3]);
    assert!(column(&ballots, "device").iter().all(|id| id.as_str().unwrap().starts_with(device)));
    assert!(load::<f32>(sandbox.path("out/edges.npy")) == sobel(&camera()));
    sandbox
}

fn matches_scipy(sandbox: &Sandbox) {
    sandbox.python(
        "import numpy, scipy.ndimage as nd, skimage.data
image = skimage.data.camera().astype(float)
expected = numpy.sqrt(nd.sobel(image, 0) ** 2 + nd.sobel(image, 1) ** 2).astype('f4')
numpy.testing.assert_array_equal(numpy.load('out/edges.npy'), expected, strict=True)",
    );
}

#[test]
fn edges_are_exact_on_native() {
    edges_on("native", "native", "cpu");
}

#[test]
#[ignore = "needs SciPy"]
fn edges_match_scipy_needs_scipy() {
    matches_scipy(&edges_on("native", "native", "cpu"));
}

#[test]
#[ignore = "needs PoCL"]
fn edges_are_exact_needs_pocl() {
    edges_on("cpu,!native", "opencl", "cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn edges_are_exact_through_cuda_needs_gpu() {
    edges_on("cuda", "cuda", "gpu:");
}

#[test]
#[ignore = "needs a GPU"]
fn edges_are_exact_through_opencl_needs_gpu() {
    edges_on("opencl,!cpu", "opencl", "gpu:");
}

/// By table, where the kernel goes bit by bit.
fn crc32(bytes: &[u8]) -> u32 {
    let entry = |byte| (0..8).fold(byte as u32, |crc, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320));
    let table: [u32; 256] = std::array::from_fn(entry);
    !bytes.iter().fold(!0, |crc, byte| table[usize::from(crc as u8 ^ byte)] ^ (crc >> 8))
}

fn checksum_on(more: &[&str], backends: [&str; 3]) {
    assert_eq!(crc32(b"123456789"), 0xcbf4_3926);
    let sandbox = Sandbox::new();
    let ballots = run_example(&sandbox, "checksum", more);
    let mut found = column(&ballots, "backend");
    found.sort_by_key(|backend| backend.as_str());
    assert_eq!(found, backends);
    let expected: Vec<_> = camera().chunks(SIDE).map(crc32).collect();
    assert_eq!(load::<u32>(sandbox.path("out/sums.npy")), expected);
}

#[test]
fn checksums_are_exact_on_native() {
    checksum_on(&["--devices", "native"], ["native"; 3]);
}

#[test]
#[ignore = "needs PoCL"]
fn checksums_are_exact_needs_pocl() {
    checksum_on(&["--devices", "cpu,!native"], ["opencl"; 3]);
}

#[test]
#[ignore = "needs a GPU"]
fn checksums_are_exact_on_three_backends_needs_gpu() {
    let policy = in_repository("examples/checksum/diverse.toml");
    checksum_on(&["--policy", &policy], ["cuda", "native", "opencl"]);
}

#[test]
fn a_policy_for_backends_that_are_absent_is_refused() {
    let sandbox = Sandbox::with_job(&[]);
    let policy = in_repository("examples/checksum/diverse.toml");
    sandbox.run(&["--policy", &policy]).failed(1, "no_device", &["cuda"]);
}

/// Builds an example's library with the command in its job file, and runs it with one lane wrong.
fn run_function(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let job = std::fs::read_to_string(in_repository(&format!("examples/{name}/job.toml"))).unwrap();
    let build: Vec<_> = job.lines().filter_map(|line| line.strip_prefix("#   ")).collect();
    let script = format!(
        "mkdir examples && cp -r \"$1/examples/{name}\" examples && ln -s \"$1/bindings\" . && {}",
        build.join("\n")
    );
    let mut shell = sandbox.program("sh");
    sandbox.start(shell.args(["-c", &script, "sh", &in_repository(".")])).finish().expect_status(0);
    let job = format!("examples/{name}/job.toml");
    let mut command = sandbox.command(&["run", &job, "--json", "--inject", "bitflip:lane=1"]);
    let receipt = sandbox.start(command.env_remove("TERCET_DEVICES")).finish().ok();
    assert_eq!(receipt["summary"]["masked"], 1);
    sandbox
}

#[test]
#[ignore = "needs Eigen"]
fn a_filter_settles_on_a_target_at_rest_needs_eigen() {
    let state = load::<f64>(run_function("eigen").path("out/state.npy"));
    assert!((state[0] - 5.0).abs() < 1e-3 && state[1].abs() < 1e-3, "{state:?}");
}

#[test]
#[ignore = "needs a GPU, and cuBLAS"]
fn cublas_multiplies_on_partitions_needs_gpu() {
    assert_eq!(load::<f32>(run_function("cublas").path("out/c.npy")), [384.0; 512 * 128]);
}
