//! The helper kernels' source, and what the host must know to call them.

use super::Queue;
use super::plan::{Fill, JOBS, MARK_AT, RECORD_LEN, Task};
use crate::compiles::User;
use crate::lane::{Binding, FIRST_PADDING, GUARD_LEN, Memory};
use tercet_core::{Element, Failure};

/// Work-items in each work-group of a helper.
pub(crate) const GROUP: u32 = 128;

/// How many 16-byte pieces each work-item of [`Helper::Reset`] writes.
const RESET_QUADS: u32 = 4;

/// The helpers need no lane's own compile: each lane tests them against the host.
pub(crate) const HELPERS_USER: User<'_> = User::Lane("helpers");

/// One of the kernels in [`helper_source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Helper {
    Reset,
    Seal,
    Compare,
}

impl Helper {
    pub const ALL: [Self; 3] = [Self::Reset, Self::Seal, Self::Compare];

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Reset => "tercet_reset",
            Self::Seal => "tercet_seal",
            Self::Compare => "tercet_compare",
        }
    }
}

/// A buffer as a helper's argument.
pub(super) fn bind(memory: Memory, writable: bool) -> Binding<'static> {
    Binding::Buffer { memory, element: Element::U8, writable, operand: 0, padding: FIRST_PADDING }
}

/// Makes the first `len` bytes of `to` those of `from` if `copy`, and else zeros.
pub(super) fn queue_reset(
    queue: &mut impl Queue,
    to: Memory,
    from: Binding<'_>,
    len: u64,
    copy: bool,
) -> Result<(), Failure> {
    let groups = len.div_ceil((GROUP * RESET_QUADS * 16).into()).max(1) as u32;
    let [len, copy] = [len.into(), u32::from(copy).into()].map(Binding::Scalar);
    queue.help(Helper::Reset, groups, &[bind(to, true), from, len, copy])
}

/// The macros with which one source serves CUDA and OpenCL.
pub(crate) fn dialect() -> String {
    format!("#define GROUP {GROUP}u\n") + include_str!("dialect.cl")
}

/// Text that builds, with no options, as OpenCL C 1.2 and under NVRTC, for little-endian devices.
pub(crate) fn helper_source() -> String {
    let numbers = [
        ("RESET_QUADS", RESET_QUADS),
        ("JOBS", JOBS as u32),
        ("RECORD_LEN", RECORD_LEN as u32),
        ("MARK_AT", MARK_AT as u32),
        ("TASK_COPY", Task::Copy as u32),
        ("TASK_CHUNKS", Task::Chunks as u32),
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
