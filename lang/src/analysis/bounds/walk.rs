//! Follows a kernel's statements, and those of each call in turn.

use super::values::{Facts, Symbol, Values};
use crate::analysis::{Program, check_of};
use crate::launch::Input;
use crate::launch::interval::Operation;
use crate::launch::proof::{Condition, Term, TermId};
use crate::tree::{
    Definition, ExprId, FunctionId, Module, Space, Statement, StatementKind, Type, VariableId,
};
use std::collections::{HashMap, HashSet};

/// Past either of these, the kernel is too large to follow. They bound the time and the stack.
const MOST_WORK: usize = 400_000;
const MOST_DEPTH: usize = 160;

/// `None` wherever the kernel has proved too large to follow.
pub(super) type Walked<T> = Option<T>;

/// What is known of an expression's value.
#[derive(Clone, PartialEq)]
pub(super) enum Value {
    Unknown,
    Integer(Symbol),
    /// A pointer `offset` bytes into an object of `size` bytes.
    Pointer {
        size: TermId,
        offset: Symbol,
    },
    Vector(Vec<Value>),
}

/// What is known at one point of the kernel.
#[derive(Clone, Default)]
pub(super) struct State {
    pub variables: HashMap<VariableId, Value>,
    pub facts: Facts,
    /// No work-item gets here.
    pub is_unreachable: bool,
}

/// What keeps each access or division safe; `None` if nothing that is known does.
pub(super) type Conditions = Vec<(ExprId, Option<Condition>)>;

pub(super) struct Walk<'a> {
    pub module: &'a Module,
    pub required_group: Option<[u32; 3]>,
    pub values: Values,
    pub state: State,
    pub conditions: Conditions,
    /// Variables that can change through a pointer.
    addressed: HashSet<VariableId>,
    /// The functions that have a check, or call one that has.
    pub with_checks: HashSet<FunctionId>,
    /// The states at the innermost loop's `continue`s.
    continued: Vec<State>,
    /// The values that the innermost call returns, each with what holds there.
    returned: Vec<(Value, Facts)>,
    depth: usize,
}

/// The conditions of a program, and the terms that those refer to.
pub(super) fn conditions(program: &Program<'_>) -> Walked<(Vec<Term>, Conditions)> {
    let (module, mut with_checks) = (program.module, HashSet::new());
    for &function in &program.functions {
        if module.expressions_in(function).any(|(_, expr)| check_of(module, expr).is_some())
            || module.callees(function).any(|callee| with_checks.contains(&callee))
        {
            with_checks.insert(function.id);
        }
    }
    let mut walk = Walk {
        module,
        required_group: program.kernel.prototype.required_group,
        values: Values::default(),
        state: State::default(),
        conditions: Vec::new(),
        addressed: module.addressed_variables(),
        with_checks,
        continued: Vec::new(),
        returned: Vec::new(),
        depth: 0,
    };
    let params = program.kernel.prototype.params.iter().enumerate();
    let args = params.map(|(position, ty)| walk.argument(position, ty)).collect();
    walk.call(program.kernel, args)?;
    Some((walk.values.terms, walk.conditions))
}

