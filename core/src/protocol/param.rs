//! One parameter or variable of a kernel, and the arguments that it takes.

use super::element::{Element, Scalar};
use super::failure::Failure;
use super::layout::StructLayout;
use super::work::{Access, Arg, Step, Work};
use alloc::format;
use alloc::string::String;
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
        /// The pointer is declared `const` or `__constant`.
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

impl Param {
    /// The size of the parameter's struct or vector, or of the rows that it points to.
    pub(crate) fn item_size(&self) -> Option<usize> {
        match self.kind.item()? {
            Type::Record(size) | Type::Vector { size, .. } => Some(size as usize),
            Type::Number(_) | Type::Void => self.layout.as_ref().map(StructLayout::end),
        }
    }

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

    pub(super) fn accepts(self, arg: &Arg, work: &Work) -> Result<(), String> {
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
