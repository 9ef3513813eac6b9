//! The known-answer test's kernel on a CPU lane. It is part of the program, and needs no compiler.

use super::{Buffers, Cores, misused, with_strict_floats};
use crate::lane::{Binding, Program};
use crate::test_kernel::{ITEMS, PARTS, SUMS, sums};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tercet_core::Failure;

/// No loaded kernel has this name.
pub(super) const PROGRAM: Program = Program(usize::MAX);

/// Runs one group on each of the cores `ids`, or one anywhere if there are none.
pub(super) fn run(
    args: &[Binding<'_>],
    buffers: &mut Buffers,
    cores: &Cores,
    ids: &[usize],
) -> Result<(), Failure> {
    let misfit = || misused("a known-answer test with other arguments");
    let &[Binding::Buffer { memory: given, .. }, Binding::Buffer { memory: found, .. }] = args
    else {
        return Err(misfit());
    };
    let given: [u32; ITEMS] =
        bytemuck::try_pod_read_unaligned(buffers.shared(given)?.bytes()).map_err(|_| misfit())?;
    let found = buffers.get(found)?.bytes_mut();
    // SAFETY: a buffer starts on a page boundary, and these bytes are borrowed exclusively.
    let found: &[AtomicU32] =
        unsafe { std::slice::from_raw_parts(found.as_mut_ptr().cast(), found.len() / 4) };
    cores.on_each(ids, |group| {
        let sums = with_strict_floats(|| on_widest_vectors(&given));
        for (to, &sum) in found.iter().skip(group * PARTS * SUMS).zip(sums.as_flattened()) {
            to.fetch_add(sum, Relaxed);
        }
    });
    Ok(())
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
