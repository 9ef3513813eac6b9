//! The helper kernels' source, and their names.

use super::dialect::dialect;
use super::plan::{Fill, MAX_TASKS, Mode, RECORD_LEN, TAG_AT};
use crate::compile::CompileFor;
use crate::lane::{Binding, FIRST_PADDING, GUARD_LEN, Memory};
use tercet_core::Element;

/// How many quads, of 16 bytes, each work-item of [`Helper::Reset`] writes.
pub(super) const RESET_QUADS: u32 = 4;

/// All lanes share one build of the helpers, since each lane tests that build against the host.
pub(crate) const FOR_HELPERS: CompileFor<'_> = CompileFor::Lane("helpers");

/// One of the kernels in [`helper_source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Helper {
    /// Copies or zeroes a buffer.
    Reset,
    /// Hashes buffers and checks their guards.
    Inspect,
    /// Compares floats within a tolerance.
    Compare,
}

impl Helper {
    pub const ALL: [Self; 3] = [Self::Reset, Self::Inspect, Self::Compare];

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Reset => "tercet_reset",
            Self::Inspect => "tercet_inspect",
            Self::Compare => "tercet_compare",
        }
    }
}

/// A buffer as a helper's argument.
pub(crate) fn bind(memory: Memory, writable: bool) -> Binding<'static> {
    Binding::Buffer { memory, element: Element::U8, writable, operand: 0, padding: FIRST_PADDING }
}

/// Text that builds, with no options, as OpenCL C 1.2 and under NVRTC, for little-endian devices.
pub(crate) fn helper_source() -> String {
    let numbers = [
        ("RESET_QUADS", RESET_QUADS),
        ("MAX_TASKS", MAX_TASKS as u32),
        ("RECORD_LEN", RECORD_LEN as u32),
        ("TAG_AT", TAG_AT as u32),
        ("MODE_COPY", Mode::Copy as u32),
        ("MODE_CHUNKS", Mode::Chunks as u32),
        ("FILL_ZEROS", Fill::Zeros as u32),
        ("FILL_COPY", Fill::Copy as u32),
        ("GUARD_LEN", GUARD_LEN as u32),
    ];
    let source = numbers.map(|(name, number)| format!("#define {name} {number}u\n")).concat();
    source
        + &dialect()
        + include_str!("blake3.cl")
        + include_str!("chunks.cl")
        + include_str!("kernels.cl")
        + include_str!("compare.cl")
}
