//! Builds expressions that use an operand more than once, and evaluate it only once.

use super::swizzle::Swizzle;
use super::{Checker, Operand};
use crate::error::Result;
use crate::tree::{ExprId, ExprKind, Space, UnaryOp, Variable, VariableId};

/// What is evaluated ahead of an expression's value.
#[derive(Default)]
pub(super) struct Sequence {
    steps: Vec<ExprId>,
    /// As [`Operand::changes_variables`].
    pub changes_variables: bool,
}

impl Checker {
    /// Evaluates `value` in `sequence`, into a new temporary.
    pub(super) fn temporary(&mut self, sequence: &mut Sequence, mut value: Operand) -> VariableId {
        // Sequences are joined rather than nested, since compilers limit how deep brackets go.
        if let ExprKind::Sequence(steps) = &mut self.module.expressions[value.id].kind
            && let Some(last) = steps.pop()
        {
            let mut steps = std::mem::take(steps);
            if sequence.steps.is_empty() {
                sequence.steps = steps;
            } else {
                sequence.steps.append(&mut steps);
            }
            value.id = last;
        }
        let (name, ty) = (self.unique_name("operand"), value.ty.decayed());
        let variable = Variable { name, ty: ty.clone(), initialiser: None };
        let variable = self.module.variables.add(variable);
        self.temporaries.push(variable);
        let (target, value) = (self.variable(variable), self.parenthesized(value));
        let kind = ExprKind::Assign { target: target.id, operator: None, value: value.id };
        let assignment = self.add(kind, ty, &[&value]);
        sequence.push(&assignment);
        variable
    }

    /// `value` in a form that may be the operand of several expressions. It must not be a pointer.
    pub(super) fn shareable(&mut self, sequence: &mut Sequence, value: Operand) -> Operand {
        let is_float = matches!(self.module.expressions[value.id].kind, ExprKind::Float(_));
        if self.is_in_constant() || value.value.is_some() {
            return self.parenthesized(value);
        }
        if is_float || self.module.is_variable_or_field(value.id) {
            return value;
        }
        let temporary = self.temporary(sequence, value);
        self.variable(temporary)
    }

    /// A pointer to a copy of `value`.
    pub(super) fn stored(&mut self, value: Operand) -> Result<Operand> {
        let mut sequence = Sequence::default();
        let copy = self.temporary(&mut sequence, value);
        let copy = self.variable(copy);
        let address = self.unary(UnaryOp::AddressOf, copy)?;
        Ok(self.after(sequence, address))
    }

    /// `value`, after `sequence`.
    pub(super) fn after(&mut self, mut sequence: Sequence, value: Operand) -> Operand {
        if sequence.steps.is_empty() {
            return value;
        }
        sequence.push(&value);
        let Sequence { steps, changes_variables } = sequence;
        let whole = self.add(ExprKind::Sequence(steps), value.ty.decayed(), &[&value]);
        Operand { changes_variables, ..whole.non_literal() }
    }

    /// Assigns to `target` what `new` makes of its old value. The expression's own value is the old
    /// one if `gives_old`, and else the new.
    pub(super) fn update(
        &mut self,
        target: Operand,
        gives_old: bool,
        new: impl FnOnce(&mut Self, Operand) -> Result<Operand>,
    ) -> Result<Operand> {
        let (mut sequence, ty) = (Sequence::default(), target.ty.decayed());
        let (object, indices) = match target.swizzle.as_deref() {
            Some(Swizzle { base, indices }) => (base.clone(), Some(indices)),
            None => (target.clone(), None),
        };
        let is_own = object.ty.qualifiers.space == Space::Private
            && self.module.as_variable(object.id).is_some();
        let place = self.place(&mut sequence, object)?;
        let mut old = place(self)?;
        if let Some(indices) = indices {
            old = self.pick(old, indices)?;
        }
        let kept = gives_old.then(|| self.temporary(&mut sequence, old.clone()));
        let old = kept.map_or(old, |kept| self.variable(kept));
        let new = new(self, old)?;
        let new = self.converted(new, &ty)?;
        let new = self.temporary(&mut sequence, new);
        match indices {
            None => {
                let (place, new) = (place(self)?, self.variable(new));
                sequence.push(&self.assign(place, None, new)?);
            }
            // No other work-item sees the variable, so it is written whole, which is faster.
            Some(indices) if is_own => {
                let (whole, new) = (place(self)?, self.variable(new));
                let component = |at| match (0..).zip(indices).find(|(_, to)| **to == at) {
                    Some((from, _)) => self.component(&new, from),
                    None => self.component(&whole, at),
                };
                let components = (0..whole.ty.width()).map(component).collect::<Result<_>>()?;
                let merged = self.vector_of(components, false)?;
                sequence.push(&self.assign(whole, None, merged)?);
            }
            Some(indices) => {
                for (from, &to) in (0..).zip(indices) {
                    let (place, new) = (place(self)?, self.variable(new));
                    let (to, from) = (self.component(&place, to)?, self.component(&new, from)?);
                    sequence.push(&self.assign(to, None, from)?);
                }
            }
        }
        let value = self.variable(kept.unwrap_or(new)).lvalue(false);
        Ok(self.after(sequence, value))
    }

    /// Finds an object in `sequence`, and gives a way to name it again.
    fn place(&mut self, sequence: &mut Sequence, object: Operand) -> Result<Place> {
        if self.module.is_variable_or_field(object.id) {
            return Ok(Box::new(move |_| Ok(object.clone())));
        }
        if let ExprKind::Component { base, index } = self.module.without_parentheses(object.id).kind
        {
            let [base, index] = [base, index].map(|id| self.part_of(&object, id));
            let (base, index) = (self.place(sequence, base)?, self.shareable(sequence, index));
            return Ok(Box::new(move |checker| {
                let base = base(checker)?;
                checker.component_at(&base, &index)
            }));
        }
        let address = self.unary(UnaryOp::AddressOf, object)?;
        let address = self.temporary(sequence, address);
        Ok(Box::new(move |checker| {
            let address = checker.variable(address);
            let object = checker.unary(UnaryOp::Dereference, address)?;
            Ok(checker.parenthesized(object))
        }))
    }

    /// The expression `id`, which stands within `whole`.
    pub(super) fn part_of(&self, whole: &Operand, id: ExprId) -> Operand {
        let expr = &self.module.expressions[id];
        Operand { id, ty: expr.ty.clone(), value: expr.value, swizzle: None, ..*whole }
    }
}

/// Makes an expression that names one object, and has no side effect.
type Place = Box<dyn Fn(&mut Checker) -> Result<Operand>>;

impl Sequence {
    fn push(&mut self, step: &Operand) {
        self.steps.push(step.id);
        self.changes_variables |= step.changes_variables;
    }
}
