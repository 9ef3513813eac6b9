//! A kernel's variables at file scope, and the check of what a launch binds them to.

use crate::{Access, Arg, Failure, Param, ParamKind, Signature, Step, Work};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// A `__device__`, `__constant__` or program-scope variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    /// Its name in the source, with its namespaces, and the buffers that it takes.
    pub param: Param,
    /// What the backend finds it by.
    pub symbol: String,
    /// Its size in bytes.
    pub size: u64,
    /// What the kernel does with it.
    pub usage: VariableUse,
    /// Why its initial value is not the one that the source means, if it is not.
    pub needs_binding: Option<String>,
}

/// The most that a kernel may do with a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum VariableUse {
    /// Nothing.
    Unused,
    /// Read it.
    Read,
    /// Change it.
    Written,
}

impl Signature {
    /// The kernel's variables, as far as they are known.
    pub fn variables(&self) -> &[Variable] {
        self.variables.as_deref().unwrap_or_default()
    }

    /// The place of the variable with this name, or of the only one whose name ends so.
    fn variable_named(&self, name: &str) -> Option<usize> {
        let names = || self.variables().iter().map(|it| &*it.param.name).enumerate();
        let ends_so = |(_, whole): &(_, &str)| {
            whole.strip_suffix(name).is_some_and(|scope| scope.ends_with("::"))
        };
        let exact = names().find(|(_, whole)| *whole == name);
        let only = || names().find(ends_so).filter(|_| names().filter(ends_so).count() == 1);
        exact.or_else(only).map(|(at, _)| at)
    }

    /// The position of the argument that is bound to the variable at this place.
    pub fn binding_of(&self, variable: usize, step: &Step) -> Option<usize> {
        let mut symbols = step.symbols.iter();
        symbols.find(|(_, name)| self.variable_named(name) == Some(variable)).map(|(at, _)| *at)
    }

    /// Each argument with its position, and its parameter or variable.
    pub fn matched<'a>(
        &'a self,
        step: &'a Step,
    ) -> impl Iterator<Item = ((usize, &'a Arg), &'a Param)> {
        let variables = step.symbols.iter().filter_map(|&(at, ref name)| {
            let variable = self.variables().get(self.variable_named(name)?)?;
            Some(((at, step.args.get(at)?), &variable.param))
        });
        self.bound(step).zip(&self.params).chain(variables)
    }

    pub(crate) fn check_symbols(
        &self,
        step: &Step,
        work: &Work,
    ) -> Result<(), (Option<usize>, Failure)> {
        for (at, name) in &step.symbols {
            self.check_symbol(*at, name, step, work)
                .map_err(|problem| (Some(*at), Failure::invalid(problem)))?;
        }
        for (place, Variable { param, needs_binding, .. }) in self.variables().iter().enumerate() {
            if let Some(why) = needs_binding
                && self.binding_of(place, step).is_none()
            {
                let message = format!("{why}. Bind {param} to a buffer, in the launch's `symbols`");
                return Err((None, Failure::invalid(message)));
            }
        }
        Ok(())
    }

    fn check_symbol(&self, at: usize, name: &str, step: &Step, work: &Work) -> Result<(), String> {
        let found = self.variable_named(name);
        let Some((place, variable)) = found.and_then(|it| Some((it, self.variables().get(it)?)))
        else {
            let known: Vec<_> = self.variables().iter().map(|it| it.param.to_string()).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            return Err(format!(
                "`{name}` is not one of the kernel's variables that can be bound; it has {known}"
            ));
        };
        let Some(&Arg::Buffer { operand, access }) = step.args.get(at) else {
            return Err(format!("the variable `{name}` can only be bound to a buffer"));
        };
        let len = work.operands.get(operand as usize).map_or(0, |buffer| buffer.len);
        let is_it = |arg: &&Arg| matches!(**arg, Arg::Buffer { operand: it, .. } if it == operand);
        Err(if self.binding_of(place, step) != Some(at) {
            format!("the variable `{name}` is bound twice")
        } else if len != variable.size {
            format!("the variable `{name}` has {} bytes, and its buffer has {len}", variable.size)
        } else if access != Access::In
            && matches!(variable.param.kind, ParamKind::Buffer { constant: true, .. })
        {
            format!("the variable `{name}` is constant, so it can only be bound as `in`")
        } else if step.access(operand) != Some(Access::In)
            && step.args.iter().filter(is_it).count() > 1
        {
            format!("the buffer of the variable `{name}` is written, so it can be passed only once")
        } else {
            return Ok(());
        })
    }
}
