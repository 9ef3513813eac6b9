//! A quick test of a lane against answers that the host knows.

use crate::lane::{Hashing, Lane, Memory, Seal};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

/// One length that every backend hashes on the host, and one that a device hashes and folds itself.
/// Both end inside a block, and the second's last work-group has an odd number of chunks.
const LENGTHS: [usize; 2] = [1000, (162 << 10) + 72];

/// Tests copies, resets and hashing. A wrong answer blames the hardware.
pub(crate) fn test(lane: &mut dyn Lane) -> Result<(), Failure> {
    for len in LENGTHS {
        let original = lane.allocate(len as u64)?;
        let outcome = lane.allocate(len as u64).and_then(|copy| {
            let outcome = Trial { lane, len }.run(original, copy);
            lane.free(copy);
            outcome
        });
        lane.free(original);
        outcome?;
    }
    Ok(())
}

struct Trial<'a> {
    lane: &'a mut dyn Lane,
    len: usize,
}

impl Trial<'_> {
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
        let mut seals = [Seal::new(memory, Hashing::AsIs)];
        self.lane.seal(&mut seals)?;
        let [seal] = seals;
        self.check(test, seal.digest == Digest::of(expected), "a wrong digest")?;
        self.check(test, seal.guard_intact, "a damaged guard")
    }

    fn check(&self, test: &str, passed: bool, wrong: &str) -> Result<(), Failure> {
        passed.then_some(()).ok_or_else(|| {
            let len = self.len;
            let message = format!("the known-answer test `{test}` of {len} bytes gave {wrong}");
            Failure::new(ErrorKind::Mismatch, Blame::Hardware, message)
        })
    }
}

fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lane::{Binding, Program, Programs};
    use std::collections::HashMap;
    use tercet_core::Range;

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

    impl Lane for Model {
        fn programs(&mut self) -> &mut dyn Programs {
            panic!("the test must need no compiler and no kernel")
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
            panic!("the test must need no kernel")
        }

        fn protects_inputs(&self) -> bool {
            false
        }

        fn seal(&mut self, seals: &mut [Seal]) -> Result<(), Failure> {
            for seal in seals {
                let bytes = self.buffers.get_mut(&seal.memory).unwrap();
                let len = bytes.len();
                seal.digest = match self.defect {
                    Some(Defect::HashesOnlyTheStart) => Digest::of(&bytes[..len.min(128 << 10)]),
                    Some(Defect::RemembersDigests) => {
                        *self.digests.entry(len).or_insert(Digest::of(bytes))
                    }
                    _ => Digest::of(bytes),
                };
                seal.guard_intact = self.defect != Some(Defect::DamagesGuards);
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
