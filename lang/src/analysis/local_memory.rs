//! Finds the work-group memory that a kernel must clear before its first statement. What an
//! earlier kernel left there is the same on every lane, so a vote could not tell it from an answer.
//!
//! # Guarantee
//!
//! The program reaches no other work-group memory. Only a kernel's parameters and its outermost
//! block may declare any, and a kernel cannot call a kernel.

use super::program::Program;
use crate::tree::{Space, StatementKind, Variable, VariableId};

/// A `__local` variable, or what a kernel's `__local` parameter points to.
pub(crate) struct LocalMemory<'a> {
    pub id: VariableId,
    pub variable: &'a Variable,
    /// In bytes; `None` for a parameter, whose size the launch gives.
    pub size: Option<u64>,
    /// The memory can be cleared four bytes at a time.
    pub is_word_aligned: bool,
}

impl LocalMemory<'_> {
    pub fn is_parameter(&self) -> bool {
        self.size.is_none()
    }
}

/// The parameters first, and then the variables.
pub(crate) fn local_memory<'a>(program: &Program<'a>) -> Vec<LocalMemory<'a>> {
    let (variables, body) = (&program.module.variables, program.kernel.body);
    let params = body.params.iter().filter_map(|&id| Some((id, variables[id].ty.pointee()?, None)));
    let declared = body.statements.iter().filter_map(|statement| match statement.kind {
        StatementKind::Declare(id) => Some((id, &variables[id].ty, Some(variables[id].ty.size()))),
        _ => None,
    });
    let local = params.chain(declared).filter(|(_, ty, _)| ty.qualifiers.space == Space::Local);
    local
        .map(|(id, ty, size)| LocalMemory {
            id,
            variable: &variables[id],
            size,
            is_word_aligned: ty.align() >= 4,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::with_program;

    #[test]
    fn parameters_and_variables_are_found_but_not_pointers_to_them() {
        let text = "kernel void k(global int* data, local short* sized) {
            local int tile[4][2]; local int* into = tile[1]; local char flag; }";
        with_program(text, |program| {
            let locals = local_memory(program);
            let found: Vec<_> = locals
                .iter()
                .map(|it| (&*it.variable.name.text, it.size, it.is_word_aligned))
                .collect();
            assert_eq!(
                found,
                [("sized", None, false), ("tile", Some(32), true), ("flag", Some(1), false)]
            );
        });
    }
}
