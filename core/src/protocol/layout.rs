//! Where the numbers of a struct or a vector lie, in a kernel and in an argument.

use super::element::Element;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hash::BuildHasher;
use serde::{Deserialize, Serialize};

/// Consecutive numbers of one type inside a struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// Where it starts, in bytes.
    pub offset: u32,
    /// What it holds.
    pub element: Element,
    /// How many: 1, or the length of an array member.
    pub count: u32,
}

impl Field {
    /// Its bytes within the struct.
    pub fn bytes(&self) -> core::ops::Range<usize> {
        let len = (self.count as usize).saturating_mul(self.element.size() as usize);
        self.offset as usize..len.saturating_add(self.offset as usize)
    }
}

/// A field of a struct, with its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    /// Its path, such as `corners[2].x`. Empty if that is not known.
    pub name: String,
    /// Where it lies and what it holds. [`Element::Record`] stands for bytes of any other type.
    pub field: Field,
    /// Compilers differ in the sign that they give an enum, so either sign suits it.
    pub is_enum: bool,
}

impl Member {
    /// `count` numbers, from `offset` bytes into the struct.
    pub fn new(name: impl Into<String>, offset: u32, element: Element, count: u32) -> Self {
        Self { name: name.into(), field: Field { offset, element, count }, is_enum: false }
    }

    /// The name of `member` in the struct at `index`, among the `count` that are called `outer`.
    pub fn path(outer: &str, index: u32, count: u32, member: &str) -> String {
        let outer = if count == 1 { outer.into() } else { format!("{outer}[{index}]") };
        let dot = if outer.is_empty() || member.is_empty() { "" } else { "." };
        format!("{outer}{dot}{member}")
    }
}

impl From<Field> for Member {
    fn from(Field { offset, element, count }: Field) -> Self {
        Self::new("", offset, element, count)
    }
}

/// The members of a struct, with those of its nested structs in their place. Clones share it.
///
/// A kernel's layout may leave out members that cannot be described, and those take any bytes.
/// What an argument's layout leaves out is padding.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Arc<[Member]>", into = "Arc<[Member]>")]
pub struct StructLayout {
    members: Arc<[Member]>,
    /// A hash of the members, by which a launch finds the result of an earlier check.
    id: u64,
    end: usize,
}

impl StructLayout {
    /// A layout with these members, in any order.
    pub fn new(members: impl IntoIterator<Item = impl Into<Member>>) -> Self {
        members.into_iter().map(Into::into).collect::<Arc<[_]>>().into()
    }

    /// The layout of a vector, or of an array's row.
    pub fn vector(element: Element, count: u32) -> Self {
        Self::new([Member::new("", 0, element, count)])
    }

    /// An array of plain numbers, seen as one struct of any size.
    pub(crate) fn plain(element: Element) -> Option<Self> {
        let is_number = !matches!(element, Element::Record(_));
        is_number.then(|| Self::vector(element, u32::MAX / element.size()))
    }

    /// Its members.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// Its members without their names.
    pub fn fields(&self) -> Arc<[Field]> {
        self.members.iter().map(|member| member.field).collect()
    }

    /// Refuses a layout that cannot be that of a struct of `size` bytes.
    pub fn check_within(&self, size: usize) -> Result<(), String> {
        if self.members.is_empty() || self.end > size {
            return Err(format!(
                "give at least one field, and keep every field within the struct's {size} bytes"
            ));
        }
        Ok(())
    }

    /// Equal for equal layouts.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// Where the last member ends, in bytes.
    pub(crate) fn end(&self) -> usize {
        self.end
    }

    /// The members by offset. Members that overlap, as in a union, become one of no known type.
    pub(crate) fn disjoint(&self) -> Vec<Member> {
        let mut members = self.members.to_vec();
        members.retain(|member| !member.field.bytes().is_empty());
        members.sort_by_key(|member| member.field.offset);
        members.dedup_by(|next, kept| {
            let (start, end) = (kept.field.offset, kept.field.bytes().end);
            let overlaps = next.field.bytes().start < end;
            if overlaps {
                let len = end.max(next.field.bytes().end) - start as usize;
                *kept = Member::new("", start, Element::Record(len as u32), 1);
            }
            overlaps
        });
        members
    }
}

impl From<Arc<[Member]>> for StructLayout {
    fn from(members: Arc<[Member]>) -> Self {
        let id = foldhash::quality::FixedState::default().hash_one(&members);
        let end = members.iter().map(|member| member.field.bytes().end).max().unwrap_or(0);
        Self { members, id, end }
    }
}

impl From<StructLayout> for Arc<[Member]> {
    fn from(layout: StructLayout) -> Self {
        layout.members
    }
}
