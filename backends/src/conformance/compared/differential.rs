//! Runs generated kernels on every backend.
//!
//! `TERCET_TEST_KERNELS` is how many, and `TERCET_TEST_SEED` the first one's seed.

use super::setting::setting;
use super::statement::{COUNTERS, GLOBAL, GROUP, Generated, ITEMS, LOCAL, kernel};
use crate::conformance::TestSubject;
use crate::conformance::rig::FOR_TEST_LANE;
use crate::conformance::rig::{Rig, input, noise, output, range, scalar};
use crate::lane::{Binding, Hashing};
use crate::{Code, Language};
use tercet_core::Element::{F32, U32, U64};

/// The limits that border tests compare with: usual ones, and ones that make a sum wrap.
const LIMITS: [(i32, u32); 4] = [(96, 96), (70, 41), (-3, 1), (i32::MAX - 999, u32::MAX)];

pub(super) fn seeds() -> std::ops::Range<u32> {
    // rusticl 22.3 is slow to compile the kernels of seeds 0 and 3.
    let first = setting("TERCET_TEST_SEED", 4);
    first..first + setting("TERCET_TEST_KERNELS", 8)
}

/// Bits and floats to compute with, among them many that are small or at an edge.
fn inputs(seed: u32) -> (Vec<u64>, Vec<f32>) {
    const EDGES: [f32; 8] =
        [0.0, -0.0, 0.5, 1e-40, 3e38, 2147483648.0, f32::NEG_INFINITY, f32::NAN];
    let pair = |[bits, kind]: [u64; 2]| match (kind % 4, kind >> 8 & 63) {
        (0, shift) => (1 << shift, EDGES[shift as usize % 8]),
        (1, shift) => ((bits as i64 >> shift) as u64, f32::from_bits(bits as u32)),
        (2, _) => (bits % 5, f32::from(bits as i8) / 2.0),
        _ => (bits, bits as i32 as f32 * 1e-8),
    };
    noise(seed, 4 * ITEMS).into_iter().map(pair).unzip()
}

/// What the kernel records for each of the limits, and then its counters. Its variants take turns.
fn run(rig: &mut Rig, seed: u32, generated: &Generated, code: &Code) -> (Vec<u64>, Vec<u32>) {
    let image = rig
        .lane
        .programs()
        .compile(code, FOR_TEST_LANE)
        .unwrap_or_else(|why| panic!("{why}\n{}", saved(code)));
    let variants = rig.load_variants(image);
    let ((bits, floats), len) = (inputs(seed), generated.records * ITEMS);
    let (bits, floats) = (rig.upload(&bits), rig.upload(&floats));
    let (records, counters) = (rig.zeros::<u64>(len), rig.zeros::<u32>(COUNTERS));
    let mut recorded = Vec::new();
    for ((width, count), &program) in LIMITS.into_iter().zip(variants.iter().rev().cycle()) {
        let mut args = vec![input(bits, U64), input(floats, F32), output(records, U64)];
        args.extend([output(counters, U32), scalar(width), scalar(count)]);
        args.extend(generated.uses_groups.then_some(Binding::Local(8 * GROUP as u32)));
        rig.lane.reset(records, None).unwrap();
        rig.lane.launch(program, &range(&GLOBAL, Some(&LOCAL)), &args).unwrap();
        assert!(rig.inspect(records, Hashing::Skip).guard_intact);
        recorded.extend(rig.download::<u64>(records, len));
    }
    let counted = rig.download(counters, COUNTERS);
    [bits, floats, records, counters].into_iter().for_each(|memory| rig.lane.free(memory));
    variants.into_iter().for_each(|program| rig.lane.programs().unload(program));
    (recorded, counted)
}

pub(super) fn saved(code: &Code) -> String {
    let path = std::env::temp_dir().join(&code.origin);
    std::fs::write(&path, &code.text).unwrap();
    format!("the kernel is in {}", path.display())
}

/// The first subject is an OpenCL device. Where OpenCL alone fixes what a kernel means, PoCL
/// also builds it unedited, which would show a mistake that all translations share.
pub(super) fn compare(subjects: &[TestSubject]) {
    let mut rigs: Vec<_> = subjects.iter().map(TestSubject::lane).collect();
    let is_pocl = subjects[0].offer.locator.starts_with("Portable");
    let (mut differences, mut comparisons) = (Vec::new(), 0);
    for seed in seeds() {
        let generated = kernel(seed, subjects.iter().all(TestSubject::has_floats));
        let code = &generated.code;
        let unedited = Code { language: Language::OpenCl, ..code.clone() };
        let (records, counters) = run(&mut rigs[0], seed, &generated, code);
        assert!(records.iter().any(|record| *record != 0), "{}", saved(code));

        let rivals = (1..subjects.len()).map(|at| (at, code));
        for (at, code) in rivals.chain((generated.is_plain && is_pocl).then_some((0, &unedited))) {
            let found = run(&mut rigs[at], seed, &generated, code);
            let place = match records.iter().zip(&found.0).position(|(a, b)| a != b) {
                Some(at) => {
                    let (record, item) = (at / ITEMS % generated.records, at % ITEMS);
                    let (limits, a, b) =
                        (LIMITS[at / ITEMS / generated.records], records[at], found.0[at]);
                    Some(format!("record {record} of item {item} with {limits:?}: {a:#x}, {b:#x}"))
                }
                None => (counters != found.1).then(|| "the counters".into()),
            };
            let rival = format!("`{}` code on {}", code.language, subjects[at].name());
            differences.extend(place.map(|at| format!("{rival} differs in {at}; {}", saved(code))));
            comparisons += 1;
        }
    }
    println!("seeds {:?}: {comparisons} comparisons, {} differ", seeds(), differences.len());
    assert!(differences.is_empty() && comparisons > 0, "{}", differences.join("\n"));
}
