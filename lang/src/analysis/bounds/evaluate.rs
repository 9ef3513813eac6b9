//! Follows expressions, and notes what keeps each access and each division safe.

use super::values::{Definition, Symbol};
use super::walk::{Value, Walk, Walked};
use crate::analysis::{Check, check_of};
use crate::launch::Input;
use crate::launch::interval::Operation;
use crate::launch::proof::{Condition, Term, TermId};
use crate::number::{common, promoted};
use crate::tree::{BinaryOp, Callee, Expr, ExprId, ExprKind, Step, Type, UnaryOp};
use tercet_core::Element::{self, I32, I64};

/// A value and its type.
type Typed<'a> = (Value, &'a Type);

impl<'a> Walk<'a> {
    /// What an expression gives. An array gives a pointer to its start.
    pub fn value(&mut self, id: ExprId) -> Walked<Value> {
        let expr = &self.module.expressions[id];
        if expr.ty.is_array() && !matches!(expr.kind, ExprKind::List(_) | ExprKind::Zeros) {
            return self.address(id);
        }
        let value = self.access(id)?;
        Some(match expr.ty.integer() {
            Some(number) => Value::Integer(self.integer(&value, number)),
            None => value,
        })
    }

    /// A value that has the type `number`.
    pub fn integer(&mut self, value: &Value, number: Element) -> Symbol {
        if let Value::Integer(symbol) = value { *symbol } else { self.values.any(number) }
    }

