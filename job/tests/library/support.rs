//! A small job in a temporary folder.

use std::fs;
use std::path::PathBuf;
use tempfile::TempDir;
use tercet::{Builder, Runtime};
use tercet_job::Job;
use tercet_job::array::{ArrayFile, Selection};

const JOB: &str = r#"[kernels.add]
portable = "add.cl"

[buffers]
a = { file = "a.bin", dtype = "i32", shape = [4] }
b = { like = "a", save = "b.npy" }

[[launch]]
kernel = "add"
global = [4]
args = [{ in = "a" }, { out = "b" }, { i32 = 10 }]
"#;

/// What the job saves as `b.npy`.
pub const RESULT: [i32; 4] = [11, 12, 13, 14];

/// A runtime on the CPU alone, with no ledger.
pub fn builder() -> Builder {
    Runtime::builder().devices("native").nats("").stateless()
}

pub fn runtime() -> Runtime {
    builder().open().unwrap()
}

pub struct JobFolder(TempDir);

impl JobFolder {
    pub fn new() -> Self {
        Self::with_kernel("b[i] = a[i] + n;")
    }

    pub fn with_kernel(body: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        let head = "kernel void add(global const int *a, global int *b, int n)";
        folder.write("add.cl", format!("{head} {{\n    int i = get_global_id(0);\n    {body}\n}}"));
        folder.write("a.bin", [1, 2, 3, 4].map(i32::to_le_bytes).concat());
        folder.write("job.toml", JOB);
        folder
    }

    /// Replaces `old` with `new` in the job file.
    pub fn edit(self, old: &str, new: &str) -> Self {
        let job = fs::read_to_string(self.path("job.toml")).unwrap();
        assert!(job.contains(old), "the job has no {old}");
        self.write("job.toml", job.replacen(old, new, 1));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn load(&self) -> Job {
        Job::load(self.path("job.toml")).unwrap()
    }

    /// The array that a run saved in `out`.
    pub fn saved(&self) -> Vec<i32> {
        let array = ArrayFile::open(self.path("out/b.npy"), Selection::OnlyOr("b")).unwrap();
        array.read().unwrap().as_chunks().0.iter().copied().map(i32::from_le_bytes).collect()
    }
}
