//! The one rule by which a number from a job file or from Python gets a machine type.

use half::{bf16, f16};
use std::fmt;
use tercet_core::{Element, Scalar};

/// A number that has no machine type yet.
#[derive(Clone, Copy, Debug)]
pub enum Literal {
    /// It suits the integer types that hold it, and float types. `true` is 1.
    Integer(i128),
    /// It suits float types only.
    Float(f64),
}

/// A [`Literal`] that has a type.
#[derive(Clone, Debug)]
pub struct Converted {
    /// The value.
    pub scalar: Scalar,
    /// What to tell the user if an integer was rounded, since whole numbers look exact.
    pub warning: Option<String>,
}

impl Literal {
    /// The number as an `element`, or why it cannot be one. An integer type must hold it. A float
    /// type takes its nearest value, unless that turns the number into an infinity or a zero.
    pub fn convert(self, element: Element) -> Result<Converted, String> {
        let Some((least, greatest)) = element.integer_range() else {
            return self.round(element);
        };
        let Self::Integer(value) = self else {
            return Err(format!("{element} needs an integer, not {self}"));
        };
        let scalar = Scalar::integer(element, value).ok_or_else(|| {
            format!("{self} is out of range for {element}: {least} to {greatest}")
        })?;
        Ok(Converted { scalar, warning: None })
    }

    fn round(self, element: Element) -> Result<Converted, String> {
        let value = match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        };
        let (half, brain, single) = (f16::from_f64(value), bf16::from_f64(value), value as f32);
        let (scalar, rounded) = match element {
            Element::F16 => (Scalar::from_bytes(element, &half.to_le_bytes()), half.into()),
            Element::BF16 => (Scalar::from_bytes(element, &brain.to_le_bytes()), brain.into()),
            Element::F32 => (Some(single.into()), single.into()),
            Element::F64 => (Some(value.into()), value),
            _ => (None, value),
        };
        let scalar = scalar.ok_or_else(|| format!("a {element} cannot be given as one number"))?;
        if rounded.is_finite() != value.is_finite() || (rounded == 0.0) != (value == 0.0) {
            return Err(format!("{self} is out of range for {element}: it would become {rounded}"));
        }
        let warning = matches!(self, Self::Integer(whole) if rounded as i128 != whole)
            .then(|| format!("{element} cannot hold {self}, so it is rounded to {rounded:.0}"));
        Ok(Converted { scalar, warning })
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Literal::*;
    use tercet_core::Element::*;

    #[test]
    fn floats_are_rounded_and_a_rounded_integer_is_reported() {
        for (literal, element, bytes, becomes) in [
            (Float(0.1), F32, &0.1_f32.to_le_bytes()[..], None),
            (Float(1e-45), F32, &[1, 0, 0, 0], None),
            (Float(-0.0), F32, &[0, 0, 0, 0x80], None),
            (Float(f64::INFINITY), F16, &[0, 0x7c], None),
            (Integer(1 << 24), F32, &16777216_f32.to_le_bytes(), None),
            (Integer((1 << 24) + 1), F32, &16777216_f32.to_le_bytes(), Some("16777216")),
            (Integer(i32::MAX.into()), F32, &2147483648_f32.to_le_bytes(), Some("2147483648")),
            (Integer(2049), F16, &[0, 0x68], Some("2048")),
            (Integer(-128), I8, &[0x80], None),
        ] {
            let converted = literal.convert(element).unwrap();
            assert_eq!(converted.scalar.bytes(), bytes, "{literal}");
            assert_eq!(converted.warning.as_deref().and_then(|it| it.rsplit(' ').next()), becomes);
        }
    }

    #[test]
    fn a_number_that_its_type_would_lose_is_refused() {
        for (literal, element, says) in [
            (Float(1e-50), F32, "would become 0"),
            (Float(1e-9), F16, "would become 0"),
            (Float(-1e39), F32, "would become -inf"),
            (Integer(70_000), F16, "would become inf"),
            (Float(1.0), I32, "needs an integer"),
            (Integer(-1), U64, "out of range"),
            (Integer(2), Bool, "0 to 1"),
            (Integer(1), C64, "one number"),
        ] {
            let why = literal.convert(element).unwrap_err();
            assert!(why.contains(says), "{why}");
        }
    }
}
