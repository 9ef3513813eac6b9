//! Hands a kernel's [`Code`] to [`tercet_lang`], and turns a refusal into a [`Failure`].

use crate::Code;
use tercet_core::Failure;
use tercet_lang::{Error, Source, Target, Translation};

/// What a translated kernel is called. Its own name may be one that the target language has taken,
/// such as `norm` in CUDA or `dot` in OpenCL C.
pub(crate) const PORTABLE_SYMBOL: &str = "tc0_kernel";

fn source(code: &Code) -> Source<'_> {
    Source { text: &code.text, origin: &code.origin, defines: &code.defines, entry: &code.entry }
}

/// Translates a portable kernel, and names it `symbol`.
pub(crate) fn translate(code: &Code, target: Target, symbol: &str) -> Result<Translation, Failure> {
    tercet_lang::translate(&source(code), target, symbol).map_err(|error| {
        let Error::Unsupported { feature, position } = error else {
            return Failure::build(error.to_string());
        };
        Failure::unsupported(format!(
            "it cannot run {feature} ({position}); use another backend, or change the kernel"
        ))
    })
}

/// The source as it was written, after its `#define`s and a `#line`.
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) fn with_defines(code: &Code) -> String {
    // The empty comment keeps a trailing backslash from joining the next line to the macro.
    let defines = code.defines.iter().map(|(name, text)| format!("#define {name} {text} /**/\n"));
    let marker = tercet_lang::lex::line_marker(1, &code.origin);
    defines.chain([marker, code.text.clone(), "\n".into()]).collect()
}

/// Unedited source with its macros expanded, if the portable preprocessor can read it.
#[cfg(feature = "opencl")]
pub(crate) fn expanded(code: &Code) -> Option<String> {
    tercet_lang::expand_macros(&source(code))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::language::{LANGUAGE, checks};
    use crate::conformance::rig::{noise, portable};
    use tercet_policies::ErrorKind;

    #[test]
    fn what_a_backend_lacks_is_unsupported_only_where_it_is_reached() {
        let text = "int wait_all(void) { barrier(CLK_LOCAL_MEM_FENCE); return 0; }
        __kernel void waits(void) { while (wait_all()) {} }
        __kernel void shares(void) { __local int tile[1 << 18]; }
        __kernel void plain(void) {}";
        for (entry, says) in [("waits", "a loop's test or step"), ("shares", "512 KiB")] {
            let code = portable(entry, text);
            let failure = translate(&code, Target::C, "k").unwrap_err();
            assert!(
                failure.kind == ErrorKind::Unsupported && failure.message.contains(says),
                "{failure}"
            );
            translate(&code, Target::Cuda, "k").unwrap();
        }
        translate(&portable("plain", text), Target::C, "k").unwrap();
    }

    #[test]
    fn damaged_source_is_built_or_refused() {
        let words: Vec<_> = LANGUAGE.split_inclusive([' ', '(', ')']).collect();
        for [hole, filler] in noise::<[u16; 2]>(1, 300) {
            let mut damaged = words.clone();
            damaged[usize::from(hole) % words.len()] = words[usize::from(filler) % words.len()];
            if let Err(failure) = translate(&checks(&damaged.concat()), Target::C, "k") {
                assert!(failure.message.starts_with("suite/case.cl:"), "{failure}");
            }
        }
    }
}
