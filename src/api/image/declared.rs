//! Code from another tool, with the signature that its user declares.

use super::part::Part;
use tercet_backends::{Format, Image, Prebuilt};
use tercet_core::{Element, Param, ParamKind, Signature, StructLayout, Type};

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn part(
    format: Format,
    bytes: &[u8],
    signature: &[impl AsRef<str>],
) -> Result<Vec<Part>, String> {
    let architecture = format.architecture_of(bytes)?;
    let implicit_local = matches!(format, Format::Cubin | Format::Ptx);
    let mut params = Vec::new();
    for text in signature.iter().map(AsRef::as_ref) {
        let param = param(text).ok_or_else(|| {
            format!(
                "`{text}` in the signature is not a parameter such as `const f32* x`, `f32x4* y`, \
                 `u32 n`, `struct16 p` or `local tile`"
            )
        })?;
        // CUDA sizes work-group memory at launch, and has no parameter for it.
        params.extend((!implicit_local || param.kind != ParamKind::Local).then_some(param));
    }
    let image = Image {
        signature: Some(Signature { params, implicit_local, variables: None }),
        may_discard_const: true,
        bytes: bytes.into(),
        ..Image::default()
    };
    let prebuilt =
        Prebuilt { format, architecture, needs: Vec::new(), needs_strict_floats: true, image };
    Ok(vec![Part { prebuilt, made_from: None }])
}

pub(crate) fn param(text: &str) -> Option<Param> {
    let spaced = text.replace('*', " * ");
    let words: Vec<_> = spaced.split_whitespace().collect();
    let buffer = |of, constant| Some(ParamKind::Buffer { pointee: type_named(of)?, constant });
    let (kind, name) = match &*words {
        ["local", name @ ..] => (ParamKind::Local, name),
        ["const", of, "*", name @ ..] => (buffer(of, true)?, name),
        [of, "*", name @ ..] => (buffer(of, false)?, name),
        [of, name @ ..] => (ParamKind::Value(type_named(of).filter(|of| *of != Type::Void)?), name),
        [] => return None,
    };
    let name = match *name {
        [] => "",
        [name] if is_identifier(name) => name,
        _ => return None,
    };
    Some(Param { name: name.into(), kind, layout: vector_layout(kind) })
}

fn vector_layout(kind: ParamKind) -> Option<StructLayout> {
    let Type::Vector { element, size } = kind.item()? else { return None };
    // OpenCL's `float3` is declared as `f32x4`, so a fourth component may be padding.
    let width = size / element.size();
    Some(StructLayout::vector(element, if width == 4 { 3 } else { width }))
}

fn type_named(name: &str) -> Option<Type> {
    let count = |digits: &str| Some(digits.parse::<std::num::NonZeroU16>().ok()?.get().into());
    if let Some(size) = name.strip_prefix("struct") {
        return count(size).map(Type::Record);
    }
    if let Some((element, width)) = name.split_once('x') {
        let element = Element::from_name(element)?;
        return count(width)
            .map(|width: u32| Type::Vector { element, size: element.size() * width });
    }
    if name == "void" { Some(Type::Void) } else { Element::from_name(name).map(Type::Number) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_read_as_the_manual_writes_them() {
        for (text, name, kind) in [
            (
                "const f32* x",
                "x",
                ParamKind::Buffer { pointee: Type::Number(Element::F32), constant: true },
            ),
            ("void *y", "y", ParamKind::Buffer { pointee: Type::Void, constant: false }),
            ("i16x4", "", ParamKind::Value(Type::Vector { element: Element::I16, size: 8 })),
            ("struct24 p", "p", ParamKind::Value(Type::Record(24))),
            ("local tile", "tile", ParamKind::Local),
        ] {
            assert_eq!(param(text).map(|it| (it.name, it.kind)), Some((name.into(), kind)));
        }
        for text in ["", "float x", "void x", "f32** x", "struct0 p", "f32x0", "u32 a b", "u32 a,"]
        {
            assert_eq!(param(text), None, "{text}");
        }
    }
}
