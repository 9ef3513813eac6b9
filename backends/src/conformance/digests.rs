//! Digests, against the `blake3` crate's.

use super::rig::{Rig, TestSubject, noise};
use crate::lane::{Hashing, Inspection};
use std::collections::BTreeSet;
use tercet_voter::Digest;

const KIB: usize = 1024;

pub fn equal_blake3_around_every_boundary(subject: &TestSubject) {
    let blocks = (0..=32).map(|blocks| blocks * 64);
    let chunks = (1..=33).map(|chunks| chunks * KIB);
    let subtrees = (16..=23).map(|power| 1 << power);
    // A device hashes a power of two of chunks per work-group, then folds the groups' results.
    let spans = [32, 64, 128, 256, 512, 1024].map(|chunks| chunks * KIB);
    let groups = spans.into_iter().flat_map(|span| [3, 5, 6, 7].map(|groups| groups * span));
    // Block and chunk boundaries again, at lengths that no backend hashes on the host.
    let far = [4, 16, 64, 960, KIB, 2 * KIB, 3 * KIB, 33 * KIB].map(|tail| (1 << 20) + tail);
    let edges = blocks.chain(chunks).chain(subtrees).chain(groups).chain(far);
    let lengths: BTreeSet<usize> =
        edges.flat_map(|edge| [edge.saturating_sub(1), edge, edge + 1]).collect();

    let mut rig = subject.lane();
    let bytes = noise::<u8>(1, *lengths.last().unwrap());
    for len in lengths {
        let memory = rig.upload(&bytes[..len]);
        rig.expect(memory, Hashing::AsIs, &bytes[..len]);
        rig.lane.free(memory);
    }
}

pub fn many_buffers_are_inspected_in_one_call(subject: &TestSubject) {
    let mut rig = subject.lane();
    rig.lane.inspect(&mut []).unwrap();
    let (mut inspections, mut digests) = (Vec::new(), Vec::new());
    for seed in 0..70 {
        let len = [0, 4, 1000, 5000, 70_000, 300_000, 1_200_000][seed as usize % 7];
        let hashing = if seed % 3 == 1 { Hashing::Skip } else { Hashing::AsIs };
        let bytes = noise::<u8>(seed, len);
        inspections.push(Inspection::new(rig.upload(&bytes), hashing));
        digests.push(match hashing {
            Hashing::Skip => None,
            Hashing::AsIs => Some(Digest::of(&bytes)),
        });
    }
    // Twice, since a backend may reuse its scratch space and its recorded launches.
    for _ in 0..2 {
        let mut inspections = inspections.clone();
        rig.lane.inspect(&mut inspections).unwrap();
        for (at, (inspection, digest)) in inspections.iter().zip(&digests).enumerate() {
            assert!(inspection.guard_intact, "buffer {at}");
            assert_eq!(inspection.digest, digest.unwrap_or(inspection.digest), "buffer {at}");
        }
    }
}

pub fn nans_keep_their_bits(subject: &TestSubject) {
    let mut rig = subject.lane();
    for count in [1, 300_000] {
        for bits in [0x7fff_ffff_u32, 0xffc0_0000, 0x7fc0_0000, 0xff80_c040, u32::MAX] {
            let memory = rig.upload(&vec![bits; count]);
            rig.expect(memory, Hashing::AsIs, &vec![bits; count]);
        }
    }
}

pub fn three_lanes_hash_at_once(subject: &TestSubject) {
    subject.on_three_lanes(|lane, rig: &mut Rig| {
        for round in 0..12 {
            let len = [100, 50_000, 1_500_000][round as usize % 3];
            let bytes = noise::<u8>(lane * 100 + round, len);
            let (from, to) = (rig.upload(&bytes), rig.zeros::<u8>(len));
            rig.lane.reset(to, Some(from)).unwrap();
            rig.expect(to, Hashing::AsIs, &bytes);
            rig.lane.free(from);
            rig.lane.free(to);
        }
    });
}

pub fn the_known_answer_test_passes(subject: &TestSubject) {
    subject.on_three_lanes(|_, rig| {
        assert_eq!(rig.lane.programs().test_kernels()[0].parts, crate::test_kernel::PARTS);
        // A CUDA lane runs work that repeats as a graph.
        (0..3).for_each(|_| crate::checks::known_answer::test(&mut *rig.lane).unwrap());
    });
}

/// A lane may always leave a comparison to the host. One that makes any must make the plain ones.
pub fn the_device_never_finds_close_what_the_host_does_not(subject: &TestSubject) {
    use tercet_voter::{Difference, Float, Tolerance};
    let mut rig = subject.lane();
    let tolerances = [
        Tolerance::Ulp(3),
        Tolerance::Within { rel: 1e-3, abs: 0.0 },
        Tolerance::Within { rel: 0.0, abs: 1e-2 },
    ];
    let widths = [
        (Float::F16, 0x3c00, 0x7c00),
        (Float::F32, 0x3f80_0000, 0x7f80_0000),
        (Float::F64, 0x3ff << 52, 0x7ff << 52),
    ];
    for (float, one, infinity) in widths {
        let (size, count) = (float.size(), 3001);
        let sign: u64 = 1 << (8 * size - 1);
        let [a, b] = [(); 2].map(|()| rig.zeros::<u8>(count * size));
        let compares = rig.lane.is_surely_close([a, b], float, Tolerance::Ulp(0)).unwrap();
        let near_one = (0..8 * size - 1).map(|bit| (one, one ^ 1 << bit));
        let special = [
            (0, sign),
            (1, sign | 2),
            (2, sign | 2),
            (infinity, infinity - 1),
            (infinity + 1, infinity),
            (one, one | sign),
        ];
        for (turn, (ours, theirs)) in near_one.chain(special).enumerate() {
            let [ours, theirs] =
                [ours, theirs].map(|bits: u64| bits.to_le_bytes()[..size].to_vec());
            let at = ((count - 1 - turn * 37) * size) as u64;
            [(a, &ours), (b, &theirs)]
                .into_iter()
                .for_each(|(memory, bytes)| rig.lane.write(memory, at, bytes).unwrap());
            for tolerance in tolerances {
                let mut host = Difference::default();
                host.compare(tolerance, Some(float), &ours, &theirs);
                let device = rig.lane.is_surely_close([a, b], float, tolerance).unwrap();
                let is_plain = compares
                    && turn < 8 * size - 1
                    && (float != Float::F16 || tolerance == tolerances[0]);
                assert!(
                    if is_plain { device == host.is_close() } else { !device || host.is_close() },
                    "{ours:x?} {theirs:x?} {tolerance}"
                );
            }
            rig.lane.write(b, at, &ours).unwrap();
        }
    }
}
