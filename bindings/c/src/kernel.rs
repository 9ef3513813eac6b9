//! Loading kernels.

use crate::error::{guard, tercet_status};
use crate::handle::{Handle, tercet_kernel, tercet_runtime};
use crate::pointer::{non_null, return_text, slice, tercet_text, tercet_texts};
use std::ffi::{c_char, c_void};
use tercet::dynamic::{Contents, Foreign};
use tercet::{Error, Language, Result, Source, Tolerance};

/// A form of a kernel, from a file or from memory.
#[repr(C)]
pub struct tercet_form {
    /// Its key in a job file: "portable", "opencl", "cuda", "image", "cubin", "ptx", "spirv",
    /// "opencl_binary", "native", "library", "cuda_library" or "onnx". The kind "include" adds
    /// the folder at `path` to those that are searched for the source's headers.
    kind: tercet_text,
    /// Its file. If that is NULL, it is the `size` bytes at `data`.
    path: tercet_text,
    data: *const c_void,
    size: usize,
}

/// A kernel. It needs a name and at least one form; the rest may be zeros.
#[repr(C)]
pub struct tercet_source {
    /// What receipts and policies call it.
    name: tercet_text,
    /// Source text, in any of the three languages.
    portable: tercet_text,
    opencl: tercet_text,
    cuda: tercet_text,
    /// Further forms.
    forms: *const tercet_form,
    form_count: usize,
    /// The function to launch, if that is not `name`.
    entry: tercet_text,
    /// Macros, each as "NAME=VALUE" or "NAME".
    defines: tercet_texts,
    /// What a device must have, such as "fp64".
    needs: tercet_texts,
    /// For libraries and code from other tools: the parameters, such as "const f32* x", and the processor level
    /// that a native library needs.
    signature: tercet_texts,
    processor: tercet_text,
    /// How far float outputs may differ between lanes: `rel` and `abs`, or `ulp`. With zeros the
    /// vote is exact.
    rel: f64,
    abs: f64,
    ulp: u32,
    /// Lets the compiler fuse a multiply and an add.
    fast_floats: bool,
    /// Lets a device without strict floats run it, with the device's own arithmetic.
    device_floats: bool,
}

impl tercet_source {
    /// # Safety
    /// Its pointers are null or valid.
    unsafe fn source(&self) -> Result<Source> {
        let mut source = Source::named(self.name.required("name")?);
        for (language, text) in [
            (Language::Portable, self.portable),
            (Language::OpenCl, self.opencl),
            (Language::Cuda, self.cuda),
        ] {
            if let Some(text) = text.bytes() {
                source = source.text(language, String::from_utf8_lossy(text));
            }
        }
        let signature = self.signature.all("signature")?;
        let foreign =
            Foreign { signature: &signature, processor: self.processor.optional("processor")? };
        // SAFETY: this function's caller promises valid pointers.
        for form in unsafe { slice("forms", self.forms, self.form_count) }? {
            let contents = match form.path.path() {
                Some(path) => Contents::File(path),
                // SAFETY: this function's caller promises valid pointers.
                None => Contents::Bytes(unsafe { slice("data", form.data.cast(), form.size) }?),
            };
            source = match (form.kind.required("kind")?, contents) {
                ("include", Contents::File(folder)) => source.include(folder),
                ("include", _) => Err(Error::invalid("an `include` needs its folder as `path`")),
                (kind, _) => source.form(kind, contents, foreign),
            }?;
        }
        source = self.entry.optional("entry")?.into_iter().fold(source, Source::entry);
        for define in self.defines.all("defines")? {
            let (name, value) = define.split_once('=').unwrap_or((define, "1"));
            source = source.define(name, value);
        }
        for need in self.needs.all("needs")? {
            source = source.needs(need.parse::<tercet::Need>().map_err(Error::invalid)?);
        }
        if self.fast_floats {
            source = source.fast_floats();
        }
        if self.device_floats {
            source = source.device_floats();
        }
        match (self.rel != 0.0 || self.abs != 0.0, self.ulp) {
            (false, 0) => Ok(source),
            (false, ulp) => Ok(source.tolerance(Tolerance::Ulp(ulp))),
            (true, 0) => Ok(source.tolerance(Tolerance::Within { rel: self.rel, abs: self.abs })),
            (true, _) => Err(Error::invalid("give `rel` and `abs`, or `ulp`, not both")),
        }
    }
}

/// Places a kernel, starts its workers and builds it, so that no launch pays for that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_kernel_new(
    runtime: tercet_runtime,
    source: Option<&tercet_source>,
    out: Option<&mut tercet_kernel>,
) -> tercet_status {
    // SAFETY: the C caller promises valid pointers.
    let source = || unsafe { non_null("source", source)?.source() };
    guard(|| Handle::create(out, || runtime.get()?.kernel(source()?)))
}

/// The most work-groups of this size that are sure to run at once on every lane, which is the grid
/// to give a cooperative kernel.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_concurrent_groups(
    kernel: tercet_kernel,
    group_size: u64,
    local_memory: u64,
    out: Option<&mut u64>,
) -> tercet_status {
    guard(|| {
        *non_null("out", out)? = kernel.get()?.concurrent_groups(group_size, local_memory);
        Ok(())
    })
}

/// Why the kernel was loaded on a CPU while a GPU is present that cannot run it, or else an empty
/// text. `free` the text.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_kernel_cpu_fallback(
    kernel: tercet_kernel,
    out: Option<&mut *mut c_char>,
) -> tercet_status {
    guard(|| return_text(out, || Ok(kernel.get()?.cpu_fallback().unwrap_or_default().to_owned())))
}

/// Frees a kernel. A call that is using it is not disturbed.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_kernel_free(kernel: tercet_kernel) -> tercet_status {
    guard(|| kernel.free())
}
