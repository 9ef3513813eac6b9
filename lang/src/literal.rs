//! Reads literals, and writes them so that every compiler gives them the same type and value.

use super::Target;
use super::expression::Expr;
use super::parser::Parser;
use super::token::Result;
use super::types::spell;
use tercet_core::Element::{self, *};

/// `value` converted to an integer type.
pub(crate) fn wrapped(value: i128, number: Element) -> i128 {
    match number.integer_range() {
        _ if number == Bool => (value != 0).into(),
        Some((least, greatest)) => {
            value.wrapping_sub(least).rem_euclid(greatest - least + 1) + least
        }
        None => value,
    }
}

pub(crate) fn integer_text(value: i128, number: Element, dialect: Target) -> String {
    let long = if dialect == Target::OpenCl { "L" } else { "LL" };
    let suffix = match number {
        I32 => String::new(),
        U32 => "U".into(),
        I64 => long.into(),
        U64 => format!("U{long}"),
        _ => return format!("(({}){value})", spell(number, dialect)),
    };
    // The least value has no literal of its own.
    if value < 0 { format!("(-{}{suffix} - 1)", -(value + 1)) } else { format!("{value}{suffix}") }
}

fn character(text: &str) -> Option<i128> {
    let inner = text.strip_prefix('\'')?.strip_suffix('\'')?;
    let byte = match *inner.as_bytes() {
        [b'\\', b'n'] => b'\n',
        [b'\\', b'r'] => b'\r',
        [b'\\', b't'] => b'\t',
        [b'\\', byte @ (b'\\' | b'\'' | b'"')] | [byte] => byte,
        [b'\\', b'x', ..] => u8::from_str_radix(inner.get(2..)?, 16).ok()?,
        _ => u8::from_str_radix(inner.strip_prefix('\\')?, 8).ok()?,
    };
    Some((byte as i8).into())
}

/// The value, and the first of C's types for it that holds it.
fn integer(text: &str, narrowest: u32) -> Option<(i128, Element)> {
    let digits = text.trim_end_matches(['u', 'l']);
    let (radix, figures) = match digits.strip_prefix("0x") {
        Some(figures) => (16, figures),
        None => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    let types: &[Element] = match (text.get(digits.len()..)?, radix) {
        ("", 10) => &[I32, I64],
        ("", _) => &[I32, U32, I64, U64],
        ("u", _) => &[U32, U64],
        ("l" | "ll", 10) => &[I64],
        ("l" | "ll", _) => &[I64, U64],
        ("ul" | "lu" | "ull" | "llu", _) => &[U64],
        _ => return None,
    };
    let value = u64::from_str_radix(figures, radix).ok()?.into();
    let holds = |number: &&Element| number.size() >= narrowest && wrapped(value, **number) == value;
    types.iter().find(holds).map(|number| (value, *number))
}

fn float(text: &str) -> Option<(String, Element)> {
    let (digits, number) = text.strip_suffix('f').map_or((text, F64), |digits| (digits, F32));
    if let Some(hex) = digits.strip_prefix("0x") {
        let (mantissa, exponent) = hex.split_once('p')?;
        let figures = mantissa.replacen('.', "", 1);
        let valid = u128::from_str_radix(&figures, 16).is_ok() && exponent.parse::<i16>().is_ok();
        return valid.then(|| (text.into(), number));
    }
    // With this many digits a compiler that rounds twice still gets the same value.
    let (is_finite, text) = match number {
        F32 => digits.parse::<f32>().map(|x| (x.is_finite(), format!("{x:.8e}f"))).ok()?,
        _ => digits.parse::<f64>().map(|x| (x.is_finite(), format!("{x:.16e}"))).ok()?,
    };
    (is_finite && digits.contains(['.', 'e'])).then_some((text, number))
}

impl Parser {
    pub fn integer(&self, value: i128, number: Element) -> Expr {
        let number = if self.in_directive && number == I32 { I64 } else { number };
        let value = wrapped(value, number);
        let text = integer_text(value, number, self.dialect);
        Expr { value: Some(value), is_literal: true, ..Expr::new(text, number.into()) }
    }

    /// A number or a character in quotes.
    pub fn literal(&mut self) -> Result<Expr> {
        let text = self.take().text;
        let lower = text.to_ascii_lowercase();
        if let Some(value) = character(&text) {
            return Ok(self.integer(value, I32));
        }
        if let Some((value, number)) = integer(&lower, if self.in_directive { 8 } else { 4 }) {
            return Ok(self.integer(value, number));
        }
        let Some((text, number)) = float(&lower) else {
            return self
                .refuse(format!("`{text}` is no valid literal, or is too large for its type"));
        };
        self.note_number(number);
        Ok(Expr { is_literal: true, ..Expr::new(text, number.into()) })
    }
}
