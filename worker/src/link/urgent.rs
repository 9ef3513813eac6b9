//! Whether this process serves urgent work. Its threads then leave cores to that work.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static SERVICES: AtomicUsize = AtomicUsize::new(0);
static CPU_TASKS: AtomicUsize = AtomicUsize::new(0);

/// Held for as long as an urgent queue is open, by the parent and by the worker.
#[derive(Debug)]
pub struct UrgentService(());

impl UrgentService {
    /// Counts one more.
    pub fn begin() -> Self {
        SERVICES.fetch_add(1, Relaxed);
        Self(())
    }

    /// Whether this process holds any.
    pub fn exists() -> bool {
        SERVICES.load(Relaxed) > 0
    }
}

impl Drop for UrgentService {
    fn drop(&mut self) {
        SERVICES.fetch_sub(1, Relaxed);
    }
}

/// Held while a CPU lane works on a task, and so wants the cores that its other queues wait on.
#[derive(Debug)]
pub(crate) struct CpuTask(());

impl CpuTask {
    pub fn begin() -> Self {
        CPU_TASKS.fetch_add(1, Relaxed);
        Self(())
    }

    pub fn exists() -> bool {
        CPU_TASKS.load(Relaxed) > 0
    }
}

impl Drop for CpuTask {
    fn drop(&mut self) {
        CPU_TASKS.fetch_sub(1, Relaxed);
    }
}
