//! Defects for a device's arithmetic: source that redefines an operation of the kernel.

use super::tests::assert_wrong;
use super::{PARTS, SYMBOL, source};
use crate::checks::known_answer::test_arithmetic;
use crate::conformance::rig::{Rig, portable};
use crate::lane::TestKernel;
use crate::offload::dialect;
use crate::{Code, Language};
use tercet_core::Failure;

/// An `fma` that rounds twice, and atomics that lose updates; each with the part that it spoils.
pub(crate) const EVERYWHERE: [(&str, &str); 2] = [
    ("#undef fma\n#define fma(a, b, c) ((a) * (b) + (c))", "`f32`"),
    ("#undef atomic_add\n#define atomic_add(to, x) (*(to) = (x))", "`integers`"),
];

pub(crate) fn code_with(language: Language, defect: &str) -> Code {
    Code { language, ..portable(SYMBOL, &[&dialect(), defect, "\n", &source(PARTS)].concat()) }
}

pub(crate) fn test_with(rig: &mut Rig, language: Language, defect: &str) -> Result<(), Failure> {
    let image = rig.compile(&code_with(language, defect));
    let programs = rig.lane.programs();
    let program = programs.load(&image).unwrap().0;
    let kernel = TestKernel { program, ..programs.test_kernels()[0] };
    test_arithmetic(&mut *rig.lane, kernel)
}

pub(crate) fn each_defect_is_caught(rig: &mut Rig, language: Language, more: &[(&str, &str)]) {
    test_with(rig, language, "").unwrap();
    for (defect, part) in EVERYWHERE.iter().chain(more) {
        assert_wrong(test_with(rig, language, defect), part);
    }
}
