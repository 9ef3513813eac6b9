//! The `rust` backend: safe closures, run on threads of the caller's own process.

mod invocation;
mod number;
#[cfg(test)]
mod tests;

pub use invocation::{ArgumentError, Invocation};
pub use number::Number;

use crate::compiles::User;
use crate::cpu::{self, Buffers, Cores, HostKernel, with_strict_floats};
use crate::lane::{Backend, Binding, Lane};
use crate::{Code, Image, Language, Offer, WorkerSpec};
use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use tercet_core::{Failure, Range};
use tercet_policies::{Blame, ErrorKind};

type Function = dyn Fn(&mut Invocation<'_>) -> Result<(), ArgumentError> + Send + Sync;

/// The closures of this process, by key. Code travels to a lane as text, so a lane looks here.
fn registry() -> MutexGuard<'static, BTreeMap<String, Weak<Function>>> {
    static REGISTRY: Mutex<BTreeMap<String, Weak<Function>>> = Mutex::new(BTreeMap::new());
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Registration {
    key: String,
    _function: Arc<Function>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        registry().remove(&self.key);
    }
}

/// A kernel written in Rust. Each lane calls it once for a launch, on that lane's own buffers.
///
/// ```
/// let saxpy = tercet_backends::Closure::new(|call| {
///     let (a, x, y) = (call.scalar::<f32>(0)?, call.input::<f32>(1)?, call.output::<f32>(2)?);
///     y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
///     Ok(())
/// });
/// ```
#[derive(Clone)]
pub struct Closure(Arc<Registration>);

impl Closure {
    /// Makes `function` a kernel. What it writes must depend on its arguments alone.
    pub fn new(
        function: impl Fn(&mut Invocation<'_>) -> Result<(), ArgumentError> + Send + Sync + 'static,
    ) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let key = format!("closure {}", MADE.fetch_add(1, Ordering::Relaxed));
        let function: Arc<Function> = Arc::new(function);
        registry().insert(key.clone(), Arc::downgrade(&function));
        Self(Arc::new(Registration { key, _function: function }))
    }

    /// Names it to this process's lanes, as [`Code::text`], until its last clone is dropped.
    pub fn key(&self) -> String {
        self.0.key.clone()
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.key)
    }
}

pub(crate) struct Rust;

impl Backend for Rust {
    fn name(&self) -> &'static str {
        "rust"
    }

    fn is_foreign(&self) -> bool {
        false
    }

    fn probe(&self) -> Result<Vec<Offer>, String> {
        Ok(vec![cpu::offer(Language::Rust, Ok("rustc, with the program".into()))])
    }

    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
        cpu::open::<Arc<Function>>(spec)
    }
}

impl HostKernel for Arc<Function> {
    fn compile(code: &Code, _: User<'_>, _: &WorkerSpec) -> Result<Image, Failure> {
        if code.language != Language::Rust {
            return Err(crate::lack::Lack::Language(code.language).into());
        }
        Ok(Image { symbol: code.text.clone(), ..Image::default() })
    }

    fn load(image: &Image) -> Result<Self, Failure> {
        let function = registry().get(&image.symbol).and_then(Weak::upgrade);
        function.ok_or_else(|| Failure::invalid(format!("this process has no `{}`", image.symbol)))
    }

    fn run(
        &mut self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &mut Buffers,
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
