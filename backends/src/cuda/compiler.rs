//! From a kernel's source to its image and its signature. None of this needs a GPU.

use super::layout::Probe;
use super::nvrtc::{Compiled, Nvrtc, Target};
use super::signature::{SIGNATURE, decode, kernel_expression, params_question};
use super::tool::Tool;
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
    target: Target,
    checker: CompileChecker,
}

impl Compiler {
    pub fn new(target: Target, cache: Cache, lanes: u32) -> Self {
        Self { nvrtc: Nvrtc::find(target), target, checker: CompileChecker::new(cache, lanes) }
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

    /// Makes the compiler use the instructions that only this chip has, for the suffix `a`, or only
    /// its family, for `f`.
    pub fn with_suffix(mut self, suffix: &str) -> Self {
        if let Some(nvrtc) = self.nvrtc.as_mut().ok().filter(|_| !suffix.is_empty()) {
            nvrtc.architecture = format!("sm_{}{suffix}", self.target.capability);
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
        let run = &|_: &str| Ok(nvrtc.compile(source, fast, [], &nvrtc.architecture)?.bytes);
        let setting = (nvrtc.setting(fast), &nvrtc.architecture);
        self.checker.get(consumer, Compilation { source, setting, run, same: Vec::eq })
    }

    pub fn compile(&self, code: &Code, consumer: CompileFor<'_>) -> Result<Image, Failure> {
        let (mut launch, mut may_discard_const) = (Default::default(), true);
        let (bytes, symbol, signature) = match code.language {
            Language::Cuda => self.build_unedited(code, consumer)?,
            Language::Portable => {
                let portable =
                    portable::translate(code, tercet_lang::Target::Cuda, PORTABLE_SYMBOL)?;
                (launch, may_discard_const) = (portable.launch, portable.may_discard_const);
                (
                    self.compile_extern_c(&portable.text, code.fast, consumer)?,
                    PORTABLE_SYMBOL.into(),
                    portable.signature,
                )
            }
            other => return Err(Unsupported::Language(other).into()),
        };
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
        let (tool, Compiled { bytes, symbols: [symbol, params], variables }) = Tool::build(
            (nvrtc, self.target),
            (&self.checker, consumer),
            code,
            &source,
            [&kernel, &params],
        )?;
        let mut params = decode(&params).ok_or_else(|| {
            let place = format!("`{entry}` in {origin}");
            Unsupported::Parameter { sort: "a parameter of a type that it does not know", place }
        })?;
        let names = names::of(&written, entry, params.len()).unwrap_or_default();
        params.iter_mut().zip(names).for_each(|(param, name)| param.name = name);
        self.add_layouts(&tool, consumer, &written, entry, &mut params)?;
        let variables = variables::of_source(&variables, &written, |types| {
            let entry = "tercet_variables";
            let written = format!("{written}\n__global__ void {entry}({types}) {{}}\n");
            let source = [SIGNATURE, &written].concat();
            let mut params =
                decode(&self.ask(&tool, consumer, &source, entry, &params_question(entry))?);
            self.add_layouts(
                &tool,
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
        tool: &Tool<'_>,
        consumer: CompileFor<'_>,
        written: &str,
        entry: &str,
        params: &mut [Param],
    ) -> Result<(), Failure> {
        if params.iter().any(|param| matches!(param.kind.item(), Some(Type::Record(_)))) {
            let probe = Probe::new(written);
            let source = [SIGNATURE, &probe.text(), written].concat();
            probe
                .apply(&self.ask(tool, consumer, &source, entry, &Probe::question(entry))?, params);
        }
        Ok(())
    }

    /// The mangled form of a name expression, or nothing if the source does not build with it.
    fn ask(
        &self,
        tool: &Tool<'_>,
        consumer: CompileFor<'_>,
        source: &str,
        entry: &str,
        question: &str,
    ) -> Result<String, Failure> {
        let kernel = kernel_expression(entry);
        let run = &|_: &str| match tool.answer(source, [&kernel, question]) {
            Err(failure) if failure.blame == Blame::Kernel => Ok(String::new()),
            answer => answer,
        };
        let setting = (question, tool.setting());
        self.checker.get(consumer, Compilation { source, setting, run, same: String::eq })
    }
}