    fn typed(&mut self, id: ExprId) -> Walked<Typed<'a>> {
        Some((self.value(id)?, &self.module.expressions[id].ty))
    }

    /// Evaluates an expression. If it names an object, all of that must be within bounds.
    fn access(&mut self, id: ExprId) -> Walked<Value> {
        self.nested(|walk| {
            let expr = &walk.module.expressions[id];
            match (expr.value, check_of(walk.module, expr)) {
                (Some(value), _) => Some(Value::Integer(walk.values.constant(value))),
                (_, Some(Check::Array { array, index, len })) => {
                    walk.access(array)?;
                    let (index, last) =
                        (walk.value(index)?, walk.values.point(i128::from(len) - 1));
                    let index =
                        if let Value::Integer(index) = index { Some((index, last)) } else { None };
                    walk.require_within(id, index);
                    Some(Value::Unknown)
                }
                (_, Some(Check::Pointer { pointer, index, item })) => {
                    let mut pointer = walk.value(pointer)?;
                    if let Some(index) = index {
                        let index = walk.value(index)?;
                        pointer = walk.moved(&pointer, Operation::Add, &index, item.size());
                    }
                    // An atomic's other arguments.
                    for &arg in expr.as_builtin_call().iter().flat_map(|call| call.1).skip(1) {
                        walk.value(arg)?;
                    }
                    walk.require_item(id, &pointer, item.size());
                    Some(Value::Unknown)
                }
                _ => walk.operation(id, expr),
            }
        })
    }

    /// Where the object that an expression names lies. That need not be within bounds.
    fn address(&mut self, id: ExprId) -> Walked<Value> {
        self.nested(|walk| {
            let Expr { kind, ty, .. } = &walk.module.expressions[id];
            match *kind {
                ExprKind::Parenthesized(inner) => walk.address(inner),
                ExprKind::Unary(UnaryOp::Dereference, pointer) => walk.value(pointer),
                ExprKind::Index { base, index } => {
                    let (base, index) = (walk.value(base)?, walk.value(index)?);
                    Some(walk.moved(&base, Operation::Add, &index, ty.size()))
                }
                // The runtime's bounds for a field hold at least the field.
                _ if walk.module.is_variable_or_field(id) => {
                    let size = walk.values.point(ty.size().into());
                    Some(Value::Pointer { size, offset: walk.values.constant(0) })
                }
                ExprKind::Field { base, ref name, is_through_pointer } => {
                    let whole =
                        if is_through_pointer { walk.value(base) } else { walk.address(base) }?;
                    let offset = walk.values.constant(walk.module.field_offset(base, name).into());
                    let field = walk.moved(&whole, Operation::Add, &Value::Integer(offset), 1);
                    Some(if ty.is_array() { Value::Unknown } else { field })
                }
                _ => walk.access(id).map(|_| Value::Unknown),
            }
        })
    }

    fn moved(&mut self, pointer: &Value, way: Operation, by: &Value, item: u64) -> Value {
        let (&Value::Pointer { size, offset }, &Value::Integer(by)) = (pointer, by) else {
            return Value::Unknown;
        };
        let (by, item) = (self.values.converted(by, I64), self.values.constant(item.into()));
        let bytes = self.values.binary(Operation::Multiply, by, item);
        Value::Pointer { size, offset: self.values.binary(way, offset, bytes) }
    }

    fn require_item(&mut self, id: ExprId, pointer: &Value, item: u64) {
        let &Value::Pointer { size, offset } = pointer else {
            return self.require_within(id, None);
        };
        let item = self.values.point(item.into());
        let last = self.values.binary_term(Operation::Subtract, size, item);
        self.require_within(id, Some((offset, last)));
    }

    fn require_within(&mut self, id: ExprId, range: Option<(Symbol, TermId)>) {
        let condition = range.map(|(value, last)| Condition::Within {
            value: self.values.bound(value, &self.state.facts),
            last,
        });
        self.conditions.push((id, condition));
    }

    fn operation(&mut self, id: ExprId, expr: &'a Expr) -> Walked<Value> {
        Some(match expr.kind {
            ExprKind::Variable(variable) => match self.state.variables.get(&variable) {
                Some(value) => value.clone(),
                // With a symbol of its own from here on, a test of the variable is remembered.
                None if let Some(number) = expr.ty.integer() => {
                    let value = Value::Integer(self.values.any(number));
                    self.set(variable, value.clone());
                    value
                }
                None => Value::Unknown,
            },
            ExprKind::Parenthesized(inner) | ExprKind::Converted(inner) => self.access(inner)?,
            ExprKind::Convert { operand, .. } => {
                let value = self.value(operand)?;
                self.converted(value, &expr.ty)
            }
            ExprKind::ShiftCount { count, mask } => {
                let (count, mask) = (self.value(count)?, self.values.constant(mask));
                let count = self.integer(&count, I64);
                Value::Integer(self.values.binary(Operation::BitAnd, count, mask))
            }
            ExprKind::Unary(UnaryOp::AddressOf, object) => self.address(object)?,
            ExprKind::Unary(operator, operand) => {
                let Value::Integer(operand) = self.value(operand)? else {
                    return Some(Value::Unknown);
                };
                let [zero, minus_one] = [0, -1].map(|it| self.values.constant(it));
                let exact = self.values.define(match operator {
                    UnaryOp::Not => Definition::Test(BinaryOp::Equal, operand, zero),
                    UnaryOp::Negate => Definition::Binary(Operation::Subtract, zero, operand),
                    UnaryOp::Complement => {
                        Definition::Binary(Operation::Subtract, minus_one, operand)
                    }
                    _ => Definition::Binary(Operation::Add, operand, zero),
                });
                self.converted(Value::Integer(exact), &expr.ty)
            }
            ExprKind::Step { step, operand, is_prefix } => {
                let operator =
                    if step == Step::Increment { BinaryOp::Add } else { BinaryOp::Subtract };
                let (old, one) = (self.typed(operand)?, Value::Integer(self.values.constant(1)));
                let new = self.arithmetic(id, old.clone(), operator, (one, &I32.into()));
                let new = self.store(operand, new);
                if is_prefix { new } else { old.0 }
            }
            ExprKind::Assign { target, operator, value } => {
                let (old, value) = (self.typed(target)?, self.typed(value)?);
                let new = match operator {
                    Some(operator) => self.arithmetic(id, old, operator, value),
                    None => value.0,
                };
                self.store(target, new)
            }
            ExprKind::Binary(first, BinaryOp::Comma, last) => {
                self.value(first).and_then(|_| self.value(last))?
            }
            ExprKind::Binary(left, operator @ (BinaryOp::And | BinaryOp::Or), right) => {
                let (left, before) = (self.value(left)?, self.state.facts.clone());
                let mut decided = self.branch(&left);
                if operator == BinaryOp::Or {
                    std::mem::swap(&mut decided, &mut self.state);
                }
                let right = self.value(right)?;
                self.join(decided, before);
                let [left, right] = [left, right].map(|it| self.integer(&it, I64));
                Value::Integer(self.values.define(Definition::Test(operator, left, right)))
            }
            ExprKind::Binary(left, operator, right) => {
                let (left, right) = (self.typed(left)?, self.typed(right)?);
                self.arithmetic(id, left, operator, right)
            }
            ExprKind::Select { condition, yes, no } => {
                let (condition, before) = (self.value(condition)?, self.state.facts.clone());
                let otherwise = self.branch(&condition);
                let yes = self.value(yes)?;
                let taken = std::mem::replace(&mut self.state, otherwise);
                let no = self.value(no)?;
                let [yes, no] = [yes, no].map(|it| self.converted(it, &expr.ty));
                let value = self.either((&yes, &taken.facts), (&no, &self.state.facts.clone()));
                self.join(taken, before);
                value
            }
            ExprKind::Component { base, index } => match (self.access(base)?, self.value(index)?) {
                (Value::Vector(all), _) if let Some(at) = self.module.expressions[index].value => {
                    all.get(at as usize).cloned().unwrap_or(Value::Unknown)
                }
                _ => Value::Unknown,
            },
            ExprKind::Index { base, .. } | ExprKind::Field { base, .. } => {
                self.access(base).map(|_| Value::Unknown)?
            }
            _ => {
                let operands = expr.operands().into_iter().map(|operand| self.value(operand));
                let mut operands = operands.collect::<Walked<Vec<_>>>()?;
                match expr.kind {
                    ExprKind::Sequence(_) => operands.pop().unwrap_or(Value::Unknown),
                    ExprKind::Vector { .. } => Value::Vector(operands),
                    ExprKind::Call(Callee::Function(callee), _) => {
                        self.call_if_needed(callee, operands)?
                    }
                    _ => self.builtin(expr, &operands).map_or(Value::Unknown, Value::Integer),
                }
            }
        })
    }

    fn call_if_needed(
        &mut self,
        callee: crate::tree::FunctionId,
        args: Vec<Value>,
    ) -> Walked<Value> {
        let function = self.module.definition(callee)?;
        let result = &function.prototype.result;
        let gives_position = result.pointee().is_some() || result.integer().is_some();
        match gives_position || self.with_checks.contains(&callee) {
            true => self.call(function, args),
            false => Some(Value::Unknown),
        }
    }

    fn converted(&mut self, value: Value, to: &Type) -> Value {
        match (value, to.integer()) {
            (Value::Integer(value), Some(number)) => {
                Value::Integer(self.values.converted(value, number))
            }
            (Value::Integer(_), None) | (_, Some(_)) => Value::Unknown,
            (value, None) => value,
        }
    }

    /// Assigns to `target`, which has been evaluated. Gives the value that it then has.
    fn store(&mut self, target: ExprId, value: Value) -> Value {
        let value = self.converted(value, &self.module.expressions[target].ty);
        if let Some(variable) = self.module.variable_around(target) {
            let is_whole = self.module.as_variable(target).is_some();
            self.set(variable, if is_whole { value.clone() } else { Value::Unknown });
        }
        value
    }

    /// An operator that evaluates both operands, in the expression `id`.
    fn arithmetic(
        &mut self,
        id: ExprId,
        left: Typed<'_>,
        operator: BinaryOp,
        right: Typed<'_>,
    ) -> Value {
        let operation = match operator {
            BinaryOp::Add => Operation::Add,
            BinaryOp::Subtract => Operation::Subtract,
            BinaryOp::Multiply => Operation::Multiply,
            BinaryOp::Divide => Operation::Divide,
            BinaryOp::Remainder => Operation::Remainder,
            BinaryOp::BitAnd => Operation::BitAnd,
            BinaryOp::ShiftLeft => Operation::ShiftLeft,
            BinaryOp::ShiftRight => Operation::ShiftRight,
            _ => Operation::BitOr,
        };
        for (pointer, by) in [(&left, &right), (&right, &left)] {
            if let Some(item) = pointer.1.decayed().pointee().filter(|_| !operator.is_comparison())
            {
                return self.moved(&pointer.0, operation, &by.0, item.size());
            }
        }
        let (Some(own), Some(other)) = (left.1.integer(), right.1.integer()) else {
            return Value::Unknown;
        };
        let number = if operator.is_shift() { promoted(own) } else { common(own, other) };
        let [a, b] = [(left.0, own), (right.0, other)].map(|(value, own)| {
            let value = self.integer(&value, own);
            if own == number { value } else { self.values.converted(value, number) }
        });
        if matches!(operator, BinaryOp::Divide | BinaryOp::Remainder) {
            let divisor = self.values.bound(b, &self.state.facts);
            self.conditions.push((id, Some(Condition::NonZero(divisor))));
        }
        let exact = self.values.define(match operator {
            _ if operator.is_comparison() => Definition::Test(operator, a, b),
            BinaryOp::BitXor => Definition::ExclusiveOr(a, b),
            _ => Definition::Binary(operation, a, b),
        });
        Value::Integer(self.values.converted(exact, number))
    }

    fn builtin(&mut self, expr: &Expr, args: &[Value]) -> Option<Symbol> {
        let ((name, operands), number) = (expr.as_builtin_call()?, expr.ty.integer()?);
        if name.starts_with("get_") {
            let dimension = self.module.expressions[*operands.first()?].value?;
            return self.work_item(name, usize::try_from(dimension).ok().filter(|it| *it < 3)?);
        }
        let integer =
            |arg: &Value| if let Value::Integer(symbol) = arg { Some(*symbol) } else { None };
        let args = args.iter().map(integer).collect::<Option<Vec<_>>>()?;
        let zero = self.values.constant(0);
        let mut apply = |operation, a, b| self.values.binary(operation, a, b);
        let exact = match (name, &*args) {
            ("min", &[a, b]) => apply(Operation::Min, a, b),
            ("max", &[a, b]) => apply(Operation::Max, a, b),
            ("mul24", &[a, b]) => apply(Operation::Multiply, a, b),
            ("abs", &[a]) => {
                let negated = apply(Operation::Subtract, zero, a);
                let size = apply(Operation::Max, a, negated);
                apply(Operation::Max, size, zero)
            }
            ("clamp", &[a, low, high]) => {
                let raised = apply(Operation::Max, a, low);
                apply(Operation::Min, raised, high)
            }
            ("mad24", &[a, b, c]) => {
                let product = apply(Operation::Multiply, a, b);
                apply(Operation::Add, product, c)
            }
            _ => return None,
        };
        Some(self.values.converted(exact, number))
    }

    /// The value of a work-item function.
    fn work_item(&mut self, name: &str, dimension: usize) -> Option<Symbol> {
        let global = self.values.term(Term::Input(Input::GlobalSize(dimension)));
        let local = match self.required_group.and_then(|sizes| sizes.get(dimension).copied()) {
            Some(size) => self.values.point(size.into()),
            None => self.values.term(Term::Input(Input::LocalSize(dimension))),
        };
        let groups = self.values.binary_term(Operation::Divide, global, local);
        let (count, kind) = match name {
            "get_global_size" => return Some(self.values.exactly(global)),
            "get_local_size" => return Some(self.values.exactly(local)),
            "get_num_groups" => return Some(self.values.exactly(groups)),
            "get_global_offset" => return Some(self.values.constant(0)),
            "get_global_id" => (global, 0),
            "get_local_id" => (local, 1),
            "get_group_id" => (groups, 2),
            _ => return None,
        };
        let (zero, one) = (self.values.point(0), self.values.point(1));
        let last = self.values.binary_term(Operation::Subtract, count, one);
        let last = self.values.binary_term(Operation::Max, last, zero);
        let term = self.values.binary_term(Operation::Union, zero, last);
        // Every call for one id gives the same number, and no other symbol has this identity.
        let identity = usize::MAX - 3 * kind - dimension;
        Some(self.values.define(Definition::Within { term, identity }))
    }
}
