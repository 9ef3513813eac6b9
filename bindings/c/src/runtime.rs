//! Opening a runtime, asking it about its devices, and injecting faults.

use crate::error::{guard, tercet_status};
use crate::handle::{Handle, tercet_cycle, tercet_runtime};
use crate::listener::{listening, tercet_listener};
use crate::pointer::{json, non_null, return_text, tercet_text};
use std::ffi::{c_char, c_void};
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tercet::dynamic::{CallbackGate, faults};
use tercet::{Builder, Cycle, Error, Policy, Priority, Result, Runtime};

/// The choices that go into a runtime. Zeros are the defaults.
#[repr(C)]
pub struct tercet_options {
    /// The policy as a file, or as its text.
    policy_file: tercet_text,
    policy_toml: tercet_text,
    /// Backends and device ids to use, separated by commas; `!x` excludes.
    devices: tercet_text,
    /// Backends and device ids to rank first, separated by commas.
    prefer: tercet_text,
    /// The folder of the quarantine ledger.
    state: tercet_text,
    /// The folder in which compiled kernels are kept.
    cache: tercet_text,
    /// Replaces the devices with this many CPU workers that count as separate ones.
    virtual_devices: u32,
    /// Uses no ledger.
    stateless: bool,
    /// Hears of faults and recovery: `tercet_log_to_stderr`, `tercet_log_to_syslog`, or your own.
    listener: tercet_listener,
    /// What the listener is given. It must stay valid until `tercet_close` returns.
    listener_context: *mut c_void,
}

/// A runtime, and the gate that stops its listener.
#[derive(Clone)]
pub struct OpenRuntime(Runtime, Arc<CallbackGate>);

impl Deref for OpenRuntime {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.0
    }
}

impl tercet_options {
    fn builder(&self, gate: &Arc<CallbackGate>) -> Result<Builder> {
        let policy = match (self.policy_file.path(), self.policy_toml.optional("policy_toml")?) {
            (None, None) => Policy::default(),
            (Some(path), None) => Policy::load(path)?,
            (None, Some(text)) => Policy::from_toml(text)?,
            _ => return Err(Error::invalid("give `policy_file` or `policy_toml`, not both")),
        };
        let mut builder = Runtime::builder().policy(policy);
        builder = listening(builder, self.listener, self.listener_context, gate);
        builder = self.devices.optional("devices")?.into_iter().fold(builder, Builder::devices);
        builder = self.prefer.optional("prefer")?.into_iter().fold(builder, Builder::prefer);
        builder = self.cache.path().into_iter().fold(builder, Builder::cache);
        if self.virtual_devices > 0 {
            builder = builder.virtual_devices(self.virtual_devices as usize);
        }
        match (self.state.path(), self.stateless) {
            (Some(_), true) => Err(Error::invalid("give `state` or `stateless`, not both")),
            (None, true) => Ok(builder.stateless()),
            (state, false) => Ok(state.into_iter().fold(builder, Builder::state)),
        }
    }
}

/// The library's version, such as "0.2.0".
#[unsafe(no_mangle)]
pub extern "C" fn tercet_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Finds the devices, and reads the ledger. `options` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_open(
    options: Option<&tercet_options>,
    out: Option<&mut tercet_runtime>,
) -> tercet_status {
    let open = || {
        let gate = Arc::default();
        let builder = options.map_or_else(|| Ok(Runtime::builder()), |it| it.builder(&gate))?;
        Ok(OpenRuntime(builder.open().inspect_err(|_| gate.close())?, gate))
    };
    guard(|| Handle::create(out, open))
}

/// Ends the workers and frees the handle. Calls under way, and later ones on the runtime's kernels
/// and buffers, fail with `TERCET_CANCELLED`. Those handles must still be freed. The listener is
/// not called again, and a call of it that is under way is awaited for up to a second.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_close(runtime: tercet_runtime) -> tercet_status {
    let close = |OpenRuntime(runtime, gate)| {
        runtime.shutdown();
        gate.close();
    };
    guard(|| if runtime.is_null() { Ok(()) } else { runtime.take().map(close) })
}

