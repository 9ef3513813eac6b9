//! The known-answer test's kernel on a CPU lane. It is part of the program, and needs no compiler.

use super::cores::Cores;
use super::floats::with_strict_floats;
use super::misuse::misuse;
use crate::lane::{Binding, Lane, Program, TestKernel};
use crate::test_kernel::{ITEMS, PARTS, SUMS, sums};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tercet_core::Failure;

/// The test kernel's handle, which no loaded kernel has.
pub(crate) const PROGRAM: Program = Program(usize::MAX);

/// The kernel for a lane on these cores, with one work-group for each.
pub(crate) fn on(cores: &Cores) -> TestKernel {
    TestKernel { program: PROGRAM, parts: PARTS, groups: cores.visits() }
}

/// Runs the kernel on each core of `lane`, as a launch of [`PROGRAM`] with `args`.
pub(crate) fn launch<L: Lane>(
    lane: &mut L,
    cores_of: fn(&L) -> &Cores,
    args: &[Binding<'_>],
) -> Result<(), Failure> {
    let &[Binding::Buffer { memory: input, .. }, Binding::Buffer { memory: output, .. }] = args
    else {
        return Err(misuse("a known-answer test with other arguments"));
    };
    let mut words = [0; ITEMS];
    lane.read(input, 0, bytemuck::cast_slice_mut(&mut words))?;
    let cores = cores_of(lane);
    let totals: Vec<_> = (0..cores.visits() * PARTS * SUMS).map(|_| AtomicU32::new(0)).collect();
    cores.on_each(|group| {
        let sums = with_strict_floats(|| on_widest_vectors(&words));
        for (to, &sum) in totals.iter().skip(group * PARTS * SUMS).zip(sums.as_flattened()) {
            to.fetch_add(sum, Relaxed);
        }
    });
    let totals: Vec<_> = totals.into_iter().map(AtomicU32::into_inner).collect();
    lane.write(output, 0, bytemuck::cast_slice(&totals))
}

/// Uses the widest vector units, since a user's kernel is compiled for them.
fn on_widest_vectors(words: &[u32; ITEMS]) -> [[u32; SUMS]; PARTS] {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn v4(words: &[u32; ITEMS]) -> [[u32; SUMS]; PARTS] {
            sums(words)
        }
        #[target_feature(enable = "avx2,fma")]
        fn v3(words: &[u32; ITEMS]) -> [[u32; SUMS]; PARTS] {
            sums(words)
        }
        match super::processor::architecture() {
            // SAFETY: the processor has the instructions of this level.
            "x86-64-v4" => return unsafe { v4(words) },
            // SAFETY: as above.
            "x86-64-v3" => return unsafe { v3(words) },
            _ => {}
        }
    }
    sums(words)
}
