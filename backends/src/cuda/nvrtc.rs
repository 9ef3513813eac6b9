//! Finds NVIDIA's run-time compiler, and runs it.

use super::ptx::{self, Declared};
use super::symbols::{self, why_not_loaded, wrapper};
use super::toolkit;
use crate::host::HostLimit;
use cudarc::nvrtc::sys;
use libloading::Library;
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, ptr};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// The major versions that are looked for, the preferred one first.
const MAJORS: [c_int; 2] = [13, 12];

const OUT_OF_MEMORY: u32 = sys::nvrtcResult::NVRTC_ERROR_OUT_OF_MEMORY as u32;
/// The source, or a name expression, is wrong.
const COMPILATION: u32 = sys::nvrtcResult::NVRTC_ERROR_COMPILATION as u32;

/// The text of each of [`C_HEADERS`].
const C_LIBRARY: &str = concat!(include_str!("c_library.cuh"), "\0");
const C_HEADERS: [&CStr; 19] = [
    c"assert.h",
    c"cassert",
    c"float.h",
    c"cfloat",
    c"limits.h",
    c"climits",
    c"math.h",
    c"cmath",
    c"stdbool.h",
    c"stddef.h",
    c"cstddef",
    c"stdint.h",
    c"cstdint",
    c"stdio.h",
    c"cstdio",
    c"stdlib.h",
    c"cstdlib",
    c"string.h",
    c"cstring",
];

/// The options for strict floats. `fast` allows a multiply and an add to be fused.
pub(super) fn float_options(fast: bool) -> [&'static str; 4] {
    let contraction = if fast { "--fmad=true" } else { "--fmad=false" };
    [contraction, "--prec-div=true", "--prec-sqrt=true", "--ftz=false"]
}

/// Calls a function of `library`, with the signature that cudarc declares for it, and returns a
/// `Result<(), Failure>`. It is as unsafe as the call itself.
macro_rules! nvrtc {
    ($library:expr, $name:ident($($arg:expr),+)) => {
        symbols::find(wrapper!(sys::$name, $($arg),+), &$library, stringify!($name))
            .map_err(Failure::unsupported)
            .and_then(|function| check(stringify!($name), function($($arg),+)))
    };
}

fn check(call: &str, code: u32) -> Result<(), Failure> {
    let message = || format!("NVRTC error {code} in {call}");
    match code {
        0 => Ok(()),
        OUT_OF_MEMORY => Err(HostLimit::MEMORY.failure(message())),
        COMPILATION => Err(Failure::build(message())),
        _ => Err(Failure::new(ErrorKind::Build, Blame::Driver, message())),
    }
}

/// NVRTC mostly reports a lack of memory as a mistake in the source. The log then says so, or has
/// no diagnostic at all.
fn explain(failure: Failure, log: &str) -> Failure {
    let log = log.trim_end_matches(['\0', '\n']);
    let is_summary = |line: &str| {
        line.contains("detected in the compilation")
            || ["", "Compilation terminated."].contains(&line)
    };
    match HostLimit::in_log(log) {
        Some(limit) => limit.failure(format_args!("NVRTC could not finish: {log}")),
        None if log.lines().all(is_summary) && failure.blame == Blame::Kernel => {
            HostLimit::MEMORY.failure("NVRTC failed, and found no mistake in the source")
        }
        None if log.is_empty() || failure.is_host_limit() => failure,
        None if log.contains(": Internal compiler error") => {
            Failure::new(ErrorKind::Build, Blame::Driver, log)
        }
        None => Failure { message: log.into(), ..failure },
    }
}

/// What a compiler must suit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target {
    /// The compute capability: 90 for 9.0.
    pub capability: c_int,
    /// The newest major version of CUDA whose machine code the driver loads.
    pub cuda_major: c_int,
}

impl Target {
    /// CUDA 13 needs a driver as new, and begins at capability 7.5.
    pub fn needs_cuda_12(self) -> bool {
        self.cuda_major < 13 || self.capability < 75
    }

    /// The command that installs the compilers which suit it.
    pub fn install_command(self) -> &'static str {
        match self.needs_cuda_12() {
            true => "pip install 'tercet[cuda12]'",
            false => "pip install 'tercet[cuda]'",
        }
    }
}

/// A compiler for one target.
pub(super) struct Nvrtc {
    /// Never unloaded, since it registers exit handlers.
    library: ManuallyDrop<Library>,
    options: Vec<CString>,
    /// `sm_NN` for a cubin, `compute_NN` for PTX.
    pub architecture: String,
    pub version: String,
    /// Tells apart builds of one version, whose patch level NVRTC does not report.
    library_len: u64,
    header_ages: Vec<Option<SystemTime>>,
    pub major: c_int,
    /// The toolkit or wheel that it is part of.
    pub root: PathBuf,
}

/// A cubin or PTX, and the symbol of each name expression.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Compiled<Symbols> {
    pub bytes: Vec<u8>,
    pub symbols: Symbols,
    /// The module's variables, and what the kernel that the first expression names does to each.
    pub variables: Vec<Declared>,
}

