//! A scratch folder to run the command in, and what a run left behind.

use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Far beyond any run here, so that a hang fails its test and a busy machine does not.
const PATIENCE: Duration = Duration::from_secs(120);

pub const ADD_KERNEL: &str = "\
__kernel void add(__global const int *a, __global int *b, int n) {
    size_t i = get_global_id(0);
    b[i] += a[i] + n;
}
";

/// Saves `ADD_RESULT`.
pub const ADD_JOB: &str = r#"[kernels.add]
portable = "add.cl"

[buffers]
a = { file = "a.npy" }
b = { dtype = "i32", shape = [4], save = "b.npy" }

[[launch]]
kernel = "add"
global = [4]
args = [{ in = "a" }, { inout = "b" }, { i32 = 10 }]
"#;

pub const ADD_RESULT: [i32; 4] = [11, 12, 13, 14];

fn from_env(name: &str, default: &str) -> PathBuf {
    std::path::absolute(std::env::var_os(name).unwrap_or(default.into())).unwrap()
}

pub fn binary() -> PathBuf {
    from_env("TERCET_TEST_BIN", env!("CARGO_BIN_EXE_tercet"))
}

/// The absolute path of a file of the repository.
pub fn in_repository(path: &str) -> String {
    let root = from_env("TERCET_TEST_ROOT", concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    root.join(path).to_str().unwrap().into()
}

/// An `.npy` file of version 1. `descr` and `shape` are Python literals.
pub fn npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

pub fn load<T: npyz::Deserialize>(path: impl AsRef<Path>) -> Vec<T> {
    npyz::NpyFile::new(&*fs::read(path).unwrap()).unwrap().into_vec().unwrap()
}

pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds `job.toml`, with each of `edits` made to `ADD_JOB`, and what that job reads.
    pub fn with_job(edits: &[(&str, &str)]) -> Self {
        let job = edits.iter().fold(ADD_JOB.to_owned(), |job, (old, new)| {
            assert!(job.contains(old), "the job has no {old}");
            job.replacen(old, new, 1)
        });
        let scratch = Self::new();
        let a = npy("'<i4'", false, "(4,)", [1, 2, 3, 4].map(i32::to_le_bytes).as_flattened());
        scratch.write("job.toml", job).write("add.cl", ADD_KERNEL).write("a.npy", a);
        scratch
    }

    /// The same, with more lines at the end of the job.
    pub fn with_job_and(more: &str) -> Self {
        Self::with_job(&[("10 }]\n", &format!("10 }}]\n{more}"))])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `program`, run in this folder with its own ledger, and on the CPU alone.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command.env("TERCET_STATE", self.path("state")).env("TERCET_DEVICES", "native");
        command.stdout(fs::File::create(self.path("stdout")).unwrap());
        command.stderr(fs::File::create(self.path("stderr")).unwrap());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(binary());
        command.args(args);
        command
    }

    pub fn start(&self, command: &mut Command) -> Running<'_> {
        Running { child: command.spawn().unwrap(), scratch: self }
    }

    pub fn tercet(&self, args: &[&str]) -> Ran {
        self.start(&mut self.command(args)).finish()
    }

    /// `tercet run job.toml --json`, and more arguments.
    pub fn run(&self, more: &[&str]) -> Ran {
        self.tercet(&[&["run", "job.toml", "--json"], more].concat())
    }

    /// Puts the stand-ins for CUDA, OpenCL and NVML in this folder.
    pub fn build_stand_ins(&self) {
        for (name, library) in
            [("cuda", "libcuda.so.1"), ("opencl", "libOpenCL.so.1"), ("nvml", "nvml.so")]
        {
            let source = in_repository(&format!("backends/tests/stand_in_{name}.c"));
            let folder = format!("-DFOLDER={:?}", self.path(""));
            let compile = ["-shared", "-fPIC", &folder, "-o", library, &source];
            self.start(self.program("cc").args(compile)).finish().expect_status(0);
        }
    }

    /// Runs a script in a Python that has NumPy and SciPy.
    pub fn python(&self, script: &str) {
        let python = std::env::var_os("TERCET_TEST_PYTHON").expect("TERCET_TEST_PYTHON is not set");
        let python = std::path::absolute(python).unwrap();
        self.start(self.program(python).args(["-c", script])).finish().expect_status(0);
    }
}

/// A process that does not outlive its test.
pub struct Running<'a> {
    pub child: Child,
    scratch: &'a Scratch,
}

impl Running<'_> {
    pub fn finish(mut self) -> Ran {
        wait_until("the command ends", || self.child.try_wait().unwrap().is_some());
        let text = |name| String::from_utf8(self.scratch.read(name)).unwrap();
        Ran {
            status: self.child.wait().unwrap().code(),
            stdout: text("stdout"),
            stderr: text("stderr"),
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn expect_status(&self, status: i32) -> &Self {
        assert_eq!(self.status, Some(status), "{}\n{:.4000}", self.stderr, self.stdout);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    /// The one JSON document of a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        serde_json::from_str(&self.expect_status(0).stdout).unwrap()
    }

    /// The one JSON document of a failure, whose message has each of `words`.
    #[track_caller]
    pub fn failed(&self, status: i32, kind: &str, words: &[&str]) -> Value {
        let document: Value = serde_json::from_str(&self.expect_status(status).stdout).unwrap();
        let message = document["error"]["message"].as_str().unwrap();
        assert_eq!(document["error"]["kind"], kind, "{message}");
        assert_eq!(document["ok"], false);
        for word in words {
            assert!(message.contains(word), "no {word:?} in: {message}");
        }
        document
    }
}

/// One field of each item of a JSON array of objects.
pub fn column<'a>(items: &'a Value, field: &str) -> Vec<&'a Value> {
    items.as_array().unwrap().iter().map(|item| &item[field]).collect()
}
