//! Gives literals their types and values.

use super::{Checker, Operand};
use crate::error::Result;
use crate::number::wrapped;
use crate::tree::{ExprKind, FloatLiteral};
use tercet_core::Element::{self, *};

impl Checker {
    /// A number, or a character in quotes.
    pub fn literal(&mut self, text: &str) -> Result<Operand> {
        let lower = text.to_ascii_lowercase();
        if let Some(value) = character(text) {
            return Ok(self.integer(value, I32));
        }
        if let Some((value, number)) = integer(&lower, if self.in_directive { 8 } else { 4 }) {
            return Ok(self.integer(value, number));
        }
        let Some((literal, number)) = float(&lower) else {
            return self
                .refuse(format!("`{text}` is not a valid literal, or is too large for its type"));
        };
        self.note_number(number);
        Ok(self.add(ExprKind::Float(literal), number.into(), &[]))
    }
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

/// The value, and the first of the types that C allows for this spelling that holds the value and
/// has at least `narrowest` bytes.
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

fn float(text: &str) -> Option<(FloatLiteral, Element)> {
    let (digits, number) = text.strip_suffix('f').map_or((text, F64), |digits| (digits, F32));
    if let Some(hex) = digits.strip_prefix("0x") {
        let (mantissa, exponent) = hex.split_once('p')?;
        let figures = mantissa.replacen('.', "", 1);
        let valid = u128::from_str_radix(&figures, 16).is_ok() && exponent.parse::<i16>().is_ok();
        return valid.then(|| (FloatLiteral::Hexadecimal(text.into()), number));
    }
    let value = match number {
        F32 => digits.parse::<f32>().ok()?.into(),
        _ => digits.parse::<f64>().ok()?,
    };
    let is_valid = value.is_finite() && digits.contains(['.', 'e']);
    is_valid.then_some((FloatLiteral::Decimal(value), number))
}
