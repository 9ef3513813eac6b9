//! Where NVIDIA's compilers and headers may be installed.

use std::env;
use std::path::PathBuf;

/// Folders that may hold `lib` and `include`: toolkits, then NVIDIA's Python wheels.
pub(super) fn roots() -> Vec<PathBuf> {
    let named = |names: [&'static str; 2]| names.into_iter().filter_map(env::var_os);
    let mut roots: Vec<_> = named(["CUDA_PATH", "CUDA_HOME"]).map(PathBuf::from).collect();
    roots.push("/usr/local/cuda".into());
    let wheels = |site: PathBuf| {
        ["cu13", "cuda_nvrtc", "cuda_runtime"].map(|name| site.join("nvidia").join(name))
    };
    roots.extend(crate::compile::python_packages().into_iter().flat_map(wheels));
    roots.extend(named(["VIRTUAL_ENV", "CONDA_PREFIX"]).map(PathBuf::from));
    roots
}
