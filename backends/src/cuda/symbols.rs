//! Finds the functions of NVIDIA's libraries at run time.
//!
//! cudarc supplies the types and signatures. Its own wrappers panic when a library or a symbol is
//! missing, choose the library themselves, and return an enum that a newer library's codes would
//! not fit. So they are never run: only their types are used.

use libloading::Library;

/// The type of one of cudarc's wrappers.
pub(super) trait Wrapper {
    /// The type of the C function behind the wrapper, with the status as a plain number.
    type Raw: Copy;
}

macro_rules! wrappers {
    () => {
        impl<Status> Wrapper for unsafe fn() -> Status {
            type Raw = unsafe extern "C" fn() -> u32;
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<Status, $first, $($rest),*> Wrapper for unsafe fn($first, $($rest),*) -> Status {
            type Raw = unsafe extern "C" fn($first, $($rest),*) -> u32;
        }
        wrappers!($($rest)*);
    };
}
wrappers!(A B C D E F G H I J K);

/// The function at `path` as a pointer, which is a [`Wrapper`]. The arguments are only counted.
macro_rules! wrapper {
    (@infer $arg:expr) => { _ };
    ($path:path, $($arg:expr),*) => {{
        let wrapper: unsafe fn($($crate::cuda::symbols::wrapper!(@infer $arg)),*) -> _ = $path;
        wrapper
    }};
}
pub(super) use wrapper;

/// The function `name` of `library`.
///
/// # Safety
/// `W` must be the type of cudarc's wrapper of that name, and the library must stay loaded.
pub(super) unsafe fn find<W: Wrapper>(
    _: W,
    library: &Library,
    name: &str,
) -> Result<W::Raw, String> {
    // SAFETY: `Raw` is a function pointer with the signature that the caller vouches for.
    let symbol = unsafe { library.get::<W::Raw>(name) };
    symbol.map(|symbol| *symbol).map_err(|error| why_not_loaded(&error))
}

/// The loader's own words.
pub(super) fn why_not_loaded(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}
