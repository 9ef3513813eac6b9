//! Finds the buffers of which each work-item touches only its own item, as in
//! `out[get_global_id(0)]`.
//!
//! # Guarantee
//!
//! **An `unsafe` block rests on this.** The native backend lets threads reset, run and hash
//! different pieces of such a buffer at once, and a wrong answer here would be a data race there.
//!
//! If [`own_item_sizes`] gives a size for a parameter `p`, then a work-item whose first global id
//! `i` is at most `INT_MAX` reads and writes nothing through `p` but `p[i]`, an item of that size.
//! The reasons:
//!
//! 1. The kernel names `p` only as the base of `p[index]`. So `p` is never changed, copied, cast or
//!    passed on. No other function can name a kernel's parameter, or call the kernel.
//! 2. Each such index is exactly `i`, by the guarantee of [`Ranges`].
//! 3. `p[index]` is a number, so unlike an array or a struct it yields no pointer by itself.
//! 4. No `&` is applied to anything outside private memory, so `&p[index]` yields none either.
//!
//! The pass looks at every expression, evaluated or not. It says nothing of an access that leaves
//! another buffer's bounds, nor of one buffer that is passed for two parameters.

use super::program::Program;
use super::ranges::{Base, Range, Ranges};
use crate::tree::{ExprKind, Space, UnaryOp, VariableId};
use std::collections::HashMap;

/// How the kernel names a variable.
#[derive(Default)]
struct Uses {
    all: usize,
    /// Those of the form `variable[get_global_id(0)]`.
    with_own_id: usize,
}

/// For each parameter of the kernel, the size of its items if each work-item touches only its own.
pub(crate) fn own_item_sizes(program: &Program<'_>, ranges: &Ranges<'_>) -> Vec<Option<u32>> {
    let module = program.module;
    let mut uses = HashMap::<VariableId, Uses>::new();
    for (_, expr) in module.expressions_in(program.kernel) {
        if let ExprKind::Variable(variable) = expr.kind {
            uses.entry(variable).or_default().all += 1;
        } else if let ExprKind::Index { base, index } = expr.kind
            && let ExprKind::Variable(variable) = module.expressions[base].kind
            && ranges.of_expression(index) == Some(Range::exactly(Base::GlobalId))
        {
            uses.entry(variable).or_default().with_own_id += 1;
        }
    }
    let takes_address = takes_shared_address(program);
    let size = |param: &VariableId| {
        let item = module.variables[*param].ty.pointee()?.number()?;
        let is_own = uses.get(param).is_none_or(|uses| uses.all == uses.with_own_id);
        (is_own && !takes_address).then(|| item.size())
    };
    program.kernel.body.params.iter().map(size).collect()
}

/// Whether some `&` gives an address outside private memory.
fn takes_shared_address(program: &Program<'_>) -> bool {
    let (module, functions) = (program.module, program.all_but_other_kernels());
    functions.into_iter().flat_map(|function| module.expressions_in(function)).any(|(_, expr)| {
        matches!(expr.kind, ExprKind::Unary(UnaryOp::AddressOf, operand)
            if module.expressions[operand].ty.qualifiers.space != Space::Private)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::with_program;

    fn sizes(text: &str) -> Vec<Option<u32>> {
        with_program(text, |program| own_item_sizes(program, &Ranges::of(program)))
    }

    /// The size for the parameter `a`.
    fn size(body: &str) -> Option<u32> {
        sizes(&format!(
            "void set(int* to) {{ *to = 7; }} void fill(global short* a) {{ a[1] = 7; }}
            kernel void k(global short* a, int n) {{ int i = get_global_id(0); {body} }}"
        ))[0]
    }

    #[test]
    fn a_buffer_that_is_subscripted_only_with_the_id_is_own() {
        for body in [
            "",
            "if (i < n) a[i] += a[get_global_id(0)]++;",
            "size_t j = (uint)i; int t; set(&t); a[(j)] = t;",
            "{ int i = n; } a[i + 0] = 1;",
        ] {
            assert_eq!(size(body), Some(2), "{body}");
        }
    }

    #[test]
    fn any_other_use_of_the_pointer_is_not_own() {
        for other in [
            "*a = 1;",
            "a++;",
            "a = a + n;",
            "fill(a);",
            "global short* b = a;",
            "global short** b = &a;",
            "(&a[i])[1] = 1;",
            "(&(a[i]))[1] = 1;",
            "((global char*)a)[i] = 1;",
            "(n ? a : 0)[i] = 1;",
            "int list[] = {a[0]};",
            "for (;; a[n] = 1) {}",
            "switch (a[n]) {}",
        ] {
            assert_eq!(size(&format!("a[i] = 1; {other}")), None, "{other}");
        }
    }

    #[test]
    fn any_other_index_is_not_own() {
        for body in [
            "a[i + 1] = 1;",
            "a[i - 1 + 1] = 1;",
            "a[(ushort)i] = 1;",
            "a[get_global_id(1)] = 1;",
            "a[i++] = 1;",
            "a[n, i] = 1;",
            "while (n--) { a[i] = 1; i = n; }",
            "set(&i); a[i] = 1;",
            "for (int j = i; j < 9; j++) a[j] = 1;",
            "{ int i = n; a[i] = 1; }",
        ] {
            assert_eq!(size(body), None, "{body}");
        }
    }

    #[test]
    fn only_buffers_of_numbers_are_own() {
        let text = "typedef struct { int row[1]; } S;
            kernel void k(global S* s, global void* v, int n, constant double* d) {
                s[get_global_id(0)].row[n] = d[get_global_id(0)]; }";
        assert_eq!(sizes(text), [None, None, None, Some(8)]);
    }
}
