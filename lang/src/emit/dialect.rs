//! What differs between the targets, and how names and integers are written for all.

use super::piece::Piece;
use super::writer::Writer;
use crate::builtins::Builtin;
use crate::number::name_of;
use crate::tree::{ExprId, Space, Spelling, Statement, Struct, UniqueName, VariableId};
use tercet_core::Element::{self, *};

/// What a target does to one variant of the kernel.
pub(super) trait Dialect {
    /// The kernel's parameter list, given the declarations of the source's parameters.
    fn kernel_parameters(&self, declared: Vec<(VariableId, String)>) -> Vec<String> {
        declared.into_iter().map(|(_, declaration)| declaration).collect()
    }

    /// What the kernel does before its first statement.
    fn kernel_prologue(&self, _writer: &Writer<'_>) -> String {
        String::new()
    }

    /// The target's own way to name a variable that is usually called `plain`.
    fn variable(&self, _id: VariableId, plain: String) -> String {
        plain
    }

    /// Adds to `text` what goes before a statement, or in its place. Says whether it is in its place.
    fn replace(&self, _writer: &Writer<'_>, _statement: &Statement, _text: &mut String) -> bool {
        false
    }

    /// What a loop's test is joined with.
    fn loop_guard(&self, _whole: &Statement) -> &'static str {
        ""
    }

    /// The target's own way to write an expression that is usually written as `plain`.
    fn rewrite(&self, _id: ExprId, plain: Vec<Piece>) -> Vec<Piece> {
        plain
    }
}

/// For code that no target changes.
pub(super) struct Plain;

impl Dialect for Plain {}

/// A target's words.
#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub types: Spelling,
    /// A built-in's body, with the placeholders that [`crate::builtins`] describes. The space is
    /// that of its pointer.
    pub builtin_body: fn(&Builtin, Element, Space) -> String,
    /// A statement that `as_uint` runs on its union `bits`, between the write and the read.
    pub float_bits_fence: &'static str,
    /// The member `s` of a vector's struct, for a number's name, a count and a size in bytes.
    pub components: fn(&str, u8, u64) -> String,
    /// A macro that both sides of a comparison of `long`s pass through, if the target needs one.
    pub long_order: &'static str,
    pub printf: &'static str,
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

    /// What stands before each side, in parentheses, when integers of this type are ordered.
    pub fn order(&self, number: Element) -> &'static str {
        if number == I64 { self.long_order } else { "" }
    }

    /// What checks.h and fault.h take from the target. A record is laid out as a
    /// [`Fault`](crate::launch::Fault) is read.
    pub fn macros(&self) -> String {
        let spaces =
            [("GLOBAL", Space::Global), ("LOCAL", Space::Local), ("CONSTANT", Space::Constant)];
        let spaces = spaces.map(|(name, space)| {
            format!(
                "#define TC_{name} {}\n",
                if self.types.has_address_spaces { space.keyword() } else { "" }
            )
        });
        format!(
            "{}#define TC_HELPER {}\ntypedef {} tc_long;\ntypedef {} tc_ulong;\ntypedef struct {{ \
             unsigned site, launch; tc_ulong object; tc_long index; tc_ulong count; }} tc_record;\n",
            spaces.concat(),
            self.helper_linkage,
            self.number(I64),
            self.number(U64),
        )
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

/// A vector's components as an array.
pub(super) fn component_array(number: &str, count: u8, _size: u64) -> String {
    format!("{number} s[{count}]")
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
