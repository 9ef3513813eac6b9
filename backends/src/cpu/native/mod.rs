//! The `native` backend: portable kernels on the host's processor, built by its C compiler.
//!
//! A kernel is translated to C, with a loop over its work-items. `compiler`
//! builds that, `shared_object` loads and runs the result, and `statics` finds its static memory.

mod compiler;
#[cfg(test)]
mod fused_tests;
mod shared_object;
mod statics;
#[cfg(test)]
mod tests;

use super::{lane, processor};
use crate::compile::{Compilation, CompileChecker, CompileFor};
use crate::host::or_host_limit;
use crate::lane::{Backend, Lane};
use crate::prebuilt::PROCESSORS;
use crate::{Cache, Code, Feature, Format, Image, Language, Offer, WorkerSpec};
use compiler::Compiler;
use shared_object::SharedObject;
use tercet_core::Failure;

pub(crate) struct Native;

impl Backend for Native {
    fn name(&self) -> &'static str {
        "native"
    }

    fn has_queues(&self) -> bool {
        true
    }

    fn probe(&self) -> Result<Vec<Offer>, String> {
        let mut offer = processor::offer(Language::Portable, Compiler::system().version());
        offer.capabilities.images.insert(Format::Native);
        offer.capabilities.features.extend([Feature::Barriers, Feature::WorkGroupMemory]);
        offer.capabilities.architecture = processor::architecture().into();
        offer.capabilities.functions = Some(crate::AddressSpace::Host);
        Ok(vec![offer])
    }

    fn languages_for(&self, architecture: &str) -> &'static [Language] {
        if option_for(architecture).is_some() { &[Language::Portable] } else { &[] }
    }

    fn prebuild(
        &self,
        code: &Code,
        wanted: &str,
        _: Option<&WorkerSpec>,
    ) -> Result<(Format, Image), Failure> {
        let compiler = Compiler::system();
        compiler.version().map_err(|why| or_host_limit(Failure::unsupported(why)))?;
        let option = option_for(wanted)
            .ok_or_else(|| Failure::unsupported(format!("there are no images for `{wanted}`")))?;
        let image = SharedObject::compile_with(code, |source| {
            let run = &|_: &str| compiler.build_for(source, code.fast, option);
            let compilation = Compilation { source, setting: (), run, same: Vec::eq };
            CompileChecker::new(Cache::default(), 1).get(CompileFor::Image, compilation)
        })?;
        Ok((Format::Native, image))
    }

    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
        lane::open::<SharedObject>(spec)
    }
}

/// The compiler's option for a named architecture.
fn option_for(architecture: &str) -> Option<&'static str> {
    PROCESSORS.into_iter().flatten().find(|it| it.0 == architecture).map(|it| it.1)
}
