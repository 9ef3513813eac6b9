//! The layout of a parameter's struct, as the signature reports it.

use super::types::{Layout, Type};
use crate::members::{NestedMember, flatten_members};
use tercet_core::{Element, Member, StructLayout};

pub(crate) fn layout(param: &Type) -> Option<StructLayout> {
    let item = Some(param.pointee().unwrap_or(param)).filter(|item| item.layout().is_some())?;
    flatten_members(member("", 0, item), |layout| {
        let fields = layout.fields.iter().zip(&layout.offsets);
        fields.map(|((name, of_type), &offset)| member(name, offset, of_type)).collect()
    })
}

/// A type has at most 16 MiB, so its sizes fit 32 bits.
fn member<'a>(name: &str, offset: u64, of_type: &'a Type) -> NestedMember<&'a Layout> {
    let item = of_type.innermost();
    let element = item.number().unwrap_or(Element::Record(item.size() as u32));
    let count = of_type.size() / item.size().max(1);
    (Member::new(name, offset as u32, element, count as u32), item.layout())
}
