//! Builds a `.cu` file that NVRTC cannot read, such as one that also holds host code. The host code
//! is checked and then dropped: none of it is ever run.

use super::nvrtc::{Compiled, Nvrtc, float_options};
use super::ptx::variables;
use super::toolkit;
use crate::compile::tool;
use serde::Serialize;
use std::ffi::{OsStr, c_int};
use std::path::{Path, PathBuf};
use tercet_core::Failure;

/// Names in anonymous namespaces hold a hash of the temporary folder, which no two runs share.
fn without_folder_hash(ptx: &str) -> String {
    const FILE: &str = "_9_kernel_cu";
    let hash = ptx.split_once(FILE).and_then(|(before, _)| before.rsplit('_').next());
    match hash.filter(|hash| hash.len() == 8) {
        Some(hash) => ptx.replace(&format!("{hash}{FILE}"), &format!("00000000{FILE}")),
        None => ptx.into(),
    }
}

/// Each of these only lets more files build.
const OPTIONS: [&str; 6] = [
    "--std=c++17",
    "--disable-warnings",
    "--expt-relaxed-constexpr",
    "--extended-lambda",
    // The host's compiler only preprocesses.
    "--allow-unsupported-compiler",
    // PyTorch pins the runtime's wheel, which may then be older than nvcc's.
    "-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK",
];

pub(super) struct Nvcc {
    program: PathBuf,
    version: String,
    include_folders: Vec<PathBuf>,
}

/// The major version in the output of `nvcc --version`.
fn major_of(version: &str) -> Option<c_int> {
    version.split_once("release ")?.1.split_once('.')?.0.parse().ok()
}

/// Whether nvcc failed because it has no compiler for the host's C++.
pub(super) fn lacks_host_compiler(failure: &Failure) -> bool {
    ["Failed to preprocess host compiler", "cc1plus'"].iter().any(|it| failure.message.contains(it))
}

impl Nvcc {
    /// The one that `TERCET_NVCC` names; or else the one beside `nvrtc`, on the path, or in a
    /// toolkit. One whose code a driver of CUDA `cuda_major` cannot load is passed over.
    pub fn find(nvrtc: &Nvrtc, cuda_major: c_int) -> Result<Option<Self>, Failure> {
        let inside = |root: &PathBuf| Some(root.join("bin/nvcc")).filter(|it| it.exists());
        let candidates = match std::env::var_os("TERCET_NVCC").filter(|name| !name.is_empty()) {
            Some(named) => vec![named.into()],
            None => {
                let first = inside(&nvrtc.root).into_iter().chain(["nvcc".into()]);
                first.chain(toolkit::roots(nvrtc.major).iter().filter_map(inside)).collect()
            }
        };
        for program in candidates {
            match tool::version(program.as_os_str()) {
                Ok(version) => {
                    let major = major_of(&version).unwrap_or(nvrtc.major);
                    if major <= cuda_major {
                        let root = program.ancestors().nth(2).unwrap_or(&program);
                        let include_folders = toolkit::include_folders_of_wheel(root, major);
                        return Ok(Some(Self { program, version, include_folders }));
                    }
                }
                Err(failure) if failure.is_host_limit() => return Err(failure),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    /// All that the compiler's output depends on, besides the source and the architecture.
    pub fn setting(&self, fast: bool) -> impl Serialize {
        (&self.version, toolkit::ages(&self.include_folders), OPTIONS, float_options(fast))
    }

    /// Compiles `source` for `sm_NN` or `compute_NN`, and finds the symbols of two kernels.
    pub fn compile(
        &self,
        source: &str,
        fast: bool,
        kernels: [&str; 2],
        architecture: &str,
    ) -> Result<Compiled<[String; 2]>, Failure> {
        // In PTX, each of these is initialised with its kernel's symbol.
        let markers = ["tercet_first", "tercet_second"];
        let mut source = format!("{source}\n#line 1 \"<the entry point>\"\n");
        for (marker, kernel) in markers.iter().zip(kernels) {
            source += &format!("__device__ auto {marker} = {kernel};\n");
        }
        let ptx = self.translate("kernel.cu", source.as_bytes(), "-ptx", fast, architecture)?;
        let text = without_folder_hash(&String::from_utf8_lossy(&ptx));
        let symbol = |marker| {
            let (_, rest) = text.split_once(&format!(" {marker} = "))?;
            let symbol = rest.split_once(';')?.0;
            text.contains(&format!(".entry {symbol}(")).then(|| symbol.to_owned())
        };
        let [Some(first), Some(second)] = markers.map(symbol) else {
            return Err(Failure::build("nvcc's output does not name the kernel"));
        };
        let variables = variables(&text, &first);
        let bytes = match architecture.starts_with("sm_") {
            true => self.translate("kernel.ptx", text.as_bytes(), "-cubin", fast, architecture)?,
            false => text.into(),
        };
        Ok(Compiled { bytes, symbols: [first, second], variables })
    }

    fn translate(
        &self,
        name: &str,
        input: &[u8],
        phase: &str,
        fast: bool,
        architecture: &str,
    ) -> Result<Vec<u8>, Failure> {
        let architecture = format!("--gpu-architecture={architecture}");
        let options = [phase, &architecture].into_iter().chain(OPTIONS).chain(float_options(fast));
        let folders = self.include_folders.iter().flat_map(|it| ["-I".as_ref(), it.as_os_str()]);
        let options = options.map(OsStr::new).chain(folders);
        tool::translate(self.program.as_os_str(), Path::new(name), input, options, &[])
    }
}
