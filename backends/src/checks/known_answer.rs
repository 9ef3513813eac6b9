//! A quick test of a lane against answers that are known beforehand.
//!
//! Its kernel, a [`TestKernel`], takes [`ITEMS`] words and a zeroed output. Each work-group writes
//! [`SUMS`] words for each of the [`PARTS`] kinds of arithmetic. [`sums`] is the reference.

use crate::lane::{Binding, FIRST_PADDING, Hashing, Inspection, Lane, Memory, TestKernel};
use crate::test_kernel::ANSWERS;
pub use crate::test_kernel::{ITEMS, PARTS, SUMS, sums};
use tercet_core::{Element, Failure};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

/// One length that every backend hashes on the host, and one that a device hashes and folds itself.
/// Both end inside a block, and the second's last work-group has an odd number of chunks.
const LENGTHS: [usize; 2] = [1000, (162 << 10) + 72];

/// Tests copies, resets, hashing and then a kernel. Only a wrong answer blames the hardware.
pub fn test(lane: &mut dyn Lane) -> Result<(), Failure> {
    // A half of the device overlaps other lanes, whose faults are not this one's.
    lane.programs().run_on_half(false)?;
    for len in LENGTHS {
        with_buffers(lane, [len; 2], |lane, [original, copy]| {
            BufferTest { lane, len }.run(original, copy)
        })?;
    }
    lane.programs().test_kernels().into_iter().try_for_each(|kernel| test_arithmetic(lane, kernel))
}

pub(crate) fn test_arithmetic(lane: &mut dyn Lane, kernel: TestKernel) -> Result<(), Failure> {
    let answers = ANSWERS.iter().take(kernel.parts);
    let mut sums = vec![[0_u32; SUMS]; kernel.groups * kernel.parts];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut sums);
    with_buffers(lane, [4 * ITEMS, bytes.len()], |lane, [given, found]| {
        let (element, operand, padding) = (Element::U32, u32::MAX, FIRST_PADDING);
        let bind =
            |memory, writable| Binding::Buffer { memory, element, writable, operand, padding };
        lane.write(given, 0, &pattern(4 * ITEMS))?;
        lane.reset(found, None)?;
        lane.launch(kernel.program, &kernel.range(), &[bind(given, false), bind(found, true)])?;
        let mut inspections = [Inspection::new(found, Hashing::Skip)];
        lane.inspect(&mut inspections)?;
        let [inspection] = inspections;
        lane.read(found, 0, bytes)?;
        BufferTest { lane, len: bytes.len() }.check(
            "kernel",
            inspection.guard_intact,
            "a damaged guard",
        )
    })?;
    let wrong = sums.iter().zip(answers.cycle()).enumerate().find(|(_, (sums, it))| **sums != it.1);
    wrong.map_or(Ok(()), |(at, (_, (part, _)))| {
        Err(wrong_answer(&format!("`{part}` in group {} gave a wrong result", at / kernel.parts)))
    })
}

fn with_buffers(
    lane: &mut dyn Lane,
    [first_len, second_len]: [usize; 2],
    work: impl FnOnce(&mut dyn Lane, [Memory; 2]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let first = lane.allocate(first_len as u64)?;
    let outcome = lane.allocate(second_len as u64).and_then(|second| {
        let outcome = work(lane, [first, second]);
        lane.free(second);
        outcome
    });
    lane.free(first);
    outcome
}

fn wrong_answer(what: &str) -> Failure {
    Failure::new(ErrorKind::Mismatch, Blame::Hardware, format!("the known-answer test {what}"))
}

struct BufferTest<'a> {
    lane: &'a mut dyn Lane,
    len: usize,
}

impl BufferTest<'_> {
    fn run(&mut self, original: Memory, copy: Memory) -> Result<(), Failure> {
        let mut bytes = pattern(self.len);
        self.lane.write(original, 0, &bytes)?;
        self.holds("round trip", original, &bytes)?;
        self.hashes("digest", original, &bytes)?;

        self.lane.reset(copy, Some(original))?;
        self.holds("copy", copy, &bytes)?;
        self.lane.reset(original, None)?;
        self.holds("zeroing", original, &vec![0; self.len])?;

        let at = self.len / 3;
        let flipped = [bytes.get(at).map_or(0, |byte| byte ^ 0x10)];
        self.lane.write(copy, at as u64, &flipped)?;
        bytes.splice(at..=at, flipped);
        self.hashes("planted flip", copy, &bytes)
    }

    fn holds(&mut self, test: &str, memory: Memory, expected: &[u8]) -> Result<(), Failure> {
        let mut found = vec![0x5a; self.len];
        self.lane.read(memory, 0, &mut found)?;
        self.check(test, found == expected, "wrong bytes")
    }

    fn hashes(&mut self, test: &str, memory: Memory, expected: &[u8]) -> Result<(), Failure> {
        let mut inspections = [Inspection::new(memory, Hashing::AsIs)];
        self.lane.inspect(&mut inspections)?;
        let [inspection] = inspections;
        self.check(test, inspection.digest == Digest::of(expected), "a wrong digest")?;
        self.check(test, inspection.guard_intact, "a damaged guard")
    }

    fn check(&self, test: &str, passed: bool, wrong: &str) -> Result<(), Failure> {
        let failure = || wrong_answer(&format!("`{test}` of {} bytes gave {wrong}", self.len));
        passed.then_some(()).ok_or_else(failure)
    }
}

