//! Decides where variables live when a group's work-items take turns on one thread, each running
//! from one barrier to the next.
//!
//! # Guarantee
//!
//! A variable that has no [`Storage`] holds no value across a barrier, or is a parameter of the
//! kernel that never changes.

use super::barriers::Barriers;
use super::check::check_of;
use super::program::Program;
use super::uniformity::Uniformity;
use crate::tree::{
    Callee, Definition, ExprId, ExprKind, Module, Space, Statement, StatementKind, UnaryOp,
    VariableId,
};
use std::collections::{BTreeMap, HashMap, HashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// Computed anew after each barrier. A compiler can then see how it follows from the ids.
    Recomputed,
    /// Saved once for the group.
    Uniform,
    /// In an array with an item for each work-item.
    PerItem,
}

#[derive(Default)]
pub(crate) struct Storages {
    pub of: BTreeMap<VariableId, Storage>,
    /// The recomputed variables and their values, each after those that it reads.
    pub recomputed: Vec<(VariableId, ExprId)>,
}

impl Storages {
    pub fn of<'a>(program: &Program<'a>, barriers: &Barriers<'a>, uniformity: &Uniformity) -> Self {
        let (module, mut found) = (program.module, Self::default());
        if !barriers.in_function(program.kernel.id) {
            return found;
        }
        let addressed = module.addressed_variables();
        let written =
            module.expressions.iter().filter_map(|(_, it)| module.variable_around(it.target()?));
        let changing: HashSet<_> = written.chain(addressed.iter().copied()).collect();
        let params = program.kernel.body.params.iter().copied();
        let mut fixed: HashSet<_> = params.filter(|param| !changing.contains(param)).collect();
        let mut arguments = HashMap::<_, Vec<_>>::new();
        for function in barriers.functions(program) {
            let uses = Uses::of(module, barriers, function);
            for (param, arg) in uses.arguments {
                arguments.entry(param).or_default().push(arg);
            }
            for id in uses.variables {
                let variable = &module.variables[id];
                if fixed.contains(&id) || variable.ty.qualifiers.space != Space::Private {
                    continue;
                }
                let is_position =
                    variable.ty.integer().is_some() || variable.ty.pointee().is_some();
                let value =
                    variable.initialiser.or_else(|| only_value(module, arguments.get(&id)?));
                let value = value.filter(|_| is_position && !changing.contains(&id));
                let storage = match value.filter(|value| is_recomputable(module, *value, &fixed)) {
                    Some(value) => {
                        found.recomputed.push((id, value));
                        fixed.insert(id);
                        Storage::Recomputed
                    }
                    None if !uses.across.contains(&id) && !addressed.contains(&id) => continue,
                    None if uniformity.is_uniform(id) && !variable.ty.is_array() => {
                        Storage::Uniform
                    }
                    None => Storage::PerItem,
                };
                found.of.insert(id, storage);
            }
        }
        found
    }
}

/// A parameter's value, if it has one call, or if every call passes the same variable.
fn only_value(module: &Module, args: &[ExprId]) -> Option<ExprId> {
    let variable = |arg: ExprId| match module.expressions[arg].kind {
        ExprKind::Convert { operand, .. } => module.as_variable(operand),
        _ => module.as_variable(arg),
    };
    let (&first, rest) = args.split_first()?;
    let is_same = |arg: &ExprId| variable(first).is_some() && variable(*arg) == variable(first);
    rest.iter().all(is_same).then_some(first)
}

/// Whether an expression always has one value for a work-item, and can be evaluated anywhere.
fn is_recomputable(module: &Module, root: ExprId, fixed: &HashSet<VariableId>) -> bool {
    module.within(root).all(|(_, expr)| {
        let is_pure = match expr.kind {
            ExprKind::Variable(id) => {
                fixed.contains(&id)
                    || expr.ty.is_array() && expr.ty.qualifiers.space != Space::Private
            }
            ExprKind::Index { .. }
            | ExprKind::Unary(UnaryOp::AddressOf, _)
            | ExprKind::Call(Callee::Function(_), _)
            | ExprKind::Zeros => false,
            _ => expr.target().is_none() && !expr.ty.is_void(),
        };
        is_pure && check_of(module, expr).is_none()
    })
}

/// How one function uses its variables. Its text is cut into stretches at each wait, and at the top
/// of each loop that waits.
struct Uses<'a, 'b> {
    module: &'a Module,
    barriers: &'b Barriers<'a>,
    /// The parameters, and then the others as they are declared.
    variables: Vec<VariableId>,
    /// Each parameter of a function that waits, with an argument that this function gives it.
    arguments: Vec<(VariableId, ExprId)>,
    stretch: usize,
    declared_in: HashMap<VariableId, usize>,
    /// Those that are named in a later stretch than they are declared in.
    across: HashSet<VariableId>,
}

