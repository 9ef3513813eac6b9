//! Describes a kernel's parameters, so that a launch's arguments can be checked against them.
//!
//! # Guarantee
//!
//! Sizes and offsets are those of every target. The emitted text makes its compiler confirm the
//! size of each struct.

use super::program::Program;
use crate::members::{MOST_MEMBERS, NestedMember, flatten_members};
use crate::tree::{Layout, Space, Type, TypeKind, Variable};
use tercet_core::{Element, Member, Param, ParamKind, Signature, StructLayout};

pub(crate) fn signature(program: &Program<'_>) -> Signature {
    let params = program.kernel.body.params.iter().map(|&param| {
        let Variable { name, ty, .. } = &program.module.variables[param];
        Param { name: name.text.to_string(), kind: param_kind(ty), layout: struct_layout(ty) }
    });
    Signature { params: params.collect(), implicit_local: false, variables: Some(Vec::new()) }
}

fn param_kind(param: &Type) -> ParamKind {
    let passed = |ty: &Type| match ty.kind {
        TypeKind::Void => tercet_core::Type::Void,
        TypeKind::Number(number) => tercet_core::Type::Number(number),
        TypeKind::Vector(element, _) => {
            tercet_core::Type::Vector { element, size: ty.size() as u32 }
        }
        _ => tercet_core::Type::Record(ty.size() as u32),
    };
    match param.pointee() {
        Some(to) if to.qualifiers.space == Space::Local => ParamKind::Local,
        Some(to) => ParamKind::Buffer { pointee: passed(to), constant: to.qualifiers.is_const },
        None => ParamKind::Value(passed(param)),
    }
}

/// The layout of the struct or the vector that a parameter is, or points to.
fn struct_layout(param: &Type) -> Option<StructLayout> {
    let item = param.pointee().unwrap_or(param);
    if let Some((element, width)) = item.vector() {
        return Some(StructLayout::vector(element, width.into()));
    }
    // The host has no one type to match with a union, so only the size is checked.
    item.layout().filter(|layout| !layout.has_union)?;
    flatten_members(member("", 0, item), |layout| {
        let fields = layout.fields.iter().zip(&layout.offsets);
        fields.flat_map(|((name, ty), &offset)| members(name, offset, ty)).collect()
    })
}

/// A field as one member; or, if it is an array of vectors that have padding, as one for each.
fn members<'a>(name: &str, offset: u64, ty: &'a Type) -> Vec<NestedMember<&'a Layout>> {
    let item = ty.innermost();
    if item.width() != 3 || !ty.is_array() {
        return vec![member(name, offset, ty)];
    }
    let nth = |at| member(&format!("{name}[{at}]"), offset + at * item.size(), item);
    (0..ty.size() / item.size()).take(MOST_MEMBERS).map(nth).collect()
}

/// A type has at most 16 MiB, so its sizes fit 32 bits.
fn member<'a>(name: &str, offset: u64, ty: &'a Type) -> NestedMember<&'a Layout> {
    let item = ty.innermost();
    let element = item.element().unwrap_or(Element::Record(item.size() as u32));
    let count = ty.size() / item.size().max(1) * u64::from(item.width());
    (Member::new(name, offset as u32, element, count as u32), item.layout())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::with_program;
    use tercet_core::Type::{Number, Record};

    #[test]
    fn parameters_have_their_kinds_and_flat_layouts() {
        let text = "typedef struct { char tag; struct { short a; double b; } inner; } S;
            kernel void k(constant float* x, local int* tile, S s) {}";
        let params = with_program(text, signature).params;
        let buffer = ParamKind::Buffer { pointee: Number(Element::F32), constant: true };
        let kinds: Vec<_> = params.iter().map(|param| param.kind).collect();
        assert_eq!(kinds, [buffer, ParamKind::Local, ParamKind::Value(Record(24))]);
        let members = params[2].layout.iter().flat_map(StructLayout::members);
        let offsets: Vec<_> = members.map(|member| (&*member.name, member.field.offset)).collect();
        assert_eq!(offsets, [("tag", 0), ("inner.a", 8), ("inner.b", 16)]);
    }
}
