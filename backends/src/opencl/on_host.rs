//! A lane that hashes its buffers on the host. On a CPU nothing is copied, no helper kernel has to be
//! built, and the host's SIMD code is the quicker. It also serves a device that cannot build the
//! helpers.

use super::resources::Resources;
use crate::cpu::{Cores, test_kernel};
use crate::lane::{
    Binding, FIRST_PADDING, Hashing, Inspection, Lane, Memory, Program, Programs, is_intact,
};
use crate::offload::MIN_PADDING;
use std::collections::HashMap;
use std::ops::Range as Span;
use tercet_core::{Failure, Range};

/// Where a lane's buffers lie, and how the host reaches them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Storage {
    /// In the driver's memory, through its commands.
    Device,
    /// In the host's memory, through the driver's commands.
    Host,
    /// In the host's memory, directly. Each command costs a switch to the driver's thread and back,
    /// which takes longer than a small kernel.
    Direct,
}

/// Whether the driver's commands work in the very memory that a buffer was made from. OpenCL lets
/// a driver keep a copy instead, and bring that memory up to date only when it is mapped.
pub(super) fn works_in_place(resources: &mut Resources) -> Result<bool, Failure> {
    const MARK: u8 = !FIRST_PADDING;
    let memory = resources.allocate_on_host(64)?;
    resources.enqueue(|commands, buffers| commands.fill(buffers.get(memory)?, 0..64, MARK))?;
    let is_marked = resources.host_memory(memory, None)?.0.bytes() == [MARK; 64];
    resources.free(memory);
    Ok(is_marked)
}

pub(super) struct OnHost {
    resources: Resources,
    cores: Cores,
    storage: Storage,
    buffers: Buffers,
}

/// Each buffer's length, and its padding.
type Buffers = HashMap<Memory, (usize, u8)>;

fn len_and_padding(buffers: &Buffers, memory: Memory) -> Result<(usize, u8), Failure> {
    buffers.get(&memory).copied().ok_or_else(|| Failure::invalid("the lane has no such buffer"))
}

impl OnHost {
    pub fn new(mut resources: Resources, cores: Cores, storage: Storage) -> Self {
        // A driver runs work-groups on whichever cores it likes. The CPU lanes' test kernel reaches
        // every core.
        resources
            .test_kernels
            .extend((storage != Storage::Device).then(|| test_kernel::on(&cores)));
        Self { resources, cores, storage, buffers: HashMap::new() }
    }

    /// The driver would let a transfer run on into the padding.
    fn span(&self, memory: Memory, offset: u64, len: usize) -> Result<Span<usize>, Failure> {
        let end = offset.saturating_add(len as u64);
        let fits = end <= len_and_padding(&self.buffers, memory)?.0 as u64;
        let refusal = || Failure::invalid("a transfer goes past the buffer's end");
        fits.then_some(offset as usize..end as usize).ok_or_else(refusal)
    }

    fn pad(&mut self, memory: Memory, len: usize, padding: u8) -> Result<(), Failure> {
        match self.storage {
            Storage::Direct => self.resources.host_memory(memory, None)?.0.pad(padding),
            _ => self.resources.pad(memory, len as u64, padding)?,
        }
        self.buffers.insert(memory, (len, padding));
        Ok(())
    }

    fn inspect_mapped(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
        self.resources.enqueue(|commands, buffers| {
            let wanted = inspections.iter().map(|inspection| buffers.get(inspection.memory));
            commands.map(&wanted.collect::<Result<Vec<_>, _>>()?, |mapped| {
                for (inspection, whole) in inspections.iter_mut().zip(mapped) {
                    let Some(&(len, padding)) = self.buffers.get(&inspection.memory) else {
                        continue;
                    };
                    let Some((bytes, guard)) = whole.split_at_checked(len) else { continue };
                    record(inspection, bytes, is_intact(guard, padding), &self.cores);
                }
            })
        })
    }

    fn inspect_directly(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
        // With nothing to inspect there is still queued work to wait for.
        self.resources.enqueue(|commands, _| commands.wait())?;
        inspections.iter_mut().try_for_each(|inspection| {
            let (buffer, _) = self.resources.host_memory(inspection.memory, None)?;
            record(inspection, buffer.bytes(), buffer.guard_intact(), &self.cores);
            Ok(())
        })
    }
}

fn record(inspection: &mut Inspection, bytes: &[u8], guard_intact: bool, cores: &Cores) {
    inspection.guard_intact = guard_intact;
    if inspection.hashing != Hashing::Skip {
        inspection.digest = cores.hash(bytes);
    }
}

impl Lane for OnHost {
    fn programs(&mut self) -> &mut dyn Programs {
        &mut self.resources
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        let memory = match self.storage {
            // Random, so that the distances between buffers differ from lane to lane.
            Storage::Device => {
                self.resources.allocate_padded(len, MIN_PADDING * fastrand::u64(1..=4))
            }
            _ => self.resources.allocate_on_host(len),
        }?;
        self.pad(memory, len as usize, FIRST_PADDING)
            .inspect_err(|_| self.resources.free(memory))?;
        Ok(memory)
    }

    fn free(&mut self, memory: Memory) {
        self.buffers.remove(&memory);
        self.resources.free(memory);
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        let span = self.span(memory, offset, bytes.len())?;
        match self.storage {
            _ if bytes.is_empty() => Ok(()),
            Storage::Direct => {
                let all = self.resources.host_memory(memory, None)?.0.bytes_mut();
                self.cores.copy(all.get_mut(span).unwrap_or_default(), bytes)
            }
            _ => self.resources.write(memory, offset, bytes),
        }
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        let span = self.span(memory, offset, bytes.len())?;
        match self.storage {
            _ if bytes.is_empty() => Ok(()),
            Storage::Direct => {
                let all = self.resources.host_memory(memory, None)?.0.bytes();
                self.cores.copy(bytes, all.get(span).unwrap_or_default())
            }
            _ => self.resources.read(memory, offset, bytes),
        }
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        if self.storage == Storage::Direct {
            match self.resources.host_memory(memory, from)? {
                (to, Some(from)) => self.cores.copy(to.bytes_mut(), from.bytes())?,
                (to, None) => self.cores.zero(to.bytes_mut()),
            }
            return Ok(());
        }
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
                && let Some(&(len, _)) = self.buffers.get(&memory).filter(|it| it.1 != padding)
            {
                self.pad(memory, len, padding)?;
            }
        }
        let len_of = |memory| Ok(len_and_padding(&self.buffers, memory)?.0 as u64);
        self.resources.launch(program, range, args, &len_of)
    }

    fn protects_inputs(&self) -> bool {
        false
    }

    fn inspect(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
        match self.storage {
            Storage::Direct => self.inspect_directly(inspections),
            _ => self.inspect_mapped(inspections),
        }?;
        self.resources.judge_checks()
    }
}