/// Waits for late ballots, repairs, restarts, the ledger and the listener.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_settle(runtime: tercet_runtime) -> tercet_status {
    guard(|| runtime.get()?.settle())
}

/// The devices and their health, as `tercet devices --json` prints them. `free` the text.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_devices_json(
    runtime: tercet_runtime,
    out: Option<&mut *mut c_char>,
) -> tercet_status {
    guard(|| return_text(out, || Ok(json(runtime.get()?.inventory()))))
}

/// How a device or a lane stands: "healthy", "unknown", "suspect", "quarantined", "probation" or
/// "lost". `free` the text.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_health(
    runtime: tercet_runtime,
    id: tercet_text,
    out: Option<&mut *mut c_char>,
) -> tercet_status {
    guard(|| return_text(out, || Ok(runtime.get()?.health(id.required("id")?)?.to_string())))
}

/// Ends a device's or a lane's quarantine, if it passes its known-answer test.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_release(runtime: tercet_runtime, id: tercet_text) -> tercet_status {
    guard(|| runtime.get()?.release(id.required("id")?))
}

/// Votes, latencies, recoveries and health, as OpenMetrics text. `free` the text.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_metrics(
    runtime: tercet_runtime,
    out: Option<&mut *mut c_char>,
) -> tercet_status {
    guard(|| return_text(out, || Ok(runtime.get()?.metrics())))
}

/// Begins a cycle that must be over in this many nanoseconds. 0 takes the policy's
/// `[deadline] cycle`.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_cycle_begin(
    runtime: tercet_runtime,
    nanoseconds: u64,
    out: Option<&mut tercet_cycle>,
) -> tercet_status {
    let own = || Cycle::until(Instant::now() + Duration::from_nanos(nanoseconds));
    guard(|| {
        Handle::create(out, || {
            runtime.get().map(|it| if nanoseconds == 0 { it.cycle() } else { own() })
        })
    })
}

/// The priorities. An urgent call has a queue of its own on each lane, which goes before the others.
pub const TERCET_PRIORITY_NORMAL: u32 = 1;
pub const TERCET_PRIORITY_URGENT: u32 = 2;

/// Makes another cycle with the same deadline, whose calls have this priority whatever the policy
/// says. From the null cycle it makes one with no deadline, which can be kept for any number of calls.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_cycle_with_priority(
    cycle: tercet_cycle,
    priority: u32,
    out: Option<&mut tercet_cycle>,
) -> tercet_status {
    let priority = || match priority {
        TERCET_PRIORITY_NORMAL => Ok(Priority::Normal),
        TERCET_PRIORITY_URGENT => Ok(Priority::Urgent),
        _ => Err(Error::invalid(format!("{priority} is not a priority"))),
    };
    guard(|| Handle::create(out, || Ok(cycle.or_none()?.priority(priority()?))))
}

/// Frees a cycle's handle.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_cycle_free(cycle: tercet_cycle) -> tercet_status {
    guard(|| cycle.free())
}

/// Injects a fault, such as "bitflip:lane=1". It fires in the next launch unless it says otherwise.
/// In a build without fault injection, this and the next two give `TERCET_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_inject(runtime: tercet_runtime, fault: tercet_text) -> tercet_status {
    guard(|| faults::inject(&*runtime.get()?, fault.required("fault")?))
}

/// How often an injected fault has fired. They count from 0, in the order of their injection.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_fault_fired(
    runtime: tercet_runtime,
    fault: usize,
    out: Option<&mut u64>,
) -> tercet_status {
    guard(|| {
        let fired = faults::fired(&*runtime.get()?)?.get(fault).copied();
        *non_null("out", out)? = fired
            .ok_or_else(|| Error::invalid(format!("no injected fault has the index {fault}")))?;
        Ok(())
    })
}

/// Removes every injected fault.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_clear_faults(runtime: tercet_runtime) -> tercet_status {
    guard(|| faults::clear(&*runtime.get()?))
}
