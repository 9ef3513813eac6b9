//! An array's element type and shape.

use super::malformed;
use npyz::DType;
use std::{fmt, io};
use tercet::{Element, Field};

/// The most dimensions, as in NumPy.
const MOST_DIMENSIONS: usize = 64;

/// The most runs of numbers in one record that are told apart.
const MOST_FIELDS: usize = 4096;

/// Each element, and NumPy's code for it without the byte order.
const CODES: [(Element, &str); 14] = [
    (Element::Bool, "b1"),
    (Element::I8, "i1"),
    (Element::U8, "u1"),
    (Element::I16, "i2"),
    (Element::U16, "u2"),
    (Element::I32, "i4"),
    (Element::U32, "u4"),
    (Element::I64, "i8"),
    (Element::U64, "u8"),
    (Element::F16, "f2"),
    (Element::F32, "f4"),
    (Element::F64, "f8"),
    (Element::C64, "c8"),
    (Element::C128, "c16"),
];

/// An element type and a shape whose size in bytes does not overflow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    element: Element,
    /// A record's fields, as NumPy describes them.
    fields: Option<String>,
    /// The same, as a vote with a tolerance needs them. Empty if there are too many.
    numbers: Vec<Field>,
    shape: Vec<u64>,
}

impl Layout {
    pub fn new(element: Element, shape: &[u64]) -> io::Result<Self> {
        if shape.len() > MOST_DIMENSIONS {
            return Err(malformed(format!("a shape has at most {MOST_DIMENSIONS} dimensions")));
        }
        // NumPy refuses such a shape even if another of its sizes is 0.
        let times = |bytes: i64, &size: &u64| bytes.checked_mul(size.max(1).try_into().ok()?);
        if shape.iter().try_fold(element.size().into(), times).is_none() {
            return Err(malformed(format!("the size of {element} {shape:?} overflows 63 bits")));
        }
        Ok(Self { element, fields: None, numbers: Vec::new(), shape: shape.into() })
    }

    /// The layout of a NumPy array whose `dtype` is little-endian.
    pub(super) fn of_numpy(dtype: &DType, shape: &[u64]) -> io::Result<Self> {
        let descr = dtype.descr();
        if let DType::Plain(plain) = dtype {
            let element = element_of(plain).ok_or_else(|| {
                malformed(format!("no kernel can take its dtype {descr}; convert it with `astype`"))
            })?;
            return Self::new(element, shape);
        }
        let size = dtype.num_bytes().and_then(|size| u32::try_from(size).ok());
        let size = size.filter(|&size| size > 0);
        let size = size.ok_or_else(|| malformed("its records must have 1 byte to 4 GiB each"))?;
        let mut numbers = Vec::new();
        if list_numbers(dtype, 0, 1, &mut numbers).is_none() {
            numbers.clear();
        }
        Ok(Self { fields: Some(descr), numbers, ..Self::new(Element::Record(size), shape)? })
    }

    pub fn element(&self) -> Element {
        self.element
    }

    pub fn numbers(&self) -> &[Field] {
        &self.numbers
    }

    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The number of elements.
    pub fn count(&self) -> u64 {
        self.shape.iter().product()
    }

    /// The size in bytes.
    pub fn len(&self) -> u64 {
        self.count() * u64::from(self.element.size())
    }

    /// The element's name, or a record's fields.
    pub fn dtype(&self) -> &str {
        self.fields.as_deref().unwrap_or(self.element.name())
    }

    /// The `descr` of an `.npy` header.
    pub(super) fn descr(&self) -> String {
        let order = if self.element.size() == 1 { '|' } else { '<' };
        let row = CODES.iter().find(|row| row.0 == self.element);
        row.map_or_else(|| self.dtype().into(), |(_, code)| format!("'{order}{code}'"))
    }

    /// Refuses data of another size.
    pub(super) fn expect_len(&self, found: u64) -> io::Result<()> {
        let needed = self.len();
        if found == needed {
            return Ok(());
        }
        let fault = if found < needed { "truncated" } else { "too long" };
        Err(malformed(format!("it is {fault}: {self} takes {needed} bytes, but it holds {found}")))
    }
}

fn element_of(plain: &npyz::TypeStr) -> Option<Element> {
    let code = format!("{}{}", plain.type_char(), plain.size_field());
    CODES.iter().find(|row| row.1 == code).map(|row| row.0)
}

/// Adds `count` values of `dtype` that lie at `offset`. Whatever is no number counts as bytes.
fn list_numbers(dtype: &DType, offset: u32, count: u32, numbers: &mut Vec<Field>) -> Option<()> {
    let size = |dtype: &DType| u32::try_from(dtype.num_bytes()?).ok();
    match dtype {
        DType::Plain(plain) => numbers.push(match element_of(plain) {
            Some(element) => Field { offset, element, count },
            None => Field { offset, element: Element::U8, count: count.checked_mul(size(dtype)?)? },
        }),
        DType::Array(len, inner) => {
            list_numbers(inner, offset, count.checked_mul((*len).try_into().ok()?)?, numbers)?
        }
        DType::Record(_) if count as usize > MOST_FIELDS => return None,
        DType::Record(fields) => {
            let mut at = offset;
            for field in (0..count).flat_map(|_| fields) {
                // NumPy writes padding as a field with no name.
                if !field.name.is_empty() {
                    list_numbers(&field.dtype, at, 1, numbers)?;
                }
                at = at.checked_add(size(&field.dtype)?)?;
            }
        }
    }
    (numbers.len() <= MOST_FIELDS).then_some(())
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.element, self.shape)
    }
}
