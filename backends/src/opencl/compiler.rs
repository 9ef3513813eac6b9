//! Builds source into images, and images into programs, once for all the lanes of a worker.

use super::build::{build, build_source, one_at_a_time};
use super::commands::run_once;
use super::constness::{FORBID_CONVERSIONS, may_discard_const};
use super::floats::Floats;
use super::objects::{Context, Kernel, Program};
use super::options::{OPTION_VARIABLES, for_run, usual_options};
use super::pocl::{self, machine_code};
use super::types::PROBE;
use super::{compile_lock, rusticl, signature, variables};
use crate::capability::Unsupported;
use crate::compile::{Compilation, CompileChecker, CompileFor};
use crate::kernel::portable::{self, PORTABLE_SYMBOL};
use crate::offload::FOR_HELPERS;
use crate::sync::lock;
use crate::{Code, DeviceKind, Feature, Format, Image, Language, Need, Offer, Standard, Version};
use opencl3::error_codes::CL_INVALID_KERNEL_NAME;
use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex, Weak};
use tercet_core::{Failure, ParamKind, Signature};
use tercet_lang::Target;
use tercet_policies::ErrorKind;
use tercet_voter::Digest;

pub(super) struct Compiler {
    checker: CompileChecker,
    /// Identifies the compiler and the device in the cache's keys.
    setting: Vec<String>,
    platform: String,
    /// The latest OpenCL C that the driver compiles.
    language: Option<Version>,
    programs: Mutex<HashMap<Digest, Weak<Program>>>,
}

impl Compiler {
    pub fn new(offer: &Offer, checker: CompileChecker) -> Self {
        let mut setting = vec![offer.name.clone()];
        setting.extend(offer.compiler.clone());
        if offer.kind == DeviceKind::Cpu {
            setting.extend(crate::cpu::processor::cpuinfo());
        }
        setting.extend(OPTION_VARIABLES.map(|name| std::env::var(name).unwrap_or_default()));
        let language = offer.capabilities.versions.get(&Standard::OpenClC).copied();
        let platform = offer.locator.clone();
        Self { checker, setting, platform, language, programs: Mutex::default() }
    }

    /// Replaces a failure that names no error in the source with the limit of the host that caused
    /// it, if there is one.
    fn explain(&self, failure: Failure) -> Failure {
        let is_log = failure.kind == ErrorKind::Build;
        let is_explained = is_log && failure.message.to_lowercase().contains("error");
        if is_explained {
            failure
        } else {
            pocl::check_host(&self.platform).err().unwrap_or(failure)
        }
    }

    /// Builds Tercet's own kernels: the helpers, or the known-answer test's.
    pub fn build_internal(
        &self,
        context: &Context,
        source: &str,
        options: &CStr,
    ) -> Result<Program, Failure> {
        let run = &|name: &str| {
            let _lock = compile_lock::acquire(source);
            let program = build(context.source(source)?, &for_run(options, name))?;
            Ok(one_at_a_time(|| program.binary())?)
        };
        let same = |a: &Vec<u8>, b: &Vec<u8>| machine_code(a) == machine_code(b);
        let compilation = Compilation { source, setting: (options, &self.setting), run, same };
        build(context.binary(&self.checker.get(FOR_HELPERS, compilation)?)?, options)
    }

    pub fn load(&self, context: &Context, image: &Image) -> Result<Arc<Program>, Failure> {
        let digest = Digest::of(&image.bytes);
        let mut programs = lock(&self.programs);
        // Variables belong to a program, so one that has any is not shared.
        let is_shared = image.signature.as_ref().is_none_or(|it| it.variables().is_empty());
        if let Some(program) = programs.get(&digest).and_then(Weak::upgrade).filter(|_| is_shared) {
            return Ok(program);
        }
        let is_il = Format::SpirV.architecture_of(&image.bytes).is_ok();
        let made = if is_il { context.il(&image.bytes) } else { context.binary(&image.bytes) };
        let built =
            made.map_err(Failure::from).and_then(|program| build(program, usual_options(context)));
        let built = built.map_err(|failure| self.explain(failure));
        let program = Arc::new(built.map_err(|failure| match failure.kind {
            ErrorKind::Build => Unsupported::Refused(failure.message).into(),
            ErrorKind::InvalidInput => Unsupported::Refused("it is malformed".into()).into(),
            _ => failure,
        })?);
        programs.retain(|_, program| program.strong_count() > 0);
        programs.insert(digest, Arc::downgrade(&program));
        Ok(program)
    }

