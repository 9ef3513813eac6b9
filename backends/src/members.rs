//! Flattens a kernel's nested structs into one layout.

use tercet_core::{Member, StructLayout};

/// The most members that are visited. Any after those are not checked.
const MOST_MEMBERS: usize = 4096;

/// A member, and if it is made of structs, the type of those. Its element then has their size.
pub(crate) type Nested<T> = (Member, Option<T>);

/// The layout of `root`. `members_of` lists a struct's own members, with offsets from its start.
pub(crate) fn flatten<T>(
    root: Nested<T>,
    members_of: impl Fn(&T) -> Vec<Nested<T>>,
) -> Option<StructLayout> {
    let (mut flat, mut pending, mut left) = (Vec::new(), vec![root], MOST_MEMBERS);
    while let Some((outer, inner)) = pending.pop() {
        let Some(inner) = inner else {
            flat.push(outer);
            continue;
        };
        let (field, before) = (outer.field, pending.len());
        let members = (0..field.count).take(left).flat_map(|index| {
            members_of(&inner).into_iter().map(move |(member, nested)| (index, member, nested))
        });
        for (index, mut member, nested) in members.take(left) {
            let start = field.offset.checked_add(index.checked_mul(field.element.size())?)?;
            member.field.offset = member.field.offset.checked_add(start)?;
            member.name = Member::path(&outer.name, index, field.count, &member.name);
            pending.push((member, nested));
        }
        left -= pending.len() - before;
        pending.get_mut(before..)?.reverse();
    }
    flat.sort_by_key(|member| member.field.offset);
    (!flat.is_empty()).then(|| StructLayout::new(flat))
}

/// Each parameter's layout, with its members as `name f32x3@offset`.
#[cfg(test)]
pub(crate) fn listed(image: &crate::Image) -> Vec<String> {
    let member = |Member { name, field, is_enum }: &Member| {
        let count = if field.count == 1 { String::new() } else { format!("x{}", field.count) };
        let kind = if *is_enum { " enum" } else { "" };
        format!("{name}{kind} {}{count}@{}", field.element, field.offset).trim().to_owned()
    };
    let params = image.signature.iter().flat_map(|signature| &signature.params);
    let members = params.map(|param| param.layout.iter().flat_map(StructLayout::members));
    members.map(|members| members.map(member).collect::<Vec<_>>().join(", ")).collect()
}
