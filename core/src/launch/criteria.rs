//! Which of a sequence's outputs may differ between lanes, and by how much.

use crate::protocol::{Access, Arg, Comparison, Field, Operand, Step, Work};
use crate::store::Kernels;
use alloc::sync::Arc;
use alloc::vec::Vec;
use tercet_voter::Tolerance;

/// For each output, the fields of its structs. The list ends at the last output that has any.
pub(super) type OutputFields = Vec<Option<Arc<[Field]>>>;

/// How each output is compared. An output has the tolerance of the kernel that wrote it last, or
/// else inherits one from what that kernel read. Empty if no kernel has a tolerance.
pub(super) fn for_voting(
    kernels: &Kernels,
    work: &Work,
    fields: &OutputFields,
) -> Vec<Option<Comparison>> {
    let own = |step: &Step| kernels.get(step.kernel)?.numerics().tolerance;
    if work.steps.iter().all(|step| own(step).is_none()) {
        return Vec::new();
    }
    let mut tolerances = alloc::vec![None; work.operands.len()];
    // Each iteration passes a tolerance on to at least one more buffer, or nothing changes any
    // more.
    for _ in work.iterations.clone().take(work.operands.len() + 1) {
        let before = tolerances.clone();
        for step in &work.steps {
            let uses = step.args.iter().filter_map(|arg| match *arg {
                Arg::Buffer { operand, access } => Some((operand as usize, access)),
                _ => None,
            });
            let mut read = uses.clone().filter(|(_, access)| *access != Access::Out);
            let tolerance = own(step).or_else(|| read.find_map(|(at, _)| *tolerances.get(at)?));
            for (at, _) in uses.filter(|(_, access)| *access != Access::In) {
                tolerances.get_mut(at).into_iter().for_each(|slot| *slot = tolerance);
            }
        }
        if tolerances == before {
            break;
        }
    }
    comparisons(work, fields, tolerances.into_iter().map(|own| own.map(Some)))
}

/// Comparisons that allow nothing, for finding out how far apart exact answers are.
pub(super) fn for_measuring(work: &Work, fields: &OutputFields) -> Vec<Option<Comparison>> {
    comparisons(work, fields, core::iter::repeat(Some(Some(Tolerance::Ulp(0)))))
}

/// Comparisons that allow only the NaNs of unlike devices. Empty if no output has floats.
pub(super) fn for_nans(work: &Work, fields: &OutputFields) -> Vec<Option<Comparison>> {
    let criteria = comparisons(work, fields, core::iter::repeat(Some(None)));
    if criteria.iter().any(Option::is_some) { criteria } else { Vec::new() }
}

/// `tolerances` has one entry per operand: its [`Comparison::tolerance`], if it is to be compared.
/// An output with no floats in it stays exact.
fn comparisons(
    work: &Work,
    fields: &OutputFields,
    tolerances: impl Iterator<Item = Option<Option<Tolerance>>>,
) -> Vec<Option<Comparison>> {
    let outputs =
        work.operands.iter().zip(tolerances).filter(|(operand, _)| operand.shadow.is_some());
    let comparison = |(at, (operand, tolerance)): (usize, (&Operand, Option<_>))| {
        let (element, fields) = (operand.element, fields.get(at).cloned().flatten());
        let has_floats = element.float().is_some() || fields.is_some();
        Some(Comparison { element, fields, tolerance: tolerance.filter(|_| has_floats)? })
    };
    outputs.enumerate().map(comparison).collect()
}
