//! The `rust` backend: safe closures, run on threads of the caller's own process.
//!
//! `registry` has [`Closure`] and lets lanes find one by its key. `invocation` is what a closure is
//! called with, and `number` the types that it can ask for.

mod invocation;
mod number;
mod registry;
#[cfg(test)]
mod tests;

pub use invocation::{ArgumentError, Invocation};
pub use number::Number;
pub use registry::Closure;

use super::buffer_table::BufferTable;
use super::cores::Cores;
use super::floats::with_strict_floats;
use super::kernel::CpuKernel;
use super::{lane, processor};
use crate::compile::CompileFor;
use crate::lane::{Backend, Binding, Lane};
use crate::{Code, Image, Language, Offer, WorkerSpec};
use registry::Function;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use tercet_core::{Failure, Range};
use tercet_policies::{Blame, ErrorKind};

pub(crate) struct Rust;

impl Backend for Rust {
    fn name(&self) -> &'static str {
        "rust"
    }

    fn is_foreign(&self) -> bool {
        false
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

    fn load(image: &Image) -> Result<Self, Failure> {
        let function = registry::find(&image.symbol);
        function.ok_or_else(|| Failure::invalid(format!("this process has no `{}`", image.symbol)))
    }

    fn run(
        &mut self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &mut BufferTable,
        _: &Cores,
    ) -> Result<(), Failure> {
        let mut call = Invocation::new(range, args, buffers)?;
        // A panic leaves only shadows half written, and those are thrown away.
        let returned = with_strict_floats(|| catch_unwind(AssertUnwindSafe(|| self(&mut call))));
        let returned = returned.map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Failure::new(
                ErrorKind::KernelFault,
                Blame::Kernel,
                format!("the closure panicked: {text}"),
            )
        })?;
        returned
            .and_then(|()| call.check_all_taken())
            .map_err(|error| Failure::invalid(error.to_string()))
    }
}
