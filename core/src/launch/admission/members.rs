//! Finds the first member of a kernel's struct that an argument holds differently.

use crate::protocol::Element::{self, Bool, I8, U8};
use crate::protocol::{Member, StructLayout};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::fmt;

/// The words by which a member's name says that it is padding.
const PADDING: [&str; 7] = ["pad", "padding", "reserved", "unused", "dummy", "spare", "filler"];

/// A kernel's member, and what an argument has in its place.
pub(super) struct MemberMismatch {
    pub wanted: Member,
    /// The member with that name, or else the one at that offset. `None` is padding.
    pub given: Option<Member>,
}

/// Bits of a value's byte that must be zero for both sides to read the same number.
#[derive(Clone, Copy, Debug)]
pub(super) struct ZeroBits {
    offset: usize,
    mask: u8,
}

impl ZeroBits {
    pub fn hold_in(self, value: &[u8]) -> bool {
        value.get(self.offset).is_some_and(|byte| byte & self.mask == 0)
    }
}

/// `value` holds the bytes of a struct by value. Its types may differ where both sides read the
/// same number, and the result says on which bits that depends.
pub(super) fn compare(
    wanted: &StructLayout,
    given: &StructLayout,
    value: Option<&[u8]>,
) -> Result<Vec<ZeroBits>, MemberMismatch> {
    let given = given.disjoint();
    let named = given.iter().filter(|member| !member.name.is_empty() && !member.is_padding());
    let named: BTreeMap<_, _> = named.map(|member| (&member.name, member)).collect();
    let mut conditions = Vec::new();
    for wanted in wanted.disjoint().into_iter().filter(|member| !member.is_opaque()) {
        let differs = |given: Option<&Member>| MemberMismatch {
            wanted: wanted.clone(),
            given: given.cloned(),
        };
        let namesake = named.get(&wanted.name).copied();
        if namesake.is_some_and(|namesake| namesake.field.offset != wanted.field.offset) {
            return Err(differs(namesake));
        }
        let bytes = wanted.field.bytes();
        let first = given.partition_point(|member| member.field.bytes().end <= bytes.start);
        let overlapping = given.iter().skip(first);
        let mut covered = 0;
        for member in overlapping.take_while(|member| member.field.bytes().start < bytes.end) {
            let own = member.field.bytes();
            let shared = own.start.max(bytes.start)..own.end.min(bytes.end);
            covered += shared.len();
            let is_unread = wanted.is_padding() && (value.is_none() || member.is_padding());
            if is_unread || member.is_opaque() || wanted.reads(member) {
                continue;
            }
            let Some(value) = value else { return Err(differs(Some(member))) };
            // A zero suits what may be padding, and a clear sign bit suits either sign.
            let (step, mask) = match wanted.number().size() as usize {
                size if wanted.differs_only_in_sign(member) => (size, 0x80),
                _ if wanted.is_padding() => (1, 0xff),
                _ => return Err(differs(Some(member))),
            };
            for bits in shared.rev().step_by(step).map(|offset| ZeroBits { offset, mask }) {
                if !bits.hold_in(value) {
                    return Err(differs(Some(member)));
                }
                conditions.push(bits);
            }
        }
        if covered < bytes.len() && !wanted.is_padding() {
            return Err(differs(namesake));
        }
    }
    Ok(conditions)
}

impl Member {
    fn is_opaque(&self) -> bool {
        matches!(self.field.element, Element::Record(_))
    }

    fn is_padding(&self) -> bool {
        let own = self.name.rsplit('.').next().unwrap_or_default();
        let mut words = own.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        (own.starts_with('_') && words.clone().next().is_none())
            || words.any(|word| PADDING.iter().any(|known| word.eq_ignore_ascii_case(known)))
    }

    /// A complex number is two floats.
    fn number(&self) -> Element {
        self.field.element.float().unwrap_or(self.field.element)
    }

    /// Whether the numbers of both have one size, and start at the same bytes.
    fn is_in_step_with(&self, other: &Self) -> bool {
        let size = self.number().size();
        size == other.number().size()
            && self.field.offset.abs_diff(other.field.offset).is_multiple_of(size)
    }

    fn differs_only_in_sign(&self, other: &Self) -> bool {
        self.is_in_step_with(other)
            && [self, other].iter().all(|member| member.number().integer_range().is_some())
    }

    /// Whether a kernel with this member reads any value of `given` as it was meant.
    fn reads(&self, given: &Self) -> bool {
        match (self.number(), given.number()) {
            (Bool, I8 | U8) | (I8 | U8, Bool) => true,
            _ if self.is_enum => self.differs_only_in_sign(given),
            (own, other) => own == other && self.is_in_step_with(given),
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, field, .. } = self;
        if !name.is_empty() {
            write!(f, "`{name}` as ")?;
        }
        if field.count != 1 {
            write!(f, "{} × ", field.count)?;
        }
        write!(f, "{} at byte {}", field.element, field.offset)
    }
}
