//! A lane that maps its buffers and hashes them on the host. On a CPU nothing is copied, no helper
//! kernel has to be built, and the host's SIMD code is the quicker. It also serves a device that
//! cannot build the helpers.

use super::stream::Stream;
use crate::host::Cores;
use crate::lane::{Binding, GUARD_LEN, Hashing, Lane, Memory, Program, Programs, Seal, guard_byte};
use tercet_core::{Failure, Range};

pub(super) struct OnHost {
    pub stream: Stream,
    pub cores: Cores,
}

impl OnHost {
    /// The driver would let a transfer run on into the guard.
    fn check_span(&mut self, memory: Memory, offset: u64, len: usize) -> Result<(), Failure> {
        let whole = self.stream.enqueue(|_, all| Ok(all.get(memory)?.len))?;
        let fits = offset.saturating_add((len + GUARD_LEN) as u64) <= whole as u64;
        fits.then_some(()).ok_or_else(|| Failure::invalid("a transfer goes past the buffer's end"))
    }
}

impl Lane for OnHost {
    fn programs(&mut self) -> &mut dyn Programs {
        &mut self.stream
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        let memory = self.stream.allocate(len.saturating_add(GUARD_LEN as u64))?;
        let guard: [u8; GUARD_LEN] = std::array::from_fn(guard_byte);
        self.stream.write(memory, len, &guard).inspect_err(|_| self.stream.free(memory))?;
        Ok(memory)
    }

    fn free(&mut self, memory: Memory) {
        self.stream.free(memory);
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.check_span(memory, offset, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.stream.write(memory, offset, bytes) }
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.check_span(memory, offset, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.stream.read(memory, offset, bytes) }
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        self.stream.enqueue(|commands, all| {
            let to = all.get(memory)?;
            match (to.len.saturating_sub(GUARD_LEN), from) {
                (0, _) => Ok(()),
                (len, Some(from)) => commands.copy(to, all.get(from)?, len),
                (len, None) => commands.zero(to, len),
            }
        })
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        self.stream.launch(program, range, args)
    }

    fn protects_inputs(&self) -> bool {
        false
    }

    fn seal(&mut self, seals: &mut [Seal]) -> Result<(), Failure> {
        self.stream.enqueue(|commands, all| {
            let mut wanted = Vec::with_capacity(seals.len());
            for seal in &*seals {
                wanted.push((all.get(seal.memory)?, matches!(seal.hashing, Hashing::Canonical(_))));
            }
            commands.map(&wanted, |mapped| {
                for (seal, whole) in seals.iter_mut().zip(mapped) {
                    let (bytes, guard) = whole.split_at_mut(whole.len().saturating_sub(GUARD_LEN));
                    seal.guard_intact = guard.iter().copied().eq((0..GUARD_LEN).map(guard_byte));
                    seal.digest = match seal.hashing {
                        Hashing::Skip => continue,
                        Hashing::AsIs => self.cores.hash(bytes, None),
                        Hashing::Canonical(float) => self.cores.hash(bytes, Some(float)),
                    };
                }
            })
        })
    }
}
