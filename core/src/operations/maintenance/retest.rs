//! Tests a suspect lane in a fresh worker, before the lane can be quarantined.

use crate::operations::known_answers::KnownAnswerTest;
use crate::operations::sanctions;
use crate::operations::state::SchedulerState;
use crate::protocol::{Lane, LaneId};
use alloc::collections::BTreeMap;
use tercet_policies::{ErrorKind, Finding};

/// The tests that have begun, one for each of some lanes in the `RetestQueue`.
#[derive(Debug, Default)]
pub(crate) struct Retester {
    tests: BTreeMap<LaneId, KnownAnswerTest>,
}

impl Retester {
    /// A lane keeps its worker for as long as it `is_examined`, since the worker holds the
    /// evidence.
    pub fn advance(&mut self, state: &mut SchedulerState, is_examined: impl Fn(&Lane) -> bool) {
        // One is taken out at a time, so that the others still count as under way.
        for at in (0..state.retests.len()).rev() {
            let Some(retest) = state.retests.take(at) else { continue };
            let lane = retest.lane;
            if !is_examined(&lane) {
                self.tests.entry(lane.id).or_insert(KnownAnswerTest::in_fresh_worker(lane, false));
            }
            let Some(result) = self.tests.get_mut(&lane.id).and_then(|test| test.poll(state))
            else {
                state.retests.put_back(retest);
                continue;
            };
            self.tests.remove(&lane.id);
            // Launches that wait for the lane have had their turn in this pass.
            state.timer.wake_now();
            let finding = match result {
                Ok(()) if retest.failed_before => {
                    state.health.note_cure(lane.id, &state.policy, &state.timer)
                }
                Err(why) if why.kind == ErrorKind::Mismatch => Finding::PERSISTENT,
                _ => continue,
            };
            sanctions::incident(state, &lane, finding);
        }
    }
}
