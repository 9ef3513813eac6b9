//! Flattens a kernel's nested structs into one layout.

use tercet_core::{Member, StructLayout};

/// The most members that are visited. Any after those are not checked.
pub(crate) const MOST_MEMBERS: usize = 4096;

/// A member, and if it is made of structs, the type of those. Its element then has their size.
pub type NestedMember<T> = (Member, Option<T>);

/// The layout of `root`. `members_of` lists a struct's own members, with offsets from its start.
pub fn flatten_members<T>(
    root: NestedMember<T>,
    members_of: impl Fn(&T) -> Vec<NestedMember<T>>,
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
