//! Making, writing and reading buffers.

use crate::error::{guard, tercet_status};
use crate::handle::{Handle, tercet_buffer, tercet_cycle, tercet_runtime};
use crate::pointer::{non_null, slice, start, tercet_text};
use std::ffi::c_void;
use tercet::dynamic::{AnyBuffer, element};
use tercet::{Digest, Error, Field, StructLayout};

/// A run of numbers of one type inside a struct.
#[repr(C)]
pub struct tercet_field {
    element: tercet_text,
    offset: u32,
    /// 1, or the length of an array member.
    count: u32,
}

/// Makes a buffer of `count` elements that holds a copy of `data`, or zeros if that is NULL.
/// Receipts and errors call it `name`. An element is "bool", "i8" to "u64", "f16", "bf16", "f32",
/// "f64", "c64", "c128", or "structN" for a struct of N bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_buffer_new(
    runtime: tercet_runtime,
    name: tercet_text,
    element_type: tercet_text,
    count: usize,
    data: *const c_void,
    out: Option<&mut tercet_buffer>,
) -> tercet_status {
    let make = || {
        let (runtime, name) = (runtime.get()?, name.required("name")?);
        let element = element(element_type.required("element_type")?)?;
        if data.is_null() {
            return runtime.zero_bytes(name, element, count as u64);
        }
        // SAFETY: the C caller promises valid pointers.
        let bytes =
            unsafe { slice("data", data.cast(), count.saturating_mul(element.size() as usize)) }?;
        runtime.upload_bytes(name, element, bytes)
    };
    guard(|| Handle::create(out, || make().map(AnyBuffer::Voted)))
}

/// Makes an output that takes whatever shape a function gives it, each time that one writes it.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_resizable_new(
    runtime: tercet_runtime,
    name: tercet_text,
    element_type: tercet_text,
    out: Option<&mut tercet_buffer>,
) -> tercet_status {
    let make = || {
        let element = element(element_type.required("element_type")?)?;
        Ok(runtime.get()?.resizable_bytes(name.required("name")?, element))
    };
    guard(|| Handle::create(out, || make().map(AnyBuffer::Voted)))
}

/// A buffer's present shape.
#[repr(C)]
pub struct tercet_shape {
    /// How many dimensions it has.
    dims: usize,
    /// The size of each, the contiguous one last.
    sizes: [u64; 15],
    /// Its size in bytes.
    bytes: usize,
}

/// Gives a buffer's shape. It has one dimension, unless it was given a shape.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_buffer_shape(
    buffer: tercet_buffer,
    out: Option<&mut tercet_shape>,
) -> tercet_status {
    guard(|| {
        let (buffer, mut sizes) = (buffer.get()?, [0; 15]);
        let (shape, bytes) = (buffer.voted()?.shape(), buffer.voted()?.byte_len() as usize);
        let too_many = || Error::invalid("the buffer has more than 15 dimensions");
        sizes.get_mut(..shape.len()).ok_or_else(too_many)?.copy_from_slice(&shape);
        *non_null("out", out)? = tercet_shape { dims: shape.len(), sizes, bytes };
        Ok(())
    })
}

/// Makes working memory for the launches of one sequence. It is not voted on and cannot be read,
/// and its first use in each sequence must be as an output.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_scratch_new(
    runtime: tercet_runtime,
    name: tercet_text,
    element_type: tercet_text,
    count: usize,
    out: Option<&mut tercet_buffer>,
) -> tercet_status {
    let make = || {
        let element = element(element_type.required("element_type")?)?;
        runtime.get()?.scratch(name.required("name")?, element, count as u64)
    };
    guard(|| Handle::create(out, || make().map(AnyBuffer::Scratch)))
}

/// Says what a buffer's structs are made of, so that launches check them against the kernel's struct,
/// and a tolerance applies to their floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_buffer_set_fields(
    buffer: tercet_buffer,
    fields: *const tercet_field,
    count: usize,
) -> tercet_status {
    let field = |it: &tercet_field| {
        Ok(Field {
            offset: it.offset,
            element: element(it.element.required("element")?)?,
            count: it.count,
        })
    };
    guard(|| {
        // SAFETY: the C caller promises valid pointers.
        let fields = unsafe { slice("fields", fields, count) }?.iter().map(field);
        buffer.get()?.set_layout(&StructLayout::new(fields.collect::<Result<Vec<_>, Error>>()?))
    })
}

/// Gives a buffer's `dims` sizes, the contiguous one last, so that launches check that its rows suit
/// a pointer to vectors or structs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_buffer_set_shape(
    buffer: tercet_buffer,
    shape: *const u64,
    dims: usize,
) -> tercet_status {
    // SAFETY: the C caller promises valid pointers.
    guard(|| buffer.get()?.set_shape(unsafe { slice("shape", shape, dims) }?))
}

/// Replaces a buffer's contents. `size` must be its size in bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_write(
    buffer: tercet_buffer,
    data: *const c_void,
    size: usize,
) -> tercet_status {
    // SAFETY: the C caller promises valid pointers.
    unsafe { tercet_cycle_write(tercet_cycle::default(), buffer, data, size, std::ptr::null()) }
}

/// Copies out a buffer's contents, once they are verified on the host. `size` must be its size in
/// bytes. After any error but `TERCET_INTERNAL`, `data` is untouched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_read(
    buffer: tercet_buffer,
    data: *mut c_void,
    size: usize,
) -> tercet_status {
    // SAFETY: the C caller promises valid pointers.
    unsafe { tercet_cycle_read(tercet_cycle::default(), buffer, data, size) }
}

/// `tercet_write`, within a cycle, which may be null. Unless `digest` is NULL, it is the 32 bytes of
/// BLAKE3 that the data's producer took, and other data is refused with `TERCET_MISMATCH`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_cycle_write(
    cycle: tercet_cycle,
    buffer: tercet_buffer,
    data: *const c_void,
    size: usize,
    digest: *const u8,
) -> tercet_status {
    guard(|| {
        // SAFETY: the C caller promises valid pointers.
        let (bytes, digest) =
            unsafe { (slice("data", data.cast(), size)?, digest.cast::<[u8; 32]>().as_ref()) };
        cycle.or_none()?.write_bytes(buffer.get()?.voted()?, bytes, digest.copied().map(Digest))
    })
}

/// `tercet_read`, within a cycle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_cycle_read(
    cycle: tercet_cycle,
    buffer: tercet_buffer,
    data: *mut c_void,
    size: usize,
) -> tercet_status {
    guard(|| {
        let (to, buffer) = (start("data", data.cast::<u8>(), size)?, buffer.get()?);
        let bytes = cycle.or_none()?.read_for_copy(buffer.voted()?)?;
        if bytes.len() != size {
            return Err(Error::invalid(format!(
                "`size` is {size}, and the buffer has {} bytes",
                bytes.len()
            )));
        }
        // SAFETY: the caller promises room for `size` bytes, which are written before they are read.
        bytes.copy_to(unsafe { std::slice::from_raw_parts_mut(to.cast_mut(), size) })
    })
}

/// Frees a buffer. A call that is using it is not disturbed.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_buffer_free(buffer: tercet_buffer) -> tercet_status {
    guard(|| buffer.free())
}
