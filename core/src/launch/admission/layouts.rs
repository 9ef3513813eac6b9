//! Checks the shape and the fields of arguments against the structs and vectors of a kernel.

use super::members;
use super::members::{MemberMismatch, ZeroBits};
use crate::protocol::{
    Arg, BufferId, Element, Failure, Param, ParamKind, Signature, Step, StructLayout, Type,
};
use crate::store::{Buffer, Buffers};
use crate::table::Table;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

/// The most results that a [`LayoutCache`] keeps.
const MOST_MATCHES: usize = 4096;

/// The pairs of layouts that were found to match, so that a warm launch does not compare them.
#[derive(Debug, Default)]
pub(super) struct LayoutCache(Table<Pair, Vec<ZeroBits>>);

/// The ids of the kernel's layout and of the argument's, and whether it is passed by value.
type Pair = (u64, u64, bool);

impl LayoutCache {
    /// Checks the arguments of `step`, whose operands are the buffers `ids`. An argument of the
    /// wrong kind is left to [`Signature::check`].
    pub fn check(
        &mut self,
        signature: &Signature,
        step: &Step,
        ids: &[Option<BufferId>],
        buffers: &Buffers,
    ) -> Result<(), (usize, Failure)> {
        for ((at, arg), param) in signature.matched(step) {
            let Some(size) = param.item_size() else { continue };
            let mut check = ParamCheck { param, size, cache: self };
            let checked = match (param.kind, arg) {
                (ParamKind::Value(_), Arg::Struct(value)) => {
                    check.structs("the value", value.len(), value.layout(), Some(value))
                }
                (ParamKind::Buffer { pointee, .. }, &Arg::Buffer { operand, .. }) => {
                    let id = ids.get(operand as usize).copied().flatten();
                    let buffer = id.and_then(|id| buffers.get(id).ok());
                    buffer.map_or(Ok(()), |buffer| check.buffer(pointee, buffer))
                }
                _ => Ok(()),
            };
            checked.map_err(|problem| (at, param.refusal(step, at, &problem)))?;
        }
        Ok(())
    }

    fn compare(
        &mut self,
        wanted: &StructLayout,
        given: &StructLayout,
        value: Option<&[u8]>,
    ) -> Result<(), MemberMismatch> {
        let (pair, known) = ((wanted.id(), given.id(), value.is_some()), &mut self.0);
        let holds = |bits: &ZeroBits| bits.hold_in(value.unwrap_or_default());
        if !known.get(&pair).is_some_and(|conditions| conditions.iter().all(holds)) {
            if known.len() >= MOST_MATCHES {
                known.clear();
            }
            known.insert(pair, members::compare(wanted, given, value)?);
        }
        Ok(())
    }
}

/// The check of one parameter, whose items have `size` bytes.
struct ParamCheck<'a> {
    param: &'a Param,
    size: usize,
    cache: &'a mut LayoutCache,
}

impl ParamCheck<'_> {
    fn buffer(&mut self, pointee: Type, buffer: &Buffer) -> Result<(), String> {
        let name = fmt::from_fn(|f| write!(f, "`{}`", buffer.about.name));
        let layout = buffer.about.layout.as_ref();
        match (pointee, buffer.element) {
            (Type::Number(_), Element::Record(_)) => Ok(()),
            (_, Element::Record(size)) => self.structs(name, size as usize, layout, None),
            // Bytes may hold any struct, and the signature's own check covers a vector's type.
            (_, Element::U8 | Element::I8) | (Type::Vector { .. } | Type::Number(_), _) => {
                self.rows(buffer)
            }
            (_, element) => {
                self.compare(layout, None).map_err(|MemberMismatch { wanted, .. }| {
                    format!(
                        "but the kernel has {wanted}, and {name} holds only {element}; give it \
                         the struct's types, as a structured array if they are mixed"
                    )
                })?;
                self.rows(buffer)
            }
        }
    }

    fn compare(
        &mut self,
        given: Option<&StructLayout>,
        value: Option<&[u8]>,
    ) -> Result<(), MemberMismatch> {
        let both = self.param.layout.as_ref().zip(given);
        both.map_or(Ok(()), |(wanted, given)| self.cache.compare(wanted, given, value))
    }

    /// Checks structs of `size` bytes.
    fn structs(
        &mut self,
        name: impl fmt::Display,
        size: usize,
        layout: Option<&StructLayout>,
        value: Option<&[u8]>,
    ) -> Result<(), String> {
        self.compare(layout, value).map_err(|MemberMismatch { wanted, given }| {
            let remedy = match &given {
                Some(given) if given.field.offset == wanted.field.offset => {
                    "give that field the kernel's type"
                }
                _ => {
                    "give it the kernel's fields, in their order and with their padding (in \
                     NumPy, with `align=True` or `offsets`)"
                }
            };
            let given = given.map_or("no field that covers it".into(), |given| given.to_string());
            format!("but the kernel has {wanted}, and {name} has {given}; {remedy}")
        })?;
        let wanted = self.size;
        if layout.is_some() && size < wanted {
            return Err(format!(
                "but {name} has a {size}-byte struct; pad that to {wanted} bytes (in NumPy, with \
                 `align=True` or `itemsize`)"
            ));
        }
        Ok(())
    }

    /// An array of numbers must be flat, or have rows of whole items, or have last dimensions that
    /// together are one item, as (n, 3, 3) has for a matrix.
    fn rows(&self, Buffer { about, element, .. }: &Buffer) -> Result<(), String> {
        let (size, number) = (self.size as u64, u64::from(element.size()));
        let mut sizes = about.shape.iter().flatten().rev().copied().filter(|&size| size != 1);
        let (Some(last), true) = (sizes.next(), sizes.clone().next().is_some()) else {
            return Ok(());
        };
        let row = last.saturating_mul(number);
        let mut blocks = sizes.scan(row, |block, size| {
            *block = block.saturating_mul(size);
            Some(*block)
        });
        if row.is_multiple_of(size) || blocks.any(|block| block == size) {
            return Ok(());
        }
        let remedy = match size / number {
            _ if !size.is_multiple_of(number) => "use a structured array".into(),
            columns if last < columns => format!("pad that dimension to {columns}"),
            columns => format!("make that dimension {columns}, or a multiple of {columns}"),
        };
        Err(format!(
            "but `{}` has the shape {:?}, and its rows of {last} × {element} have {row} bytes, \
             not {size}; {remedy}",
            about.name,
            about.shape.as_deref().unwrap_or_default()
        ))
    }
}
