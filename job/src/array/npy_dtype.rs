//! The `descr` of an `.npy` header, in the spellings that NumPy reads.

use super::format::malformed;
use super::layout::MAX_DIMENSIONS;
use npyz::{DType, Field};
use py_literal::Value;
use std::io;

/// Each type's code, and its other names. The sizes are those that NumPy gives them on 64-bit Linux.
const NAMES: [(&str, &str); 16] = [
    ("b1", "? bool bool_"),
    ("i1", "b int8 byte"),
    ("u1", "B uint8 ubyte"),
    ("i2", "h int16 short"),
    ("u2", "H uint16 ushort"),
    ("i4", "i int32 intc"),
    ("u4", "I uint32 uintc"),
    ("i8", "l q p n int64 int int_ intp long longlong"),
    ("u8", "L Q P N uint64 uint uintp ulong ulonglong"),
    ("f2", "e float16 half"),
    ("f4", "f float32 single"),
    ("f8", "d float64 float double"),
    ("c8", "F complex64 csingle"),
    ("c16", "D complex128 complex cdouble"),
    ("S1", "c"),
    ("O", "O4 O8 object"),
];

pub(super) fn dtype(descr: &Value) -> io::Result<DType> {
    match descr {
        Value::String(text) if text.contains(',') => {
            let types = text.trim_end_matches(',').split(',').enumerate();
            let field = |(at, text): (_, &str)| {
                Ok(Field { name: format!("f{at}"), dtype: plain(text.trim())? })
            };
            types.map(field).collect::<io::Result<_>>().map(DType::Record)
        }
        Value::String(text) => plain(text),
        Value::List(fields) => {
            fields.iter().map(field).collect::<Result<_, _>>().map(DType::Record)
        }
        _ => Err(malformed("its header's `descr` is neither a type nor a list of fields")),
    }
}

/// A type with no byte order, or with `=` or `|`, has this machine's.
fn plain(text: &str) -> io::Result<DType> {
    let order = text.chars().next().filter(|it| ['<', '>'].contains(it)).unwrap_or('|');
    let name = text.strip_prefix(['<', '>', '=', '|']).unwrap_or(text);
    let row = NAMES.iter().find(|(_, names)| names.split(' ').any(|it| it == name));
    let code = row.map_or(name, |row| row.0);
    // npyz takes `|` only where the order means nothing.
    let parsed = format!("{order}{code}").parse().or_else(|_| format!("<{code}").parse());
    parsed.map(DType::Plain).map_err(|_| malformed(format!("its dtype {text:?} is not known")))
}

fn field(value: &Value) -> io::Result<Field> {
    let bad = || malformed("a field of its dtype is not a name, a type and perhaps a shape");
    let (name, descr, shape) = match items(value).ok_or_else(bad)? {
        [name, descr] => (name, descr, None),
        [name, descr, shape] => (name, descr, Some(shape)),
        _ => return Err(bad()),
    };
    let name = match items(name) {
        Some([_title, name]) => name,
        _ => name,
    };
    Ok(Field { name: name.as_string().ok_or_else(bad)?.clone(), dtype: array(descr, shape)? })
}

/// A field's type. A pair is a type with a shape of its own.
fn array(descr: &Value, shape: Option<&Value>) -> io::Result<DType> {
    let item = match descr.as_tuple().map(Vec::as_slice) {
        Some([inner, shape]) => array(inner, Some(shape))?,
        _ => dtype(descr)?,
    };
    let shape = shape.map_or(Ok(Vec::new()), sizes)?;
    Ok(shape.into_iter().rfold(item, |item, size| DType::Array(size, Box::new(item))))
}

/// A shape. One number is a shape of one dimension.
pub(super) fn sizes(shape: &Value) -> io::Result<Vec<u64>> {
    let sizes = items(shape).unwrap_or(std::slice::from_ref(shape));
    let size = |size: &Value| size.as_integer()?.try_into().ok();
    let sizes = Some(sizes).filter(|it| it.len() <= MAX_DIMENSIONS);
    sizes.and_then(|sizes| sizes.iter().map(size).collect()).ok_or_else(|| {
        malformed(format!(
            "a shape has at most {MAX_DIMENSIONS} dimensions, each from 0 to 2^64 - 1"
        ))
    })
}

fn items(value: &Value) -> Option<&[Value]> {
    value.as_tuple().or(value.as_list()).map(Vec::as_slice)
}
