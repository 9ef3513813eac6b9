//! Where NVIDIA's compilers and headers may be installed.

use std::env;
use std::ffi::c_int;
use std::path::{Path, PathBuf};

/// Folders that may hold `bin`, `lib` and `include`: toolkits, then NVIDIA's Python wheels for this
/// major version of CUDA.
pub(super) fn roots(major: c_int) -> Vec<PathBuf> {
    let named = |names: [&'static str; 2]| names.into_iter().filter_map(env::var_os);
    let mut roots: Vec<_> = named(["CUDA_PATH", "CUDA_HOME"]).map(PathBuf::from).collect();
    roots.push("/usr/local/cuda".into());
    roots.extend(wheels(major, None));
    roots.extend(named(["VIRTUAL_ENV", "CONDA_PREFIX"]).map(PathBuf::from));
    roots
}

/// The `nvidia` folder of Python packages that `root` is in, if it is a wheel's.
fn wheel_folder(root: &Path) -> Option<&Path> {
    root.parent().filter(|parent| parent.ends_with("nvidia"))
}

/// The roots of the wheels for one major version, first those in the same place as `beside`.
/// CUDA 13's wheels share one root, and each of CUDA 12's has its own.
fn wheels(major: c_int, beside: Option<&Path>) -> Vec<PathBuf> {
    let sites = crate::compile::python_packages().into_iter().map(|site| site.join("nvidia"));
    let is_wanted =
        |name: &str| match name.strip_prefix("cu").and_then(|it| it.parse::<c_int>().ok()) {
            Some(version) => major == version,
            None => major == 12,
        };
    let mut roots = Vec::new();
    for folder in beside.and_then(wheel_folder).map(PathBuf::from).into_iter().chain(sites) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let wanted = entries.filter(|it| it.file_name().to_str().is_some_and(is_wanted));
        let mut found: Vec<_> =
            wanted.map(|it| it.path()).filter(|it| !roots.contains(it)).collect();
        found.sort();
        roots.append(&mut found);
    }
    roots
}

/// The folders of NVIDIA's headers, for the compiler of this major version that is in `root`.
///
/// A toolkit has them all. Wheels may lie in several places, as when PyTorch brought some of them.
pub(super) fn include_folders(root: &Path, major: c_int) -> Vec<PathBuf> {
    let has_headers = |root: &PathBuf| root.join("include/cuda_fp16.h").exists();
    let wheels = wheels(major, Some(root));
    let toolkit = match wheel_folder(root).is_some() && wheels.iter().any(has_headers) {
        true => None,
        false => [root.into()].into_iter().chain(roots(major)).find(has_headers),
    };
    let roots = toolkit.filter(|it| !wheels.contains(it)).map_or(wheels, |toolkit| vec![toolkit]);
    let folders = roots.iter().flat_map(|root| [root.join("include/cccl"), root.join("include")]);
    folders.filter(|folder| folder.is_dir()).collect()
}

/// As [`include_folders`], for nvcc, which knows those of a toolkit by itself.
pub(super) fn include_folders_of_wheel(root: &Path, major: c_int) -> Vec<PathBuf> {
    wheel_folder(root).map(|_| include_folders(root, major)).unwrap_or_default()
}

/// When each folder last changed, which tells apart the versions of the headers in it.
pub(super) fn ages(folders: &[PathBuf]) -> Vec<Option<std::time::SystemTime>> {
    folders.iter().map(|folder| folder.metadata().and_then(|it| it.modified()).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wheels_compiler_gets_the_headers_of_its_own_version_from_every_wheel_beside_it() {
        let site = tempfile::tempdir().unwrap();
        let nvidia = site.path().join("nvidia");
        let twelve = ["cuda_cccl/include", "cuda_nvrtc/include", "cuda_runtime/include"];
        let thirteen = ["cu13/include/cccl", "cu13/include"];
        for folder in twelve.iter().chain(&thirteen) {
            std::fs::create_dir_all(nvidia.join(folder)).unwrap();
        }
        for folder in [twelve[2], thirteen[1]] {
            std::fs::write(nvidia.join(folder).join("cuda_fp16.h"), "").unwrap();
        }
        for (root, major, expected) in [("cuda_nvrtc", 12, &twelve[..]), ("cu13", 13, &thirteen)] {
            let found = include_folders(&nvidia.join(root), major);
            let here: Vec<_> = found.iter().map_while(|it| it.strip_prefix(&nvidia).ok()).collect();
            assert_eq!(here, expected.iter().map(Path::new).collect::<Vec<_>>());
        }
    }
}
