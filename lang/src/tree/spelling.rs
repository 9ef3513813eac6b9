//! Writes a type in C's declaration syntax, for messages and for targets.

use super::types::{Qualifiers, Struct, Type, TypeKind};
use crate::number::name_of;
use std::fmt;
use tercet_core::Element;

/// The words in which a dialect of C writes types.
#[derive(Clone, Copy)]
pub(crate) struct Spelling {
    pub number: fn(Element) -> &'static str,
    /// What stands before a vector type's name in portable source.
    pub vector_prefix: &'static str,
    pub struct_name: fn(&Struct) -> String,
    pub restrict: &'static str,
    pub has_address_spaces: bool,
    /// A pointer is a struct that has its bounds too.
    pub has_bounds: bool,
}

impl Spelling {
    /// The portable language's own.
    pub const SOURCE: Self = Self {
        number: name_of,
        vector_prefix: "",
        struct_name: |declared| declared.name.get().map_or("struct", |name| name).to_owned(),
        restrict: "restrict ",
        has_address_spaces: true,
        has_bounds: false,
    };

    /// The declaration of `name` with this type. With no name it serves in a cast.
    pub fn declare(&self, ty: &Type, name: &str) -> String {
        let Qualifiers { is_const, is_volatile, is_restrict, space } = ty.qualifiers;
        let is_bounded = self.has_bounds && ty.has_pointer();
        let words = [
            (self.has_address_spaces, space.keyword()),
            (is_const, "const "),
            (is_volatile && !is_bounded, "volatile "),
            (is_restrict && !is_bounded, self.restrict),
        ];
        let words: String = words.iter().filter(|word| word.0).map(|word| word.1).collect();
        match &ty.kind {
            TypeKind::Void => format!("{words}void {name}"),
            TypeKind::Number(number) => format!("{words}{} {name}", (self.number)(*number)),
            TypeKind::Vector(element, width) => {
                format!("{words}{}{}{width} {name}", self.vector_prefix, name_of(*element))
            }
            TypeKind::Struct(declared) => {
                let suffix = if is_bounded { "_bounded" } else { "" };
                format!("{words}{}{suffix} {name}", (self.struct_name)(declared))
            }
            TypeKind::Pointer(to) if is_bounded => {
                format!("{words}tc_pointer_{} {name}", to.qualifiers.space.suffix())
            }
            TypeKind::Array(item, len) => self.declare(item, &format!("{name}[{len}]")),
            TypeKind::Pointer(to) if to.is_array() => {
                self.declare(to, &format!("(*{words}{name})"))
            }
            TypeKind::Pointer(to) => self.declare(to, &format!("*{words}{name}")),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", Spelling::SOURCE.declare(self, "").trim_end())
    }
}
