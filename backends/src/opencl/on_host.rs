//! A lane that maps its buffers and hashes them on the host. On a CPU nothing is copied, no helper
//! kernel has to be built, and the host's SIMD code is the quicker. It also serves a device that
//! cannot build the helpers.

use super::resources::Resources;
use crate::cpu::{Cores, test_kernel};
use crate::lane::{
    Binding, FIRST_PADDING, Hashing, Inspection, Lane, Memory, Program, Programs, is_intact,
};
use crate::offload::MIN_PADDING;
use std::collections::HashMap;
use tercet_core::{Failure, Range};

pub(super) struct OnHost {
    resources: Resources,
    cores: Cores,
    is_cpu: bool,
    buffers: Buffers,
}

/// Each buffer's length, and its padding.
type Buffers = HashMap<Memory, (usize, u8)>;

fn len_and_padding(buffers: &Buffers, memory: Memory) -> Result<(usize, u8), Failure> {
    buffers.get(&memory).copied().ok_or_else(|| Failure::invalid("the lane has no such buffer"))
}

impl OnHost {
    pub fn new(mut resources: Resources, cores: Cores, is_cpu: bool) -> Self {
        // A driver runs work-groups on whichever cores it likes. The CPU lanes' test kernel reaches
        // every core.
        resources.test_kernels.extend(is_cpu.then(|| test_kernel::on(&cores)));
        Self { resources, cores, is_cpu, buffers: HashMap::new() }
    }

    /// The driver would let a transfer run on into the padding.
    fn check_span(&mut self, memory: Memory, offset: u64, len: usize) -> Result<(), Failure> {
        let fits =
            offset.saturating_add(len as u64) <= len_and_padding(&self.buffers, memory)?.0 as u64;
        fits.then_some(()).ok_or_else(|| Failure::invalid("a transfer goes past the buffer's end"))
    }
}

impl Lane for OnHost {
    fn programs(&mut self) -> &mut dyn Programs {
        &mut self.resources
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        let memory = match self.is_cpu {
            true => self.resources.allocate_on_host(len),
            // Random, so that the distances between buffers differ from lane to lane.
            false => self.resources.allocate_padded(len, MIN_PADDING * fastrand::u64(1..=4)),
        }?;
        self.resources
            .pad(memory, len, FIRST_PADDING)
            .inspect_err(|_| self.resources.free(memory))?;
        self.buffers.insert(memory, (len as usize, FIRST_PADDING));
        Ok(memory)
    }

    fn free(&mut self, memory: Memory) {
        self.buffers.remove(&memory);
        self.resources.free(memory);
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.check_span(memory, offset, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.resources.write(memory, offset, bytes) }
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.check_span(memory, offset, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.resources.read(memory, offset, bytes) }
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        let (len, _) = len_and_padding(&self.buffers, memory)?;
        self.resources.enqueue(|commands, buffers| {
            let to = buffers.get(memory)?;
            match (len, from) {
                (0, _) => Ok(()),
                (len, Some(from)) => commands.copy(to, buffers.get(from)?, len),
                (len, None) => commands.fill(to, 0..len, 0),
            }
        })
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        if program == test_kernel::PROGRAM {
            return test_kernel::launch(self, |lane| &lane.cores, args);
        }
        for arg in args {
            if let &Binding::Buffer { memory, padding, .. } = arg
                && let Some((len, was)) = self.buffers.get_mut(&memory).filter(|it| it.1 != padding)
            {
                self.resources.pad(memory, *len as u64, padding)?;
                *was = padding;
            }
        }
        let len_of = |memory| Ok(len_and_padding(&self.buffers, memory)?.0 as u64);
        self.resources.launch(program, range, args, &len_of)
    }

    fn protects_inputs(&self) -> bool {
        false
    }

    fn inspect(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
        self.resources.enqueue(|commands, buffers| {
            let wanted = inspections.iter().map(|inspection| buffers.get(inspection.memory));
            commands.map(&wanted.collect::<Result<Vec<_>, _>>()?, |mapped| {
                for (inspection, whole) in inspections.iter_mut().zip(mapped) {
                    let Some(&(len, padding)) = self.buffers.get(&inspection.memory) else {
                        continue;
                    };
                    let Some((bytes, guard)) = whole.split_at_checked(len) else { continue };
                    inspection.guard_intact = is_intact(guard, padding);
                    if inspection.hashing != Hashing::Skip {
                        inspection.digest = self.cores.hash(bytes);
                    }
                }
            })
        })?;
        self.resources.judge_checks()
    }
}
