//! Work that no call asks for: checkpoints, scrubbing and the hasher's regular test.

use crate::site::Site;
use crate::store::Holding;
use crate::{LaneId, Task, ValueId};
use alloc::vec::Vec;
use core::time::Duration;

/// The most launches that the log holds, however quick they are. It bounds the time that the
/// scheduler itself spends on planning a replay.
const MOST_LOGGED: usize = 4096;
/// Obsolete launches freed in one pass.
const FREED_PER_PASS: usize = 8;
/// Values of a checkpoint that are looked after in one pass, so that no call pays for all.
const WATCHED_PER_PASS: usize = 4;
/// The longest pause after a checkpoint that failed.
const CHECKPOINT_PAUSE: Duration = Duration::from_millis(100);
/// The pause between scrubbing chores, so that launches never queue behind more than one.
const SCRUB_PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug)]
enum Chore {
    Host(ValueId),
    Copy(LaneId, ValueId),
    Hasher(LaneId),
}

#[derive(Debug, Default)]
pub(crate) struct Upkeep {
    /// The values of the checkpoint under way. It pins none, or each lane would need room for a
    /// third version of a buffer that launches go on changing.
    saving: Vec<ValueId>,
    checkpoint_not_before: Duration,
    buffers_scrubbed: Duration,
    hashers_tested: Duration,
    chores: Vec<Chore>,
    chore_not_before: Duration,
    /// The lane that has the last chore. Only one is ever held up, so a quorum is not.
    occupied: Option<LaneId>,
}

/// Whether the log has reached `1 / divisor` of one of its limits.
fn log_reaches(site: &Site, divisor: u32) -> bool {
    let (launches, time, bytes) = site.store.log_size();
    let limits = &site.policy.checkpoint;
    launches > 0
        && (launches >= MOST_LOGGED / divisor as usize
            || time >= limits.replay_time / divisor
            || bytes >= limits.log_memory / u64::from(divisor))
}

/// Whether launches must wait for a checkpoint.
pub(crate) fn log_is_full(site: &Site) -> bool {
    log_reaches(site, 1)
}

impl Upkeep {
    pub fn advance(&mut self, site: &mut Site) {
        // A launch that waits for room has already had its turn in this pass.
        let frees_a_full_log = site.store.has_obsolete() && log_is_full(site);
        for _ in 0..FREED_PER_PASS {
            let Some(logged) = site.store.pop_obsolete(&mut site.out) else { break };
            site.release_kernels(&logged.job.terms.kernels);
            site.retire_work(&logged.job.work);
        }
        if frees_a_full_log || site.store.has_obsolete() {
            site.wake = site.now;
        }
        self.checkpoint(site);
        self.scrub(site);
    }

    /// A checkpoint begins at half the limit, so that launches need not wait for it.
    fn checkpoint(&mut self, site: &mut Site) {
        let mut to_watch = WATCHED_PER_PASS;
        let idle = self.saving.is_empty() && !site.store.has_obsolete();
        if idle && log_reaches(site, 2) && site.reached(self.checkpoint_not_before) {
            let unsaved = site.store.pinned().filter(|(_, value)| value.producer.is_some());
            self.saving.extend(unsaved.map(|(id, _)| id));
            // All are asked for at once, before any is replaced.
            to_watch = self.saving.len();
        }
        self.saving.retain(|&id| {
            if to_watch == 0 {
                return true;
            }
            let goes_on = match site.store.get(id) {
                Some(value) if value.is_pinned() => {
                    let saved = site.bring_to_host(id);
                    if saved.is_err() {
                        self.checkpoint_not_before = site
                            .after(CHECKPOINT_PAUSE.min(site.policy.rules.deadline.limit() / 10));
                    }
                    saved == Ok(false)
                }
                // Launches have replaced it, so only a copy that is on its way can still come. Once
                // they must wait, what they left is saved instead, from any lane.
                Some(value) => !value.fetches.is_empty() && !log_is_full(site),
                None => false,
            };
            match goes_on {
                true => to_watch -= 1,
                false => site.wake = site.now,
            }
            goes_on
        });
    }

    fn scrub(&mut self, site: &mut Site) {
        let due = |site: &mut Site, last: &mut Duration, every: Option<Duration>| {
            let due = every.is_some_and(|every| site.reached(last.saturating_add(every)));
            if due {
                *last = site.now;
            }
            due
        };
        if !site.reached(self.chore_not_before) {
            return;
        }
        let schedule = site.policy.scrub;
        if self.chores.is_empty() && due(site, &mut self.buffers_scrubbed, schedule.buffers) {
            for (id, value) in site.store.pinned() {
                self.chores.extend(value.verified_holders().map(|lane| Chore::Copy(lane, id)));
            }
            self.chores.extend(site.store.on_host().map(Chore::Host));
            site.wake = site.now;
        }
        if self.chores.is_empty() && due(site, &mut self.hashers_tested, schedule.hasher) {
            let up = site.topology.lanes.iter().filter(|lane| site.lanes.is_ready(lane.id));
            self.chores.extend(up.map(|lane| Chore::Hasher(lane.id)));
            site.wake = site.now;
        }

        let has_chore =
            |lane| site.lanes.get(lane).is_some_and(|state| state.has_unclaimed_check());
        // While launches do without one lane, a chore on another would hold up their quorum.
        let is_one_out =
            || site.lanes.busy().any(|state| state.ready && site.lanes.is_behind(state.lane.id));
        if self.chores.is_empty() || self.occupied.is_some_and(has_chore) || is_one_out() {
            return;
        }
        self.occupied = None;
        match self.chores.pop() {
            Some(Chore::Host(id)) => site.check_host(id),
            Some(Chore::Copy(lane, id))
                if site
                    .store
                    .get(id)
                    .is_some_and(|v| v.holding(lane) == Some(Holding::Verified)) =>
            {
                site.send_chore(lane, Task::Hash(id), None);
                self.occupied = Some(lane);
            }
            Some(Chore::Hasher(lane)) if site.lanes.is_ready(lane) => {
                site.send_chore(lane, Task::SelfTest, None);
                self.occupied = Some(lane);
            }
            _ => {}
        }
        self.chore_not_before = site.after(SCRUB_PAUSE);
        site.reached(self.chore_not_before);
    }
}
