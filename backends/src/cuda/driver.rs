//! Calls into the CUDA driver, and what its error codes mean.

use super::symbols::{Wrapper, why_not_loaded};
use crate::capability;
use libloading::Library;
use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, OnceLock};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// The driver's code for a symbol that it lacks.
const NOT_SUPPORTED: u32 = 801;
pub(super) const INVALID_VALUE: u32 = 1;
pub(super) const UNAVAILABLE: u32 = 46;
pub(super) const NOT_FOUND: u32 = 500;
pub(super) const NOT_READY: u32 = 600;

static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
    // SAFETY: the driver's initialisers are meant to run in any process.
    unsafe { Library::new("libcuda.so.1") }
        .map_err(|error| format!("no NVIDIA driver: {}", why_not_loaded(&error)))
});

/// Loads the driver, or says why it cannot.
pub(super) fn library() -> Result<&'static Library, String> {
    LIBRARY.as_ref().map_err(String::clone)
}

/// The driver's function `name`, whose address is cached in `found`, so that a launch looks
/// nothing up.
///
/// # Safety
/// `W` must be the type of cudarc's wrapper of that name.
pub(super) unsafe fn function<W: Wrapper>(
    _: W,
    name: &str,
    found: &OnceLock<Option<usize>>,
) -> Option<W::Raw> {
    // SAFETY: a symbol's address fits a `usize`, and the library is never unloaded.
    let find = || Some(*unsafe { library().ok()?.get::<usize>(name) }.ok()?);
    // SAFETY: `Raw` is a function pointer with the signature that the caller vouches for.
    found.get_or_init(find).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

/// Calls the driver and returns a `Result<(), Error>`. It is as unsafe as the call itself.
macro_rules! call {
    ($name:ident($($arg:expr),* $(,)?)) => {{
        static FOUND: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
        let wrapper = $crate::cuda::symbols::wrapper!(cudarc::driver::sys::$name, $($arg),*);
        let function = $crate::cuda::driver::function(wrapper, stringify!($name), &FOUND);
        $crate::cuda::driver::Error::check(stringify!($name), function.map(|raw| raw($($arg),*)))
    }};
}
pub(super) use call;

/// Makes a call whose first parameter receives its result, and returns that result.
macro_rules! fetch {
    ($name:ident($($arg:expr),* $(,)?)) => {{
        let mut out = std::mem::MaybeUninit::zeroed();
        $crate::cuda::driver::call!($name(out.as_mut_ptr(), $($arg),*)).map(|()| out.assume_init())
    }};
}
pub(super) use fetch;

/// A call that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Error {
    call: &'static str,
    pub code: u32,
}

impl Error {
    /// `code` is `None` if the driver has no such function.
    pub fn check(call: &'static str, code: Option<u32>) -> Result<(), Self> {
        match code.unwrap_or(NOT_SUPPORTED) {
            0 => Ok(()),
            code => Err(Self { call, code }),
        }
    }

    /// What went wrong, without the name of the call or the number of the error.
    pub fn reason(self) -> String {
        self.text().unwrap_or_else(|| "the driver gives no reason".into())
    }

    /// The driver's description of the code.
    fn text(self) -> Option<String> {
        type Describe = unsafe extern "C" fn(u32, *mut *const c_char) -> u32;
        let mut text = std::ptr::null();
        // SAFETY: that is the function's signature; it gives a static string, or leaves null.
        unsafe {
            library().ok()?.get::<Describe>("cuGetErrorString").ok()?(self.code, &raw mut text);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
        }
    }
}

const ILLEGAL_ADDRESS_HINT: &str =
    "; the kernel read or wrote outside its buffers, or wrote to an `in` buffer";

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use {Blame::*, ErrorKind::*};
        let (kind, blame, fatal) = match error.code {
            2 => (Resources, Caller, false),
            1 | 400 | 500 | 701 | 720 | 912 => (InvalidInput, Caller, false),
            200 | 209 | 218 | 221..=223 | 225 | 300..=303 | NOT_SUPPORTED => {
                return capability::Unsupported::Refused(error.reason()).into();
            }
            34 | UNAVAILABLE | 100 | 802..=804 => (NoDevice, Driver, true),
            700 | 710 | 714..=719 | 721 => (KernelFault, Kernel, true),
            702 => (Timeout, Kernel, true),
            // An error that the chip contained, a killed MPS client, an outside device's error.
            226 | 810 | 911 => (WorkerLost, Unknown, true),
            214 | 220 => (DeviceLost, Hardware, true),
            _ => (DeviceLost, Unknown, true),
        };
        let text = error.text().map(|text| format!(": {text}")).unwrap_or_default();
        let meaning = if error.code == 700 { ILLEGAL_ADDRESS_HINT } else { "" };
        let message = format!("CUDA error {} in {}{text}{meaning}", error.code, error.call);
        Self { fatal, ..Self::new(kind, blame, message) }
    }
}

/// One of the driver's handles, which any thread may use.
#[derive(Debug)]
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: the driver's objects belong to no thread, and nothing here reads through the pointer.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(code: u32) -> Failure {
        Error::check("cuExample", Some(code)).unwrap_err().into()
    }

    #[test]
    fn a_poisoned_process_is_replaced() {
        for code in [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911] {
            assert!(failure(code).fatal && failure(code).kind != ErrorKind::DeviceLost, "{code}");
        }
        let illegal_address = failure(700);
        assert_eq!(illegal_address.kind, ErrorKind::KernelFault);
        assert_eq!(illegal_address.blame, Blame::Kernel);
        assert!(illegal_address.message.starts_with("CUDA error 700 in cuExample"));
    }

    #[test]
    fn hardware_errors_and_unknown_codes_cast_doubt_on_the_device() {
        for (code, blame) in [(214, Blame::Hardware), (999, Blame::Unknown), (7777, Blame::Unknown)]
        {
            let Failure { kind, blame: found, fatal, .. } = failure(code);
            assert_eq!((kind, found, fatal), (ErrorKind::DeviceLost, blame, true), "{code}");
        }
    }

    #[test]
    fn a_refused_request_leaves_the_worker_usable() {
        use ErrorKind::*;
        for (code, expected) in [(2, Resources), (701, InvalidInput), (209, Unsupported)] {
            let Failure { kind, blame, fatal, .. } = failure(code);
            assert_eq!((kind, blame, fatal), (expected, Blame::Caller, false), "{code}");
        }
    }

    #[test]
    fn a_missing_symbol_is_unsupported() {
        let missing = Failure::from(Error::check("cuExample", None).unwrap_err());
        assert_eq!((missing.kind, missing.fatal), (ErrorKind::Unsupported, false));
    }
}
