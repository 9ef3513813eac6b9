//! Measures the error of portable maths, and checks that all backends' results have one digest.
//!
//! `TERCET_TEST_MATHS_BITS=32` covers every float. `TERCET_TEST_MATHS=sin,pow` picks functions.
//! With `--nocapture` it prints a table.

use super::setting::setting;
use crate::conformance::TestSubject;
use crate::conformance::maths::{FUNCTIONS, Function};
use crate::conformance::rig::{Rig, input, output, portable, scalar};
use crate::lane::{Hashing, Program};
use crate::{Code, Language};
use std::time::Instant;
use tercet_core::Element::{F32, U32};

const LARGEST_LAUNCH: u64 = 1 << 26;
const JUDGES: usize = 1 << 17;

fn build(rig: &mut Rig, language: Language, call: &str) -> Program {
    let defines = [("CALL", call), ("IS_POW", if call.contains('y') { "1" } else { "0" })];
    let defines = defines.map(|(name, text)| (name.into(), text.into())).into();
    let code = Code { language, defines, ..portable("sweep", include_str!("sweep.cl")) };
    let image = rig.compile(&code);
    rig.lane.programs().load(&image).unwrap().0
}

/// Runs 2^`bits` inputs of each function. The first subject is an OpenCL device, which also judges.
pub(super) fn measure(subjects: &[TestSubject], bits: u32) {
    let inputs = 1_u64 << setting("TERCET_TEST_MATHS_BITS", bits).clamp(17, 32);
    let count = inputs.min(LARGEST_LAUNCH) as usize;
    let mut rigs: Vec<_> = subjects.iter().map(TestSubject::lane).collect();
    let results: Vec<_> = rigs.iter_mut().map(|rig| rig.zeros::<u32>(count)).collect();
    let mut too_large = Vec::new();
    let picked = std::env::var("TERCET_TEST_MATHS").ok().map(|names| {
        let named = |name| FUNCTIONS.iter().find(|one| one.call.starts_with(&format!("{name}(")));
        names.split(',').map(|name| named(name).expect("no such function")).collect()
    });
    for &Function { call, most_ulp, .. } in picked.unwrap_or_else(|| Vec::from_iter(&FUNCTIONS)) {
        let programs: Vec<_> =
            rigs.iter_mut().map(|rig| build(rig, Language::Portable, call)).collect();
        let judge = build(&mut rigs[0], Language::OpenCl, call);
        let worst = rigs[0].zeros::<[f32; 3]>(JUDGES);
        let began = Instant::now();
        for start in (0..inputs).step_by(count).map(|start| scalar(start as u32)) {
            let lanes = rigs.iter_mut().zip(&programs).zip(&results);
            let digests = lanes.map(|((rig, &program), &results)| {
                rig.launch(program, count, &[start, output(results, U32)]);
                rig.inspect(results, Hashing::AsIs).digest
            });
            let digests: Vec<_> = digests.collect();
            assert!(digests.iter().all(|one| *one == digests[0]), "{call} {start:?}: {digests:?}");
            let args = [start, input(results[0], U32), scalar(count as u32), output(worst, F32)];
            rigs[0].launch(judge, JUDGES, &args);
        }
        let found = rigs[0].download::<[f32; 3]>(worst, JUDGES);
        let [error, x, y] = found.into_iter().max_by(|a, b| a[0].total_cmp(&b[0])).unwrap();
        let y = if call.contains('y') { format!(", y = {y:e}") } else { String::new() };
        let took = began.elapsed();
        println!("{call}: {inputs} inputs, {error:.4} ulp at x = {x:e}{y} ({took:.1?})");
        // Rounding alone gives nearly half an ulp, so less means that nothing was judged.
        too_large.extend((!(0.49..=most_ulp).contains(&error.into())).then_some(call));
    }
    assert!(too_large.is_empty(), "the errors of {too_large:?} are out of bounds");
}
