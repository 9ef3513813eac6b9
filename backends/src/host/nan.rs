//! Rewrites NaNs to the one encoding.

use crate::lane::{NAN_F16, NAN_F32, NAN_F64};
use tercet_core::Element;

/// Rewrites the NaNs among `bytes`, which hold numbers of the type `float`.
pub(crate) fn unify_nans(bytes: &mut [u8], float: Element) {
    match float.float() {
        Some(Element::F16) => {
            replace(bytes, NAN_F16.to_le_bytes(), |x| u16::from_le_bytes(x) & 0x7fff > 0x7c00);
        }
        Some(Element::F32) => {
            replace(bytes, NAN_F32.to_le_bytes(), |x| f32::from_le_bytes(x).is_nan())
        }
        Some(Element::F64) => {
            replace(bytes, NAN_F64.to_le_bytes(), |x| f64::from_le_bytes(x).is_nan())
        }
        _ => {}
    }
}

fn replace<const N: usize>(bytes: &mut [u8], nan: [u8; N], is_nan: impl Fn([u8; N]) -> bool) {
    let (numbers, _) = bytes.as_chunks_mut::<N>();
    // NaNs are rare, and a scan with no store and no early exit vectorises.
    if numbers.iter().fold(false, |found, number| found | is_nan(*number)) {
        numbers.iter_mut().for_each(|number| *number = if is_nan(*number) { nan } else { *number });
    }
}
