//! Defines the functions that the language provides, each for the types that it is used with.

use super::dialect::{Dialect, HELPER_PARAMETERS, Syntax};
use crate::builtins::Builtin;
use crate::number::{name_of, unsigned};
use crate::tree::{Helper, Space};
use std::collections::HashSet;
use tercet_core::Element::{self, F32, I64, U64};

pub(super) fn helper_name(helper: Helper) -> String {
    match helper {
        Helper::Builtin { builtin, number, space } => {
            format!("tc_{}_{}{}", builtin.name, name_of(number), space.keyword().trim_end())
        }
        Helper::Saturate { from, to } => format!("tc_{}_from_{}", name_of(to), name_of(from)),
        Helper::Reinterpret { from, to } => format!("tc_{}_as_{}", name_of(from), name_of(to)),
    }
}

/// Whether the helper asks about the work-item that calls it.
pub(super) fn takes_work_item(helper: Helper) -> bool {
    matches!(helper, Helper::Builtin { builtin, .. } if builtin.name.starts_with("get_"))
}

/// The helpers that a text has so far.
pub(super) struct Helpers<'a> {
    dialect: &'a dyn Dialect,
    syntax: &'static Syntax,
    defined: HashSet<String>,
}

impl<'a> Helpers<'a> {
    pub fn new(dialect: &'a dyn Dialect) -> Self {
        Self { dialect, syntax: dialect.syntax(), defined: HashSet::new() }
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
        for (at, piece) in self.dialect.builtin_body(builtin, number).split('@').enumerate() {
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
            .replace("$T", syntax.number(number))
            .replace("$U", syntax.number(unsigned(number)))
            .replace("$W", syntax.number(if unsigned(number) == number { U64 } else { I64 }))
            .replace("$BITS", &(number.size() * 8).to_string())
            .replace("$MIN", &least)
            .replace("$MAX", &greatest)
    }

    fn saturate(&self, from: Element, to: Element) -> String {
        let integer = |value, number| self.syntax.integer(value, number);
        let (least, greatest) = to.integer_range().unwrap_or_default();
        let (too_low, too_high) = match from.integer_range() {
            Some((low, high)) => (
                format!("a < {}", integer(least.max(low), from)),
                format!("a > {}", integer(greatest.min(high), from)),
            ),
            // Both bounds are powers of two or zero, so a float holds them exactly.
            None => (format!("a <= {least}.0f"), format!("a >= {}.0f", greatest + 1)),
        };
        let (least, greatest, cast) =
            (integer(least, to), integer(greatest, to), self.syntax.number(to));
        format!("return a != a ? 0 : {too_low} ? {least} : {too_high} ? {greatest} : ({cast})a")
    }

    fn reinterpret(&self, from: Element, to: Element) -> String {
        let fence = self.dialect.reinterpret_fence(from, to);
        let (from, to) = (self.syntax.number(from), self.syntax.number(to));
        format!("union {{ {from} from; {to} to; }} bits; bits.from = a; {fence} return bits.to")
    }
}
