//! The types of numbers that buffers hold and that kernels take.

use core::fmt;
use serde::{Deserialize, Serialize};
use tercet_voter::Float;

/// What a buffer holds, or what type a scalar has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the numeric types explain themselves")]
pub enum Element {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
    /// Two `f32`.
    C64,
    /// Two `f64`.
    C128,
    /// A struct of this many bytes.
    Record(u32),
    // A new one goes last, since the digests of stored images depend on the order.
    /// The upper half of an `f32`.
    BF16,
}

/// Each element that has a name: the name, and the size in bytes.
const NAMED: [(Element, &str, u32); 15] = [
    (Element::Bool, "bool", 1),
    (Element::I8, "i8", 1),
    (Element::U8, "u8", 1),
    (Element::I16, "i16", 2),
    (Element::U16, "u16", 2),
    (Element::I32, "i32", 4),
    (Element::U32, "u32", 4),
    (Element::I64, "i64", 8),
    (Element::U64, "u64", 8),
    (Element::F16, "f16", 2),
    (Element::BF16, "bf16", 2),
    (Element::F32, "f32", 4),
    (Element::F64, "f64", 8),
    (Element::C64, "c64", 8),
    (Element::C128, "c128", 16),
];

impl Element {
    /// The element that a job file calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        NAMED.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    /// Every name that [`Self::from_name`] knows.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMED.iter().map(|row| row.1)
    }

    /// The name in job files; `struct` for any record.
    pub fn name(self) -> &'static str {
        NAMED.iter().find(|row| row.0 == self).map_or("struct", |row| row.1)
    }

    /// The size in bytes.
    pub fn size(self) -> u32 {
        match self {
            Self::Record(size) => size,
            _ => NAMED.iter().find(|row| row.0 == self).map_or(1, |row| row.2),
        }
    }

    /// The float type that this element is made of, if it is.
    pub fn float(self) -> Option<Self> {
        match self {
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => Some(self),
            Self::C64 => Some(Self::F32),
            Self::C128 => Some(Self::F64),
            _ => None,
        }
    }

    /// The same, as the voter names it.
    pub fn format(self) -> Option<Float> {
        self.float().map(|float| match float {
            Self::F16 => Float::F16,
            Self::BF16 => Float::BF16,
            Self::F32 => Float::F32,
            _ => Float::F64,
        })
    }

    /// The least and the greatest value of an integer type.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = self.size().saturating_mul(8);
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1))
            }
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some((0, (1 << bits) - 1)),
            Self::Bool => Some((0, 1)),
            _ => None,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record(size) => write!(f, "{size}-byte struct"),
            _ => f.write_str(self.name()),
        }
    }
}

/// A number passed by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scalar {
    element: Element,
    /// Little-endian, and sign-extended for integers.
    bytes: [u8; 8],
}

impl Scalar {
    /// `value` as the integer type `element`, if it is one and the value fits.
    pub fn integer(element: Element, value: i128) -> Option<Self> {
        let (least, greatest) = element.integer_range()?;
        let bytes = (value as u64).to_le_bytes();
        (least..=greatest).contains(&value).then_some(Self { element, bytes })
    }

    /// A value of type `element` from its little-endian bytes, if it is one real number.
    pub fn from_bytes(element: Element, given: &[u8]) -> Option<Self> {
        let is_real = element.integer_range().is_some() || element.float() == Some(element);
        let is_signed = element.integer_range().is_some_and(|(least, _)| least < 0);
        let mut bytes = [if is_signed && *given.last()? >= 0x80 { 0xff } else { 0 }; 8];
        bytes.get_mut(..given.len())?.copy_from_slice(given);
        (is_real && given.len() == element.size() as usize).then_some(Self { element, bytes })
    }

    /// Its type.
    pub fn element(&self) -> Element {
        self.element
    }

    /// Its bytes, as a kernel receives them.
    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.element.size() as usize).unwrap_or(&self.bytes)
    }

    /// Its bytes as one word, in which an integer is extended as its type says.
    pub fn bits(&self) -> u64 {
        u64::from_le_bytes(self.bytes)
    }

    /// Its value, if it is an integer.
    pub fn as_integer(&self) -> Option<i128> {
        let signed = self.element.integer_range()?.0 < 0;
        let bits = self.bits();
        Some(if signed { i128::from(bits as i64) } else { i128::from(bits) })
    }
}

macro_rules! scalars {
    ($($type:ty => $element:ident, $bits:expr;)+) => {$(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Self {
                let bits: fn($type) -> u64 = $bits;
                Self { element: Element::$element, bytes: bits(value).to_le_bytes() }
            }
        }
    )+};
}

scalars! {
    bool => Bool, u64::from;
    i8 => I8, |v| v as u64;
    u8 => U8, u64::from;
    i16 => I16, |v| v as u64;
    u16 => U16, u64::from;
    i32 => I32, |v| v as u64;
    u32 => U32, u64::from;
    i64 => I64, |v| v as u64;
    u64 => U64, |v| v;
    f32 => F32, |v| v.to_bits().into();
    f64 => F64, f64::to_bits;
}
