//! The kernel of the known-answer test, which checks a lane's arithmetic against constants. A lane
//! gets the kernel when it is opened, so running the test needs no compiler.
//!
//! | File | Job |
//! |---|---|
//! | `mod.rs` | The kernel's shape, its right answers, and the kernel as Rust for CPU lanes |
//! | `kernel.cl` | The kernel for CUDA and OpenCL |
//! | `arithmetic.rs`, `arithmetic.cl` | The operations that it exercises, in both languages |
//! | `defects` | Faulty operations, with which tests show that the kernel catches them |

pub mod arithmetic;
#[cfg(test)]
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) mod defects;
#[cfg(test)]
pub(crate) mod tests;

use crate::lane::TestKernel;
use tercet_core::Range;

/// The work-items of a group. Each takes one word of the input.
pub const ITEMS: usize = 128;
/// The kinds of arithmetic that are tested: integers, f32 and f64.
pub const PARTS: usize = 3;
/// The words that a group writes for each part.
pub const SUMS: usize = 8;
/// Iterations of each chain of arithmetic.
const STEPS: u32 = 4;

#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) const SYMBOL: &str = "tercet_test";

/// Each part's name, and what every group must write for it. These are constants because a CPU
/// lane's worker would compute them on the hardware that is in doubt.
#[rustfmt::skip]
pub(crate) const ANSWERS: [(&str, [u32; SUMS]); PARTS] = [
    ("integers", [0xc85515ec, 0x85b7b862, 0x640905f4, 0x6a30d8d7,
                  0x08b7f101, 0xfda5f619, 0x08455c45, 0x5f548d28]),
    ("f32", [0x286834e8, 0xf9d2ba75, 0xb572d112, 0x06ebaeb7,
             0x0e95ffcd, 0xfe914e2c, 0xa499e697, 0x324ee107]),
    ("f64", [0x5091cbf3, 0xcee6963e, 0x18a5615f, 0xe007a1c7,
             0x6f257a13, 0x48b0f1ab, 0xdc6abf25, 0x96599dad]),
];

impl TestKernel {
    /// For a device whose driver schedules the groups. Gives enough to reach each compute unit.
    #[cfg(any(feature = "cuda", feature = "opencl"))]
    pub(crate) fn for_units(program: crate::lane::Program, parts: usize, units: u32) -> Self {
        Self { program, parts, groups: 8 * units.max(1) as usize }
    }

    pub(crate) fn range(&self) -> Range {
        Range { dims: 1, global: [(self.groups * ITEMS) as u64, 1, 1], local: [ITEMS as u32, 1, 1] }
    }
}

/// The source for a device. The helper kernels' dialect must come before it.
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) fn source(parts: usize) -> String {
    const { assert!(ITEMS == crate::offload::GROUP as usize) };
    format!("#define PARTS {parts}\n#define SUMS {SUMS}\n#define STEPS {STEPS}\n")
        + arithmetic::SOURCE
        + include_str!("kernel.cl")
}

/// One group's sums, as the host's own code.
#[inline(always)]
pub fn sums(input: &[u32; ITEMS]) -> [[u32; SUMS]; PARTS] {
    use arithmetic::{doubles, floats, integers};
    [
        sums_of(input, |x| integers(x, STEPS)),
        sums_of(
            input,
            #[inline(always)]
            |x| floats(x, STEPS),
        ),
        sums_of(
            input,
            #[inline(always)]
            |x| doubles(x, STEPS),
        ),
    ]
}

#[inline(always)]
fn sums_of(input: &[u32; ITEMS], part: impl Fn(u32) -> u32) -> [u32; SUMS] {
    // A loop of its own, which the compiler vectorises.
    let mut words = *input;
    for word in &mut words {
        *word = part(*word);
    }
    let mut sums = [0_u32; SUMS];
    for (item, word) in words.into_iter().enumerate() {
        if let Some(sum) = sums.get_mut(item % SUMS) {
            *sum = sum.wrapping_add(word.rotate_left(item as u32));
        }
    }
    sums
}