/// The file that the loader took for `library`.
fn file_of(library: &Library) -> Option<PathBuf> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` writes only to `info`, and on success names a file that stays loaded.
    let name = unsafe {
        let function = *library.get::<*const c_void>("nvrtcVersion").ok()?;
        (libc::dladdr(function, info.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString, Failure> {
    CString::new(text).map_err(|_| Failure::build("the kernel's source holds a NUL byte"))
}

impl Nvrtc {
    /// The first compiler that suits `target`, or why there is none.
    pub fn find(target: Target) -> Result<Self, String> {
        if let Some(path) = env::var_os("TERCET_NVRTC").filter(|path| !path.is_empty()) {
            return Self::open(path.as_ref(), target).map_err(|unusable| {
                let (why, command) = (unusable.message, target.install_command());
                format!(
                    "the library that TERCET_NVRTC names cannot be used: {why}; unset it, and run \
                     `{command}`"
                )
            });
        }
        let mut reason = None;
        for major in MAJORS {
            let (name, roots) = (format!("libnvrtc.so.{major}"), toolkit::roots(major));
            let folders = roots.iter().flat_map(|root| [root.join("lib64"), root.join("lib")]);
            let files = folders.map(|folder| folder.join(&name)).filter(|file| file.exists());
            for path in std::iter::once(PathBuf::from(&name)).chain(files) {
                match Self::open(&path, target) {
                    Ok(nvrtc) => return Ok(nvrtc),
                    Err(absent) if absent.kind == ErrorKind::NoDevice && path == name => {}
                    Err(limit) if limit.is_host_limit() => return Err(limit.message),
                    Err(unusable) => reason = reason.or(Some(unusable.message)),
                }
            }
        }
        Err(format!(
            "{}; run `{}`, install the CUDA toolkit, or set TERCET_NVRTC to the library's file",
            reason.as_deref().unwrap_or("NVRTC 12 or 13 was not found"),
            target.install_command(),
        ))
    }

    fn open(path: &Path, target: Target) -> Result<Self, Failure> {
        let load = |path: &Path| {
            // SAFETY: NVIDIA's libraries are meant to be loaded into any process.
            unsafe { Library::new(path) }.map(ManuallyDrop::new).map_err(|error| {
                let why = why_not_loaded(&error);
                match HostLimit::in_log(&why) {
                    Some(limit) => limit.failure(why),
                    None => Failure::new(ErrorKind::NoDevice, Blame::Host, why),
                }
            })
        };
        let library = load(path)?;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the library is never unloaded, and the list has the length that NVRTC asks for.
        let known = unsafe {
            nvrtc!(library, nvrtcVersion(&raw mut major, &raw mut minor))?;
            nvrtc!(library, nvrtcGetNumSupportedArchs(&raw mut count))?;
            let mut known = vec![0; count.max(0) as usize];
            nvrtc!(library, nvrtcGetSupportedArchs(known.as_mut_ptr()))?;
            known
        };
        let version = format!("NVRTC {major}.{minor}");
        let Target { capability, cuda_major } = target;
        if major > cuda_major {
            let message = format!("{version} is too new for a driver of CUDA {cuda_major}");
            return Err(Failure::unsupported(message));
        }
        // Machine code also runs on later chips of the same major capability.
        let fits = |known: &c_int| known / 10 == capability / 10 && *known <= capability;
        let architecture = known.into_iter().filter(fits).max().ok_or_else(|| {
            Failure::unsupported(format!("{version} cannot compile for sm_{capability}"))
        })?;
        // NVRTC loads its builtins by name, and only some builds look in their own folder. So load
        // them first. If they are nowhere, the compiler's log says so.
        let builtins = load(&path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}")));
        builtins.err().filter(Failure::is_host_limit).map_or(Ok(()), Err)?;

        let rest = ["--std=c++17", "--device-as-default-execution-space", "--disable-warnings"];
        let mut options: Vec<_> = rest.into_iter().map(String::from).collect();
        // From this version on, a second run could be answered from the driver's cache.
        options.extend(((major, minor) >= (12, 9)).then(|| "--no-cache".into()));
        let file = file_of(&library).unwrap_or_else(|| path.into());
        let file = file.canonicalize().unwrap_or(file);
        let root = PathBuf::from(file.ancestors().nth(2).unwrap_or(&file));
        let folders = toolkit::include_folders(&root, major);
        options.extend(folders.iter().map(|folder| format!("--include-path={}", folder.display())));
        let options = options.into_iter().map(c_string).collect::<Result<_, _>>()?;
        Ok(Self {
            library,
            options,
            architecture: format!("sm_{architecture}"),
            version,
            library_len: file.metadata().map_or(0, |it| it.len()),
            header_ages: toolkit::ages(&folders),
            major,
            root,
        })
    }

    /// All that the compiler's output depends on, besides the source and the architecture.
    pub fn setting(&self, fast: bool) -> impl Serialize {
        let headers = (C_LIBRARY, &self.header_ages);
        (&self.version, self.library_len, &self.options, headers, float_options(fast))
    }

    /// Compiles `source` with strict floats. A failure carries the compiler's log.
    pub fn compile<const NAMES: usize>(
        &self,
        source: &str,
        fast: bool,
        names: [&str; NAMES],
        architecture: &str,
    ) -> Result<Compiled<[String; NAMES]>, Failure> {
        let source = c_string(source)?;
        let names = names.into_iter().map(c_string).collect::<Result<Vec<_>, _>>()?;
        let mut program: sys::nvrtcProgram = ptr::null_mut();
        let headers = C_HEADERS.map(CStr::as_ptr);
        let texts = C_HEADERS.map(|_| C_LIBRARY.as_ptr().cast());
        // SAFETY: the strings end in a NUL, both lists have `count` of them, and the program lives
        // from the first call to the last.
        unsafe {
            let (source, name, count) =
                (source.as_ptr(), c"tercet".as_ptr(), headers.len() as c_int);
            let (texts, headers) = (texts.as_ptr(), headers.as_ptr());
            nvrtc!(
                self.library,
                nvrtcCreateProgram(&raw mut program, source, name, count, texts, headers)
            )?;
            let compiled = self.build(program, fast, &names, architecture);
            nvrtc!(self.library, nvrtcDestroyProgram(&raw mut program)).and(compiled)
        }
    }

    /// # Safety
    /// `program` must be a live program of this library.
    unsafe fn build<const NAMES: usize>(
        &self,
        program: sys::nvrtcProgram,
        fast: bool,
        names: &[CString],
        architecture: &str,
    ) -> Result<Compiled<[String; NAMES]>, Failure> {
        let library = &self.library;
        let target = c_string(format!("--gpu-architecture={architecture}"))?;
        let floats =
            float_options(fast).into_iter().map(c_string).collect::<Result<Vec<_>, _>>()?;
        let options: Vec<_> = self
            .options
            .iter()
            .chain(&floats)
            .chain([&target])
            .map(|option| option.as_ptr())
            .collect();
        let mut len = 0;
        // SAFETY: the strings end in a NUL, each buffer has the length that NVRTC asks for,
        // and a lowered name is copied while the program that owns it lives.
        unsafe {
            for name in names {
                nvrtc!(library, nvrtcAddNameExpression(program, name.as_ptr()))?;
            }
            let (count, options) = (options.len() as c_int, options.as_ptr());
            if let Err(failure) = nvrtc!(library, nvrtcCompileProgram(program, count, options)) {
                nvrtc!(library, nvrtcGetProgramLogSize(program, &raw mut len))?;
                let mut log = vec![0_u8; len];
                nvrtc!(library, nvrtcGetProgramLog(program, log.as_mut_ptr().cast()))?;
                return Err(explain(failure, &String::from_utf8_lossy(&log)));
            }
            nvrtc!(library, nvrtcGetPTXSize(program, &raw mut len))?;
            let mut ptx = vec![0_u8; len];
            nvrtc!(library, nvrtcGetPTX(program, ptx.as_mut_ptr().cast()))?;
            ptx.pop_if(|last| *last == 0);
            let mut bytes = Vec::<u8>::new();
            if architecture.starts_with("sm_") {
                nvrtc!(library, nvrtcGetCUBINSize(program, &raw mut len))?;
                bytes.resize(len, 0);
                nvrtc!(library, nvrtcGetCUBIN(program, bytes.as_mut_ptr().cast()))?;
            } else {
                bytes.clone_from(&ptx);
            }
            let mut symbols = [const { String::new() }; NAMES];
            for (name, symbol) in names.iter().zip(&mut symbols) {
                let mut lowered = c"".as_ptr();
                nvrtc!(library, nvrtcGetLoweredName(program, name.as_ptr(), &raw mut lowered))?;
                *symbol = CStr::from_ptr(lowered).to_string_lossy().into_owned();
            }
            let variables = |entry: &String| ptx::variables(&String::from_utf8_lossy(&ptx), entry);
            Ok(Compiled {
                bytes,
                variables: symbols.first().map(variables).unwrap_or_default(),
                symbols,
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_extra_to_install_follows_the_driver_and_the_chip() {
        for (capability, cuda_major, extra) in
            [(87, 12, "[cuda12]"), (70, 13, "[cuda12]"), (75, 13, "[cuda]")]
        {
            assert!(Target { capability, cuda_major }.install_command().contains(extra));
        }
    }

    /// The logs are those of NVRTC 12 and 13 under `ulimit -v`.
    #[test]
    fn a_lack_of_memory_is_no_mistake_in_the_source() {
        let failure = |code, log| explain(check("call", code).unwrap_err(), log);
        let in_header = "builtin.h(1366): catastrophic error: out of memory\n  x = 29,\n\0";
        let summary =
            "1 catastrophic error detected in the compilation of \"k\".\nCompilation terminated.";
        for log in ["Catastrophic error: out of memory\n\0", in_header, summary, "\0"] {
            assert!(failure(COMPILATION, log).is_host_limit(), "{log}");
        }
        assert!(failure(OUT_OF_MEMORY, "k.cu(1): error: x").is_host_limit());
        let mistake = "ptxas error   : Entry function 'k' uses too much shared data";
        assert_eq!(failure(COMPILATION, mistake), Failure::build(mistake));
    }
}
