//! Builds source into images, and images into programs, once for all the lanes of a worker.

use super::commands::Commands;
use super::constness::{FORBID_CONVERSIONS, may_discard_const};
use super::log::relocate;
use super::objects::{Argument, Context, Kernel, Program};
use super::signature::{self, PROBE};
use super::{pocl, turn, variables};
use crate::compiles::{Compile, Compiles, User};
use crate::host_limit::build_failure;
use crate::lack::Lack;
use crate::offload::HELPERS_USER;
use crate::portable::{self, Dialect};
use crate::{Code, DeviceKind, Feature, Format, Image, Language, Need, Offer, Standard, Version};
use opencl3::device::*;
use opencl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_INVALID_KERNEL_NAME};
use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use tercet_core::{Failure, ParamKind, Range, Signature};
use tercet_policies::ErrorKind;
use tercet_voter::Digest;

/// Drivers take further options from these variables.
pub(super) const OPTION_VARIABLES: [&str; 3] =
    ["POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND"];

/// A portable kernel's own name may be one that OpenCL C has taken, such as `dot` or `step`.
pub(super) const PORTABLE_SYMBOL: &str = "tc0_kernel";

/// What strict floats need of a device.
const STRICT: [(u64, &str); 4] = [
    (CL_FP_DENORM, "f32 denormals"),
    (CL_FP_INF_NAN, "f32 infinities and NaNs"),
    (CL_FP_ROUND_TO_NEAREST, "f32 rounding to nearest"),
    (CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, "correctly rounded f32 divide and square root"),
];

pub(super) struct Compiler {
    compiles: Compiles,
    /// Names the compiler and the device.
    setting: Vec<String>,
    platform: String,
    /// The latest OpenCL C that it compiles.
    language: Option<Version>,
    programs: Mutex<HashMap<Digest, Weak<Program>>>,
}

impl Compiler {
    pub fn new(offer: &Offer, compiles: Compiles) -> Self {
        let mut setting = vec![offer.name.clone()];
        setting.extend(offer.compiler.clone());
        if offer.kind == DeviceKind::Cpu {
            setting.extend(crate::cpu::processor());
        }
        setting.extend(OPTION_VARIABLES.map(|name| std::env::var(name).unwrap_or_default()));
        let language = offer.capabilities.versions.get(&Standard::OpenClC).copied();
        let platform = offer.locator.clone();
        Self { compiles, setting, platform, language, programs: Mutex::default() }
    }

    /// `failure`, unless its log names no error in the source and the host lacks something.
    fn explain(&self, failure: Failure) -> Failure {
        let is_log = failure.kind == ErrorKind::Build;
        let is_explained = is_log && failure.message.to_lowercase().contains("error");
        if is_explained {
            failure
        } else {
            pocl::check_host(&self.platform).err().unwrap_or(failure)
        }
    }

    /// Builds kernels of Tercet's own.
    pub fn own(&self, context: &Context, source: &str, options: &CStr) -> Result<Program, Failure> {
        let run = &|name: &str| {
            let _turn = turn::take(source);
            let program = build(context.source(source)?, &for_run(options, name))?;
            Ok(one_at_a_time(|| program.binary())?)
        };
        let same = |a: &Vec<u8>, b: &Vec<u8>| machine_code(a) == machine_code(b);
        let compile = Compile { source, setting: (options, &self.setting), run, same };
        build(context.binary(&self.compiles.get(HELPERS_USER, compile)?)?, options)
    }

