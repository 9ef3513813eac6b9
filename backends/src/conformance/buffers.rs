//! Allocating, copying and resetting buffers.

use super::rig::{TestSubject, noise};
use crate::lane::Hashing;
use tercet_policies::ErrorKind;

/// Lengths that are empty, tiny, ragged and too large for any staging area.
const LENGTHS: [usize; 10] = [0, 1, 3, 15, 16, 17, 4095, 4096, 70_001, (9 << 20) + 5];

pub fn round_trips_at_offsets(subject: &TestSubject) {
    let mut rig = subject.lane();
    for len in LENGTHS {
        let mut model = noise::<u8>(1, len);
        let memory = rig.upload(&model);
        let spans = [0..0, len..len, len / 3..len / 2, len / 2..len, len.saturating_sub(1)..len];
        for (seed, span) in (2..).zip(spans) {
            let mut patch = noise::<u8>(seed, span.len());
            model[span.clone()].copy_from_slice(&patch);
            rig.lane.write(memory, span.start as u64, &patch).unwrap();
            patch.fill(0);
            rig.lane.read(memory, span.start as u64, &mut patch).unwrap();
            assert!(patch == model[span.clone()], "{span:?} of {len} bytes");
        }
        rig.expect(memory, Hashing::AsIs, &model);
        rig.lane.free(memory);
    }
}

pub fn reset_gives_zeros(subject: &TestSubject) {
    let mut rig = subject.lane();
    for len in LENGTHS {
        let memory = rig.upload(&vec![0xffu8; len]);
        rig.lane.reset(memory, None).unwrap();
        rig.expect(memory, Hashing::AsIs, &vec![0u8; len]);
        rig.lane.free(memory);
    }
}

pub fn reset_gives_a_copy(subject: &TestSubject) {
    let mut rig = subject.lane();
    for len in LENGTHS {
        let (original, later) = (noise::<u8>(1, len), noise::<u8>(2, len));
        let (from, to) = (rig.upload(&original), rig.upload(&noise::<u8>(3, len)));
        rig.lane.reset(to, Some(from)).unwrap();
        rig.lane.write(from, 0, &later).unwrap();
        rig.expect(to, Hashing::AsIs, &original);
        rig.expect(from, Hashing::AsIs, &later);
        rig.lane.free(from);
        rig.lane.free(to);
    }
}

/// A lane may prepare for the reset that it expects, whatever then happens to the source.
pub fn resets_stay_right_when_they_repeat(subject: &TestSubject) {
    let mut rig = subject.lane();
    let ragged = [(32 << 10) + 4, (129 << 10) + 64, (1 << 20) + 1, (4 << 20) + 1000 + 15];
    for len in LENGTHS.into_iter().chain(ragged) {
        let mut pair = [rig.upload(&noise::<u8>(1, len)), rig.upload(&noise::<u8>(2, len))];
        for _ in 0..4 {
            rig.lane.reset(pair[0], None).unwrap();
            assert!(rig.download::<u8>(pair[0], len) == vec![0; len], "{len} bytes");
            rig.lane.write(pair[0], 0, &vec![0xff; len]).unwrap();
            assert!(rig.inspect(pair[0], Hashing::AsIs).guard_intact);
            pair.reverse();
        }
        let mut model = vec![0xff; len];
        for round in 0..9 {
            let [shadow, base] = pair;
            rig.lane.reset(shadow, Some(base)).unwrap();
            assert!(rig.download::<u8>(shadow, len) == model, "{len} bytes, round {round}");
            rig.lane.write(shadow, 0, &noise::<u8>(round, len)).unwrap();
            for _ in 0..if round == 4 { 2 } else { 1 } {
                assert!(rig.inspect(shadow, Hashing::AsIs).guard_intact);
            }
            match round {
                5 => rig.lane.write(shadow, len as u64 / 2, &vec![7; len.min(1)]).unwrap(),
                6 => rig.lane.reset(shadow, None).unwrap(),
                _ => {}
            }
            model = rig.download(shadow, len);
            pair.reverse();
        }
        pair.into_iter().for_each(|memory| rig.lane.free(memory));
    }
}

pub fn freeing_one_buffer_leaves_the_others(subject: &TestSubject) {
    let mut rig = subject.lane();
    let mut live = Vec::new();
    for seed in 0..24 {
        let bytes = noise::<u8>(seed, 100 + 1000 * (seed as usize % 5));
        live.push((rig.upload(&bytes), bytes));
        if seed % 3 == 2 {
            rig.lane.free(live.swap_remove(seed as usize % live.len()).0);
        }
    }
    for (memory, bytes) in live {
        rig.expect(memory, Hashing::AsIs, &bytes);
    }
}

pub fn an_absurd_allocation_is_resources(subject: &TestSubject) {
    let mut rig = subject.lane();
    for len in [1 << 50, i64::MAX as u64, u64::MAX - 255, u64::MAX] {
        let failure = rig.lane.allocate(len).unwrap_err();
        assert_eq!((failure.kind, failure.fatal), (ErrorKind::Resources, false), "{failure}");
    }
    let memory = rig.upload(b"still usable");
    rig.expect(memory, Hashing::AsIs, b"still usable");
}