impl Walk<'_> {
    fn argument(&mut self, position: usize, ty: &Type) -> Value {
        if ty.pointee().is_some() {
            let size = self.values.term(Term::Input(Input::Size(position)));
            return Value::Pointer { size, offset: self.values.constant(0) };
        }
        let Some(number) = ty.integer() else { return Value::Unknown };
        let term = self.values.term(Term::Input(Input::Argument(position, number)));
        Value::Integer(self.values.exactly(term))
    }

    /// Every recursion passes through here.
    pub fn nested<T>(&mut self, walk: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        (self.depth, self.values.work) = (self.depth + 1, self.values.work + 1);
        (self.depth < MOST_DEPTH && self.values.work < MOST_WORK).then_some(())?;
        let walked = walk(self);
        self.depth -= 1;
        walked
    }

    pub fn copy_of_state(&mut self) -> State {
        self.values.work += (self.state.variables.len() + self.state.facts.len()) / 8;
        self.state.clone()
    }

    pub fn set(&mut self, variable: VariableId, value: Value) {
        let qualifiers = self.module.variables[variable].ty.qualifiers;
        let is_own = qualifiers.space == Space::Private && !self.addressed.contains(&variable);
        match value {
            Value::Unknown => drop(self.state.variables.remove(&variable)),
            _ if is_own => drop(self.state.variables.insert(variable, value)),
            _ => {}
        }
    }

    /// The value that a function returns. Nothing else that it does can be seen in its caller.
    pub fn call(&mut self, function: Definition<'_>, args: Vec<Value>) -> Walked<Value> {
        let (caller, outer) = (self.copy_of_state(), std::mem::take(&mut self.returned));
        self.state.variables.clear();
        function.body.params.iter().zip(args).for_each(|(param, arg)| self.set(*param, arg));
        self.block(&function.body.statements)?;
        let zero = self.zero(&function.prototype.result);
        self.leave_with(zero);
        let mut returned = std::mem::replace(&mut self.returned, outer).into_iter();
        self.state = caller;
        let first = returned.next().unwrap_or((Value::Unknown, Facts::new()));
        let join = |(a, of_a), (b, of_b)| (self.either((&a, &of_a), (&b, &of_b)), Facts::new());
        Some(returned.fold(first, join).0)
    }

    fn leave_with(&mut self, value: Value) {
        if !std::mem::replace(&mut self.state.is_unreachable, true) {
            self.returned.push((value, std::mem::take(&mut self.state.facts)));
        }
    }

    fn zero(&mut self, ty: &Type) -> Value {
        ty.integer().map_or(Value::Unknown, |_| Value::Integer(self.values.constant(0)))
    }

    /// A value that is one of two, each of which comes with what holds where it was made.
    pub fn either(&mut self, (a, of_a): (&Value, &Facts), (b, of_b): (&Value, &Facts)) -> Value {
        let mut union = |a, b| {
            let (a, b) = (self.values.bound(a, of_a), self.values.bound(b, of_b));
            let both = self.values.binary_term(Operation::Union, a, b);
            self.values.within(both)
        };
        match (a, b) {
            _ if a == b => a.clone(),
            (&Value::Integer(a), &Value::Integer(b)) => Value::Integer(union(a, b)),
            (&Value::Pointer { size, offset }, &Value::Pointer { size: other, offset: by }) => {
                let offset = union(offset, by);
                Value::Pointer {
                    size: self.values.binary_term(Operation::Union, size, other),
                    offset,
                }
            }
            _ => Value::Unknown,
        }
    }

    /// Where the present path meets `other`. `facts` held where the two parted.
    pub fn join(&mut self, other: State, facts: Facts) {
        if self.state.is_unreachable {
            self.state = other;
        } else if !other.is_unreachable {
            let own = std::mem::replace(&mut self.state, State { facts, ..State::default() });
            let mut variables = Vec::from_iter(&own.variables);
            // The terms are numbered as they are made, and every lane must get the same text.
            variables.sort_by_key(|(variable, _)| **variable);
            for (variable, value) in variables {
                if let Some(theirs) = other.variables.get(variable) {
                    let joined = self.either((value, &own.facts), (theirs, &other.facts));
                    self.set(*variable, joined);
                }
            }
        }
    }

    /// Goes on where `condition` holds, and gives the state in which it does not.
    pub fn branch(&mut self, condition: &Value) -> State {
        let mut otherwise = self.copy_of_state();
        if let Value::Integer(condition) = *condition {
            self.values.assume(condition, true, &mut self.state.facts);
            self.values.assume(condition, false, &mut otherwise.facts);
        }
        otherwise
    }

    fn block(&mut self, statements: &[Statement]) -> Walked<()> {
        for statement in statements {
            if !self.state.is_unreachable {
                self.nested(|walk| walk.statement(statement))?;
            }
        }
        Some(())
    }

    fn statement(&mut self, statement: &Statement) -> Walked<()> {
        match &statement.kind {
            StatementKind::Empty | StatementKind::Case(_) => {}
            StatementKind::Expression(id) => drop(self.value(*id)?),
            StatementKind::Declare(id) => {
                let variable = &self.module.variables[*id];
                let value = match variable.initialiser {
                    Some(value) => self.value(value)?,
                    None => self.zero(&variable.ty),
                };
                self.set(*id, value);
            }
            StatementKind::Block(body) => self.block(body)?,
            StatementKind::If { branches, otherwise } => {
                let (before, mut ends) = (self.state.facts.clone(), Vec::new());
                for branch in branches {
                    let condition = self.value(branch.condition)?;
                    let rest = self.branch(&condition);
                    self.block(&branch.body)?;
                    ends.push(std::mem::replace(&mut self.state, rest));
                }
                self.block(otherwise.as_deref().unwrap_or_default())?;
                ends.into_iter().for_each(|end| self.join(end, before.clone()));
            }
            StatementKind::For { start, condition, step, body, .. } => {
                self.block(start)?;
                self.repetition(statement, [*condition, *step, None], body)?;
            }
            StatementKind::While { condition, body, .. } => {
                self.repetition(statement, [Some(*condition), None, None], body)?;
            }
            StatementKind::DoWhile { body, condition, .. } => {
                self.repetition(statement, [None, None, Some(*condition)], body)?;
            }
            StatementKind::Switch { subject, body } => {
                self.value(*subject)?;
                self.written_in(statement).into_iter().for_each(|id| self.set(id, Value::Unknown));
                for case in body.split(|it| matches!(it.kind, StatementKind::Case(_))) {
                    let entry = self.copy_of_state();
                    self.block(case)?;
                    self.state = entry;
                }
            }
            StatementKind::Break => self.state.is_unreachable = true,
            StatementKind::Continue => {
                let state = self.copy_of_state();
                self.continued.push(state);
                self.state.is_unreachable = true;
            }
            StatementKind::Return(value) => {
                let value = value.map_or(Some(Value::Unknown), |value| self.value(value))?;
                self.leave_with(value);
            }
        }
        Some(())
    }

    /// Any loop: a test, the body, a step, and another test. Nothing is concluded from the way in
    /// which it ends, since an OpenCL kernel leaves its loops after a fault.
    fn repetition(
        &mut self,
        whole: &Statement,
        [first_test, step, last_test]: [Option<ExprId>; 3],
        body: &[Statement],
    ) -> Walked<()> {
        let (mut counters, mut firsts) = (Vec::new(), Vec::new());
        for variable in self.written_in(whole) {
            let number = self.module.variables[variable].ty.integer();
            if let (Some(Value::Integer(first)), Some(number)) =
                (self.state.variables.remove(&variable), number)
            {
                firsts.push((variable, number, self.values.bound(first, &self.state.facts)));
            }
        }
        let after = self.copy_of_state();
        for (variable, number, first) in firsts {
            let term = self.values.terms.len();
            self.values.terms.push(Term::Loop { number, first, next: first });
            let value = Value::Integer(self.values.within(term));
            self.set(variable, value);
            counters.push((variable, number, term));
        }
        let outer = std::mem::take(&mut self.continued);
        self.pass(first_test)?;
        let facts = self.state.facts.clone();
        self.block(body)?;
        for state in std::mem::replace(&mut self.continued, outer) {
            self.join(state, facts.clone());
        }
        if !self.state.is_unreachable {
            step.map_or(Some(Value::Unknown), |step| self.value(step))?;
            self.pass(last_test)?;
            for (variable, number, term) in counters {
                let value = self.state.variables.get(&variable).cloned().unwrap_or(Value::Unknown);
                let value = self.integer(&value, number);
                let bound = self.values.bound(value, &self.state.facts);
                if let Some(Term::Loop { next, .. }) = self.values.terms.get_mut(term) {
                    *next = bound;
                }
            }
        }
        self.state = after;
        Some(())
    }

    /// Goes on where a loop's test holds.
    fn pass(&mut self, test: Option<ExprId>) -> Walked<()> {
        let test = test.map_or(Some(Value::Unknown), |test| self.value(test))?;
        self.branch(&test);
        Some(())
    }

    /// The variables that a statement assigns to, each once.
    fn written_in(&mut self, statement: &Statement) -> Vec<VariableId> {
        let (module, mut written) = (self.module, Vec::new());
        statement.walk(&mut |statement| {
            for (_, expr) in statement.subexpressions(module) {
                self.values.work += 1;
                written.extend(expr.target().and_then(|target| module.variable_around(target)));
            }
        });
        written.sort();
        written.dedup();
        written
    }
}
