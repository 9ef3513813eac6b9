//! The built-ins that are themselves written in the portable language.
//!
//! They are made of operations that IEEE 754 defines to the bit, so every device gives the same
//! answer. No function loops or reads a table, so a C compiler can turn each branch into a choice
//! between two values, and vectorise.
//!
//! The library is written once, for a type `real`, and read once for each float type that a source
//! uses. A definition must come before its uses, in the order of [`definitions`].

use crate::builtins::Body::InMaths;
use crate::builtins::{Builtin, row, usual_name};
use crate::composites::maths_of;
use crate::error::Result;
use crate::lex::{is_number, logical_lines, words_and_marks};
use crate::number::{is_float, name_of};
use crate::preprocess::preprocess;
use crate::token::Token;
use std::collections::HashSet;
use std::sync::LazyLock;
use tercet_core::Element::{self, F32, F64};

/// Makes a row for each name, from lists of names by [shape](Builtin::shape).
macro_rules! rows {
    ($($shape:literal: $($name:ident)+;)+) => {
        &[$($(row(stringify!($name), is_float, $shape, InMaths),)+)+]
    };
}

pub(crate) const FUNCTIONS: &[Builtin] = rows! {
    "TT": exp exp2 exp10 expm1 log log2 log10 log1p logb rsqrt cbrt erf erfc tgamma lgamma;
    "TT": sin cos tan asin acos atan sinpi cospi tanpi asinpi acospi atanpi;
    "TT": sinh cosh tanh asinh acosh atanh;
    "TTT": pow powr hypot atan2 atan2pi nextafter remainder maxmag minmag;
    "TTi": pown rootn ldexp;
    "iT": ilogb;
};

/// A macro, type or function of the library.
struct Definition {
    name: String,
    is_macro: bool,
    /// Every word of the text, and so every name that it uses.
    words: HashSet<String>,
    text: String,
}

static FOR_FLOAT: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    let types = "#define real float\n#define word uint\n";
    definitions(types, include_str!("float.h"), include_str!("float.cl"))
});

static FOR_DOUBLE: LazyLock<Vec<Definition>> = LazyLock::new(|| {
    let types = "#define real double\n#define word ulong\n";
    definitions(types, include_str!("double.h"), include_str!("double.cl"))
});

/// What the library calls its function or type `name` for `number`.
pub(crate) fn symbol(name: &str, number: Element) -> String {
    format!("{name}_{}", name_of(number))
}

/// The part of the library that `source` may call. It is preprocessed apart, so that no macro of
/// the user's can change it.
pub(crate) fn library_for(source: &[Token]) -> Result<Vec<Token>> {
    let words: HashSet<_> = source.iter().map(|token| &*token.text).collect();
    let named = words.iter().flat_map(|word| maths_of(word).iter().chain([word]));
    let named: HashSet<_> = named.map(|word| usual_name(word)).collect();
    let called: HashSet<_> =
        FUNCTIONS.iter().map(|row| row.name).filter(|name| named.contains(*name)).collect();
    if called.is_empty() {
        return Ok(Vec::new());
    }
    let mut tokens = read(&FOR_FLOAT, F32, called.clone())?;
    // A kernel that has no double of its own must not need a device with them.
    if words.iter().any(|word| gives_double(word)) {
        tokens.extend(read(&FOR_DOUBLE, F64, called)?);
    }
    Ok(tokens)
}

/// Whether a token is the type `double`, a conversion to it or a literal of it.
fn gives_double(token: &str) -> bool {
    if is_number(token) {
        let literal = token.to_ascii_lowercase();
        let marks: &[char] = if literal.starts_with("0x") { &['p'] } else { &['.', 'e'] };
        return literal.contains(marks) && !literal.ends_with('f');
    }
    let converted = token.strip_prefix("as_").or_else(|| token.strip_prefix("convert_"));
    let ty = converted.and_then(|rest| rest.split('_').next()).unwrap_or(token);
    ty.trim_end_matches(|c: char| c.is_ascii_digit()) == "double"
}

/// The tokens of the definitions that are `needed`, and of all that those use.
fn read(
    library: &'static [Definition],
    number: Element,
    mut needed: HashSet<&str>,
) -> Result<Vec<Token>> {
    let mut files = Vec::new();
    for definition in library.iter().rev() {
        if needed.contains(&*definition.name) {
            needed.extend(definition.words.iter().map(String::as_str));
            files.push(("<maths>", &*definition.text));
        }
    }
    files.reverse();
    // Both types' functions share one scope, so each name says its type.
    let declared = library.iter().filter(|definition| !definition.is_macro);
    let declared: HashSet<_> = declared.map(|definition| &*definition.name).collect();
    let mut tokens = preprocess(&files, &[])?;
    for token in tokens.iter_mut().filter(|token| declared.contains(&*token.text)) {
        token.text = symbol(&token.text, number).into();
    }
    Ok(tokens)
}

/// Splits the library for one type into its definitions.
fn definitions(types: &str, constants: &str, format: &str) -> Vec<Definition> {
    let files = [
        types,
        constants,
        include_str!("common.cl"),
        format,
        include_str!("exact.cl"),
        include_str!("exponential.cl"),
        include_str!("power.cl"),
        include_str!("trigonometric.cl"),
        include_str!("hyperbolic.cl"),
        include_str!("special.cl"),
    ];
    let (mut definitions, mut text) = (Vec::new(), String::new());
    for line in files.into_iter().flat_map(logical_lines) {
        text.extend([&*line.code, "\n"]);
        if text.matches('{').count() > text.matches('}').count() {
            continue;
        }
        let text = std::mem::take(&mut text);
        let words = words_and_marks(&text);
        let (name, is_macro) = match words[..] {
            ["#", "define", name, ..] => (name, true),
            ["typedef", .., name, ";"] | [_, name, "(", ..] => (name, false),
            _ => continue,
        };
        let (name, words) = (name.into(), words.into_iter().map(Into::into).collect());
        definitions.push(Definition { name, is_macro, words, text });
    }
    definitions
}

#[cfg(test)]
mod tests;
