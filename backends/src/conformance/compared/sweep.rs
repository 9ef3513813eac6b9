//! Measures the error of portable maths, and checks that all backends' results have one digest.
//!
//! `TERCET_TEST_MATHS_BITS=32` covers every float. `TERCET_TEST_MATHS=sin,pow` picks functions, and
//! `TERCET_TEST_MATHS_TYPE=double` a type. With `--nocapture` it prints a table.

use super::setting::setting;
use crate::conformance::TestSubject;
use crate::conformance::maths::oracle::{Oracle, Worst};
use crate::conformance::maths::{DOUBLE, FLOAT, Format, Function, GROUPS, Kernel};
use crate::conformance::rig::{Rig, output, scalar};
use crate::lane::Program;
use rayon::prelude::*;
use tercet_voter::Digest;

const LAUNCH_BITS: u32 = 18;
const LAUNCH: usize = 1 << LAUNCH_BITS;

/// Runs 2^`bits` inputs of each function for each type.
pub(super) fn measure(subjects: &[TestSubject], bits: u32) {
    let inputs = 1_u64 << setting("TERCET_TEST_MATHS_BITS", bits).clamp(LAUNCH_BITS, 32);
    let mut rigs: Vec<_> = subjects.iter().map(TestSubject::lane).collect();
    let (mut measured, mut out_of_bounds) = (0, Vec::new());
    for format in [FLOAT, DOUBLE] {
        if !is_picked("TERCET_TEST_MATHS_TYPE", format.real) {
            continue;
        }
        let oracle = Oracle::new(format);
        for group in GROUPS {
            let is_wanted = |function: &&Function| is_picked("TERCET_TEST_MATHS", name(function));
            let group: Vec<_> = group.iter().filter(is_wanted).collect();
            if group.is_empty() {
                continue;
            }
            let errors = sweep(&mut rigs, format, &oracle, &group, inputs);
            for (function, Worst { ulp, arguments }) in group.into_iter().zip(errors) {
                let title = format!("{} {}", format.real, name(function));
                println!("{title}: {inputs} inputs, {ulp:.4} ulp at {arguments}");
                // Rounding alone gives nearly half an ulp, so less means that nothing was judged.
                let bounds = function.most_ulp.min(0.49)..=function.most_ulp;
                out_of_bounds.extend((!bounds.contains(&ulp)).then_some(title));
                measured += 1;
            }
        }
    }
    assert!(measured > 0, "there is no such function or type");
    assert!(out_of_bounds.is_empty(), "the errors of {out_of_bounds:?} are out of bounds");
}

fn name(function: &Function) -> &'static str {
    function.call.split_once('(').unwrap().0
}

fn is_picked(variable: &str, name: &str) -> bool {
    std::env::var(variable).ok().is_none_or(|names| names.split(',').any(|picked| picked == name))
}

fn build_arguments(rig: &mut Rig, format: Format, function: &Function) -> Program {
    let (real, uses_y) = (format.real, function.call.contains('y'));
    let text = include_str!("sweep.cl");
    rig.build("arguments", &format!("#define real {real}\n#define USES_Y {uses_y}\n{text}"))
}

/// The largest error of each function of `group`.
fn sweep(
    rigs: &mut [Rig],
    format: Format,
    oracle: &Oracle,
    group: &[&Function],
    inputs: u64,
) -> Vec<Worst> {
    let kernels: Vec<_> = rigs.iter_mut().map(|rig| Kernel::build(rig, format, group)).collect();
    let (last, length) = (rigs.len() - 1, 2 * LAUNCH * format.size());
    let arguments = build_arguments(&mut rigs[last], format, group[0]);
    let memory = rigs[last].zeros::<u8>(length);
    let mut worst = vec![Worst::default(); group.len()];
    for start in (0..inputs).step_by(LAUNCH) {
        rigs[last].launch(
            arguments,
            LAUNCH,
            &[scalar(start as u32), output(memory, format.element)],
        );
        let pairs = rigs[last].download::<u8>(memory, length);
        let results = rigs.iter_mut().zip(&kernels).map(|(rig, kernel)| kernel.run(rig, &pairs));
        let results: Vec<_> = results.collect();
        worst.par_iter_mut().zip(group).enumerate().for_each(|(at, (worst, function))| {
            let digests: Vec<_> = results.iter().map(|lane| Digest::of(&lane[at])).collect();
            let (real, call) = (format.real, function.call);
            assert!(digests.iter().all(|one| *one == digests[0]), "{real} {call}: {digests:?}");
            let found = oracle.judge(function, &pairs, &results[0][at]);
            if found.ulp > worst.ulp {
                *worst = found;
            }
        });
    }
    worst
}
