//! The caller's check of a launch's outputs, between the vote and the commit.

use crate::error::{guard, tercet_status};
use crate::handle::{Handle, tercet_buffer};
use crate::pointer::{non_null, tercet_text};
use std::ffi::c_void;
use std::sync::Arc;
use tercet::{Error, Outputs, Result};

/// What a launch wrote, verified and not yet committed. `tercet_output` looks into it.
pub struct tercet_outputs(Outputs);

/// Returns NULL to accept the outputs, or else a text that says why not, which must outlast the
/// return. It runs on a thread of Tercet's, must not throw, and may call only `tercet_output`.
pub type tercet_acceptance_check =
    Option<unsafe extern "C" fn(outputs: &tercet_outputs, context: *const c_void) -> tercet_text>;

/// As aligned as any C type but an over-aligned one.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Block([u8; 16]);

/// A check with a copy of its context. A check that overruns its deadline outlives the call, and so
/// would outlive a context on the caller's stack.
#[derive(Clone)]
pub struct AcceptanceCheck {
    function: unsafe extern "C" fn(&tercet_outputs, *const c_void) -> tercet_text,
    context: Arc<[Block]>,
}

impl AcceptanceCheck {
    pub fn new(function: tercet_acceptance_check, context: &[u8]) -> Result<Self> {
        let block = |bytes: &[u8]| {
            Block(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or_default()))
        };
        let context = context.chunks(size_of::<Block>()).map(block).collect();
        Ok(Self { function: non_null("check", function)?, context })
    }

    pub fn judge(self, outputs: &Outputs) -> Result<(), String> {
        let context = self.context.first().map_or(std::ptr::null(), |_| self.context.as_ptr());
        let outputs = tercet_outputs(outputs.clone());
        // SAFETY: the C caller promises a function of this type, which returns a valid text.
        let refusal = unsafe { (self.function)(&outputs, context.cast()) };
        refusal.bytes().map_or(Ok(()), |why| Err(String::from_utf8_lossy(why).into()))
    }
}

/// In an acceptance check, gives what `buffer` will hold if the launch commits, and its size in
/// bytes. `size` may be NULL. The data is valid until the check returns.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_output(
    outputs: Option<&tercet_outputs>,
    buffer: tercet_buffer,
    data: Option<&mut *const c_void>,
    size: Option<&mut usize>,
) -> tercet_status {
    guard(|| {
        let data = non_null("data", data)?;
        *data = std::ptr::null();
        let bytes = non_null("outputs", outputs)?.0.bytes_of(buffer.get()?.voted()?);
        let bytes = bytes.ok_or_else(|| Error::invalid("the launch does not write this buffer"))?;
        *data = bytes.as_ptr().cast();
        size.into_iter().for_each(|size| *size = bytes.len());
        Ok(())
    })
}