pub(crate) fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::CompileFor;
    use crate::lane::{Program, Programs};
    use crate::{Code, Image};
    use std::collections::HashMap;
    use tercet_core::{Limits, Range};

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Defect {
        StuckBit,
        HashesOnlyTheStart,
        CopiesNothing,
        ZeroesNothing,
        RemembersDigests,
        DamagesGuards,
    }

    /// A lane in host memory, with a defect.
    #[derive(Default)]
    struct Model {
        defect: Option<Defect>,
        buffers: HashMap<Memory, Vec<u8>>,
        made: usize,
        digests: HashMap<usize, Digest>,
    }

    impl Programs for Model {
        fn compile(&mut self, _: &Code, _: CompileFor<'_>) -> Result<Image, Failure> {
            panic!("the test must need no compiler")
        }

        fn load(&mut self, _: &Image) -> Result<(Program, Limits), Failure> {
            panic!("the test must load nothing")
        }

        fn unload(&mut self, _: Program) {}

        fn test_kernels(&self) -> Vec<TestKernel> {
            Vec::new()
        }
    }

    impl Lane for Model {
        fn programs(&mut self) -> &mut dyn Programs {
            self
        }

        fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
            self.made += 1;
            self.buffers.insert(Memory(self.made), vec![0; len as usize]);
            Ok(Memory(self.made))
        }

        fn free(&mut self, memory: Memory) {
            self.buffers.remove(&memory).unwrap();
        }

        fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
            let buffer = self.buffers.get_mut(&memory).unwrap();
            buffer[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            if self.defect == Some(Defect::StuckBit) {
                buffer.iter_mut().step_by(64).for_each(|byte| *byte |= 1);
            }
            Ok(())
        }

        fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
            bytes.copy_from_slice(&self.buffers[&memory][offset as usize..]);
            Ok(())
        }

        fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
            let bytes = match (from, self.defect) {
                (Some(_), Some(Defect::CopiesNothing)) | (None, Some(Defect::ZeroesNothing)) => {
                    return Ok(());
                }
                (Some(from), _) => self.buffers[&from].clone(),
                (None, _) => vec![0; self.buffers[&memory].len()],
            };
            self.write(memory, 0, &bytes)
        }

        fn launch(&mut self, _: Program, _: &Range, _: &[Binding<'_>]) -> Result<(), Failure> {
            panic!("it has no kernel")
        }

        fn protects_inputs(&self) -> bool {
            false
        }

        fn inspect(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
            for inspection in inspections {
                let bytes = self.buffers.get_mut(&inspection.memory).unwrap();
                let len = bytes.len();
                inspection.digest = match self.defect {
                    Some(Defect::HashesOnlyTheStart) => Digest::of(&bytes[..len.min(128 << 10)]),
                    Some(Defect::RemembersDigests) => {
                        *self.digests.entry(len).or_insert(Digest::of(bytes))
                    }
                    _ => Digest::of(bytes),
                };
                inspection.guard_intact = self.defect != Some(Defect::DamagesGuards);
            }
            Ok(())
        }
    }

    #[test]
    fn the_pattern_shows_every_bit_of_a_word_both_ways() {
        for bytes in LENGTHS.map(pattern) {
            let words = || bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            assert_eq!(words().fold(0, |ones, word| ones | word), u64::MAX);
            assert_eq!(words().fold(0, |zeros, word| zeros | !word), u64::MAX);
        }
    }

    #[test]
    fn each_defect_fails_the_test_that_is_meant_for_it() {
        test(&mut Model::default()).unwrap();
        for (defect, name) in [
            (Defect::StuckBit, "`round trip`"),
            (Defect::HashesOnlyTheStart, "`digest`"),
            (Defect::CopiesNothing, "`copy`"),
            (Defect::ZeroesNothing, "`zeroing`"),
            (Defect::RemembersDigests, "`planted flip`"),
            (Defect::DamagesGuards, "guard"),
        ] {
            let mut lane = Model { defect: Some(defect), ..Model::default() };
            let failure = test(&mut lane).unwrap_err();
            assert_eq!((failure.kind, failure.blame), (ErrorKind::Mismatch, Blame::Hardware));
            assert!(failure.message.contains(name), "{defect:?}: {failure}");
            assert!(lane.buffers.is_empty(), "{defect:?} leaks a buffer");
        }
    }
}
