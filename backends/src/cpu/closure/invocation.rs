//! A closure's view of one launch.

use super::number::Number;
use crate::cpu::buffer_table::BufferTable;
use crate::lane::Binding;
use smallvec::SmallVec;
use std::slice;
use tercet_core::{Element, Failure, Range};

/// A closure and the arguments of its launch do not match.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ArgumentError(String);

enum Data<'a> {
    Shared(&'a [u8]),
    /// `None` once the closure has taken the slice.
    Exclusive(Option<&'a mut [u8]>),
}

struct Argument<'a> {
    binding: Binding<'a>,
    data: Data<'a>,
    taken: bool,
}

/// The range and the arguments of one launch on one lane.
///
/// Positions count from 0. The closure must take every argument, and may hold them all at once.
pub struct Invocation<'a> {
    range: &'a Range,
    args: SmallVec<[Argument<'a>; 8]>,
}

fn describe(binding: &Binding<'_>) -> String {
    match binding {
        Binding::Buffer { element, writable: true, .. } => format!("an output of {element}"),
        Binding::Buffer { element, .. } => format!("an input of {element}"),
        Binding::Scalar(scalar) => format!("a scalar {}", scalar.element()),
        Binding::Struct(bytes) => format!("a {}-byte struct", bytes.len()),
        Binding::Local(_) => "work-group memory".into(),
    }
}

/// Whether the binding is a buffer of `T`, or of complex numbers made of `T`.
fn holds<T: Number>(binding: &Binding<'_>) -> bool {
    let is_made_of = |element: Element| element.float().unwrap_or(element) == T::ELEMENT;
    matches!(*binding, Binding::Buffer { element, .. } if is_made_of(element))
}

impl<'a> Invocation<'a> {
    pub(super) fn new(
        range: &'a Range,
        bindings: &'a [Binding<'a>],
        buffers: &'a mut BufferTable,
    ) -> Result<Self, Failure> {
        let mut args = SmallVec::new();
        for (at, binding) in bindings.iter().enumerate() {
            let data = match binding {
                &Binding::Buffer { memory, writable, .. } => {
                    let clashes = |earlier: &Binding<'_>| {
                        matches!(*earlier, Binding::Buffer { memory: other, writable: written, .. }
                            if other == memory && (writable || written))
                    };
                    if let Some(earlier) = bindings.iter().take(at).position(clashes) {
                        return Err(Failure::invalid(format!(
                            "positions {earlier} and {at} are one buffer, which is written; a \
                             closure takes such a buffer once, as an output"
                        )));
                    }
                    let buffer = buffers.get_mut(memory)?;
                    let (start, len) = (buffer.address(writable), buffer.len());
                    // SAFETY: all buffers are borrowed exclusively for 'a, and one that is written
                    // appears only here, as was just checked.
                    unsafe {
                        match writable {
                            true => Data::Exclusive(Some(slice::from_raw_parts_mut(start, len))),
                            false => Data::Shared(slice::from_raw_parts(start, len)),
                        }
                    }
                }
                Binding::Scalar(scalar) => Data::Shared(scalar.bytes()),
                Binding::Struct(bytes) => Data::Shared(bytes),
                Binding::Local(_) => Data::Shared(&[]),
            };
            args.push(Argument { binding: *binding, data, taken: false });
        }
        Ok(Self { range, args })
    }

    /// The range of the launch. The closure is called once, for all of it.
    pub fn range(&self) -> Range {
        *self.range
    }

    /// The number at `position`.
    pub fn scalar<T: Number>(&mut self, position: usize) -> Result<T, ArgumentError> {
        self.take(position, ("a scalar", T::ELEMENT), |arg| match arg.binding {
            Binding::Scalar(scalar) if scalar.element() == T::ELEMENT => {
                bytemuck::try_pod_read_unaligned(scalar.bytes()).ok()
            }
            _ => None,
        })
    }

    /// The struct that was passed by value at `position`.
    pub fn record<T: bytemuck::Pod>(&mut self, position: usize) -> Result<T, ArgumentError> {
        self.take(position, ("a", Element::Record(size_of::<T>() as u32)), |arg| {
            match arg.binding {
                Binding::Struct(bytes) => bytemuck::try_pod_read_unaligned(bytes).ok(),
                _ => None,
            }
        })
    }

    /// The buffer that was passed as `in` at `position`.
    pub fn input<T: Number>(&mut self, position: usize) -> Result<&'a [T], ArgumentError> {
        self.take(position, ("an input of", T::ELEMENT), |arg| match arg.data {
            Data::Shared(bytes) if holds::<T>(&arg.binding) => bytemuck::try_cast_slice(bytes).ok(),
            _ => None,
        })
    }

    /// The buffer that was passed as `out` or `inout` at `position`, or the status word as one
    /// `u32`. It can be taken only once.
    pub fn output<T: Number>(&mut self, position: usize) -> Result<&'a mut [T], ArgumentError> {
        self.take(position, ("an output of", T::ELEMENT), |arg| match &mut arg.data {
            Data::Exclusive(bytes) if holds::<T>(&arg.binding) => {
                bytemuck::try_cast_slice_mut(bytes.take()?).ok()
            }
            _ => None,
        })
    }

    fn take<T>(
        &mut self,
        position: usize,
        (sort, element): (&str, Element),
        view: impl FnOnce(&mut Argument<'a>) -> Option<T>,
    ) -> Result<T, ArgumentError> {
        let count = self.args.len();
        let problem = match self.args.get_mut(position) {
            None => format!("the launch has {count} arguments"),
            Some(Argument { data: Data::Exclusive(None), .. }) => {
                "it has that output already".into()
            }
            Some(arg) => match view(arg) {
                Some(value) => {
                    arg.taken = true;
                    return Ok(value);
                }
                None => format!("the launch has {} there", describe(&arg.binding)),
            },
        };
        Err(ArgumentError(format!(
            "the closure takes {sort} {element} at position {position}, but {problem}"
        )))
    }

    /// Fails if the closure left an argument untaken, since it and its caller then disagree.
    pub(super) fn check_all_taken(&self) -> Result<(), ArgumentError> {
        let Some((at, arg)) = self.args.iter().enumerate().find(|(_, arg)| !arg.taken) else {
            return Ok(());
        };
        let given = describe(&arg.binding);
        Err(ArgumentError(format!(
            "the launch has {given} at position {at}, which the closure never takes"
        )))
    }
}
