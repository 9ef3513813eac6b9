//! From a kernel's source to its image and its signature. None of this needs a GPU.

use super::host_code::host_code;
use super::layout::Probe;
use super::nvcc::Nvcc;
use super::nvrtc::{Compiled, Nvrtc, Target, float_options};
use super::signature::{SIGNATURE, decode, kernel_expression, params_question};
use super::{names, variables};
use crate::capability::Unsupported;
use crate::compile::{Compilation, CompileChecker, CompileFor};
use crate::host::or_host_limit;
use crate::kernel::portable::{self, PORTABLE_SYMBOL};
use crate::offload::{FOR_HELPERS, helper_source};
use crate::{Cache, Code, Image, Language, test_kernel};
use tercet_core::{Failure, Param, Signature, Type};
use tercet_policies::Blame;

/// The helper kernels, and the known-answer test's. NVRTC's floats are strict for both.
pub(super) fn own_source() -> String {
    helper_source() + &test_kernel::source(test_kernel::PARTS)
}

/// Made from `own_source`. A test fails, and says how to make it again, when that changes.
pub(super) const HELPERS_PTX: &str = include_str!("helpers.ptx");

/// One worker's compiler, which its lanes share.
pub(super) struct Compiler {
    nvrtc: Result<Nvrtc, String>,
    checker: CompileChecker,
}

impl Compiler {
    pub fn new(target: Target, cache: Cache, lanes: u32) -> Self {
        Self { nvrtc: Nvrtc::find(target), checker: CompileChecker::new(cache, lanes) }
    }

    /// The compiler's name and version, or why there is none.
    pub fn version(&self) -> Result<String, String> {
        self.nvrtc.as_ref().map(|nvrtc| nvrtc.version.clone()).map_err(String::clone)
    }

    /// Makes the compiler produce PTX instead of a cubin.
    pub fn for_ptx(mut self) -> Self {
        if let Ok(nvrtc) = &mut self.nvrtc {
            nvrtc.architecture = nvrtc.architecture.replace("sm_", "compute_");
        }
        self
    }

    fn nvrtc(&self) -> Result<&Nvrtc, Failure> {
        self.nvrtc.as_ref().map_err(|why| or_host_limit(Unsupported::Compiler(why.clone()).into()))
    }

    /// Code for the helper kernels. With no compiler, that is PTX which the driver compiles.
    pub fn helper_image(&self) -> Result<Vec<u8>, Failure> {
        // If only a limit of the host kept NVRTC from loading, the worker must fail to start.
        if self.nvrtc().is_err_and(|failure| !failure.is_host_limit()) {
            return Ok(HELPERS_PTX.into());
        }
        self.compile_extern_c(&own_source(), false, FOR_HELPERS).map_err(|failure| {
            match failure.is_host_limit() {
                true => failure,
                false => Failure { blame: Blame::Driver, ..failure },
            }
        })
    }

    /// Compiles source whose kernels are `extern "C"`.
    fn compile_extern_c(
        &self,
        source: &str,
        fast: bool,
        consumer: CompileFor<'_>,
    ) -> Result<Vec<u8>, Failure> {
        let nvrtc = self.nvrtc()?;
        let run = &|_: &str| Ok(nvrtc.compile(source, fast, [])?.bytes);
        self.checker
            .get(consumer, Compilation { source, setting: nvrtc.setting(fast), run, same: Vec::eq })
    }

    pub fn compile(&self, code: &Code, consumer: CompileFor<'_>) -> Result<Image, Failure> {
        let mut launch = Default::default();
        let (bytes, symbol, signature) = match code.language {
            Language::Cuda => self.build_unedited(code, consumer)?,
            Language::Portable => {
                let portable =
                    portable::translate(code, tercet_lang::Target::Cuda, PORTABLE_SYMBOL)?;
                launch = portable.launch;
                (
                    self.compile_extern_c(&portable.text, code.fast, consumer)?,
                    PORTABLE_SYMBOL.into(),
                    portable.signature,
                )
            }
            other => return Err(Unsupported::Language(other).into()),
        };
        let may_discard_const = code.language == Language::Cuda;
        Ok(Image {
            symbol,
            signature: Some(signature),
            may_discard_const,
            uncleared_local: false,
            cooperative: false,
            launch,
            bytes,
        })
    }

