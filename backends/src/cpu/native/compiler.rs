//! Runs the system's C compiler.

use crate::compile::tool;
use std::ffi::{OsStr, OsString};
use tercet_core::Failure;

/// None of these changes a result: errno and the exception flags are never read.
pub(super) const FLAGS: &str = "-std=gnu11 -O3 -fno-math-errno -fno-strict-aliasing \
    -fno-trapping-math -fstack-clash-protection -fPIC -shared -nostartfiles -pipe -s -w \
    --param=vect-max-version-for-alias-checks=64 --param=max-unswitch-insns=400";

const THIS_CPU: &str = if cfg!(target_arch = "aarch64") { "-mcpu=native" } else { "-march=native" };

pub(super) struct Compiler(pub OsString);

impl Compiler {
    pub fn system() -> Self {
        Self(std::env::var_os("TERCET_CC").filter(|name| !name.is_empty()).unwrap_or("cc".into()))
    }

    /// The compiler's name and version, or why it cannot be used.
    pub fn version(&self) -> Result<String, String> {
        let reason = match tool::version(&self.0) {
            Ok(version) => return Ok(first_line(&version)),
            Err(failure) if failure.is_host_limit() => return Err(failure.message),
            Err(failure) => first_line(&failure.message),
        };
        Err(format!("no C compiler ({reason}); install gcc or clang, or set TERCET_CC"))
    }

    /// Builds `source` into a shared object for this processor.
    pub fn build(&self, source: &str, fast: bool) -> Result<Vec<u8>, Failure> {
        self.build_for(source, fast, THIS_CPU)
    }

    /// Like [`Self::build`], for the processor that an option such as `-march=x86-64` names.
    pub fn build_for(&self, source: &str, fast: bool, processor: &str) -> Result<Vec<u8>, Failure> {
        let contraction = if fast { "-ffp-contract=fast" } else { "-ffp-contract=off" };
        let options = FLAGS.split(' ').chain([contraction, processor]).map(OsStr::new);
        tool::translate(&self.0, "kernel.c".as_ref(), source.as_bytes(), options, &["-lm"])
    }
}

fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or_default().to_owned()
}
