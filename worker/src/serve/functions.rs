//! A function on one lane: loading it, and calling it with the operands of a run.

use super::operand::{OperandState, malformed};
use super::values::ValueCache;
use crate::function::{self, Callable};
use smallvec::SmallVec;
use std::cell::RefCell;
use std::sync::Arc;
use tercet_backends::{Argument, Binding, Call, CallSite, Function, Lane, with_strict_floats};
use tercet_core::{Access, Dims, Failure, Signature, Step, len_of_shape};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

/// The contents of a function's files, as they arrived.
pub(super) type Files = Vec<Result<Vec<u8>, Failure>>;

pub(super) struct LoadedFunction(RefCell<Box<dyn Callable>>);

/// Runs host code on a lane, and waits for all that it started there.
fn on_lane<T>(
    lane: &mut dyn Lane,
    args: &[Binding<'_>],
    code: impl FnOnce(&mut dyn Lane, CallSite) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let site = lane.begin_call(args)?;
    let result = with_strict_floats(|| code(lane, site));
    lane.end_call().and(result)
}

impl LoadedFunction {
    pub fn load(
        lane: &mut dyn Lane,
        mut function: Function,
        files: Files,
    ) -> Result<(Self, Option<Signature>), Failure> {
        let mut arrived = files.into_iter();
        for file in &mut function.files {
            file.bytes = Arc::new(arrived.next().ok_or_else(malformed)??);
            if Digest::of(&file.bytes) != file.digest {
                let message = format!("{} arrived damaged", file.path.display());
                return Err(Failure::new(ErrorKind::Mismatch, Blame::Unknown, message));
            }
        }
        let (callable, signature) = on_lane(lane, &[], |_, site| function::load(function, site))?;
        Ok((Self(RefCell::new(callable)), signature))
    }

    pub fn unload(self, lane: &mut dyn Lane) {
        let _ = on_lane(lane, &[], |_, site| {
            self.0.into_inner().tear_down(site);
            Ok(())
        });
    }

    /// `shapes` are those of the `operands`. The function may change both, for a resizable output.
    pub fn call(
        &self,
        (lane, values): (&mut dyn Lane, &mut ValueCache),
        (operands, shapes): (&mut [OperandState], &mut [Dims]),
        step: &Step,
        bindings: &[Binding<'_>],
    ) -> Result<(), Failure> {
        let mut callable = self.0.try_borrow_mut().map_err(|_| malformed())?;
        on_lane(lane, bindings, |lane, site| {
            let mut args = SmallVec::new();
            for &binding in bindings {
                let (mut len, mut shape, mut is_resizable) = (0, Dims::new(), false);
                let (mut address, mut digest) = (std::ptr::null_mut(), None);
                if let Binding::Buffer { operand: at, .. } = binding {
                    let found = operands.get(at as usize).zip(shapes.get(at as usize));
                    let (state @ OperandState { operand, .. }, dims) =
                        found.ok_or_else(malformed)?;
                    digest = state.base.filter(|_| !state.is_shadowed()).map(|base| base.digest);
                    is_resizable = operand.resizable && step.access(at) == Some(Access::Out);
                    (address, len, shape) = (lane.address(&binding)?, operand.len, dims.clone());
                }
                args.push(Argument { binding, address, len, shape, is_resizable, digest });
            }
            let mut resize = |old: &Argument<'_>, shape: &[u64]| {
                let Binding::Buffer { element, writable, operand, padding, .. } = old.binding
                else {
                    return Err(malformed());
                };
                let at = operand as usize;
                let (state, dims) =
                    operands.get_mut(at).zip(shapes.get_mut(at)).ok_or_else(malformed)?;
                let len = len_of_shape(shape, element)?;
                let memory = state.resize(lane, values, len)?;
                *dims = shape.into();
                let binding = Binding::Buffer { memory, element, writable, operand, padding };
                let address = lane.address(&binding)?;
                let shape = shape.into();
                Ok(Argument { binding, address, len, shape, is_resizable: true, digest: None })
            };
            // SAFETY: the lane keeps each buffer at its address until the call ends, and is used
            // meanwhile only to replace one that is resized.
            callable.call(unsafe { Call::new(site, args, Some(&mut resize)) })
        })
    }
}
