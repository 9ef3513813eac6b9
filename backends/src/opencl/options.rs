//! The options that the driver's compiler gets.

use super::floats::Floats;
use super::objects::Context;
use std::ffi::{CStr, CString};
use tercet_voter::Digest;

/// Drivers take further options from these variables.
pub(super) const OPTION_VARIABLES: [&str; 3] =
    ["POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND"];

/// A driver refuses the option for a correctly rounded divide unless its device has one.
pub(super) fn usual_options(context: &Context) -> &'static CStr {
    match Floats::of(context.device).rounds_division {
        true => c"-cl-kernel-arg-info -cl-fp32-correctly-rounded-divide-sqrt",
        false => c"-cl-kernel-arg-info",
    }
}

/// Adds a macro that is unique to the run of this name, so that a driver cannot answer one run of
/// the compiler from its cache of another.
pub(super) fn for_run(options: &CStr, name: &str) -> CString {
    let own = format!(" -DTERCET_RUN=0x{:.8}", Digest::of(name.as_bytes()));
    CString::new([options.to_bytes(), own.as_bytes()].concat()).unwrap_or_default()
}
