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
    let python_path = env::var_os(crate::compile::WHEELS_VARIABLE);
    roots.extend(python_path.iter().flat_map(env::split_paths).flat_map(wheels));
    for prefix in named(["VIRTUAL_ENV", "CONDA_PREFIX"]).map(PathBuf::from) {
        for entry in prefix.join("lib").read_dir().into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(b"python") {
                roots.extend(wheels(entry.path().join("site-packages")));
            }
        }
        roots.push(prefix);
    }
    roots
}
