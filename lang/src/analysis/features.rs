//! Finds what a program asks of a target and of a device.
//!
//! # Guarantee
//!
//! A feature that is not reported is not used. One that is reported may be in code that never runs.

use super::program::Program;
use crate::number::is_float;
use tercet_core::Element;

pub(crate) struct Features {
    /// The source names a float type, or has a float literal.
    pub uses_floats: bool,
    /// The same, for `double`.
    pub uses_double: bool,
    /// The program asks for its work-group's id, or for its id within the group.
    pub uses_group_ids: bool,
}

impl Features {
    pub fn of(program: &Program<'_>) -> Self {
        let module = program.module;
        let mut all =
            program.functions.iter().flat_map(|function| module.expressions_in(*function));
        Self {
            uses_floats: module.named_numbers.iter().copied().any(is_float),
            uses_double: module.named_numbers.contains(&Element::F64),
            uses_group_ids: all.any(|(_, expr)| {
                matches!(expr.as_builtin_call(), Some(("get_local_id" | "get_group_id", _)))
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::with_program;

    fn features(text: &str) -> Features {
        with_program(text, Features::of)
    }

    #[test]
    fn what_the_kernel_does_not_reach_uses_nothing() {
        let found = features(
            "int lane(void) { barrier(0); return get_local_id(0); }
            kernel void other(local int* a) { lane(); } kernel void k(void) {}",
        );
        assert!(!found.uses_group_ids);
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
