//! An array's element type and shape.

use super::format::malformed;
use npyz::DType;
use std::iter::repeat;
use std::{fmt, io};
use tercet::{Element, Member, StructLayout};

/// The most dimensions, as in NumPy.
pub(super) const MAX_DIMENSIONS: usize = 64;

/// The most fields of a record that are checked against a kernel's struct.
const MAX_FIELDS: usize = 4096;

/// Each element, and NumPy's code for it without the byte order.
const CODES: [(Element, &str); 15] = [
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
    // NumPy has no such type of its own, and saves that of `ml_dtypes` as two plain bytes.
    (Element::BF16, "V2"),
    (Element::F32, "f4"),
    (Element::F64, "f8"),
    (Element::C64, "c8"),
    (Element::C128, "c16"),
];

/// An element type and a shape whose size in bytes does not overflow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    element: Element,
    /// A record's fields, as NumPy describes them.
    fields: Option<String>,
    /// The same fields, as the runtime takes them. `None` if there are too many.
    members: Option<StructLayout>,
    shape: Vec<u64>,
}

impl Layout {
    /// Refuses a shape that NumPy would refuse.
    pub fn new(element: Element, shape: &[u64]) -> io::Result<Self> {
        if shape.len() > MAX_DIMENSIONS {
            return Err(malformed(format!("a shape has at most {MAX_DIMENSIONS} dimensions")));
        }
        // NumPy refuses such a shape even if another of its sizes is 0.
        let times = |bytes: i64, &size: &u64| bytes.checked_mul(size.max(1).try_into().ok()?);
        if shape.iter().try_fold(element.size().into(), times).is_none() {
            return Err(malformed(format!("the size of {element} {shape:?} overflows 63 bits")));
        }
        Ok(Self { element, fields: None, members: None, shape: shape.into() })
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
        let mut members = Vec::new();
        let listed = list_members(dtype, "", 0, 1, &mut members).filter(|()| !members.is_empty());
        let members = listed.map(|()| StructLayout::new(members));
        Ok(Self { fields: Some(descr), members, ..Self::new(Element::Record(size), shape)? })
    }

    /// The type of each element.
    pub fn element(&self) -> Element {
        self.element
    }

    /// A record's fields, unless it has too many to list.
    pub fn members(&self) -> Option<&StructLayout> {
        self.members.as_ref()
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The number of elements.
    pub fn count(&self) -> u64 {
        self.shape.iter().product()
    }

    /// The size in bytes.
    pub fn byte_len(&self) -> u64 {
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

    /// An empty vector with room for the array. Lack of memory is an error, and no abort.
    pub(crate) fn allocate(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(usize::try_from(self.byte_len()).unwrap_or(usize::MAX))?;
        Ok(bytes)
    }

    /// Refuses data of another size.
    pub(super) fn expect_len(&self, found: u64) -> io::Result<()> {
        let needed = self.byte_len();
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

/// Adds `count` values of `dtype` that lie at `offset`. What is not a number counts as bytes.
/// `None` if there are too many fields, or an offset overflows.
fn list_members(
    dtype: &DType,
    name: &str,
    offset: u32,
    count: u32,
    members: &mut Vec<Member>,
) -> Option<()> {
    let size = |dtype: &DType| u32::try_from(dtype.num_bytes()?).ok();
    match dtype {
        DType::Plain(plain) => {
            let element = element_of(plain).unwrap_or(Element::Record(size(dtype)?));
            members.push(Member::new(name, offset, element, count));
        }
        DType::Array(len, inner) => {
            list_members(inner, name, offset, count.checked_mul((*len).try_into().ok()?)?, members)?
        }
        DType::Record(_) if count as usize > MAX_FIELDS => return None,
        DType::Record(fields) => {
            let mut at = offset;
            for (index, field) in (0..count).flat_map(|index| repeat(index).zip(fields)) {
                // NumPy writes padding as a field with no name.
                if !field.name.is_empty() {
                    let path = Member::path(name, index, count, &field.name);
                    list_members(&field.dtype, &path, at, 1, members)?;
                }
                at = at.checked_add(size(&field.dtype)?)?;
            }
        }
    }
    (members.len() <= MAX_FIELDS).then_some(())
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.element, self.shape)
    }
}
