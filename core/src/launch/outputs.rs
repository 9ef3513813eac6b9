//! The values that a launch writes, and the buffers that a commit gives them to.

use crate::operations::{SchedulerState, transfer};
use crate::protocol::{BufferId, Dims, Failure, Outbox, ValueId, Version, Work};
use crate::store::{Buffers, Store, ValuePin};
use alloc::vec::Vec;
use smallvec::SmallVec;

/// What records and errors call the status word.
pub(super) const STATUS_NAME: &str = "status";

/// Each output's shadow is pinned from admission until the launch has settled.
#[derive(Debug)]
#[must_use = "its pins must be released"]
pub(super) struct Outputs {
    shadows: SmallVec<[ValuePin; 3]>,
    /// The buffers that a commit changes, and their new values.
    commits: SmallVec<[(BufferId, ValueId); 3]>,
    /// The new length and shape of each buffer that is resized, once the vote has settled them.
    sizes: Vec<(BufferId, u64, Dims)>,
}

impl Outputs {
    /// Creates a shadow for each operand of `work` that is written. `buffers` are the operands'.
    pub fn create(store: &mut Store, work: &mut Work, buffers: &[Option<BufferId>]) -> Self {
        let mut outputs =
            Self { shadows: SmallVec::new(), commits: SmallVec::new(), sizes: Vec::new() };
        for (at, operand) in work.operands.iter_mut().enumerate() {
            let buffer = buffers.get(at).copied().flatten();
            if let Some(shadow) = &mut operand.shadow {
                let pin = store.create(operand.len, None);
                *shadow = pin.id();
                outputs.shadows.push(pin);
                outputs.commits.extend(buffer.map(|buffer| (buffer, *shadow)));
            }
        }
        outputs
    }

    /// Notes the `shapes` of the answer that won.
    pub fn resize(&mut self, work: &Work, shapes: &[Dims]) {
        for ((shadow, _), (len, shape)) in work.outputs().zip(work.output_sizes(shapes)) {
            let buffers = self.commits.iter().filter(|(_, value)| *value == shadow);
            self.sizes
                .extend(buffers.filter_map(|&(buffer, _)| Some((buffer, len, shape?.clone()))));
        }
    }

    /// After a vote with a tolerance, the values of the nominee that `won` are committed in place
    /// of the shadows.
    pub fn substitute(&mut self, won: &[Version]) {
        for (shadow, won) in self.shadows.iter().zip(won) {
            let commits = self.commits.iter_mut().filter(|(_, value)| *value == shadow.id());
            commits.for_each(|(_, value)| *value = won.value);
        }
    }

    /// The value that a commit gives to the buffer, if it is an output.
    pub fn value_of(&self, buffer: BufferId) -> Option<ValueId> {
        self.commits.iter().find(|(other, _)| *other == buffer).map(|&(_, value)| value)
    }

    /// Works towards the host holding every new value. Gives them once it does.
    pub fn bring_to_host(
        &self,
        state: &mut SchedulerState,
    ) -> Result<Option<Vec<(BufferId, Version)>>, Failure> {
        let mut on_host = true;
        for &(_, value) in &self.commits {
            on_host &= transfer::bring_to_caller(state, value)?;
        }
        let version = |&(buffer, value)| Some((buffer, state.store.version(value)?));
        Ok(on_host.then(|| self.commits.iter().filter_map(version).collect()))
    }

    pub fn commit(&self, buffers: &mut Buffers, store: &mut Store, out: &mut Outbox) {
        self.commits.iter().for_each(|&(buffer, value)| buffers.commit(buffer, value, store, out));
        self.sizes.iter().for_each(|(buffer, len, shape)| buffers.resize(*buffer, *len, shape));
    }

    pub fn unpin(self, store: &mut Store, out: &mut Outbox) {
        self.shadows.into_iter().for_each(|pin| store.unpin(pin, out));
    }
}
