//! Handles are numbers that are never used twice, so a stale one is an error and not a wild
//! pointer. Any two differ in at least two bits, so one with a flipped bit is an error too.
//!
//! The numbers come from one 64-bit counter, and each type has a map of its own, so a freed,
//! made-up or wrongly typed handle finds nothing. A generational table such as `slotmap` does not
//! keep that promise: its 32-bit generations wrap, and a control loop frees one cycle handle per
//! period.

use crate::pending::Submitted;
use crate::pointer::non_null;
use crate::runtime::OpenRuntime;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use tercet::dynamic::{AnyBuffer, IdCounter};
use tercet::{Cycle, Error, Kernel, Receipt, Result};

/// Runs kernels redundantly.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tercet_runtime {
    id: u64,
}

/// A kernel that is built and ready on its lanes.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tercet_kernel {
    id: u64,
}

/// Data that stays on the lanes between launches.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tercet_buffer {
    id: u64,
}

/// The record of a launch.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tercet_receipt {
    id: u64,
}

/// One deadline and one priority for several calls.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tercet_cycle {
    id: u64,
}

/// A launch in flight.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tercet_pending {
    id: u64,
}

struct Table {
    ids: IdCounter,
    runtimes: BTreeMap<u64, OpenRuntime>,
    kernels: BTreeMap<u64, Kernel>,
    buffers: BTreeMap<u64, AnyBuffer>,
    receipts: BTreeMap<u64, Receipt>,
    cycles: BTreeMap<u64, Cycle>,
    pending: BTreeMap<u64, Arc<Submitted>>,
}

fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> = Mutex::new(Table {
        ids: IdCounter::after(1),
        runtimes: BTreeMap::new(),
        kernels: BTreeMap::new(),
        buffers: BTreeMap::new(),
        receipts: BTreeMap::new(),
        cycles: BTreeMap::new(),
        pending: BTreeMap::new(),
    });
    // The lock is held across `fork`, so that a child never inherits it locked by another thread.
    thread_local!(static FORKING: Cell<Option<MutexGuard<'static, Table>>> = const { Cell::new(None) });
    extern "C" fn before() {
        let _ = FORKING.try_with(|guard| guard.set(TABLE.lock().ok()));
    }
    extern "C" fn after() {
        let _ = FORKING.try_with(Cell::take);
    }
    static GUARDED: Once = Once::new();
    GUARDED.call_once(|| {
        // SAFETY: the handlers take and release one lock, under which nothing forks.
        unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
    });
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the handle types have in common.
pub trait Handle: Copy + Default {
    type Object;

    fn new(object: Self::Object) -> Self;
    fn is_null(self) -> bool;
    fn get(self) -> Result<Self::Object>;
    /// Makes the handle stale. The object is dropped outside the lock, since that may take long.
    fn take(self) -> Result<Self::Object>;

    /// Freeing the null handle does nothing, as with `free`.
    fn free(self) -> Result<()> {
        if self.is_null() { Ok(()) } else { self.take().map(drop) }
    }

    /// Sets `out` to a handle of the object that `make` gives, or to the null handle if that fails.
    fn create(out: Option<&mut Self>, make: impl FnOnce() -> Result<Self::Object>) -> Result<()> {
        let out = non_null("out", out)?;
        *out = Self::default();
        make().map(|object| *out = Self::new(object))
    }
}

fn refusal(what: &str, id: u64) -> Error {
    let problem = if id == 0 { "is null" } else { "was freed, or is not a valid handle" };
    Error::invalid(format!("the {what} handle {problem}"))
}

macro_rules! handles {
    ($($handle:ident: $object:ty, $map:ident;)+) => {$(
        impl Handle for $handle {
            type Object = $object;

            fn new(object: $object) -> Self {
                let mut table = table();
                let id = table.ids.next_id();
                table.$map.insert(id, object);
                Self { id }
            }

            fn is_null(self) -> bool {
                self.id == 0
            }

            fn get(self) -> Result<$object> {
                table().$map.get(&self.id).cloned().ok_or_else(|| refusal(stringify!($handle), self.id))
            }

            fn take(self) -> Result<$object> {
                table().$map.remove(&self.id).ok_or_else(|| refusal(stringify!($handle), self.id))
            }
        }
    )+};
}

handles! {
    tercet_runtime: OpenRuntime, runtimes;
    tercet_kernel: Kernel, kernels;
    tercet_buffer: AnyBuffer, buffers;
    tercet_receipt: Receipt, receipts;
    tercet_cycle: Cycle, cycles;
    tercet_pending: Arc<Submitted>, pending;
}

impl tercet_cycle {
    /// The null cycle sets no deadline.
    pub fn or_none(self) -> Result<Cycle> {
        if self.is_null() { Ok(Cycle::default()) } else { self.get() }
    }
}
