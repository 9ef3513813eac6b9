//! What differs between the targets, and how names and integers are written for all.

use crate::builtins::Builtin;
use crate::number::name_of;
use crate::tree::{ExprId, Spelling, Struct, UniqueName, Variable, VariableId};
use std::borrow::Cow;
use tercet_core::Element::{self, *};

/// A target's dialect of C.
pub(super) trait Dialect {
    fn syntax(&self) -> &'static Syntax;

    /// A built-in's body, with the placeholders that [`crate::builtins`] describes.
    fn builtin_body(&self, builtin: &Builtin, number: Element) -> String;

    /// The kernel's parameter list, given the declarations of the source's parameters.
    fn kernel_parameters(&self, declared: Vec<(VariableId, String)>) -> Vec<String> {
        declared.into_iter().map(|(_, declaration)| declaration).collect()
    }

    /// What the kernel does before its first statement.
    fn kernel_prologue(&self) -> String {
        String::new()
    }

    /// A statement that `as_T` runs on its union `bits`, between the write and the read.
    fn reinterpret_fence(&self, _from: Element, _to: Element) -> &'static str {
        ""
    }

    /// The target's own way to write an expression that is usually written as `plain`.
    fn rewrite(&self, _id: ExprId, plain: Vec<Piece>) -> Vec<Piece> {
        plain
    }
}

/// A dialect's words.
pub(super) struct Syntax {
    pub types: Spelling,
    /// The suffix of a 64-bit literal.
    pub long_suffix: &'static str,
    pub kernel_linkage: &'static str,
    pub function_linkage: &'static str,
    pub helper_linkage: &'static str,
    /// What stands before a `__constant` variable's declaration.
    pub constant_storage: &'static str,
    pub keeps_unroll_pragmas: bool,
    /// Set if the target has no work-item of its own, so that functions must be handed one.
    pub work_item: Option<WorkItem>,
}

#[derive(Clone, Copy)]
pub(super) struct WorkItem {
    pub parameter: &'static str,
    pub argument: &'static str,
}

impl Syntax {
    pub fn number(&self, number: Element) -> &'static str {
        (self.types.number)(number)
    }

    pub fn declare(&self, variable: &Variable) -> String {
        self.types.declare(&variable.ty, &identifier(&variable.name))
    }

    /// A constant to which every compiler gives this type and value.
    pub fn integer(&self, value: i128, number: Element) -> String {
        let suffix = match number {
            I32 => String::new(),
            U32 => "U".into(),
            I64 => self.long_suffix.into(),
            U64 => format!("U{}", self.long_suffix),
            _ => return format!("(({}){value})", self.number(number)),
        };
        // The least value has no literal of its own.
        if value < 0 {
            format!("(-{}{suffix} - 1)", -(value + 1))
        } else {
            format!("{value}{suffix}")
        }
    }
}

/// A name that nothing else has, in the source or in any target's headers.
pub(super) fn identifier(UniqueName { serial, text }: &UniqueName) -> String {
    format!("tc{serial}_{text}")
}

pub(super) fn struct_identifier(declared: &Struct) -> String {
    identifier(&declared.unique_name)
}

pub(super) fn field_identifier(name: &str) -> String {
    format!("tc_field_{name}")
}

/// A number type's name in C and in CUDA.
pub(super) fn c_number(number: Element) -> &'static str {
    match number {
        I8 => "signed char",
        U8 => "unsigned char",
        U16 => "unsigned short",
        U32 => "unsigned int",
        I64 => "long long",
        U64 => "unsigned long long",
        _ => name_of(number),
    }
}

/// A call of the function in C's maths library that does what `builtin` does for `number`.
pub(super) fn c_library_call(builtin: &Builtin, number: Element) -> String {
    format!("{}{}({})", builtin.name, if number == F32 { "f" } else { "" }, arguments(builtin))
}

/// The names by which a built-in's body knows its parameters.
pub(super) const HELPER_PARAMETERS: [&str; 3] = ["a", "b", "c"];

/// The arguments with which a built-in's body passes all its parameters on.
pub(super) fn arguments(builtin: &Builtin) -> String {
    Vec::from_iter(HELPER_PARAMETERS.into_iter().take(builtin.shape.len() - 1)).join(", ")
}

/// A part of an expression's text.
pub(super) enum Piece {
    Text(Cow<'static, str>),
    /// An operand, whose own pieces go here.
    Operand(ExprId),
}

impl From<&'static str> for Piece {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Piece {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<ExprId> for Piece {
    fn from(operand: ExprId) -> Self {
        Self::Operand(operand)
    }
}

/// A list of [`Piece`]s, from texts and operands.
macro_rules! pieces {
    ($($piece:expr),* $(,)?) => { vec![$(Piece::from($piece)),*] };
}
pub(super) use pieces;
