//! A kernel's parameters as its compiler saw them, and the check of arguments against them.
//! Voting cannot catch a wrong argument: every lane would agree on the wrong answer.

use crate::{Access, Arg, Element, Failure, Scalar, Step, StructLayout, Variable, Work};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use serde::{Deserialize, Serialize};

/// A C type, as far as passing it matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    /// A number.
    Number(Element),
    /// A vector type, such as `float4`.
    Vector {
        /// The type of each component.
        element: Element,
        /// Its size in bytes, with padding.
        size: u32,
    },
    /// A struct or union of this many bytes.
    Record(u32),
    /// `void`, behind a pointer.
    Void,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(element) => element.fmt(f),
            Self::Vector { element, size } => write!(f, "{size}-byte vector of {element}"),
            Self::Record(size) => Element::Record(*size).fmt(f),
            Self::Void => f.write_str("any type"),
        }
    }
}

/// What a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParamKind {
    /// A pointer to a buffer.
    Buffer {
        /// What it points to.
        pointee: Type,
        /// It is declared `const` or `__constant`.
        constant: bool,
    },
    /// A pointer to work-group memory.
    Local,
    /// A value.
    Value(Type),
}

impl fmt::Display for ParamKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buffer { pointee, .. } => write!(f, "a buffer of {pointee}"),
            Self::Local => f.write_str("work-group memory"),
            Self::Value(value) => write!(f, "a value of type {value}"),
        }
    }
}

/// One parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Param {
    /// Its name; empty if the compiler does not tell.
    pub name: String,
    /// What it takes.
    pub kind: ParamKind,
    /// The layout of its struct or its vector, or of the rows that it points to, if that is known.
    pub layout: Option<StructLayout>,
}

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
}

impl Param {
    /// Refuses the argument at this position.
    pub(crate) fn refusal(&self, step: &Step, at: usize, problem: &str) -> Failure {
        let which = match (step.is_symbol(at), self.name.is_empty()) {
            (true, _) => format!("the variable {self}"),
            (_, true) => format!("argument {}", at + 1),
            _ => format!("argument {} ({self})", at + 1),
        };
        Failure::invalid(format!("{which} must be {}, {problem}", self.kind))
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() { self.kind.fmt(f) } else { write!(f, "`{}`", self.name) }
    }
}

impl ParamKind {
    /// The type of the value, or of what the buffer holds.
    pub fn item(self) -> Option<Type> {
        match self {
            Self::Buffer { pointee: item, .. } | Self::Value(item) => Some(item),
            Self::Local => None,
        }
    }

    fn accepts(self, arg: &Arg, work: &Work) -> Result<(), String> {
        let refuse = |got: fmt::Arguments<'_>| Err(format!("but got {got}"));
        match (self, arg) {
            (Self::Buffer { pointee, constant }, &Arg::Buffer { operand, access }) => {
                let buffer = work.operands.get(operand as usize).ok_or("but there is no buffer")?;
                if constant && access != Access::In {
                    return Err("and is const, so it can only be passed as `in`".into());
                }
                if !pointee.can_view(buffer.element, buffer.len) {
                    return refuse(format_args!("{} bytes of {}", buffer.len, buffer.element));
                }
                Ok(())
            }
            (Self::Local, Arg::Local(_)) => Ok(()),
            (Self::Value(Type::Number(wanted)), Arg::Scalar(scalar)) if fits(scalar, wanted) => {
                Ok(())
            }
            (Self::Value(Type::Number(wanted)), &Arg::Iteration(element))
                if Scalar::integer(element, work.iterations.end.saturating_sub(1).into())
                    .is_some_and(|last| fits(&last, wanted)) =>
            {
                Ok(())
            }
            (Self::Value(Type::Record(size) | Type::Vector { size, .. }), Arg::Struct(bytes))
                if bytes.len() == size as usize =>
            {
                Ok(())
            }
            (_, Arg::Buffer { .. }) => refuse(format_args!("a buffer")),
            (_, Arg::Scalar(scalar)) => refuse(format_args!("{}", scalar.element())),
            (_, Arg::Iteration(element)) => refuse(format_args!("the iteration as {element}")),
            (_, Arg::Local(_)) => refuse(format_args!("work-group memory")),
            (_, Arg::Struct(bytes)) => refuse(format_args!("a {}-byte struct", bytes.len())),
        }
    }
}

/// An integer may differ in sign from its parameter where both types read it the same.
fn fits(scalar: &Scalar, wanted: Element) -> bool {
    let same_value = || scalar.as_integer().and_then(|value| Scalar::integer(wanted, value));
    scalar.element() == wanted
        || (scalar.element().size() == wanted.size() && same_value().is_some())
}

impl Type {
    /// Whether a pointer to this type reads `len` bytes of `element` as they were meant.
    fn can_view(self, element: Element, len: u64) -> bool {
        let reads = |number: Element| match element {
            Element::Bool => matches!(number, Element::Bool | Element::I8 | Element::U8),
            _ => number == element || Some(number) == element.float(),
        };
        match (self, element) {
            (Self::Void, _) => true,
            (Self::Record(size) | Self::Vector { size, .. }, Element::Record(given)) => {
                size == given
            }
            (Self::Record(size), _) => len.is_multiple_of(size.into()),
            (Self::Vector { element, size }, _) => {
                reads(element) && len.is_multiple_of(size.into())
            }
            (Self::Number(number), _) => reads(number),
        }
    }
}
