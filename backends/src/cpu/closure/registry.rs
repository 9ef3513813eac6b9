//! The closures of this process. A kernel reaches a lane as text, so a closure travels as a key,
//! which the lane looks up here.

use crate::function::{ArgumentError, Invocation};
use crate::sync::lock;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

pub(super) type Function = dyn Fn(&mut Invocation<'_>) -> Result<(), ArgumentError> + Send + Sync;

/// The function with this key, if a clone of its [`Closure`] still exists.
pub(super) fn find(key: &str) -> Option<Arc<Function>> {
    registry().get(key).and_then(Weak::upgrade)
}

fn registry() -> MutexGuard<'static, BTreeMap<String, Weak<Function>>> {
    static REGISTRY: Mutex<BTreeMap<String, Weak<Function>>> = Mutex::new(BTreeMap::new());
    lock(&REGISTRY)
}

/// Keeps a function in the registry until it is dropped.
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

    /// The name by which this process's lanes find the closure, as the text of a
    /// [`Code`](crate::Code). It is valid until the last clone is dropped.
    pub fn key(&self) -> String {
        self.0.key.clone()
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.key)
    }
}