    pub fn compile(
        &self,
        context: &Context,
        code: &Code,
        consumer: CompileFor<'_>,
    ) -> Result<Image, Failure> {
        let (mut launch, mut discards_const) = Default::default();
        let (source, symbol, checked) = match code.language {
            Language::OpenCl => {
                Floats::of(context.device).check(code, None)?;
                let written = portable::with_defines(code);
                (code.contraction_pragma() + &written, &*code.entry, None)
            }
            Language::Portable => {
                let portable = portable::translate(code, Target::OpenCl, PORTABLE_SYMBOL)?;
                Floats::of(context.device).check(code, Some(&portable))?;
                if portable.copies_odd_structs {
                    rusticl::check_struct_copies(&self.platform, context)?;
                }
                (launch, discards_const) = (portable.launch, portable.may_discard_const);
                (
                    code.contraction_pragma() + &portable.text,
                    PORTABLE_SYMBOL,
                    Some(portable.signature),
                )
            }
            other => return Err(Unsupported::Language(other).into()),
        };
        if source.contains('\0') {
            return Err(Failure::build(format!("{} contains a NUL byte", code.origin)));
        }
        let options = self.options(context, code);
        let run = &|name: &str| {
            compile(context, code, &source, &for_run(&options, name), symbol, checked.clone())
                .map_err(|failure| self.explain(failure))
        };
        let same = |a: &Image, b: &Image| {
            let code =
                |image: &Image| Image { bytes: machine_code(&image.bytes).into(), ..image.clone() };
            code(a) == code(b)
        };
        let setting = (symbol, &checked, &options, &self.setting);
        let image =
            self.checker.get(consumer, Compilation { source: &source, setting, run, same })?;
        Ok(Image { launch, may_discard_const: image.may_discard_const || discards_const, ..image })
    }

    /// A compiler reads OpenCL C 1.2 at most, unless it is told otherwise.
    fn options(&self, context: &Context, code: &Code) -> CString {
        let is_later = |need: &Need| match *need {
            Need::Feature(it) => matches!(it, Feature::SubGroups | Feature::WorkGroupCollectives),
            Need::Version(of, least) => of == Standard::OpenClC && least.major > 1,
            Need::Progress(_) => false,
        };
        let wanted = code.language == Language::OpenCl && code.needs.iter().any(is_later);
        let later = self.language.filter(|_| wanted).map(|it| format!(" -cl-std=CL{it}"));
        CString::new(
            [usual_options(context).to_bytes(), later.unwrap_or_default().as_bytes()].concat(),
        )
        .unwrap_or_default()
    }
}

/// Compiles `source`, the full text made from `code`. A portable kernel comes with its signature,
/// `checked`; for any other the compiler is asked.
fn compile(
    context: &Context,
    code: &Code,
    source: &str,
    options: &CStr,
    symbol: &str,
    checked: Option<Signature>,
) -> Result<Image, Failure> {
    let _lock = compile_lock::acquire(source);
    let build_source = |source: &str| build_source(context, source, options);
    // Source that builds only without these pragmas converts a pointer, and so may discard `const`.
    let careful = build_source(&format!("{FORBID_CONVERSIONS}{source}"));
    let ((program, log), converts) = match careful {
        Err(failure) if failure.kind == ErrorKind::Build => (build_source(source)?, true),
        careful => (careful?, false),
    };
    let ask_probe = |probe: &str, answers: &mut [u32]| {
        run_once(context, build_source(probe)?.0.kernel(PROBE)?, bytemuck::cast_slice_mut(answers))
    };
    let is_unedited = checked.is_none();
    let (symbol, mut signature) = match checked {
        // The compiler has just confirmed the translation's layouts.
        Some(signature) => (symbol.into(), signature),
        None => {
            let (symbol, kernel) = entry(&program, code)?;
            (symbol, signature::read(&kernel, source, ask_probe)?)
        }
    };
    let find = || variables::find(code, source, |text| Ok(build_source(text)?.0));
    let found = is_unedited.then(find).transpose()?.flatten();
    let (found, program) = found.unwrap_or((Vec::new(), program));
    // Taken before any of its kernels runs, since PoCL adds what it compiles for a launch.
    let bytes = one_at_a_time(|| program.binary())?;
    let params = signature::of_variables(&found, source, ask_probe)?;
    let confirmed =
        found.into_iter().zip(params).map(|(it, param)| it.confirm(context, &program, param));
    signature.variables = Some(confirmed.collect::<Result<_, _>>()?);
    let is_const = |kind| matches!(kind, ParamKind::Buffer { constant: true, .. });
    // A compiler that ignores the pragmas can only warn.
    let warned = ["qualifier", "pointer"].iter().any(|word| log.contains(word));
    Ok(Image {
        symbol,
        may_discard_const: signature.params.iter().any(|param| is_const(param.kind))
            && (converts || warned || may_discard_const(&portable::with_defines(code))),
        signature: Some(signature),
        bytes,
        ..Image::default()
    })
}

/// The kernel, with its symbol. PoCL's headers rename one that is named like a built-in function.
fn entry(program: &Program, code: &Code) -> Result<(String, Kernel), Failure> {
    let Code { origin, entry, .. } = code;
    for symbol in [entry.clone(), format!("_cl_{entry}")] {
        match program.kernel(&symbol) {
            Err(error) if error.code == CL_INVALID_KERNEL_NAME => {}
            found => return Ok((symbol, found?)),
        }
    }
    let names = program.kernel_names()?.replace(';', ", ");
    let names = if names.is_empty() { "none" } else { &names };
    Err(Failure::build(format!("{origin} has no kernel `{entry}`; its kernels: {names}")))
}