    /// The machine code, symbol and signature of CUDA C++.
    fn build_unedited(
        &self,
        code: &Code,
        consumer: CompileFor<'_>,
    ) -> Result<(Vec<u8>, String, Signature), Failure> {
        let (nvrtc, Code { entry, origin, .. }) = (self.nvrtc()?, code);
        let written = portable::with_defines(code);
        let source = [SIGNATURE, &written].concat();
        let [kernel, params] = [kernel_expression(entry), params_question(entry)];
        let Compiled { bytes, symbols: [symbol, params], variables } =
            compile_unedited(nvrtc, &self.checker, consumer, code, &source, [&kernel, &params])?;
        let mut params = decode(&params).ok_or_else(|| {
            let place = format!("`{entry}` in {origin}");
            Unsupported::Parameter { sort: "a parameter of a type that it does not know", place }
        })?;
        let names = names::of(&written, entry, params.len()).unwrap_or_default();
        params.iter_mut().zip(names).for_each(|(param, name)| param.name = name);
        self.add_layouts(code, consumer, &written, entry, &mut params)?;
        let variables = variables::of_source(&variables, &written, |types| {
            let entry = "tercet_variables";
            let written = format!("{written}\n__global__ void {entry}({types}) {{}}\n");
            let source = [SIGNATURE, &written].concat();
            let mut params =
                decode(&self.ask(code, consumer, &source, entry, &params_question(entry))?);
            self.add_layouts(
                code,
                consumer,
                &written,
                entry,
                params.as_deref_mut().unwrap_or_default(),
            )?;
            Ok::<_, Failure>(params)
        })?;
        Ok((bytes, symbol, Signature { params, implicit_local: true, variables: Some(variables) }))
    }

    /// Adds the members of each struct among `params`. If the probe does not build, a struct is
    /// known by its size alone.
    fn add_layouts(
        &self,
        code: &Code,
        consumer: CompileFor<'_>,
        written: &str,
        entry: &str,
        params: &mut [Param],
    ) -> Result<(), Failure> {
        if params.iter().any(|param| matches!(param.kind.item(), Some(Type::Record(_)))) {
            let probe = Probe::new(written);
            let source = [SIGNATURE, &probe.text(), written].concat();
            probe
                .apply(&self.ask(code, consumer, &source, entry, &Probe::question(entry))?, params);
        }
        Ok(())
    }

    /// The mangled form of a name expression, or nothing if the source does not build with it.
    fn ask(
        &self,
        code: &Code,
        consumer: CompileFor<'_>,
        source: &str,
        entry: &str,
        question: &str,
    ) -> Result<String, Failure> {
        let (nvrtc, kernel) = (self.nvrtc()?, kernel_expression(entry));
        let run = &|name: &str| {
            let once = CompileChecker::new(Cache::default(), 1);
            match compile_unedited(
                nvrtc,
                &once,
                CompileFor::Lane(name),
                code,
                source,
                [&kernel, question],
            ) {
                Ok(Compiled { symbols: [_, answer], .. }) => Ok(answer),
                Err(failure) if failure.blame == Blame::Kernel => Ok(String::new()),
                Err(failure) => Err(failure),
            }
        };
        let setting = (question, nvrtc.setting(code.fast));
        self.checker.get(consumer, Compilation { source, setting, run, same: String::eq })
    }
}

/// Compiles `source`, the full text made from `code`, with NVRTC; or with nvcc if it holds host
/// code.
fn compile_unedited(
    nvrtc: &Nvrtc,
    checker: &CompileChecker,
    consumer: CompileFor<'_>,
    code: &Code,
    source: &str,
    kernels: [&str; 2],
) -> Result<Compiled<[String; 2]>, Failure> {
    let (origin, same) = (&code.origin, Compiled::eq);
    let run = &|_: &str| compile_entry(nvrtc, code, source, kernels);
    let setting = (kernels, nvrtc.setting(code.fast));
    checker.get(consumer, Compilation { source, setting, run, same }).or_else(|failure| {
        let sign = host_code(&code.text).filter(|_| failure.blame == Blame::Kernel);
        let Some(sign) = sign else { return Err(failure) };
        let nvcc = Nvcc::find()?.ok_or_else(|| {
            Failure::build(format!(
                "{origin} holds host code, such as `{sign}`, and nvcc was not found. Install \
                 it or name it in TERCET_NVCC; or move the kernels and their device functions \
                 to a file with no host headers, calls or launches.\n{failure}"
            ))
        })?;
        let setting = (kernels, &nvcc.version, float_options(code.fast), &nvrtc.architecture);
        let run = &|_: &str| nvcc.compile(source, code.fast, kernels, &nvrtc.architecture);
        checker.get(consumer, Compilation { source, setting, run, same })
    })
}

/// Compiles with NVRTC, and tells a wrong entry point from a mistake in the source.
fn compile_entry(
    nvrtc: &Nvrtc,
    code: &Code,
    source: &str,
    kernels: [&str; 2],
) -> Result<Compiled<[String; 2]>, Failure> {
    let Code { entry, origin, .. } = code;
    nvrtc.compile(source, code.fast, kernels).or_else(|failure| {
        if failure.blame != Blame::Kernel {
            return Err(failure);
        }
        // If the source builds alone, the entry point or its instantiation is at fault.
        nvrtc.compile(source, code.fast, [])?;
        if failure.message.contains(&format!("{origin}(")) {
            return Err(failure);
        }
        let first = failure.message.lines().next().unwrap_or_default();
        let reason = first.split_once("error: ").map_or(first, |(_, reason)| reason);
        Err(Failure::build(format!("{origin}: `{entry}` does not name one kernel: {reason}")))
    })
}
