//! The known-answer test's kernel on a CPU lane. It is part of the program, and needs no compiler.

use super::{Cores, misused, with_strict_floats};
use crate::lane::{Binding, Lane, Program};
use crate::test_kernel::{ITEMS, PARTS, SUMS, TestKernel, sums};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tercet_core::Failure;

/// No loaded kernel has this name.
pub(crate) const PROGRAM: Program = Program(usize::MAX);

/// It has one group for each core.
pub(crate) fn on(cores: &Cores) -> TestKernel {
    TestKernel { program: PROGRAM, parts: PARTS, groups: cores.visits() }
}

pub(crate) fn launch<L: Lane>(
    lane: &mut L,
    cores_of: fn(&L) -> &Cores,
    args: &[Binding<'_>],
) -> Result<(), Failure> {
    let &[Binding::Buffer { memory: input, .. }, Binding::Buffer { memory: output, .. }] = args
    else {
        return Err(misused("a known-answer test with other arguments"));
    };
    let mut given = [0; ITEMS];
    lane.read(input, 0, bytemuck::cast_slice_mut(&mut given))?;
    let cores = cores_of(lane);
    let found: Vec<_> = (0..cores.visits() * PARTS * SUMS).map(|_| AtomicU32::new(0)).collect();
    cores.on_each(|group| {
        let sums = with_strict_floats(|| on_widest_vectors(&given));
        for (to, &sum) in found.iter().skip(group * PARTS * SUMS).zip(sums.as_flattened()) {
            to.fetch_add(sum, Relaxed);
        }
    });
    let found: Vec<_> = found.into_iter().map(AtomicU32::into_inner).collect();
    lane.write(output, 0, bytemuck::cast_slice(&found))
}

/// A kernel that is compiled here may use any of this processor's instructions.
fn on_widest_vectors(given: &[u32; ITEMS]) -> [[u32; SUMS]; PARTS] {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn v4(given: &[u32; ITEMS]) -> [[u32; SUMS]; PARTS] {
            sums(given)
        }
        #[target_feature(enable = "avx2,fma")]
        fn v3(given: &[u32; ITEMS]) -> [[u32; SUMS]; PARTS] {
            sums(given)
        }
        match super::architecture() {
            // SAFETY: the processor has the instructions of this level.
            "x86-64-v4" => return unsafe { v4(given) },
            // SAFETY: as above.
            "x86-64-v3" => return unsafe { v3(given) },
            _ => {}
        }
    }
    sums(given)
}
