//! A lane that maps its buffers and hashes them on the host. On a CPU nothing is copied, no helper
//! kernel has to be built, and the host's SIMD code is the quicker. It also serves a device that
//! cannot build the helpers.

use super::stream::Stream;
use crate::lane::{Binding, GUARD_LEN, Hashing, Lane, Memory, Program, Seal, guard_byte};
use crate::lane::{NAN_F16, NAN_F32, NAN_F64};
use crate::{Code, Image};
use tercet_core::Element;
use tercet_core::{Failure, Limits, Range};
use tercet_voter::Digest;

pub(super) struct OnHost(pub Stream);

impl OnHost {
    /// The driver would let a transfer run on into the guard.
    fn check_span(&mut self, memory: Memory, offset: u64, len: usize) -> Result<(), Failure> {
        let whole = self.0.enqueue(|_, all| Ok(all.get(memory)?.len))?;
        let fits = offset.saturating_add((len + GUARD_LEN) as u64) <= whole as u64;
        fits.then_some(()).ok_or_else(|| Failure::invalid("a transfer goes past the buffer's end"))
    }
}

impl Lane for OnHost {
    fn compile(&mut self, code: &Code) -> Result<Image, Failure> {
        self.0.compile(code)
    }

    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure> {
        self.0.load(image)
    }

    fn unload(&mut self, program: Program) {
        self.0.unload(program);
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        let memory = self.0.allocate(len.saturating_add(GUARD_LEN as u64))?;
        let guard: [u8; GUARD_LEN] = std::array::from_fn(guard_byte);
        self.0.write(memory, len, &guard).inspect_err(|_| self.0.free(memory))?;
        Ok(memory)
    }

    fn free(&mut self, memory: Memory) {
        self.0.free(memory);
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.check_span(memory, offset, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.0.write(memory, offset, bytes) }
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.check_span(memory, offset, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.0.read(memory, offset, bytes) }
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        self.0.enqueue(|commands, all| {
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
        self.0.launch(program, range, args)
    }

    fn protects_inputs(&self) -> bool {
        false
    }

    fn seal(&mut self, seals: &mut [Seal]) -> Result<(), Failure> {
        self.0.enqueue(|commands, all| {
            let mut wanted = Vec::with_capacity(seals.len());
            for seal in &*seals {
                wanted.push((all.get(seal.memory)?, matches!(seal.hashing, Hashing::Canonical(_))));
            }
            commands.map(&wanted, |mapped| {
                for (seal, whole) in seals.iter_mut().zip(mapped) {
                    let (bytes, guard) = whole.split_at_mut(whole.len().saturating_sub(GUARD_LEN));
                    seal.guard_intact = guard.iter().copied().eq((0..GUARD_LEN).map(guard_byte));
                    if seal.hashing != Hashing::Skip {
                        seal.digest = digest(bytes, seal.hashing);
                    }
                }
            })
        })
    }
}

fn digest(bytes: &mut [u8], hashing: Hashing) -> Digest {
    macro_rules! rewrite {
        ($bits:ty, $infinity:expr, $nan:expr) => {
            for number in bytes.as_chunks_mut().0 {
                let bits = <$bits>::from_le_bytes(*number);
                *number = if bits << 1 > $infinity << 1 { $nan } else { bits }.to_le_bytes();
            }
        };
    }
    if let Hashing::Canonical(element) = hashing {
        match element.float() {
            Some(Element::F16) => rewrite!(u16, 0x7c00, NAN_F16),
            Some(Element::F32) => rewrite!(u32, f32::INFINITY.to_bits(), NAN_F32),
            Some(Element::F64) => rewrite!(u64, f64::INFINITY.to_bits(), NAN_F64),
            _ => {}
        }
    }
    Digest::of(bytes)
}
