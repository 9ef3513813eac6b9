//! The float formats that a tolerance applies to, and the NaNs that hardware makes in them.

use serde::{Deserialize, Serialize};

/// A binary float format, little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the formats explain themselves")]
pub enum Float {
    F16,
    BF16,
    F32,
    F64,
}

impl Float {
    /// Its size in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// A number's value, and its place in the order of all the format's numbers.
    pub(crate) fn read(self, bytes: &[u8]) -> (f64, i64) {
        let (bits, sign_bit) = (bits_of(bytes), 1 << (8 * self.size() - 1));
        let (magnitude, sign) = (bits & (sign_bit - 1), if bits & sign_bit == 0 { 1 } else { -1 });
        let value = match self {
            Self::F64 => f64::from_bits(magnitude),
            Self::F32 => f32::from_bits(magnitude as u32).into(),
            Self::BF16 => f32::from_bits((magnitude as u32) << 16).into(),
            Self::F16 if magnitude > 0x7c00 => f64::NAN,
            Self::F16 if magnitude == 0x7c00 => f64::INFINITY,
            // Moved into an f32's fields, the value is too small by the difference of the two
            // biases.
            Self::F16 => {
                f64::from(f32::from_bits((magnitude as u32) << 13)) * (1u128 << 112) as f64
            }
        };
        (value * sign as f64, magnitude as i64 * sign)
    }

    /// Whether hardware makes this NaN from nothing: Arm's, x86's or NVIDIA's.
    pub(crate) fn is_default_nan(self, bits: u64) -> bool {
        let (quiet, sign) = self.quiet_nan_and_sign();
        [quiet, quiet | sign, sign - 1].contains(&bits)
    }

    /// Whether `dropped` is what NVIDIA's arithmetic makes of a NaN that other devices pass on as
    /// `kept`. One bit's difference is likelier a fault.
    pub(crate) fn drops_payload(self, kept: u64, dropped: u64) -> bool {
        let (quiet, sign) = self.quiet_nan_and_sign();
        dropped == sign - 1 && kept & quiet == quiet && (kept ^ dropped).count_ones() > 1
    }

    fn quiet_nan_and_sign(self) -> (u64, u64) {
        match self {
            Self::F16 => (0x7e00, 1 << 15),
            Self::BF16 => (0x7fc0, 1 << 15),
            Self::F32 => (0x7fc0_0000, 1 << 31),
            Self::F64 => (0x7ff8 << 48, 1 << 63),
        }
    }
}

pub(crate) fn bits_of(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_precision_is_read() {
        let half = |bits: u16| Float::F16.read(&bits.to_le_bytes()).0;
        assert_eq!(
            [half(0x3c00), half(0xc000), half(0x7bff), half(1)],
            [1.0, -2.0, 65504.0, 1.0 / 16777216.0]
        );
        assert!(half(0x7e00).is_nan() && half(0xfc00) == f64::NEG_INFINITY);
    }

    #[test]
    fn bfloat16_is_read() {
        let read = |bits: u16| Float::BF16.read(&bits.to_le_bytes());
        assert_eq!([read(0x3f80), read(0xc040)], [(1.0, 0x3f80), (-3.0, -0x4040)]);
        assert!(read(0x7fc0).0.is_nan() && read(0xff80).0 == f64::NEG_INFINITY);
    }
}
