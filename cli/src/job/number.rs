//! A written value as a number of a given type. One that does not fit is refused, never wrapped.

use super::syntax::Literal;
use half::f16;
use tercet::{Element, Scalar};

/// The value as an argument.
pub fn scalar(element: Element, literal: &Literal) -> Result<Scalar, String> {
    let Some((least, greatest)) = element.integer_range() else {
        return match element {
            Element::F32 => narrowed(element, literal, |value| value as f32).map(Scalar::from),
            Element::F64 => narrowed(element, literal, |value| value).map(Scalar::from),
            _ => Err(format!("a {element} cannot be given as one number")),
        };
    };
    let value = match *literal {
        Literal::Integer(value) => value,
        Literal::Bool(value) if element == Element::Bool => value.into(),
        _ => return Err(format!("{element} needs an integer, not {literal}")),
    };
    Scalar::integer(element, value)
        .ok_or_else(|| format!("{value} is out of range for {element}: {least} to {greatest}"))
}

/// The value as it lies in memory. A complex number has no imaginary part.
pub fn bytes(element: Element, literal: &Literal) -> Result<Vec<u8>, String> {
    let mut bytes: Vec<u8> = match element.float().unwrap_or(element) {
        Element::F16 => narrowed(element, literal, f16::from_f64)?.to_le_bytes().into(),
        part => scalar(part, literal)?.bytes().into(),
    };
    bytes.resize(element.size() as usize, 0);
    Ok(bytes)
}

/// Rounds to a float type, unless that would turn the value into an infinity or a zero.
fn narrowed<F: Copy + Into<f64>>(
    element: Element,
    literal: &Literal,
    round: impl Fn(f64) -> F,
) -> Result<F, String> {
    let value = match *literal {
        Literal::Integer(value) => value as f64,
        Literal::Float(value) => value,
        _ => return Err(format!("{element} needs a number, not {literal}")),
    };
    let rounded: f64 = round(value).into();
    if rounded.is_finite() != value.is_finite() || (rounded == 0.0) != (value == 0.0) {
        return Err(format!("{literal} is out of range for {element}: it would become {rounded}"));
    }
    Ok(round(value))
}
