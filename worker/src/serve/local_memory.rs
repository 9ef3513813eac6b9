//! Fills a device's work-group memory, to show whether a kernel reads what it has not written.

use super::image::LoadedImage;
use tercet_backends::{Binding, Code, DeviceKind, Form, Lane, Language, Memory, WorkerSpec};
use tercet_core::{Element, Failure, Range};

/// Each thread of a CPU's driver has its own work-group memory. The first groups wait a while for
/// each other, so that every thread runs one.
const SOURCE: &str = "
kernel void fill(volatile local uint *memory, uint words, uint value,
                 volatile global uint *arrived, uint threads) {
    for (uint at = get_local_id(0); at < words; at += get_local_size(0)) memory[at] = value;
    if (get_local_id(0) == 0) {
        atomic_inc(arrived);
        for (uint spins = 0; *arrived < threads && spins < 100000000; spins++) {}
        atomic_add(arrived, threads);
    }
}";

/// More than any GPU has. A CPU's driver offers more, but kernels get the lowest addresses.
const MOST_BYTES: u64 = 256 << 10;
const GROUP: u32 = 32;
/// Enough that each compute unit of a GPU runs some.
const GPU_GROUPS: u32 = 2048;

pub(super) struct LocalFiller {
    kernel: LoadedImage,
    threads: u32,
    arrived: Memory,
}

/// Whether a kernel may have work-group memory which Tercet does not clear.
pub(super) fn may_leave_uncleared(form: &Form) -> bool {
    let code = match form {
        Form::Source(code) => code,
        Form::Function(_) => return false,
        Form::Image(prebuilt) => return prebuilt.image.uncleared_local,
    };
    let mut words = code.words();
    match code.language {
        Language::Cuda => words.any(|word| word == "__shared__"),
        Language::OpenCl => words.any(|word| word == "local" || word == "__local"),
        Language::Portable | Language::Rust => false,
    }
}

impl LocalFiller {
    /// How many threads run a lane's work-groups. 0 on a GPU.
    pub fn threads_of(spec: &WorkerSpec) -> u32 {
        if spec.offer.kind == DeviceKind::Cpu { spec.driver_threads() as u32 } else { 0 }
    }

    pub fn build(lane: &mut dyn Lane, lane_id: &str, threads: u32) -> Result<Self, Failure> {
        let code = Code {
            language: Language::Portable,
            entry: "fill".into(),
            origin: "<tercet>".into(),
            text: SOURCE.into(),
            defines: Vec::new(),
            needs: Vec::new(),
            fast: false,
            device_floats: false,
        };
        let kernel = LoadedImage::first_of(lane, lane_id, &[Form::Source(code.into())])?;
        Ok(Self { kernel, threads, arrived: lane.allocate(4)? })
    }

    pub fn fill(&self, lane: &mut dyn Lane, byte: u8) -> Result<(), Failure> {
        let words = (self.kernel.limits.local_memory.min(MOST_BYTES) / 4) as u32;
        let group = GROUP.min(self.kernel.limits.group_size);
        let groups = if self.threads == 0 { GPU_GROUPS } else { 8 * self.threads };
        let range =
            Range { dims: 1, global: [(groups * group).into(), 1, 1], local: [group, 1, 1] };
        let [count, value, threads] = [words, u32::from_le_bytes([byte; 4]), self.threads]
            .map(|it| Binding::Scalar(it.into()));
        let (memory, element, operand) = (self.arrived, Element::U32, u32::MAX);
        let arrived = Binding::Buffer { memory, element, writable: true, operand, padding: byte };
        lane.reset(memory, None)?;
        lane.launch(
            self.kernel.program,
            &range,
            &[Binding::Local(4 * words), count, value, arrived, threads],
        )
    }
}
