//! Finds the compiler and the architecture with which an unedited file builds.

use super::host_code::host_code;
use super::nvcc::{Nvcc, lacks_host_compiler};
use super::nvrtc::{Compiled, Nvrtc, Target};
use crate::Code;
use crate::compile::{Compilation, CompileChecker, CompileFor};
use serde::Serialize;
use tercet_core::Failure;
use tercet_policies::Blame;

/// Machine code, with the symbols of two name expressions.
type Built = Compiled<[String; 2]>;

/// The first compute capability with instructions that later ones lack, as `sm_90a` has.
const FIRST_SPECIFIC: i32 = 90;

/// The compiler of one file.
pub(super) struct Tool<'a> {
    nvrtc: &'a Nvrtc,
    /// Used in place of NVRTC.
    nvcc: Option<Nvcc>,
    architecture: String,
    code: &'a Code,
}

impl<'a> Tool<'a> {
    /// Builds `source`, the full text made from `code`, with NVRTC or else with nvcc. A lane uses
    /// the instructions that only its own chip has if the source asks for them.
    pub fn build(
        (nvrtc, target): (&'a Nvrtc, Target),
        (checker, consumer): (&CompileChecker, CompileFor<'_>),
        code: &'a Code,
        source: &str,
        names: [&str; 2],
    ) -> Result<(Self, Built), Failure> {
        let build = |architecture: &str| {
            let tool = Self { nvrtc, nvcc: None, architecture: architecture.into(), code };
            tool.with_either_compiler(target, source, |tool| {
                let run = &|_: &str| tool.compile(source, names, architecture);
                let setting = (names, tool.setting());
                checker.get(consumer, Compilation { source, setting, run, same: Built::eq })
            })
        };
        let general = &nvrtc.architecture;
        if target.capability < FIRST_SPECIFIC
            || !general.ends_with(&format!("_{}", target.capability))
        {
            return build(general);
        }
        let (specific, is_lane) = (format!("{general}a"), matches!(consumer, CompileFor::Lane(_)));
        if is_lane && code.words().any(is_specific_macro) {
            return build(&specific);
        }
        build(general).or_else(|mut failure| match lacks_instruction(&failure) {
            true if is_lane => build(&specific),
            true => {
                failure.message +=
                    &format!("\nThe architecture `{specific}` has more instructions.");
                Err(failure)
            }
            false => Err(failure),
        })
    }

    /// All that the compiler's output depends on, besides the source.
    pub fn setting(&self) -> impl Serialize {
        let fast = self.code.fast;
        (
            self.nvrtc.setting(fast),
            self.nvcc.as_ref().map(|it| it.setting(fast)),
            &self.architecture,
        )
    }

    /// The mangled form of the second name expression, which takes no machine code.
    pub fn answer(&self, source: &str, names: [&str; 2]) -> Result<String, Failure> {
        let architecture = self.architecture.replace("sm_", "compute_");
        let Compiled { symbols: [_, answer], .. } = self.compile(source, names, &architecture)?;
        Ok(answer)
    }

    fn compile(
        &self,
        source: &str,
        names: [&str; 2],
        architecture: &str,
    ) -> Result<Built, Failure> {
        match &self.nvcc {
            Some(nvcc) => nvcc.compile(source, self.code.fast, names, architecture),
            None => self.nvrtc.compile(source, self.code.fast, names, architecture),
        }
    }

    /// If both compilers refuse the file, the one that could read it says why.
    fn with_either_compiler(
        mut self,
        target: Target,
        source: &str,
        build: impl Fn(&Self) -> Result<Built, Failure>,
    ) -> Result<(Self, Built), Failure> {
        let refusal = match build(&self) {
            // Both compilers have the same assembler, whose errors are written otherwise.
            Err(it) if it.blame == Blame::Kernel && it.message.contains("error:") => it,
            built => return Ok((self, built?)),
        };
        self.nvcc = Nvcc::find(self.nvrtc, target.cuda_major)?;
        let second = match self.nvcc.as_ref().map(|_| build(&self)).transpose() {
            Ok(Some(built)) => return Ok((self, built)),
            Err(failure) if failure.blame != Blame::Kernel || lacks_instruction(&failure) => {
                return Err(failure);
            }
            other => other.err(),
        };
        let origin = &self.code.origin;
        let cause = match host_code(&self.code.text) {
            Some(sign) => format!("{origin} holds host code, such as `{sign}`"),
            None if refusal.message.contains("catastrophic error") => {
                format!("{origin} includes a header that NVRTC lacks or cannot read")
            }
            None => return Err(self.entry_or_source(source, refusal)),
        };
        let command = target.install_command();
        let remedy = match second {
            Some(failure) if !lacks_host_compiler(&failure) => return Err(failure),
            Some(_) => "nvcc has no C++ compiler. Install g++".into(),
            None if target.needs_cuda_12() => format!(
                "no nvcc of CUDA 12 was found. `{command}` brings NVIDIA's headers, but no wheel \
                 has that nvcc: install the toolkit or conda-forge's `cuda-nvcc`, or set TERCET_NVCC"
            ),
            None => format!("nvcc was not found. Run `{command}`, or set TERCET_NVCC"),
        };
        Err(Failure::build(format!(
            "{cause}, and {remedy}; or move the kernels and their device functions to a file with \
             no host headers, calls or launches.\n{refusal}"
        )))
    }

    /// Tells a wrong entry point from a mistake in the source.
    fn entry_or_source(&self, source: &str, failure: Failure) -> Failure {
        let Code { entry, origin, fast, .. } = self.code;
        // If the source builds alone, the entry point or its instantiation is at fault.
        if let Err(mistake) = self.nvrtc.compile(source, *fast, [], &self.architecture) {
            return mistake;
        }
        if failure.message.contains(&format!("{origin}(")) {
            return failure;
        }
        let first = failure.message.lines().next().unwrap_or_default();
        let reason = first.split_once("error: ").map_or(first, |(_, reason)| reason);
        Failure::build(format!("{origin}: `{entry}` does not name one kernel: {reason}"))
    }
}

/// Whether source tests for such an architecture by this macro.
fn is_specific_macro(word: &str) -> bool {
    word.starts_with("__CUDA_ARCH_FEAT_")
        || (word.starts_with("__CUDA_ARCH_") && word.ends_with("SPECIFIC__"))
}

/// The assembler says the first, and a wrapper in `cuda::ptx` the second.
fn lacks_instruction(failure: &Failure) -> bool {
    ["not supported on .target", "__cuda_ptx_"].iter().any(|it| failure.message.contains(it))
}
