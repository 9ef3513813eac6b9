//! A kernel's parameters as its compiler saw them, and the check of arguments against them.
//! Voting cannot catch a wrong argument: every lane would agree on the wrong answer.

use super::failure::Failure;
use super::param::{Param, ParamKind, Variable};
use super::work::{Access, Arg, Step, Work};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// A kernel's parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// In the order of the source.
    pub params: Vec<Param>,
    /// Work-group memory is sized at launch and has no parameter, as with `extern __shared__`.
    /// [`Arg::Local`] arguments then add to that size and match no parameter.
    pub implicit_local: bool,
    /// `None` if no compiler has listed them, as for code from another tool.
    pub variables: Option<Vec<Variable>>,
}

impl Signature {
    /// Each argument that has a parameter, in the parameters' order, with its position among all
    /// the arguments.
    pub fn bound<'a>(&self, step: &'a Step) -> impl Iterator<Item = (usize, &'a Arg)> {
        let by_name = !step.names.is_empty();
        let named = self.params.iter().filter(move |_| by_name).filter_map(|param| {
            let at = step.names.iter().position(|name| *name == param.name)?;
            Some((at, step.args.get(at)?))
        });
        let in_order = step.passed().filter(move |(_, arg)| !by_name && self.needs_param(arg));
        named.chain(in_order)
    }

    fn needs_param(&self, arg: &Arg) -> bool {
        !(self.implicit_local && matches!(arg, Arg::Local(_)))
    }

    fn check_names(&self, step: &Step) -> Result<(), (Option<usize>, Failure)> {
        for (at, arg) in step.passed() {
            let Some(name) = step.names.get(at) else { break };
            let problem = if step.names.iter().take(at).any(|earlier| earlier == name) {
                format!("the argument `{name}` is given twice")
            } else if self.needs_param(arg) && self.params.iter().all(|param| param.name != *name) {
                format!("the kernel has no parameter `{name}`; it takes {}", self.listed())
            } else {
                continue;
            };
            return Err((Some(at), Failure::invalid(problem)));
        }
        Ok(())
    }

    fn listed(&self) -> String {
        self.params.iter().map(Param::to_string).collect::<Vec<_>>().join(", ")
    }

    /// Checks `step`, one of the steps of `work`. A refusal gives the position of the argument
    /// at fault, if one is.
    pub fn check(&self, step: &Step, work: &Work) -> Result<(), (Option<usize>, Failure)> {
        self.check_names(step)?;
        let given = self.bound(step).count();
        if given != self.params.len() {
            let (wanted, names) = (self.params.len(), self.listed());
            let message = format!("the kernel takes {wanted} arguments ({names}), but got {given}");
            return Err((None, Failure::invalid(message)));
        }
        self.check_symbols(step, work)?;
        for ((at, arg), param) in self.matched(step) {
            let refusal = |why: String| (Some(at), param.refusal(step, at, &why));
            param.kind.accepts(arg, work).map_err(refusal)?;
        }
        Ok(())
    }

    /// The kernel's variables, as far as they are known.
    pub fn variables(&self) -> &[Variable] {
        self.variables.as_deref().unwrap_or_default()
    }

    /// The place of the variable with this name, or of the only one whose name ends with it.
    fn variable_named(&self, name: &str) -> Option<usize> {
        let names = || self.variables().iter().map(|it| &*it.param.name).enumerate();
        let has_suffix = |(_, whole): &(_, &str)| {
            whole.strip_suffix(name).is_some_and(|scope| scope.ends_with("::"))
        };
        let exact = names().find(|(_, whole)| *whole == name);
        let only = || names().find(has_suffix).filter(|_| names().filter(has_suffix).count() == 1);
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

    fn check_symbols(&self, step: &Step, work: &Work) -> Result<(), (Option<usize>, Failure)> {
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
        let is_same_buffer =
            |arg: &&Arg| matches!(**arg, Arg::Buffer { operand: it, .. } if it == operand);
        Err(if self.binding_of(place, step) != Some(at) {
            format!("the variable `{name}` is bound twice")
        } else if len != variable.size {
            format!("the variable `{name}` has {} bytes, and its buffer has {len}", variable.size)
        } else if access != Access::In
            && matches!(variable.param.kind, ParamKind::Buffer { constant: true, .. })
        {
            format!("the variable `{name}` is constant, so it can only be bound as `in`")
        } else if step.access(operand) != Some(Access::In)
            && step.args.iter().filter(is_same_buffer).count() > 1
        {
            format!("the buffer of the variable `{name}` is written, so it can be passed only once")
        } else {
            return Ok(());
        })
    }
}
