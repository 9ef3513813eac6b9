//! The code that one lane has loaded. Its queues share that, since a load waits for every kernel on
//! the device. Otherwise a launch could not move to a free queue while a long kernel runs.

use super::kernel::Module;
use super::pause;
use crate::sync::lock;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use tercet_core::Failure;
use tercet_voter::Digest;

/// Names a kernel's code: the digest of its module, and its symbol.
pub(super) type CodeId = (Digest, String);

#[derive(Default)]
pub(super) struct Modules {
    /// The newest copy of each.
    loaded: Mutex<BTreeMap<CodeId, Weak<Module>>>,
    /// No queue uses these, and they go at the next pause.
    unused: Mutex<Vec<Module>>,
}

impl Modules {
    /// Gives what `prepare` makes of the code. That is another queue's copy, if there is one and
    /// this queue `may_share` it, and else a new copy of `bytes`.
    pub fn load<T>(
        &self,
        (id, bytes): (&CodeId, &[u8]),
        may_share: bool,
        prepare: impl FnOnce(&Module) -> Result<T, Failure>,
    ) -> Result<(Arc<Module>, T), Failure> {
        let finish = |module: Arc<Module>| match prepare(&module) {
            Ok(prepared) => Ok((module, prepared)),
            Err(failure) => {
                lock(&self.unused).extend(Arc::into_inner(module));
                Err(failure)
            }
        };
        let shared = lock(&self.loaded).get(id).filter(|_| may_share).and_then(Weak::upgrade);
        if let Some(module) = shared {
            return finish(module);
        }
        // The driver puts a function on the device when it is first asked for it.
        let (module, prepared) = pause::paused(|| {
            self.unload_unused();
            finish(Arc::new(pause::spaced(|| Module::load(bytes))?))
        })?;
        let mut loaded = lock(&self.loaded);
        loaded.retain(|_, module| module.strong_count() > 0);
        loaded.insert(id.clone(), Arc::downgrade(&module));
        Ok((module, prepared))
    }

    /// Ends one queue's use of a module, without waiting for the other queues' kernels.
    ///
    /// # Safety
    /// That queue may not have its functions queued or in a graph, nor use them again.
    pub unsafe fn release(&self, module: Arc<Module>) {
        lock(&self.unused).extend(Arc::into_inner(module));
        pause::if_idle(|| self.unload_unused());
    }

    fn unload_unused(&self) {
        for module in std::mem::take(&mut *lock(&self.unused)) {
            // SAFETY: each queue that had it has released it, or has never launched its functions.
            unsafe { module.unload() };
        }
    }
}
