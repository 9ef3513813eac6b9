//! Finds what a program asks of a target and of a device.
//!
//! # Guarantee
//!
//! A feature that is not reported is not used. One that is reported may be in code that never runs.

use super::local_memory::local_memory;
use super::program::Program;
use crate::error::{Error, Feature, Position, Result};
use crate::number::is_float;
use tercet_core::Element;

pub(crate) struct Features {
    /// The source names a float type, or has a float literal.
    pub uses_floats: bool,
    /// The same, for `double`.
    pub uses_double: bool,
    /// The program asks for its work-group's id, or for its id within the group.
    pub uses_group_ids: bool,
    /// By function as in [`Program::functions`], and then by line.
    uses: Vec<(Feature, Position)>,
}

impl Features {
    pub fn of(program: &Program<'_>) -> Self {
        let (module, mut uses, mut uses_group_ids) = (program.module, Vec::new(), false);
        for &function in &program.functions {
            let is_kernel = function.id == program.kernel.id;
            let mut own = if is_kernel { uses_of_local_memory(program) } else { Vec::new() };
            for (_, expr) in module.expressions_in(function) {
                match expr.as_builtin_call() {
                    Some(("barrier", _)) => own.push((Feature::Barrier, expr.position.clone())),
                    Some(("get_local_id" | "get_group_id", _)) => uses_group_ids = true,
                    _ => {}
                }
            }
            own.sort_by_key(|(_, position)| position.line);
            uses.append(&mut own);
        }
        Self {
            uses_floats: module.named_numbers.iter().copied().any(is_float),
            uses_double: module.named_numbers.contains(&Element::F64),
            uses_group_ids,
            uses,
        }
    }

    /// Refuses the program at its first use of a feature that a target `lacks`.
    pub fn refuse_any_of(&self, lacks: &[Feature]) -> Result<()> {
        match self.uses.iter().find(|(feature, _)| lacks.contains(feature)).cloned() {
            Some((feature, position)) => Err(Error::Unsupported { feature, position }),
            None => Ok(()),
        }
    }
}

fn uses_of_local_memory(program: &Program<'_>) -> Vec<(Feature, Position)> {
    let locals = local_memory(program);
    let second_parameter = locals.iter().filter(|local| local.is_parameter()).nth(1);
    [(Feature::LocalMemory, locals.first()), (Feature::SecondLocalParameter, second_parameter)]
        .into_iter()
        .filter_map(|(feature, local)| Some((feature, local?.variable.position.clone())))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::with_program;

    fn features(text: &str) -> Features {
        with_program(text, Features::of)
    }

    #[test]
    fn each_use_is_found_with_its_line() {
        let found = features(
            "void wait(void) { barrier(\n0); }
            kernel void k(local int* a,
                local int* b) { wait(); }",
        );
        let lines: Vec<_> = found.uses.iter().map(|(feature, at)| (*feature, at.line)).collect();
        let expected =
            [(Feature::Barrier, 1), (Feature::LocalMemory, 3), (Feature::SecondLocalParameter, 4)];
        assert_eq!(lines, expected);
    }

    #[test]
    fn what_the_kernel_does_not_reach_uses_nothing() {
        let found = features(
            "int lane(void) { barrier(0); return get_local_id(0); }
            kernel void other(local int* a) { lane(); } kernel void k(void) {}",
        );
        assert!(found.uses.is_empty() && !found.uses_group_ids);
        assert!(features("kernel void k(global int* a) { *a = get_group_id(1); }").uses_group_ids);
    }

    #[test]
    fn a_literal_is_a_use_of_its_float_type() {
        for (value, floats, double) in
            [("1", false, false), ("1.f", true, false), ("1.", true, true)]
        {
            let found = features(&format!("kernel void k(global int* a) {{ *a = {value}; }}"));
            assert_eq!((found.uses_floats, found.uses_double), (floats, double), "{value}");
        }
    }
}
