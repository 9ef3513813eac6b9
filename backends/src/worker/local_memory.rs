//! Fills a device's work-group memory, to show whether a kernel reads what it has not written.

use crate::forms::Loaded;
use crate::lane::{Binding, Lane};
use crate::{Code, Form, Language, WorkerSpec};
use tercet_core::{Failure, Range};

const SOURCE: &str = "
kernel void fill(volatile local uint *memory, uint words, uint value) {
    for (uint at = get_local_id(0); at < words; at += get_local_size(0)) memory[at] = value;
}";

/// More than any GPU has. A CPU's driver offers more, and hands it out from the start.
const MOST_BYTES: u64 = 256 << 10;
const GROUP: u32 = 32;

pub(super) struct LocalFiller {
    kernel: Loaded,
    groups: u64,
}

/// Whether it is source that may have work-group memory which Tercet does not clear.
pub(super) fn may_leave_uncleared(form: &Form) -> bool {
    let Form::Source(code) = form else { return false };
    let texts = code.defines.iter().map(|(_, text)| text).chain([&code.text]);
    let mut words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    match code.language {
        Language::Cuda => words.any(|word| word == "__shared__"),
        Language::OpenCl => words.any(|word| word == "local" || word == "__local"),
        Language::Portable | Language::Rust => false,
    }
}

impl LocalFiller {
    /// Enough work-groups that each compute unit of the lane runs some.
    pub fn groups_for(spec: &WorkerSpec) -> u64 {
        let threads = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
        if spec.offer.kind == crate::DeviceKind::Cpu { 8 * threads } else { 2048 }
    }

    pub fn build(lane: &mut dyn Lane, lane_id: &str, groups: u64) -> Result<Self, Failure> {
        let code = Code {
            language: Language::Portable,
            entry: "fill".into(),
            origin: "<tercet>".into(),
            text: SOURCE.into(),
            defines: Vec::new(),
            needs: Vec::new(),
            fast: false,
        };
        Ok(Self { kernel: Loaded::first_of(lane, lane_id, &[Form::Source(code.into())])?, groups })
    }

    pub fn fill(&self, lane: &mut dyn Lane, byte: u8) -> Result<(), Failure> {
        let words = (self.kernel.limits.local_memory.min(MOST_BYTES) / 4) as u32;
        let group = GROUP.min(self.kernel.limits.group_size);
        let range =
            Range { dims: 1, global: [self.groups * u64::from(group), 1, 1], local: [group, 1, 1] };
        let [count, value] =
            [words, u32::from_le_bytes([byte; 4])].map(|it| Binding::Scalar(it.into()));
        lane.launch(self.kernel.program, &range, &[Binding::Local(4 * words), count, value])
    }
}
