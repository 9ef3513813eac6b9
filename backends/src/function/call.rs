//! The arguments of one call of a function.

use super::site::CallSite;
use crate::lane::Binding;
use smallvec::SmallVec;
use tercet_core::{Dims, Failure, len_of_shape};
use tercet_voter::Digest;

/// One argument of a call.
#[derive(Clone, Debug)]
pub struct Argument<'a> {
    /// What it is.
    pub binding: Binding<'a>,
    /// Where a buffer lies. Null for any other argument.
    pub address: *mut u8,
    /// A buffer's size in bytes.
    pub len: u64,
    /// A buffer's shape.
    pub shape: Dims,
    /// It is an output that takes whatever shape the function gives it.
    pub is_resizable: bool,
    /// The digest of an input that the sequence has not changed.
    pub digest: Option<Digest>,
}

/// Replaces the buffer of an argument with zeros of another shape.
pub type Resize<'a> = dyn FnMut(&Argument<'a>, &[u64]) -> Result<Argument<'a>, Failure> + 'a;

/// One call of a function on one lane.
pub struct Call<'a> {
    site: CallSite,
    args: SmallVec<[Argument<'a>; 8]>,
    resize: Option<&'a mut Resize<'a>>,
}

impl<'a> Call<'a> {
    /// # Safety
    /// Each buffer among `args`, and each that `resize` gives, must lie at its address in the
    /// site's address space for all of `'a`, or until it is resized. Nothing else may use it.
    pub unsafe fn new(
        site: CallSite,
        args: SmallVec<[Argument<'a>; 8]>,
        resize: Option<&'a mut Resize<'a>>,
    ) -> Self {
        Self { site, args, resize }
    }

    /// What the function may use of its lane.
    pub fn site(&self) -> CallSite {
        self.site
    }

    /// In the order of the function's parameters.
    pub fn args(&self) -> &[Argument<'a>] {
        &self.args
    }

    /// Says what shape the function gives an output. A resizable one becomes zeros of that shape,
    /// at another address. Any other must have the shape already, or be flat and as long.
    pub fn set_shape(&mut self, position: usize, shape: &[u64]) -> Result<&Argument<'a>, Failure> {
        let number = position + 1;
        let no_output = || Failure::invalid(format!("argument {number} is no output"));
        let arg = self.args.get_mut(position).ok_or_else(no_output)?;
        let Binding::Buffer { element, writable: true, operand, .. } = arg.binding else {
            return Err(no_output());
        };
        let len = len_of_shape(shape, element)?;
        match self.resize.as_mut().filter(|_| arg.is_resizable) {
            Some(resize) => *arg = resize(arg, shape)?,
            None if *arg.shape == *shape || (arg.shape.len() == 1 && arg.len == len) => {}
            None => {
                let message = format!(
                    "the function's output has the shape {shape:?}, and argument {number} has \
                     {:?}; give that buffer this shape, or leave its shape to the function",
                    arg.shape
                );
                return Err(Failure { operand: Some(operand), ..Failure::invalid(message) });
            }
        }
        Ok(arg)
    }
}
