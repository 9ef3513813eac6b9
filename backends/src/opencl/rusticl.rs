//! Keeps portable kernels away from a fault of rusticl 22.3 that their translation cannot avoid.

use super::build::run_trial;
use super::objects::Context;
use tercet_core::Failure;

/// A struct of six bytes arrives with its fields in other places.
const TRIAL: &str = "
typedef struct { uchar a; ushort b, c; } S;
S copied(S given) { S copy = given; copy.b += copy.a; return copy; }
__kernel void tercet_trial(__global uint* y) {
    uint one = get_global_size(0);
    S first = {one, 2 * one, 4 * one}, second = copied(first);
    *y = second.a * 100 + second.b * 10 + second.c;
}";

/// Fails if the driver is a rusticl that copies such structs wrongly. All its lanes would agree on
/// the wrong answer.
pub(super) fn check_struct_copies(platform: &str, context: &Context) -> Result<(), Failure> {
    if platform != "rusticl" {
        return Ok(());
    }
    (run_trial(context, TRIAL)? == 134).then_some(()).ok_or_else(|| {
        Failure::unsupported(
            "its compiler copies a struct wrongly unless the size is a power of two, and the kernel \
             may copy one; use a later Mesa, pad the struct, or copy it field by field",
        )
    })
}
