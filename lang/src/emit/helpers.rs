//! Defines the functions that the language provides, each for the types that it is used with.

use super::dialect::{HELPER_PARAMETERS, Syntax};
use crate::builtins::Builtin;
use crate::number::{name_of, unsigned};
use crate::tree::{Helper, Space, Type};
use std::collections::HashSet;
use tercet_core::Element::{self, F32, I32, I64, U32, U64};

pub(super) fn helper_name(helper: Helper) -> String {
    match helper {
        Helper::Builtin { builtin, number, space } => {
            format!("tc_{}_{}{}", builtin.name, name_of(number), space.keyword().trim_end())
        }
        Helper::Saturate { from, to } => format!("tc_{}_from_{}", name_of(to), name_of(from)),
        Helper::Reinterpret { from, to } => {
            format!("tc_{}{}_as_{}{}", name_of(from.0), from.1, name_of(to.0), to.1)
        }
    }
}

/// The function that makes a vector of its components.
pub(super) fn vector_maker(syntax: &Syntax, vector: &Type) -> String {
    syntax.types.declare(&vector.decayed(), "").trim_end().to_owned() + "_of"
}

/// Whether the helper asks about the work-item that calls it.
pub(super) fn takes_work_item(helper: Helper) -> bool {
    matches!(helper, Helper::Builtin { builtin, .. } if builtin.name.starts_with("get_"))
}

/// The helpers that a text has so far.
pub(super) struct Helpers {
    syntax: &'static Syntax,
    defined: HashSet<String>,
}

impl Helpers {
    pub fn new(syntax: &'static Syntax) -> Self {
        Self { syntax, defined: HashSet::new() }
    }

    /// A vector type, and the function that makes one. The fourth component of three is then zero.
    pub fn vector(&self, element: Element, width: u8) -> String {
        let (Syntax { types, helper_linkage, .. }, ty) =
            (self.syntax, Type::of_width(element, width));
        let (name, number, size) = (types.declare(&ty, ""), self.syntax.number(element), ty.size());
        let components = (self.syntax.components)(number, width.next_power_of_two(), size);
        let each =
            |before: &str| Vec::from_iter((0..width).map(|at| format!("{before}s{at}"))).join(", ");
        format!(
            "typedef struct __attribute__((aligned({size}))) {{ {components}; }} {name};\n\
             {helper_linkage} {name}{}({}) {{ {name}made = {{{{{}}}}}; return made; }}\n",
            vector_maker(self.syntax, &ty),
            each(&format!("{number} ")),
            each(""),
        )
    }

    /// The definitions that `helper` needs and the text does not have yet, its own last.
    pub fn define(&mut self, helper: Helper) -> String {
        let (name, mut text) = (helper_name(helper), String::new());
        if !self.defined.insert(name.clone()) {
            return text;
        }
        let (result, params) = helper.signature();
        let body = match helper {
            Helper::Builtin { builtin, number, space } => {
                let value = self.builtin(builtin, number, space, &mut text);
                if result.is_void() { value } else { format!("return {value}") }
            }
            Helper::Saturate { from, to } => self.saturate(from, to),
            Helper::Reinterpret { from, to } => self.reinterpret(from, to),
        };
        let Syntax { types, work_item, helper_linkage, .. } = self.syntax;
        let work_item =
            work_item.filter(|_| takes_work_item(helper)).map(|item| item.parameter.to_owned());
        let params = params.iter().zip(HELPER_PARAMETERS).map(|(ty, name)| types.declare(ty, name));
        let params: Vec<_> = work_item.into_iter().chain(params).collect();
        let head = types.declare(&result, &format!("{name}({})", params.join(", ")));
        text + &format!("{helper_linkage} {head} {{ {body}; }}\n")
    }

    /// Fills in a built-in's body, and adds the built-ins that it calls to `definitions`.
    fn builtin(
        &mut self,
        builtin: &Builtin,
        number: Element,
        space: Space,
        definitions: &mut String,
    ) -> String {
        let (mut body, syntax) = (String::new(), self.syntax);
        for (at, piece) in (syntax.builtin_body)(builtin, number, space).split('@').enumerate() {
            match Builtin::find(piece, number).filter(|_| at % 2 == 1) {
                Some(builtin) => {
                    let called = Helper::Builtin { builtin, number, space };
                    *definitions += &self.define(called);
                    body += &helper_name(called);
                }
                None => body += piece,
            }
        }
        let [least, greatest] = match number.integer_range() {
            Some(limits) => <[_; 2]>::from(limits).map(|limit| syntax.integer(limit, number)),
            None if number == F32 => ["0x1p-126f", "0x1.fffffep127f"].map(Into::into),
            None => ["0x1p-1022", "0x1.fffffffffffffp1023"].map(Into::into),
        };
        let work_item = syntax.work_item.map(|item| format!("{},", item.argument));
        body.replace("$HERE", &work_item.unwrap_or_default())
            .replace("$ORDER", syntax.order(number))
            .replace("$T", syntax.number(number))
            .replace("$U", syntax.number(unsigned(number)))
            .replace("$W", syntax.number(if unsigned(number) == number { U64 } else { I64 }))
            .replace("$BITS", &(number.size() * 8).to_string())
            .replace("$MIN", &least)
            .replace("$MAX", &greatest)
    }

    fn saturate(&self, from: Element, to: Element) -> String {
        let integer = |value, number| self.syntax.integer(value, number);
        let ((least, greatest), order) =
            (to.integer_range().unwrap_or_default(), self.syntax.order(from));
        let (too_low, too_high) = match from.integer_range() {
            Some((low, high)) => (
                format!("{order}(a) < {order}({})", integer(least.max(low), from)),
                format!("{order}(a) > {order}({})", integer(greatest.min(high), from)),
            ),
            // Both bounds are powers of two or zero, so a float holds them exactly.
            None => (format!("a <= {least}.0f"), format!("a >= {}.0f", greatest + 1)),
        };
        let (least, greatest, cast) =
            (integer(least, to), integer(greatest, to), self.syntax.number(to));
        format!("return a != a ? 0 : {too_low} ? {least} : {too_high} ? {greatest} : ({cast})a")
    }

    fn reinterpret(&self, from: (Element, u8), to: (Element, u8)) -> String {
        let gives_bits = from == (F32, 1) && matches!(to, (I32 | U32, 1));
        let fence = if gives_bits { self.syntax.float_bits_fence } else { "" };
        let [from, to] =
            [from, to].map(|it| self.syntax.types.declare(&Type::of_width(it.0, it.1), ""));
        format!("union {{ {from}from; {to}to; }} bits; bits.from = a; {fence} return bits.to")
    }
}