    pub fn load(&self, context: &Context, image: &Image) -> Result<Arc<Program>, Failure> {
        let digest = Digest::of(&image.bytes);
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        // Variables belong to a program, so one that has any is not shared.
        let is_shared = image.signature.as_ref().is_none_or(|it| it.variables().is_empty());
        if let Some(program) = programs.get(&digest).and_then(Weak::upgrade).filter(|_| is_shared) {
            return Ok(program);
        }
        // A portable kernel was checked when it was compiled, for this model and driver.
        if image.symbol != PORTABLE_SYMBOL {
            check_strict(context)?;
        }
        let is_il = Format::SpirV.architecture_of(&image.bytes).is_ok();
        let made = if is_il { context.il(&image.bytes) } else { context.binary(&image.bytes) };
        let built =
            made.map_err(Failure::from).and_then(|program| build(program, usual_options(context)));
        let built = built.map_err(|failure| self.explain(failure));
        let program = Arc::new(built.map_err(|failure| match failure.kind {
            ErrorKind::Build => Lack::Refused(failure.message).into(),
            ErrorKind::InvalidInput => Lack::Refused("it is malformed".into()).into(),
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
        user: User<'_>,
    ) -> Result<Image, Failure> {
        let (source, symbol, checked) = match code.language {
            Language::OpenCl => {
                check_strict(context)?;
                let written = portable::with_defines(code);
                (code.contraction_pragma() + &written, &*code.entry, None)
            }
            Language::Portable => {
                let portable = portable::translate_as(code, Dialect::OpenCl, PORTABLE_SYMBOL)?;
                if portable.uses_floats {
                    check_strict(context)?;
                }
                (portable.text, PORTABLE_SYMBOL, Some(portable.signature))
            }
            other => return Err(Lack::Language(other).into()),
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
        self.compiles.get(user, Compile { source: &source, setting, run, same })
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

/// Options that keep a driver from answering one run of the compiler with its copy of another.
fn for_run(options: &CStr, name: &str) -> CString {
    let own = format!(" -DTERCET_RUN=0x{:.8}", Digest::of(name.as_bytes()));
    CString::new([options.to_bytes(), own.as_bytes()].concat()).unwrap_or_default()
}

/// What two runs must have in common. A binary of PoCL's begins with a digest of the options, and
/// with bitcode that names a temporary file. Its kernels' machine code and parameters follow.
fn machine_code(binary: &[u8]) -> &[u8] {
    /// Where the bitcode's length stands.
    const LENGTH_AT: usize = 77;
    let after_bitcode = || {
        let (len, rest) = binary.get(LENGTH_AT..)?.split_first_chunk()?;
        rest.get(usize::try_from(u64::from_le_bytes(*len)).ok()?..)
    };
    let is_pocls = binary.starts_with(b"poclbin");
    let has_code = |rest: &&[u8]| is_pocls && rest.windows(4).any(|it| it == b"\x7fELF");
    after_bitcode().filter(has_code).unwrap_or(binary)
}

/// Compiles the `source` that `code` became. The compiler is asked for a signature that is not
/// `checked` already.
fn compile(
    context: &Context,
    code: &Code,
    source: &str,
    options: &CStr,
    symbol: &str,
    checked: Option<Signature>,
) -> Result<Image, Failure> {
    let _turn = turn::take(source);
    let build_source = |source: &str| build_source(context, source, options);
    let careful = build_source(&format!("{FORBID_CONVERSIONS}{source}"));
    let ((program, log), converts) = match careful {
        Err(failure) if failure.kind == ErrorKind::Build => (build_source(source)?, true),
        careful => (careful?, false),
    };
    let ask_probe = |probe: &str, answers: &mut [u32]| {
        ask(context, build_source(probe)?.0.kernel(PROBE)?, bytemuck::cast_slice_mut(answers))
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
        uncleared_local: false,
        cooperative: false,
        bytes,
    })
}

/// A driver refuses the option for strict floats unless its device has them.
pub(super) fn usual_options(context: &Context) -> &'static CStr {
    match check_strict(context) {
        Ok(()) => c"-cl-kernel-arg-info -cl-fp32-correctly-rounded-divide-sqrt",
        Err(_) => c"-cl-kernel-arg-info",
    }
}

pub(super) fn check_strict(context: &Context) -> Result<(), Failure> {
    let floats: u64 = context.device.info(CL_DEVICE_SINGLE_FP_CONFIG)?.value();
    let lacking = STRICT.iter().find(|(bit, _)| floats & bit == 0);
    lacking.map_or(Ok(()), |(_, what)| Err(Lack::StrictFloats(what).into()))
}

/// Builds a user's source, and gives the log too.
fn build_source(
    context: &Context,
    source: &str,
    options: &CStr,
) -> Result<(Program, String), Failure> {
    let built = build(context.source(source)?, options).and_then(|program| {
        let log = program.log()?;
        Ok((program, log))
    });
    let built =
        built.map_err(|failure| Failure { message: relocate(&failure.message, source), ..failure });
    // Without fp64 a `double` is an error, and a literal is quietly demoted, with a warning.
    let log = built.as_ref().map_or_else(|failure| &failure.message, |(_, log)| log);
    let doubles = context.device.info(CL_DEVICE_DOUBLE_FP_CONFIG).map_or(0, |it| it.value::<u64>());
    if doubles == 0 && (log.contains("fp64") || log.contains("'double")) {
        return Err(Lack::Used { feature: Feature::Fp64, evidence: log.clone() }.into());
    }
    built
}

fn build(program: Program, options: &CStr) -> Result<Program, Failure> {
    match one_at_a_time(|| program.build(options)) {
        Ok(()) => Ok(program),
        Err(error) if error.code == CL_BUILD_PROGRAM_FAILURE => Err(build_failure(&program.log()?)),
        Err(error) => Err(error.into()),
    }
}

/// Lanes of one worker take turns at the driver's compiler.
fn one_at_a_time<T>(work: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    work()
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

/// Runs one work-item of `kernel`, and reads what it wrote.
pub(super) fn ask(
    context: &Context,
    mut kernel: Kernel,
    answers: &mut [u8],
) -> Result<(), Failure> {
    let (mut commands, buffer) = (Commands::new(context)?, context.buffer(answers.len())?);
    kernel.set(0, Argument::Buffer(&buffer))?;
    commands.launch(&kernel, &Range { dims: 1, global: [1; 3], local: [1; 3] })?;
    Ok(commands.read(&buffer, 0, answers)?)
}
