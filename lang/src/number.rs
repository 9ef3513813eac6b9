//! The number types: their names, and C's rules for converting between them.

use tercet_core::Element::{self, *};

const NAMES: [(Element, &str); 11] = [
    (Bool, "bool"),
    (I8, "char"),
    (U8, "uchar"),
    (I16, "short"),
    (U16, "ushort"),
    (I32, "int"),
    (U32, "uint"),
    (I64, "long"),
    (U64, "ulong"),
    (F32, "float"),
    (F64, "double"),
];

pub(crate) fn number_named(name: &str) -> Option<Element> {
    NAMES.iter().find(|row| row.1 == name).map(|row| row.0)
}

/// The element and the width of the vector type with this name, such as `float4`.
pub(crate) fn vector_named(name: &str) -> Option<(Element, u8)> {
    let (element, width) = name.split_at_checked(name.find(|c: char| c.is_ascii_digit())?)?;
    Some((number_named(element).filter(|it| *it != Bool)?, vector_width(width)?))
}

/// The number that ends a vector type's name.
pub(crate) fn vector_width(digits: &str) -> Option<u8> {
    matches!(digits, "2" | "3" | "4" | "8" | "16").then(|| digits.parse().ok())?
}

/// The name in portable source, which is also that in OpenCL C.
pub(crate) fn name_of(number: Element) -> &'static str {
    NAMES.iter().find(|row| row.0 == number).map_or("void", |row| row.1)
}

pub(crate) fn is_float(number: Element) -> bool {
    matches!(number, F32 | F64)
}

pub(crate) fn unsigned(number: Element) -> Element {
    match number {
        I8 => U8,
        I16 => U16,
        I32 => U32,
        I64 => U64,
        _ => number,
    }
}

/// The signed integer of the same size. A test on a vector gives those.
pub(crate) fn signed(number: Element) -> Element {
    [I8, I16, I32].into_iter().find(|it| it.size() == number.size()).unwrap_or(I64)
}

/// C's integer promotion.
pub(crate) fn promoted(number: Element) -> Element {
    if number.size() < 4 { I32 } else { number }
}

/// C's usual arithmetic conversions.
pub(crate) fn common(a: Element, b: Element) -> Element {
    [F64, F32, U64, I64, U32].into_iter().find(|wide| [a, b].contains(wide)).unwrap_or(I32)
}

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
