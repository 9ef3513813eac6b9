//! From a kernel's source to its image and its signature. None of this needs a GPU.

use super::nvrtc::{Compiled, Nvrtc, Target};
use crate::offload::helper_source;
use crate::portable::{self, Dialect};
use crate::{Cache, Code, Image, Language};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use tercet_core::{Element, Failure, Param, ParamKind, Signature, Type};
use tercet_policies::Blame;

/// How many results are kept for the lanes that ask next.
const REMEMBERED: usize = 16;

/// A portable kernel's own name may be one that CUDA has taken, such as `norm`.
const PORTABLE_SYMBOL: &str = "tc0_kernel";

type Outcome = Arc<OnceLock<Result<Image, Failure>>>;

/// One worker's compiler, which its lanes share.
pub(super) struct Compiler {
    nvrtc: Result<Nvrtc, String>,
    cache: Cache,
    recent: Mutex<VecDeque<(Code, Outcome)>>,
}

impl Compiler {
    pub fn new(target: Target, cache: Cache) -> Self {
        Self { nvrtc: Nvrtc::find(target), cache, recent: Mutex::default() }
    }

    /// Its name and version, or why there is none.
    pub fn version(&self) -> Result<String, String> {
        self.nvrtc.as_ref().map(|nvrtc| nvrtc.version.clone()).map_err(String::clone)
    }

    fn nvrtc(&self) -> Result<&Nvrtc, Failure> {
        self.nvrtc.as_ref().map_err(Failure::unsupported)
    }

    /// Machine code for the helper kernels.
    pub fn helper_image(&self) -> Result<Vec<u8>, Failure> {
        self.cubin(&helper_source()).map_err(|failure| Failure { blame: Blame::Driver, ..failure })
    }

    fn cubin(&self, source: &str) -> Result<Vec<u8>, Failure> {
        let nvrtc = self.nvrtc()?;
        self.cache.get_or_build(source, nvrtc.setting(), || Ok(nvrtc.compile(source, [])?.cubin))
    }

    /// Compiles `code`, or waits for the lane that is already doing so.
    pub fn compile(&self, code: &Code) -> Result<Image, Failure> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.iter().find(|(known, _)| known == code).map(|entry| entry.1.clone());
        let outcome = known.unwrap_or_else(|| {
            let outcome = Outcome::default();
            recent.truncate(REMEMBERED - 1);
            recent.push_front((code.clone(), outcome.clone()));
            outcome
        });
        drop(recent);
        outcome.get_or_init(|| self.build(code)).clone()
    }

    fn build(&self, code: &Code) -> Result<Image, Failure> {
        let (bytes, symbol, signature) = match code.language {
            Language::Cuda => {
                let source =
                    [include_str!("signature.cuh"), &portable::with_defines(code)].concat();
                let setting = (&code.entry, self.nvrtc()?.setting());
                self.cache.get_or_build(&source, setting, || self.build_unedited(code, &source))?
            }
            Language::Portable => {
                let portable = portable::translate_as(code, Dialect::Cuda, PORTABLE_SYMBOL)?;
                (self.cubin(&portable.text)?, PORTABLE_SYMBOL.into(), portable.signature)
            }
            other => return Err(Failure::unsupported(format!("CUDA cannot build `{other}` code"))),
        };
        let may_discard_const = code.language == Language::Cuda;
        Ok(Image { symbol, signature: Some(signature), may_discard_const, bytes })
    }

    /// The machine code, symbol and signature of CUDA C++.
    fn build_unedited(
        &self,
        code: &Code,
        source: &str,
    ) -> Result<(Vec<u8>, String, Signature), Failure> {
        let (nvrtc, Code { entry, origin, .. }) = (self.nvrtc()?, code);
        let kernel = format!("tercet_signature::kernel(&{entry})");
        let params =
            format!("tercet_signature::name<decltype(tercet_signature::describe(&{entry}))>");
        let compiled = nvrtc.compile(source, [&kernel, &params]).or_else(|failure| {
            if failure.blame != Blame::Kernel {
                return Err(failure);
            }
            // If the source builds alone, the entry point or its instantiation is at fault.
            nvrtc.compile(source, [])?;
            if failure.message.contains(&format!("{origin}(")) {
                return Err(failure);
            }
            let first = failure.message.lines().next().unwrap_or_default();
            let reason = first.split_once("error: ").map_or(first, |(_, reason)| reason);
            Err(Failure::build(format!("{origin}: `{entry}` does not name one kernel: {reason}")))
        });
        let Compiled { cubin, symbols: [symbol, params] } = compiled?;
        let params = decode(&params).ok_or_else(|| {
            Failure::unsupported(format!("{origin}: cannot read the parameters of `{entry}`"))
        })?;
        Ok((cubin, symbol, Signature { params, implicit_local: true }))
    }
}

/// Reads the `List` of signature.cuh, in which each number is mangled as `Ly<digits>E`.
fn decode(mangled: &str) -> Option<Vec<Param>> {
    let param = |item: &str| {
        let code: u64 = item.split_once('E')?.0.parse().ok()?;
        let [pointer, constant, vector] = [1, 2, 4].map(|flag| code & flag != 0);
        let (size, number_size, sort) =
            ((code >> 32) as u32, (code >> 16) as u16, (code >> 8) as u8);
        let number = || Element::from_name(&format!("{}{}", char::from(sort), number_size * 8));
        let found = match sort {
            0 if size == 0 => Type::Void,
            0 => Type::Record(size),
            b'b' => Type::Number(Element::Bool),
            _ if vector => Type::Vector { element: number()?, size },
            _ => Type::Number(number()?),
        };
        let buffer = ParamKind::Buffer { pointee: found, constant };
        let kind = if pointer { buffer } else { ParamKind::Value(found) };
        Some(Param { name: String::new(), kind })
    };
    mangled.split_once("4ListI")?.1.split("Ly").skip(1).map(param).collect()
}