impl<'a, 'b> Uses<'a, 'b> {
    fn of(module: &'a Module, barriers: &'b Barriers<'a>, function: Definition<'a>) -> Self {
        let (variables, arguments, declared_in, across) = Default::default();
        let mut uses =
            Self { module, barriers, variables, arguments, stretch: 0, declared_in, across };
        function.body.params.iter().for_each(|param| uses.declare(*param));
        // A temporary outlives its statement's wait only through a pointer.
        uses.variables.extend(&function.body.temporaries);
        function.body.statements.iter().for_each(|statement| uses.statement(statement));
        uses
    }

    fn declare(&mut self, variable: VariableId) {
        self.variables.push(variable);
        self.declared_in.insert(variable, self.stretch);
    }

    fn statement(&mut self, statement: &Statement) {
        let mut children = statement.children();
        if let StatementKind::For { start, .. } = &statement.kind {
            children.by_ref().take(start.len()).for_each(|it| self.statement(it));
        }
        let calls = self.barriers.calls_of(statement);
        for call in calls.iter().map(|id| &self.module.expressions[*id]) {
            let params = self.barriers.callee(call).into_iter().flat_map(|it| &it.body.params);
            self.arguments.extend(params.copied().zip(call.operands()));
        }
        if !calls.is_empty() || statement.is_loop() && self.barriers.in_statement(statement) {
            self.stretch += 1;
        }
        for (_, expr) in statement.subexpressions(self.module) {
            if let ExprKind::Variable(id) = expr.kind
                && self.declared_in.get(&id).is_some_and(|stretch| *stretch != self.stretch)
            {
                self.across.insert(id);
            }
        }
        if let StatementKind::Declare(variable) = statement.kind {
            self.declare(variable);
        }
        children.for_each(|child| self.statement(child));
    }
}

#[cfg(test)]
mod tests {
    use super::Storage::*;
    use super::*;
    use crate::testing::with_program;

    /// The storage of `v`, and whether the work-items may diverge.
    fn storage(body: &str) -> (Option<Storage>, bool) {
        let text = format!(
            "#define WAIT barrier(0);
            kernel void k(global int* x, int n) {{ int id = get_local_id(0); {body} }}"
        );
        with_program(&text, |program| {
            let barriers = Barriers::of(program);
            let uniformity = Uniformity::of(program, &barriers);
            let storages = Storages::of(program, &barriers, &uniformity).of;
            let is_v = |id: &VariableId| &*program.module.variables[*id].name.text == "v";
            (storages.into_iter().find(|it| is_v(&it.0)).map(|it| it.1), uniformity.may_diverge)
        })
    }

    #[test]
    fn a_variable_gets_the_cheapest_storage_that_keeps_its_value() {
        for (body, expected) in [
            ("int v = x[id]; x[0] = v; WAIT", None),
            ("for (int k = 0; k < n; k++) { int v = x[k]; x[0] = v; WAIT }", None),
            ("int v = 2 * id + n; WAIT x[v] = 1;", Some(Recomputed)),
            ("global int* v = x + get_group_id(0); WAIT *v = 1;", Some(Recomputed)),
            ("int v = id / n; WAIT x[v] = 1;", Some(PerItem)),
            ("for (int v = n; v > 0; v /= 2) WAIT", Some(Uniform)),
            ("int v = 0; while (n--) { x[v] = 1; v++; WAIT }", Some(Uniform)),
            ("int v = x[0]; WAIT x[v] = 1;", Some(PerItem)),
            ("int v = 0; if (id) v = 1; WAIT x[v] = 1;", Some(PerItem)),
            ("int v = 0; id && v++; WAIT x[v] = 1;", Some(PerItem)),
            ("int v = 0; for (; v < n; v++) if (v == id) break; WAIT x[v] = 1;", Some(PerItem)),
            ("int v = 0, w = 0; while (n--) { v = w; w = id; WAIT }", Some(PerItem)),
            ("int v = 1; int* p = &v; WAIT x[0] = *p;", Some(PerItem)),
        ] {
            assert_eq!(storage(body), (expected, false), "{body}");
        }
    }

    #[test]
    fn a_branch_around_a_barrier_may_diverge() {
        for (body, expected) in [
            ("if (id > n) return; for (int v = 0; v < n; v++) WAIT", Uniform),
            ("for (int v = 0; v < n; v++) { WAIT if (id > v) return; }", Uniform),
            ("for (int v = 0; v < n; v++) if (x[v]) WAIT", PerItem),
            ("for (int v = 0; v < n; v++) { if (id) continue; WAIT }", PerItem),
        ] {
            assert_eq!(storage(body), (Some(expected), true), "{body}");
        }
        assert_eq!(storage("WAIT if (id) return; x[0] = 1;"), (None, false));
    }
}
