//! The `rust` backend: safe closures, run on threads of the caller's own process.
//!
//! `registry` has [`Closure`] and lets lanes find one by its key.

mod registry;
#[cfg(test)]
mod tests;

pub use registry::Closure;

use super::buffer_table::BufferTable;
use super::cores::Cores;
use super::floats::with_strict_floats;
use super::kernel::CpuKernel;
use super::{lane, processor};
use crate::compile::CompileFor;
use crate::function::{Argument, Call, Invocation, panicked};
use crate::lane::{Backend, Binding, Lane};
use crate::{Code, Image, Language, Offer, WorkerSpec};
use registry::Function;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use tercet_core::{Dims, Failure, Limits, Range};

pub(crate) struct Rust;

impl Backend for Rust {
    fn name(&self) -> &'static str {
        "rust"
    }

    fn is_foreign(&self) -> bool {
        false
    }

    fn has_queues(&self) -> bool {
        true
    }

    fn probe(&self) -> Result<Vec<Offer>, String> {
        Ok(vec![processor::offer(Language::Rust, Ok("rustc, with the program".into()))])
    }

    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
        lane::open::<Arc<Function>>(spec)
    }
}

impl CpuKernel for Arc<Function> {
    fn compile(code: &Code, _: CompileFor<'_>, _: &WorkerSpec) -> Result<Image, Failure> {
        if code.language != Language::Rust {
            return Err(crate::capability::Unsupported::Language(code.language).into());
        }
        Ok(Image { symbol: code.text.clone(), ..Image::default() })
    }

    /// A closure accepts work-group memory that only the kernel's other forms use.
    fn limits(_: &Image) -> Limits {
        Limits::NONE
    }

    fn load(image: &Image) -> Result<Self, Failure> {
        let function = registry::find(&image.symbol);
        function.ok_or_else(|| Failure::invalid(format!("this process has no `{}`", image.symbol)))
    }

    fn run(
        &mut self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &mut BufferTable,
        cores: &Cores,
    ) -> Result<(), Failure> {
        let argument = |&binding| {
            let (mut address, mut len, mut shape) = (std::ptr::null_mut(), 0, Dims::new());
            if let Binding::Buffer { memory, element, writable, .. } = binding {
                let buffer = buffers.get(memory)?;
                (address, len) = (buffer.address(writable), buffer.len() as u64);
                shape.push(len / u64::from(element.size().max(1)));
            }
            Ok(Argument { binding, address, len, shape, is_resizable: false, digest: None })
        };
        let args = args.iter().map(argument).collect::<Result<_, Failure>>()?;
        // SAFETY: all buffers are borrowed exclusively until the call has ended.
        let mut call =
            Invocation::new(*range, unsafe { Call::new(cores.call_site(), args, None) })?;
        let returned = with_strict_floats(|| catch_unwind(AssertUnwindSafe(|| self(&mut call))));
        let returned = returned.map_err(|panic| panicked("closure", &*panic))?;
        returned
            .and_then(|()| call.check_all_taken())
            .map_err(|error| Failure::invalid(error.to_string()))
    }
}
