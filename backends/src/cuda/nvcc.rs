//! Builds a `.cu` file that also holds host code, which NVRTC cannot read. The host code is
//! checked and then dropped: none of it is ever run.

use super::nvrtc::{Compiled, float_options};
use super::ptx::variables;
use super::toolkit::roots;
use crate::compile::tool;
use std::ffi::{OsStr, OsString};
use std::path::Path;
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

pub(super) struct Nvcc {
    program: OsString,
    pub version: String,
}

impl Nvcc {
    /// The one that `TERCET_NVCC` names; or else the one on the path, or in a toolkit.
    pub fn find() -> Result<Option<Self>, Failure> {
        let candidates = match std::env::var_os("TERCET_NVCC").filter(|name| !name.is_empty()) {
            Some(named) => vec![named],
            None => {
                let toolkits = roots().into_iter().map(|root| root.join("bin/nvcc").into());
                std::iter::once("nvcc".into()).chain(toolkits).collect()
            }
        };
        for program in candidates {
            match tool::version(&program) {
                Ok(version) => return Ok(Some(Self { program, version })),
                Err(failure) if failure.is_host_limit() => return Err(failure),
                Err(_) => {}
            }
        }
        Ok(None)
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
            Some(rest.split_once(';')?.0.to_owned())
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
        let options = [phase, &architecture, "--std=c++17", "--disable-warnings"];
        let options = options.into_iter().chain(float_options(fast)).map(OsStr::new);
        tool::translate(&self.program, Path::new(name), input, options, &[])
    }
}
