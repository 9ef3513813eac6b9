//! The caller's pointers. Each type here is laid out as a C pointer, and is only ever made by the
//! caller, who promises that it is null or valid until the call returns.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tercet::{Error, Result};

/// Refuses a null.
pub fn non_null<T>(what: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(format!("`{what}` is NULL")))
}

/// Text that ends with a NUL, or NULL.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct tercet_text(pub(crate) *const c_char);

impl tercet_text {
    pub fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: the C caller promises a valid pointer.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn path(&self) -> Option<&Path> {
        self.bytes().map(|bytes| OsStr::from_bytes(bytes).as_ref())
    }

    pub fn optional(&self, what: &str) -> Result<Option<&str>> {
        let text = self.bytes().map(str::from_utf8).transpose();
        text.map_err(|cause| Error::invalid(format!("`{what}` is not UTF-8: {cause}")))
    }

    pub fn required(&self, what: &str) -> Result<&str> {
        non_null(what, self.optional(what)?)
    }
}

/// An array of texts whose last is NULL. NULL itself is an empty one.
#[repr(transparent)]
pub struct tercet_texts(*const tercet_text);

impl tercet_texts {
    pub fn all(&self, what: &str) -> Result<Vec<&str>> {
        // SAFETY: the C caller promises a valid pointer. Nothing is read beyond the first null.
        let texts = (0..).map_while(|at| (!self.0.is_null()).then(|| unsafe { &*self.0.add(at) }));
        texts.map_while(|text| text.optional(what).transpose()).collect()
    }
}

/// Where an array starts, if `count` elements can be there. An empty one may be null.
pub fn start<T>(what: &str, array: *const T, count: usize) -> Result<*const T> {
    if count.saturating_mul(size_of::<T>()) > isize::MAX as usize {
        return Err(Error::invalid(format!("`{what}` cannot be {count} long")));
    }
    non_null(
        what,
        if count == 0 {
            Some(std::ptr::dangling())
        } else {
            Some(array).filter(|it| !it.is_null())
        },
    )
}

/// # Safety
/// `array` is null, or has `count` elements that nothing changes during `'a`.
pub unsafe fn slice<'a, T>(what: &str, array: *const T, count: usize) -> Result<&'a [T]> {
    // SAFETY: the caller promises the elements, and `start` refuses a null and too large a count.
    Ok(unsafe { std::slice::from_raw_parts(start(what, array, count)?, count) })
}

/// Sets `out` to a `malloc`ed copy of the text that `make` gives, or to NULL if that fails.
pub fn return_text(
    out: Option<&mut *mut c_char>,
    make: impl FnOnce() -> Result<String>,
) -> Result<()> {
    let out = non_null("out", out)?;
    *out = std::ptr::null_mut();
    let text = make()?;
    // SAFETY: `strndup` reads at most that many bytes.
    *out = unsafe { libc::strndup(text.as_ptr().cast(), text.len()) };
    if out.is_null() {
        // Out of memory for a small allocation is handled as Rust handles its own.
        std::alloc::handle_alloc_error(std::alloc::Layout::for_value(text.as_str()));
    }
    Ok(())
}

pub fn json(value: impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}
