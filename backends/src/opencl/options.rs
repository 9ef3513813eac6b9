//! The options that the driver's compiler gets, and whether the device has strict floats.

use super::objects::Context;
use crate::capability::Unsupported;
use opencl3::device::*;
use std::ffi::{CStr, CString};
use tercet_core::Failure;
use tercet_voter::Digest;

/// Drivers take further options from these variables.
pub(super) const OPTION_VARIABLES: [&str; 3] =
    ["POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND"];

/// What strict floats need of a device.
const STRICT: [(u64, &str); 4] = [
    (CL_FP_DENORM, "f32 denormals"),
    (CL_FP_INF_NAN, "f32 infinities and NaNs"),
    (CL_FP_ROUND_TO_NEAREST, "f32 rounding to nearest"),
    (CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, "correctly rounded f32 divide and square root"),
];

/// A driver refuses the option for strict floats unless its device has them.
pub(super) fn usual_options(context: &Context) -> &'static CStr {
    match check_strict(context) {
        Ok(()) => c"-cl-kernel-arg-info -cl-fp32-correctly-rounded-divide-sqrt",
        Err(_) => c"-cl-kernel-arg-info",
    }
}

/// Fails unless the device has all that strict floats need.
pub(super) fn check_strict(context: &Context) -> Result<(), Failure> {
    let floats: u64 = context.device.info(CL_DEVICE_SINGLE_FP_CONFIG)?.value();
    let lacking = STRICT.iter().find(|(bit, _)| floats & bit == 0);
    lacking.map_or(Ok(()), |(_, what)| Err(Unsupported::StrictFloats(what).into()))
}

/// Adds a macro that is unique to the run of this name, so that a driver cannot answer one run of
/// the compiler from its cache of another.
pub(super) fn for_run(options: &CStr, name: &str) -> CString {
    let own = format!(" -DTERCET_RUN=0x{:.8}", Digest::of(name.as_bytes()));
    CString::new([options.to_bytes(), own.as_bytes()].concat()).unwrap_or_default()
}
