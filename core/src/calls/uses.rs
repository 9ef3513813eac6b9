//! What a call reads and writes, and so which calls it depends on.

use crate::protocol::{Access, Arg, BufferId, Call, KernelId, Sequence};
use smallvec::SmallVec;

/// Something that calls share. A load writes its kernel, and a launch reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Buffer(BufferId),
    Kernel(KernelId),
}

#[derive(Debug, Default)]
pub(super) struct Uses {
    /// Each with whether the call writes it. One may appear twice.
    resources: SmallVec<[(Resource, bool); 12]>,
    /// The call depends on every earlier one.
    follows_all: bool,
}

impl Uses {
    /// Unless calls may `overlap`, each depends on all earlier ones.
    pub fn of(call: &Call, overlap: bool) -> Self {
        let mut uses = Self { resources: SmallVec::new(), follows_all: !overlap };
        match *call {
            Call::Load(kernel) => uses.resources.push((Resource::Kernel(kernel), true)),
            Call::Write { buffer, .. } => uses.add(buffer, true),
            Call::Read(buffer) | Call::Share(buffer, _) => uses.add(buffer, false),
            Call::Fence(buffer, writes) => uses.add(buffer, writes),
            Call::Launch(ref sequence) => uses.add_sequence(sequence),
            Call::Settle => uses.follows_all = true,
            Call::Release(_) => {}
        }
        uses
    }

    fn add(&mut self, buffer: BufferId, writes: bool) {
        self.resources.push((Resource::Buffer(buffer), writes));
    }

    fn add_sequence(&mut self, sequence: &Sequence) {
        let mut written = SmallVec::<[bool; 16]>::from_elem(false, sequence.buffers.len());
        for request in &sequence.requests {
            let kernel = (Resource::Kernel(request.kernel), false);
            if !self.resources.contains(&kernel) {
                self.resources.push(kernel);
            }
            for arg in &request.args {
                if let &Arg::Buffer { operand, access } = arg
                    && let Some(written) = written.get_mut(operand as usize)
                {
                    *written |= access != Access::In;
                }
            }
        }
        for (buffer, written) in sequence.buffers.iter().zip(written) {
            buffer.iter().for_each(|&buffer| self.add(buffer, written));
        }
        sequence.transfers.writes.iter().for_each(|&(buffer, _)| self.add(buffer, true));
        sequence.transfers.reads.iter().for_each(|&buffer| self.add(buffer, false));
    }

    /// Whether this call must wait for an `earlier` one.
    pub fn depends_on(&self, earlier: &Self) -> bool {
        let conflicts = |&(own, writes): &(Resource, bool)| {
            earlier.resources.iter().any(|&(other, wrote)| other == own && (writes || wrote))
        };
        self.follows_all || self.resources.iter().any(conflicts)
    }

    pub fn contains(&self, resource: Resource) -> bool {
        self.resources.iter().any(|&(own, _)| own == resource)
    }

    pub fn kernels(&self) -> impl Iterator<Item = KernelId> {
        self.resources.iter().map_while(|&(resource, _)| match resource {
            Resource::Kernel(kernel) => Some(kernel),
            Resource::Buffer(_) => None,
        })
    }

    /// The buffers, each with whether the call writes it.
    pub fn buffers(&self) -> impl Iterator<Item = (BufferId, bool)> {
        self.resources.iter().filter_map(|&(resource, writes)| match resource {
            Resource::Buffer(buffer) => Some((buffer, writes)),
            Resource::Kernel(_) => None,
        })
    }
}
