//! Keeps the replay log within its limits, by copying the values that depend on it to the host.

use crate::operations::state::SchedulerState;
use crate::operations::transfer;
use crate::protocol::ValueId;
use alloc::vec::Vec;
use core::time::Duration;

/// The most launches that the log holds, however quick they are. This bounds the time that the
/// scheduler itself spends on planning a replay.
const MOST_LOGGED: usize = 4096;
/// Obsolete launches that are freed in one pass.
const FREED_PER_PASS: usize = 8;
/// Unsaved values of a checkpoint that are looked at in one pass.
const WATCHED_PER_PASS: usize = 4;
/// The longest pause after a checkpoint that failed.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// One checkpoint is under way at a time, and takes in newer values if the log fills up before it
/// is done. It pins no value, or each lane would need room for a third version of a buffer that
/// launches go on changing.
#[derive(Debug, Default)]
pub(crate) struct Checkpointer {
    saving: Vec<ValueId>,
    /// How many launches had ever been logged when `saving` was listed.
    listed_at: u64,
    not_before: Duration,
}

/// Whether the log has reached `1 / divisor` of one of its limits.
fn log_reaches(state: &SchedulerState, divisor: u32) -> bool {
    let (launches, time, bytes) = state.store.log_size();
    let limits = &state.policy.checkpoint;
    launches > 0
        && (launches >= MOST_LOGGED / divisor as usize
            || time >= limits.replay_time / divisor
            || bytes >= limits.log_memory / u64::from(divisor))
}

/// Whether launches must wait for a checkpoint.
pub(crate) fn log_is_full(state: &SchedulerState) -> bool {
    log_reaches(state, 1)
}

impl Checkpointer {
    pub fn advance(&mut self, state: &mut SchedulerState) {
        // A launch that waits for room has already had its turn in this pass.
        let frees_a_full_log = state.store.has_obsolete() && log_is_full(state);
        state.store.free_obsolete(FREED_PER_PASS, &mut state.kernels, &state.lanes, &mut state.out);
        if frees_a_full_log || state.store.has_obsolete() {
            state.timer.wake_now();
        }
        self.save(state);
    }

    /// A checkpoint begins at half the limit, so that launches need not wait for it.
    fn save(&mut self, state: &mut SchedulerState) {
        let mut to_watch = WATCHED_PER_PASS;
        // One value that is stuck behind other work must not keep the others from being saved.
        let is_due = match self.saving.is_empty() {
            true => log_reaches(state, 2),
            false => log_is_full(state) && self.listed_at != state.store.ever_logged(),
        };
        if is_due && !state.store.has_obsolete() && state.timer.reached(self.not_before) {
            let unsaved = state.store.pinned().filter(|(_, value)| value.producer().is_some());
            self.listed_at = state.store.ever_logged();
            self.saving.clear();
            self.saving.extend(unsaved.map(|(id, _)| id));
            // All values are asked for at once, before a launch replaces any.
            to_watch = self.saving.len();
        }
        self.saving.retain(|&id| {
            if to_watch == 0 {
                return true;
            }
            let is_pending = match state.store.get(id) {
                Some(value) if value.is_pinned() => {
                    let saved = match log_is_full(state) {
                        true => transfer::bring_to_caller(state, id),
                        false => transfer::bring_to_host(state, id),
                    };
                    if saved.is_err() {
                        let pause = LONGEST_PAUSE.min(state.policy.rules.deadline.limit() / 10);
                        self.not_before = state.timer.after(pause);
                    }
                    saved == Ok(false)
                }
                // Launches have replaced this value, so only a copy that is on its way can come.
                // When the log is full and launches are blocked, their latest outputs are
                // checkpointed instead.
                Some(value) => value.is_being_fetched() && !log_is_full(state),
                None => false,
            };
            match is_pending {
                true => to_watch -= 1,
                false => state.timer.wake_now(),
            }
            is_pending
        });
    }
}
