//! The helper kernels' source, and the numbers that it shares with the host.

use super::plan::{Fill, JOBS, MARK_AT, RECORD_LEN, Task};
use crate::lane::{GUARD_LEN, NAN_F16, NAN_F32, NAN_F64, guard_byte};

/// Work-items in each work-group of a helper.
pub(crate) const GROUP: u32 = 128;

/// How many 16-byte pieces each work-item of [`Helper::Reset`] writes.
pub(super) const RESET_QUADS: u32 = 4;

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

/// Text that builds, with no options, as OpenCL C 1.2 and under NVRTC, for little-endian devices.
pub(crate) fn helper_source() -> String {
    let numbers = [
        ("GROUP", GROUP),
        ("RESET_QUADS", RESET_QUADS),
        ("JOBS", JOBS as u32),
        ("RECORD_LEN", RECORD_LEN as u32),
        ("MARK_AT", MARK_AT as u32),
        ("TASK_COPY", Task::Copy as u32),
        ("TASK_CHUNKS", Task::Chunks as u32),
        ("FILL_ZEROS", Fill::Zeros as u32),
        ("FILL_COPY", Fill::Copy as u32),
        ("GUARD_LEN", GUARD_LEN as u32),
        ("NAN_F16", NAN_F16.into()),
        ("NAN_F32", NAN_F32),
    ];
    let (flip, step) = (guard_byte(0), guard_byte(1) ^ guard_byte(0));
    let mut source = numbers.map(|(name, number)| format!("#define {name} {number}u\n")).concat();
    source += &format!("#define NAN_F64 {NAN_F64}ul\n");
    source += &format!("#define GUARD_BYTE(at) (((at) * {step}u ^ {flip}u) & 255u)\n");
    source
        + include_str!("dialect.cl")
        + include_str!("nan.cl")
        + include_str!("blake3.cl")
        + include_str!("chunks.cl")
        + include_str!("kernels.cl")
        + include_str!("compare.cl")
}
