//! Passing the runtime's events to the caller's listener, or to a log.

use crate::pointer::{json, tercet_text};
use std::ffi::{CString, c_char, c_int, c_void};
use std::io::Write;
use std::sync::Arc;
use tercet::dynamic::CallbackGate;
use tercet::{Builder, Event};
use tracing::Level;

/// The levels of events: something is lost or stopped; a fault; a step back to normal. The numbers
/// are syslog's.
pub const TERCET_LEVEL_ERROR: c_int = 3;
pub const TERCET_LEVEL_WARNING: c_int = 4;
pub const TERCET_LEVEL_INFO: c_int = 6;

/// Something that happened besides a plain result. Its texts are valid until the listener returns.
#[repr(C)]
pub struct tercet_event {
    /// One of the `TERCET_LEVEL_` numbers.
    level: c_int,
    /// What happened, such as "strike" or "degraded".
    name: tercet_text,
    /// One line for a person.
    message: tercet_text,
    /// Its name and all its fields, as a JSON object.
    json: tercet_text,
}

/// Hears of events, in order, on a thread of Tercet's. It must not throw. A slow listener holds up
/// no launch.
pub type tercet_listener = Option<unsafe extern "C" fn(event: &tercet_event, context: *mut c_void)>;

/// Gives the runtime the listener, which is called for as long as `gate` is open.
pub fn listening(
    builder: Builder,
    listener: tercet_listener,
    context: *mut c_void,
    gate: &Arc<CallbackGate>,
) -> Builder {
    let Some(listener) = listener else { return builder };
    let (context, gate) = (context.expose_provenance(), Arc::clone(gate));
    builder.listener(move |event: &Event| {
        let level = match event.level() {
            Level::ERROR => TERCET_LEVEL_ERROR,
            Level::WARN => TERCET_LEVEL_WARNING,
            _ => TERCET_LEVEL_INFO,
        };
        // None of these texts can hold a NUL.
        let texts = [event.name(), event.to_string(), json(event)]
            .map(|text| CString::new(text).unwrap_or_default());
        let [name, message, json] = texts.each_ref().map(|text| tercet_text(text.as_ptr()));
        let event = tercet_event { level, name, message, json };
        // SAFETY: the C caller promises a listener that can be called with its context, on any
        // thread, until the runtime is closed.
        gate.pass(|| unsafe { listener(&event, std::ptr::with_exposed_provenance_mut(context)) });
    })
}

/// A listener that writes each event's message to standard error.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_log_to_stderr(event: Option<&tercet_event>, _context: *mut c_void) {
    if let Some(message) = event.and_then(|event| event.message.bytes()) {
        let _ = std::io::stderr().write_all(&[b"tercet: ", message, b"\n"].concat());
    }
}

/// A listener that gives each event's message to `syslog`, with the event's level.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_log_to_syslog(event: Option<&tercet_event>, _context: *mut c_void) {
    if let Some(event) = event.filter(|event| event.message.bytes().is_some()) {
        let message: *const c_char = event.message.0;
        // SAFETY: the format takes one text, and the C caller promises a valid pointer.
        unsafe { libc::syslog(event.level, c"tercet: %s".as_ptr(), message) };
    }
}
