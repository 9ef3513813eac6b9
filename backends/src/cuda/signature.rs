//! Asks the compiler for the parameter types of a CUDA kernel.
//!
//! NVRTC reports nothing about types, but it does return the mangled form of a name expression. So
//! signature.cuh encodes each type as an integer, among the template arguments of such a name.

use tercet_core::{Element, Param, ParamKind, StructLayout, Type};

/// Goes before the kernel's source.
pub(super) const SIGNATURE: &str = include_str!("signature.cuh");

/// The name expression whose mangled form is the kernel's symbol.
pub(super) fn kernel_expression(entry: &str) -> String {
    format!("tercet_signature::tercet_kernel(&{entry})")
}

/// The name expression whose mangled form [`decode`] reads.
pub(super) fn params_question(entry: &str) -> String {
    format!("tercet_signature::tercet_name<decltype(tercet_signature::tercet_describe(&{entry}))>")
}

/// Reads a `List` of signature.cuh, in which each number is mangled as `Ly<digits>E`.
pub(super) fn codes(mangled: &str) -> Option<Vec<u64>> {
    let code = |item: &str| item.split_once('E')?.0.parse().ok();
    mangled.split_once("4ListI")?.1.split("Ly").skip(1).map(code).collect()
}

/// The type that one integer stands for; signature.cuh describes the bits.
pub(super) fn decode_type(code: u64) -> Option<Type> {
    let (size, number_size, sort) = ((code >> 32) as u32, (code >> 16) as u16, (code >> 8) as u8);
    let bits = u32::from(number_size) * 8;
    let number = || Element::from_name(&format!("{}{bits}", char::from(sort)));
    Some(match sort {
        0 if size == 0 => Type::Void,
        0 => Type::Record(size),
        b'b' => Type::Number(Element::Bool),
        _ if code & 4 != 0 => Type::Vector { element: number()?, size },
        _ => Type::Number(number()?),
    })
}

/// The parameters, without names, from the mangled form of [`params_question`].
pub(super) fn decode(mangled: &str) -> Option<Vec<Param>> {
    let param = |code: u64| {
        let [pointer, constant] = [1, 2].map(|flag| code & flag != 0);
        let (found, size) = (decode_type(code)?, (code >> 32) as u32);
        let layout = match found {
            Type::Number(element) | Type::Vector { element, .. } if size > element.size() => {
                Some(StructLayout::vector(element, size / element.size()))
            }
            _ => None,
        };
        let buffer = ParamKind::Buffer { pointee: found, constant };
        let kind = if pointer { buffer } else { ParamKind::Value(found) };
        Some(Param { name: String::new(), kind, layout })
    };
    codes(mangled)?.into_iter().map(param).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_of_an_impossible_size_gives_no_signature() {
        let float = |size: u64| format!("4ListILy{}E", 4 << 32 | size << 16 | u64::from(b'f') << 8);
        assert!(super::decode(&float(4)).is_some());
        // In 16 bits, this many bytes are 32 bits too.
        assert!(super::decode(&float(4 + (1 << 13))).is_none());
    }
}
