//! A temporary folder to run the command in, and the job that most tests put there.

use super::data::npy;
use super::paths::{binary, in_repository};
use super::process::{Finished, Running};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub const ADD_KERNEL: &str = "\
__kernel void add(__global const int *a, __global int *b, int n) {
    size_t i = get_global_id(0);
    b[i] += a[i] + n;
}
";

/// The usual job. It saves `ADD_RESULT`.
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

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds `job.toml`, with each of `edits` made to `ADD_JOB`, and what that job reads.
    pub fn with_job(edits: &[(&str, &str)]) -> Self {
        let job = edits.iter().fold(ADD_JOB.to_owned(), |job, (old, new)| {
            assert!(job.contains(old), "the job has no {old}");
            job.replacen(old, new, 1)
        });
        let sandbox = Self::new();
        let a = npy("'<i4'", false, "(4,)", [1, 2, 3, 4].map(i32::to_le_bytes).as_flattened());
        sandbox.write("job.toml", job).write("add.cl", ADD_KERNEL).write("a.npy", a);
        sandbox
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
        Running { child: command.spawn().unwrap(), folder: self.0.path() }
    }

    pub fn tercet(&self, args: &[&str]) -> Finished {
        self.start(&mut self.command(args)).finish()
    }

    /// `tercet run job.toml --json`, and more arguments.
    pub fn run(&self, more: &[&str]) -> Finished {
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
