//! Compares two buffers of floats on the device; see compare.cl.

use super::dialect::GROUP;
use super::helpers::{Helper, bind};
use super::queue::Queue;
use crate::lane::{Binding, Memory};
use smallvec::SmallVec;
use tercet_core::Failure;
use tercet_voter::{Float, Tolerance};

/// Enough to fill any device. Each work-item of a comparison then takes several numbers.
const MAX_GROUPS: u64 = 1 << 14;

/// Whether the device finds all the floats in the `len` bytes of `a` and `b` within the tolerance.
/// False may also mean that it cannot tell. The first word of `scratch` is overwritten.
pub(super) fn is_surely_close(
    queue: &mut impl Queue,
    scratch: Memory,
    [a, b]: [Memory; 2],
    len: u64,
    float: Float,
    tolerance: Tolerance,
) -> Result<bool, Failure> {
    // Tightened, so that rounding on the device never accepts what the host would refuse.
    let bits = |bound: f64| match float {
        Float::F64 => (bound * 0.999_999).to_bits(),
        _ => ((bound * 0.999_999) as f32).next_down().max(0.0).to_bits().into(),
    };
    let (ulp, rel, abs) = match (float, tolerance) {
        (_, Tolerance::Ulp(count)) => (count, 0, 0),
        (Float::F16 | Float::BF16, _) => return Ok(false),
        (_, Tolerance::Within { rel, abs }) => (0, bits(rel), bits(abs)),
    };
    let count = len / float.size() as u64;
    let groups = count.div_ceil(GROUP.into()).clamp(1, MAX_GROUPS) as u32;
    let numbers = [
        count.into(),
        rel.into(),
        abs.into(),
        ulp.into(),
        (float.size() as u32).into(),
        groups.into(),
    ];
    let buffers = [bind(scratch, true), bind(a, false), bind(b, false)];
    let args: SmallVec<[_; 9]> = buffers.into_iter().chain(numbers.map(Binding::Scalar)).collect();
    let mut doubt = [0; 4];
    queue.write(scratch, 0, &doubt)?;
    queue.launch_helper(Helper::Compare, groups, &args)?;
    queue.read(scratch, 0, &mut doubt)?;
    Ok(doubt == [0; 4])
}
