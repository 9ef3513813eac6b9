//! The arguments of a closure or of a plain Rust `fn`, as slices.

use super::call::{Argument, Call};
use super::number::Number;
use crate::capability::AddressSpace;
use crate::lane::Binding;
use smallvec::SmallVec;
use std::any::Any;
use std::slice;
use tercet_core::{Element, Failure, Range};
use tercet_policies::{Blame, ErrorKind};

/// A closure and the arguments of its launch do not match.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ArgumentError(String);

/// The failure for Rust code that panicked. That leaves only shadows half written.
pub fn panicked(what: &str, panic: &(dyn Any + Send)) -> Failure {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Failure::new(ErrorKind::KernelFault, Blame::Kernel, format!("the {what} panicked: {text}"))
}

/// The range and the arguments of one launch on one lane.
///
/// Positions count from 0. The closure must take every argument, and may hold them all at once.
pub struct Invocation<'a> {
    range: Range,
    call: Call<'a>,
    taken: SmallVec<[bool; 8]>,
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
    /// Fails if the call cannot be seen as slices.
    #[doc(hidden)]
    pub fn new(range: Range, call: Call<'a>) -> Result<Self, Failure> {
        if call.site().space != AddressSpace::Host {
            return Err(Failure::unsupported("Rust code takes only buffers in the host's memory"));
        }
        for (at, arg) in call.args().iter().enumerate() {
            let Binding::Buffer { memory, writable, .. } = arg.binding else { continue };
            let clashes = |earlier: &Argument<'_>| {
                matches!(earlier.binding, Binding::Buffer { memory: other, writable: written, .. }
                    if other == memory && (writable || written))
            };
            if let Some(earlier) = call.args().iter().take(at).position(clashes) {
                return Err(Failure::invalid(format!(
                    "positions {earlier} and {at} are one buffer, which is written; pass a written \
                     buffer to a closure only once, as an output"
                )));
            }
        }
        Ok(Self { range, taken: SmallVec::from_elem(false, call.args().len()), call })
    }

    /// The range of the launch. The closure is called once, for all of it.
    pub fn range(&self) -> Range {
        self.range
    }

    /// The shape of the buffer at `position`. A closure sees every buffer as flat.
    pub fn shape(&self, position: usize) -> &[u64] {
        self.call.args().get(position).map_or(&[], |arg| &arg.shape)
    }

    /// Says what shape the output at `position` has, before it is taken. An output that was made
    /// with no shape gets this one, and any other must have it already.
    pub fn set_shape(&mut self, position: usize, shape: &[u64]) -> Result<(), ArgumentError> {
        if self.taken.get(position) == Some(&true) {
            return Err(ArgumentError(format!(
                "the output at position {position} is taken already; call `set_shape` before \
                 taking it"
            )));
        }
        self.call.set_shape(position, shape).map(drop).map_err(|it| ArgumentError(it.message))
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
        self.take(position, ("an input of", T::ELEMENT), |arg| match arg.binding {
            Binding::Buffer { writable: false, .. } if holds::<T>(&arg.binding) => {
                // SAFETY: the call has the host's memory for 'a, and `new` has checked that no
                // output is the same buffer.
                let bytes = unsafe { slice::from_raw_parts(arg.address, arg.len as usize) };
                bytemuck::try_cast_slice(bytes).ok()
            }
            _ => None,
        })
    }

    /// The buffer that was passed as `out` or `inout` at `position`, or the status word as one
    /// `u32`. It can be taken only once.
    pub fn output<T: Number>(&mut self, position: usize) -> Result<&'a mut [T], ArgumentError> {
        self.take(position, ("an output of", T::ELEMENT), |arg| match arg.binding {
            Binding::Buffer { writable: true, .. } if holds::<T>(&arg.binding) => {
                // SAFETY: as in `input`. `take` gives an output only once, and after that
                // `set_shape` does not move it.
                let bytes = unsafe { slice::from_raw_parts_mut(arg.address, arg.len as usize) };
                bytemuck::try_cast_slice_mut(bytes).ok()
            }
            _ => None,
        })
    }

    fn take<T>(
        &mut self,
        position: usize,
        (sort, element): (&str, Element),
        view: impl FnOnce(&Argument<'a>) -> Option<T>,
    ) -> Result<T, ArgumentError> {
        let count = self.taken.len();
        let problem = match self.call.args().get(position).zip(self.taken.get_mut(position)) {
            None => format!("the launch has {count} arguments"),
            Some((Argument { binding: Binding::Buffer { writable: true, .. }, .. }, true)) => {
                "it has taken that output already".into()
            }
            Some((arg, taken)) => match view(arg) {
                Some(value) => {
                    *taken = true;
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
    #[doc(hidden)]
    pub fn check_all_taken(&self) -> Result<(), ArgumentError> {
        let mut args = self.call.args().iter().enumerate();
        let Some((at, arg)) = args.find(|(at, _)| self.taken.get(*at) != Some(&true)) else {
            return Ok(());
        };
        let given = describe(&arg.binding);
        Err(ArgumentError(format!(
            "the launch has {given} at position {at}, which the closure never takes"
        )))
    }
}
