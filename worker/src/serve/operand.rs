//! One buffer of a run: its committed value, and the shadow that takes its writes.

use super::values::{StoredValue, ValueCache};
use tercet_backends::{Lane, Memory};
use tercet_core::{Access, Failure, Operand};

pub(super) fn malformed() -> Failure {
    Failure::invalid("the sequence names a buffer or a value that it does not have")
}

/// Where one operand is on this lane.
#[derive(Debug)]
pub(super) struct OperandState {
    pub operand: Operand,
    /// The committed value that the run starts from.
    pub base: Option<StoredValue>,
    /// The buffer that receives the run's writes.
    pub shadow: Option<Memory>,
    /// The shadow has its starting contents, and stands for the buffer from here on.
    shadowed: bool,
    /// A kernel could have written to the base unnoticed, so the base is hashed again.
    pub exposed: bool,
}

impl OperandState {
    /// `None` if the lane lacks the operand's committed value.
    pub fn find(values: &ValueCache, operand: Operand) -> Option<Self> {
        let base = match operand.base {
            Some(version) => {
                let stored = values.get(version.value);
                Some(stored.filter(|it| (it.digest, it.len) == (version.digest, operand.len))?)
            }
            None => None,
        };
        Some(Self { operand, base, shadow: None, shadowed: false, exposed: false })
    }

    /// Whether the shadow has replaced the base as the operand's contents.
    pub fn is_shadowed(&self) -> bool {
        self.shadowed
    }

    /// The shadow, unless it is scratch memory, which is not voted on.
    pub fn output(&self) -> Option<Memory> {
        self.shadow.filter(|_| !self.operand.scratch)
    }

    /// Makes the shadow `len` bytes of zeros.
    pub fn resize(
        &mut self,
        lane: &mut dyn Lane,
        values: &mut ValueCache,
        len: u64,
    ) -> Result<Memory, Failure> {
        if len != self.operand.len {
            let old = self.shadow.replace(values.borrow(lane, len)?);
            old.into_iter().for_each(|old| values.give_back(lane, old, self.operand.len));
            self.operand.len = len;
        }
        self.prepare(lane, Access::Out)
    }

    /// The memory that a step with this access gets, with the contents that it must start from.
    pub fn prepare(&mut self, lane: &mut dyn Lane, access: Access) -> Result<Memory, Failure> {
        let base = self.base.map(|stored| stored.memory);
        if access == Access::In && !self.shadowed {
            return base.ok_or_else(malformed);
        }
        let shadow = self.shadow.ok_or_else(malformed)?;
        if access == Access::Out || !self.shadowed {
            lane.reset(shadow, base.filter(|_| access == Access::InOut))?;
        }
        self.shadowed = true;
        Ok(shadow)
    }
}
