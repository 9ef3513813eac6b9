//! From big-endian to little-endian, in place.

use super::format::malformed;
use npyz::{DType, Endianness, Field, TypeChar};
use std::io;
use std::ops::Range;

/// Which bytes to reverse in a run of elements.
#[derive(Hash)]
pub(super) enum Swap {
    /// Every word of this many bytes.
    Words(usize),
    /// These fields of every record of `size` bytes.
    Records { size: usize, fields: Vec<(Range<usize>, Swap)> },
}

/// The little-endian form of `dtype`, and what turns its data into that form.
pub(super) fn little_endian(dtype: &DType) -> io::Result<(DType, Option<Swap>)> {
    match dtype {
        DType::Plain(plain) if plain.endianness() == Endianness::Big => {
            let little =
                plain.to_string().replacen('>', "<", 1).parse().map_err(io::Error::other)?;
            let word = match plain.type_char() {
                TypeChar::ByteStr | TypeChar::RawData => 1,
                TypeChar::UnicodeStr => 4,
                TypeChar::Complex => size_of(dtype)? / 2,
                _ => size_of(dtype)?,
            };
            Ok((DType::Plain(little), (word > 1).then_some(Swap::Words(word))))
        }
        DType::Plain(_) => Ok((dtype.clone(), None)),
        DType::Array(count, inner) => {
            let (inner, swap) = little_endian(inner)?;
            Ok((DType::Array(*count, Box::new(inner)), swap))
        }
        DType::Record(given) => {
            let (mut little, mut fields, mut size) = (Vec::new(), Vec::new(), 0usize);
            for Field { name, dtype } in given {
                let bytes = size..size.saturating_add(size_of(dtype)?);
                size = bytes.end;
                let (dtype, swap) = little_endian(dtype)?;
                little.push(Field { name: name.clone(), dtype });
                fields.extend(swap.filter(|_| !bytes.is_empty()).map(|swap| (bytes, swap)));
            }
            let swap = (!fields.is_empty()).then_some(Swap::Records { size, fields });
            Ok((DType::Record(little), swap))
        }
    }
}

fn size_of(dtype: &DType) -> io::Result<usize> {
    dtype.num_bytes().ok_or_else(|| malformed("the size of its dtype overflows"))
}

impl Swap {
    pub(super) fn apply(&self, bytes: &mut [u8]) {
        match *self {
            Self::Words(2) => each_word(bytes, |word| u16::from_be_bytes(word).to_le_bytes()),
            Self::Words(4) => each_word(bytes, |word| u32::from_be_bytes(word).to_le_bytes()),
            Self::Words(8) => each_word(bytes, |word| u64::from_be_bytes(word).to_le_bytes()),
            Self::Words(size) => bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse),
            Self::Records { size, ref fields } => {
                for record in bytes.chunks_exact_mut(size) {
                    for (field, swap) in fields {
                        swap.apply(record.get_mut(field.clone()).unwrap_or_default());
                    }
                }
            }
        }
    }
}

fn each_word<const N: usize>(bytes: &mut [u8], swap: impl Fn([u8; N]) -> [u8; N]) {
    bytes.as_chunks_mut().0.iter_mut().for_each(|word| *word = swap(*word));
}
