//! Keeps a kernel's variables from carrying anything from one run to the next.
//!
//! A bound variable is copied from its buffer before a launch, and back after it. Any other starts
//! each run with its initial value, and must end with it.

use super::digest::hash;
use super::values::{StoredValue, ValueCache};
use std::cell::Cell;
use tercet_backends::{CopyDirection, Hashing, Inspection, Lane, Memory, Program, VariableCopy};
use tercet_core::{Failure, Variable, VariableUse};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

/// A variable that a loaded kernel uses.
#[derive(Debug)]
pub(super) struct LoadedVariable {
    /// Its index among the signature's variables.
    pub index: usize,
    program: Program,
    variable: Variable,
    initial: StoredValue,
    is_initial: Cell<bool>,
}

/// Saves the initial values of a kernel that was just loaded. A variable that the driver has left
/// out of the code is taken off the list.
pub(super) fn load(
    lane: &mut dyn Lane,
    program: Program,
    variables: &mut Vec<Variable>,
) -> Result<Vec<LoadedVariable>, Failure> {
    let mut loaded = Vec::new();
    for variable in std::mem::take(variables) {
        if variable.usage != VariableUse::Unused {
            match save(lane, program, &variable) {
                Ok(initial) => loaded.push(LoadedVariable {
                    index: variables.len(),
                    program,
                    variable: variable.clone(),
                    initial,
                    is_initial: Cell::new(true),
                }),
                Err(failure) if failure.kind == ErrorKind::InvalidInput => continue,
                Err(failure) => {
                    unload(lane, &loaded);
                    return Err(failure);
                }
            }
        }
        variables.push(variable);
    }
    Ok(loaded)
}

fn save(
    lane: &mut dyn Lane,
    program: Program,
    variable: &Variable,
) -> Result<StoredValue, Failure> {
    let memory = lane.allocate(variable.size)?;
    let copied = lane.copy_variable(VariableCopy {
        program,
        variable,
        memory,
        way: CopyDirection::ToBuffer,
    });
    let digest = copied.and_then(|()| hash(lane, memory)).inspect_err(|_| lane.free(memory))?;
    Ok(StoredValue { memory, len: variable.size, digest })
}

pub(super) fn unload(lane: &mut dyn Lane, loaded: &[LoadedVariable]) {
    loaded.iter().for_each(|it| lane.free(it.initial.memory));
}

impl LoadedVariable {
    pub fn may_change(&self) -> bool {
        self.variable.usage == VariableUse::Written
    }

    pub fn copy(
        &self,
        lane: &mut dyn Lane,
        memory: Memory,
        way: CopyDirection,
    ) -> Result<(), Failure> {
        lane.copy_variable(VariableCopy {
            program: self.program,
            variable: &self.variable,
            memory,
            way,
        })
    }
}

/// What a launch finds in a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    Initial,
    /// An operand that the launch must leave as it is, with its digest.
    Input(u32, Memory, Digest),
    /// A buffer that the launch is allowed to change, or cannot.
    Unchecked(Memory),
}

/// The variables that one run has filled, and that its kernels must leave as they are.
#[derive(Default)]
pub(super) struct WatchedVariables<'a> {
    filled: Vec<(&'a LoadedVariable, Contents)>,
    /// The buffers into which they were copied to be hashed.
    copies: Vec<(&'a LoadedVariable, Contents, Memory)>,
}

impl<'a> WatchedVariables<'a> {
    /// Gives the variable these contents, unless an earlier launch of the run has.
    pub fn fill(
        &mut self,
        lane: &mut dyn Lane,
        values: &mut ValueCache,
        loaded: &'a LoadedVariable,
        contents: Contents,
    ) -> Result<(), Failure> {
        if let Some(at) = self.filled.iter().position(|(it, _)| std::ptr::eq(*it, loaded)) {
            if self.filled.get(at).is_some_and(|(_, earlier)| *earlier == contents) {
                return Ok(());
            }
            let mut earlier =
                Self { filled: vec![self.filled.swap_remove(at)], copies: Vec::new() };
            let checked = earlier.copy_out(lane, values).and_then(|mut inspections| {
                if !inspections.is_empty() {
                    lane.inspect(&mut inspections)?;
                }
                earlier.check(&inspections)
            });
            earlier.give_back(lane, values);
            checked?;
        }
        let was_initial = loaded.is_initial.replace(false);
        match contents {
            Contents::Initial if was_initial => {}
            Contents::Initial => {
                loaded.copy(lane, loaded.initial.memory, CopyDirection::ToVariable)?
            }
            Contents::Input(_, memory, _) => {
                loaded.copy(lane, memory, CopyDirection::ToVariable)?
            }
            Contents::Unchecked(memory) => {
                return loaded.copy(lane, memory, CopyDirection::ToVariable);
            }
        }
        loaded.is_initial.set(contents == Contents::Initial && !loaded.may_change());
        self.filled.push((loaded, contents));
        Ok(())
    }

    /// Queues a copy of each variable that may have changed. The lane must inspect the copies
    /// before they go to [`Self::check`].
    pub fn copy_out(
        &mut self,
        lane: &mut dyn Lane,
        values: &mut ValueCache,
    ) -> Result<Vec<Inspection>, Failure> {
        for (loaded, contents) in self.filled.drain(..).filter(|(it, _)| it.may_change()) {
            let memory = values.borrow(lane, loaded.variable.size)?;
            self.copies.push((loaded, contents, memory));
            loaded.copy(lane, memory, CopyDirection::ToBuffer)?;
        }
        Ok(self.copies.iter().map(|&(.., memory)| Inspection::new(memory, Hashing::AsIs)).collect())
    }

    /// Fails if a variable does not have the contents that it was given.
    pub fn check(&self, inspections: &[Inspection]) -> Result<(), Failure> {
        for (&(loaded, contents, _), inspection) in self.copies.iter().zip(inspections) {
            let name = &loaded.variable.param;
            let (operand, message) = match contents {
                Contents::Input(operand, _, digest) if digest != inspection.digest => (
                    Some(operand),
                    format!("the kernel changed its variable {name}, which is bound as `in`"),
                ),
                Contents::Initial if loaded.initial.digest != inspection.digest => (
                    None,
                    format!(
                        "the kernel left its variable {name} changed, and no vote or rollback \
                         covers that. Bind it to a buffer as `inout`, in the launch's `symbols`"
                    ),
                ),
                _ => {
                    loaded.is_initial.set(contents == Contents::Initial);
                    continue;
                }
            };
            let failure = Failure::new(ErrorKind::KernelFault, Blame::Unknown, message);
            return Err(Failure { operand, ..failure });
        }
        Ok(())
    }

    pub fn give_back(&mut self, lane: &mut dyn Lane, values: &mut ValueCache) {
        for (loaded, _, memory) in self.copies.drain(..) {
            values.give_back(lane, memory, loaded.variable.size);
        }
    }
}
