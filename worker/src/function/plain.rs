//! A plain Rust `fn` of the calling program. A worker is that program too, so the function lies
//! there at the same distance from any other.

use super::callable::{Callable, Loaded, reported};
use std::error::Error;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use tercet_backends::{ArgumentError, Call, Function, FunctionKind, Invocation, panicked};
use tercet_core::{Failure, Range};
use tercet_voter::Digest;

/// A function that can run in a worker. Any error but an [`ArgumentError`] is `kernel_reported`.
pub type PlainFn = fn(&mut Invocation<'_>) -> Result<(), Box<dyn Error>>;

/// The form of `body`. It is known by the digest of this program, and its place in it.
pub fn plain_function(body: PlainFn) -> Result<Function, Failure> {
    let address = (body as *const ()).expose_provenance();
    if base_of(address) != program_base() {
        return Err(Failure::unsupported(
            "a plain `fn` must be in the executable, and this one is in a shared library",
        ));
    }
    let entry = format!("{} {}", program_digest()?, address.wrapping_sub(program_base()));
    Ok(Function { entry, ..Function::new(FunctionKind::RustFn, Vec::new()) })
}

pub(super) fn load(function: &Function) -> Result<Loaded, Failure> {
    let offset = function.entry.strip_prefix(&format!("{} ", program_digest()?));
    let offset: usize = offset.and_then(|it| it.parse().ok()).ok_or_else(|| {
        Failure::unsupported(
            "its worker runs a different executable from the one that has the `fn`",
        )
    })?;
    let address = std::ptr::with_exposed_provenance::<()>(program_base().wrapping_add(offset));
    // SAFETY: `plain_function` took this offset from a `PlainFn`, in an executable that has the
    // same digest as this one.
    Ok((Box::new(unsafe { std::mem::transmute::<*const (), PlainFn>(address) }), None))
}

/// Where the executable or the library that holds an address is loaded.
fn base_of(address: usize) -> usize {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` takes any address and writes only to `info`, for which zeros are valid.
    unsafe {
        libc::dladdr(std::ptr::with_exposed_provenance(address), info.as_mut_ptr());
        info.assume_init().dli_fbase.expose_provenance()
    }
}

fn program_base() -> usize {
    // SAFETY: `getauxval` only reads the auxiliary vector.
    base_of(unsafe { libc::getauxval(libc::AT_PHDR) } as usize)
}

fn program_digest() -> Result<Digest, Failure> {
    static DIGEST: OnceLock<Digest> = OnceLock::new();
    if let Some(digest) = DIGEST.get() {
        return Ok(*digest);
    }
    let mut hasher = blake3::Hasher::new();
    std::fs::File::open("/proc/self/exe")
        .and_then(|file| hasher.update_reader(file).map(drop))
        .map_err(|cause| {
            Failure::resources(format!("the program cannot read its own executable: {cause}"))
        })?;
    Ok(*DIGEST.get_or_init(|| hasher.finalize().into()))
}

impl Callable for PlainFn {
    fn call(&mut self, call: Call<'_>) -> Result<(), Failure> {
        let mut call = Invocation::new(Range::ONE, call)?;
        let returned = catch_unwind(AssertUnwindSafe(|| self(&mut call)));
        let returned = returned.map_err(|panic| panicked("function", &*panic))?;
        returned.and_then(|()| Ok(call.check_all_taken()?)).map_err(|error| {
            match error.is::<ArgumentError>() {
                true => Failure::invalid(error.to_string()),
                false => reported(format!("the function returned an error: {error}")),
            }
        })
    }
}
