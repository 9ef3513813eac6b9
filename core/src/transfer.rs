//! Moving values between the host and the lanes. Every move is checked against the digest.

use crate::execution::Job;
use crate::site::{Site, time_for};
use crate::store::{Holding, HostCopy};
use crate::{Command, Failure, Lane, LaneId, Reply, Task, ValueId, Version};
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{Blame, ErrorKind, Finding};
use tercet_voter::Digest;

/// Fetches in a row that may bring damaged bytes before those who wait are told.
const MOST_FAILED_FETCHES: u32 = 9;
/// How long they are then told so, before fetching is tried again.
const FETCH_REST: Duration = Duration::from_millis(20);
/// A second lane is asked when the first takes this long, plus the time at `HEDGE_RATE`, or else
/// this part of the time that calls are allowed.
const HEDGE_AFTER: Duration = Duration::from_millis(50);
const HEDGE_DIVISOR: u32 = 8;
const HEDGE_RATE: u64 = 200_000_000;

pub(crate) fn contents_lost() -> Failure {
    let message = "every copy of a buffer is gone or damaged, and no checkpoint can rebuild it";
    Failure::new(ErrorKind::WorkerLost, Blame::Unknown, message)
}

impl Site {
    pub fn load_task(&self, version: Version) -> Task {
        Task::Load(version, self.store.get(version.value).map_or(0, |value| value.len))
    }

    /// Works towards the lane holding `version`. True once a task sent now will find it.
    pub fn bring_to_lane(&mut self, lane: &Lane, version: Version) -> Result<bool, Failure> {
        let holding = self.store.get(version.value).and_then(|value| value.holding(lane.id));
        if matches!(holding, Some(Holding::Verified | Holding::Loading)) {
            return Ok(true);
        }
        let on_host = self.bring_to_host(version.value)?;
        if on_host {
            self.mark_loading(lane, version.value);
            self.send_chore(lane.id, self.load_task(version), None);
        }
        Ok(on_host)
    }

    /// Has a lane hold its value `name` as `new`, whose digest it has, and changes `name` to that.
    pub fn rename(&mut self, lane: LaneId, name: &mut ValueId, new: ValueId) {
        let old = core::mem::replace(name, new);
        if old != new && self.store.get(old).is_some_and(|value| value.holding(lane).is_some()) {
            self.store.update(old, |value| value.set_holding(lane, None));
            self.store.update(new, |value| value.set_holding(lane, Some(Holding::Verified)));
            self.out.push_back(Command::Send(lane, Task::Rename(old, new)));
            // Whoever waits for a slow fetch now has another lane to ask.
            if self.store.get(new).is_some_and(|value| !value.fetches.is_empty()) {
                self.wake = self.now;
            }
        }
    }

    /// Has a new lane keep what it salvaged as the wanted values that have those digests, and drop
    /// the rest. A value that counts as lost stays so, since a caller may have been told.
    pub fn take_salvage(&mut self, lane: LaneId, digests: &[Digest]) {
        for (place, &digest) in digests.iter().enumerate() {
            let wanted = self.store.pinned().find(|(_, value)| {
                value.digest == Some(digest) && value.holding(lane).is_none() && !value.is_lost()
            });
            let name = ValueId::salvaged(place);
            let task = wanted.map_or(Task::Drop(name), |(id, _)| Task::Rename(name, id));
            if let Task::Rename(_, id) = task {
                self.store.update(id, |value| value.set_holding(lane, Some(Holding::Verified)));
                // The replay may have less to do.
                self.store.copies_lost = true;
            }
            self.out.push_back(Command::Send(lane, task));
        }
    }

    pub fn mark_loading(&mut self, lane: &Lane, id: ValueId) {
        self.store.update(id, |value| value.set_holding(lane.id, Some(Holding::Loading)));
    }

    /// Works towards the host holding a value. True once it does.
    pub fn bring_to_host(&mut self, id: ValueId) -> Result<bool, Failure> {
        let value =
            self.store.get(id).filter(|value| !value.is_lost()).ok_or_else(contents_lost)?;
        if value.host != HostCopy::Absent {
            return Ok(value.host == HostCopy::Present);
        }
        if !value.is_available() {
            // The replay is already at work on it.
            return self.replay_stalled.clone().map_or(Ok(false), Err);
        }
        let rest_ends = value.last_fetch_failed.saturating_add(FETCH_REST);
        if value.failed_fetches >= MOST_FAILED_FETCHES && self.now < rest_ends {
            self.reached(rest_ends);
            let message =
                format!("{MOST_FAILED_FETCHES} read-backs in a row did not match their digest");
            return Err(Failure::new(ErrorKind::Mismatch, Blame::Hardware, message));
        }

        let idle = value.verified_holders().filter(|l| value.fetches.iter().all(|(f, _)| f != l));
        // After a failure the turn passes on, so one bad lane cannot hold up a read.
        let (count, failed) = (idle.clone().count(), value.failed_fetches as usize);
        let source = idle.enumerate().min_by_key(|&(at, lane)| {
            let distrusted = self.topology.lane(lane).is_none_or(|l| !self.health.is_serving(l));
            (
                self.lanes.fetch_record(lane),
                self.lanes.queue_len(lane),
                distrusted,
                (at + failed) % count,
            )
        });
        let patience = self.patience_for_fetch(value.len);
        let due =
            value.fetches.last().map_or(Duration::ZERO, |(_, at)| at.saturating_add(patience));
        let (len, now) = (value.len, self.now);
        if let (Some((_, lane)), Some(version)) = (source, self.store.version(id))
            && self.reached(due)
        {
            self.store.update(id, |value| {
                value.fetches.push((lane, now));
                value.failed_fetches %= MOST_FAILED_FETCHES;
            });
            self.send_chore(lane, Task::Fetch(version, len), None);
            self.wake = self.wake.min(self.after(patience));
        }
        Ok(false)
    }

    fn patience_for_fetch(&self, len: u64) -> Duration {
        HEDGE_AFTER.saturating_add(time_for(len, HEDGE_RATE)).min(self.time_allowed / HEDGE_DIVISOR)
    }

    /// Whether every lane that holds a value has been asked for it, and has taken too long.
    pub fn is_fetch_overdue(&mut self, id: ValueId) -> bool {
        let due = self.store.get(id).filter(|it| it.host == HostCopy::Absent).and_then(|value| {
            let is_asked = |lane| value.fetches.iter().any(|(other, _)| *other == lane);
            let (_, asked_at) =
                value.fetches.last().filter(|_| value.verified_holders().all(is_asked))?;
            Some(asked_at.saturating_add(self.patience_for_fetch(value.len)))
        });
        due.is_some_and(|due| self.reached(due))
    }

    /// Has the host hash its copy again, unless it is already doing so.
    pub fn check_host(&mut self, id: ValueId) {
        let present = self.store.get(id).is_some_and(|value| value.host == HostCopy::Present);
        if let Some(version) = self.store.version(id).filter(|_| present) {
            self.store.update(id, |value| value.host = HostCopy::Checking);
            self.out.push_back(Command::CheckHost(version));
        }
    }

    /// Has a lane hash its copies of a job's inputs again. Those that are damaged are dropped.
    pub fn doubt_inputs(&mut self, lane: LaneId, job: &Job) {
        for input in job.work.inputs() {
            if self.store.get(input.value).and_then(|v| v.holding(lane)) == Some(Holding::Verified)
            {
                self.send_chore(lane, Task::Hash(input.value), None);
            }
        }
    }

    pub fn host_hashed(&mut self, id: ValueId, from: Option<LaneId>, intact: bool) {
        match (from.and_then(|lane| self.topology.lane(lane)).copied(), intact) {
            (Some(lane), true) => {
                let wanted = self.store.update(id, |value| {
                    value.fetches.retain(|(source, _)| *source != lane.id);
                    value.host_replaced |= value.host != HostCopy::Absent;
                    (value.host, value.failed_fetches) = (HostCopy::Present, 0);
                });
                self.lanes.get_mut(lane.id).into_iter().for_each(|state| state.failed_fetches = 0);
                self.store.cut_lineage(id);
                self.out.extend(wanted.is_none().then_some(Command::ReleaseHost(id)));
            }
            (Some(lane), false) => self.fetch_failed(&lane, id, &Reply::Damaged),
            (None, _) => {
                let suspects = self.store.update(id, |value| {
                    value.host = if intact { HostCopy::Present } else { HostCopy::Absent };
                    value.host_replaced |= !intact;
                    let suspects = core::mem::take(&mut value.suspects);
                    if value.host_replaced { Vec::new() } else { suspects }
                });
                self.store.copies_lost |= !intact;
                for lane in suspects.into_iter().flatten().filter(|_| intact) {
                    if let Some(&lane) = self.topology.lane(lane) {
                        self.incident(&lane, Finding::TRANSFER);
                    }
                }
            }
        }
    }

    pub fn load_failed(&mut self, lane: &Lane, id: ValueId, reply: &Reply) {
        self.store.update(id, |value| {
            value.set_holding(lane.id, None);
            value.suspects.extend((*reply == Reply::Damaged).then_some(lane.id));
        });
        let setback = match reply {
            Reply::Failed(failure) => failure.clone(),
            Reply::Damaged => {
                self.check_host(id);
                let message = format!("uploads to {} keep arriving damaged", self.lane_name(lane));
                Failure::new(ErrorKind::Mismatch, Blame::Hardware, message)
            }
            _ => return,
        };
        if let Some(state) = self.lanes.get_mut(lane.id) {
            state.setback = Some(setback);
        }
    }

    pub fn fetch_failed(&mut self, lane: &Lane, id: ValueId, reply: &Reply) {
        let (now, worker_alive) =
            (self.now, self.lanes.worker(lane.worker).is_some_and(|w| w.running));
        let held = self.store.update(id, |value| {
            value.fetches.retain(|(source, _)| *source != lane.id);
            value.failed_fetches += u32::from(worker_alive);
            value.last_fetch_failed = now;
            value.holding(lane.id) == Some(Holding::Verified)
        });
        if let Some(state) = self.lanes.get_mut(lane.id) {
            state.failed_fetches = state.failed_fetches.saturating_add(1);
        }
        self.store.copies_lost = true;
        match reply {
            _ if !worker_alive || held != Some(true) => {}
            // Either the copy or its journey is at fault. Hashing it where it lies tells which.
            Reply::Damaged => {
                self.health.doubted_fetches.push((lane.id, id));
                self.send_chore(lane.id, Task::Hash(id), None);
            }
            Reply::Missing => self.store.discard(id, lane.id, &mut self.out),
            _ => {}
        }
    }

    /// Takes in the result of hashing a lane's copy again. True if the copy was damaged.
    pub fn judge_copy(&mut self, lane: &Lane, id: ValueId, reply: &Reply) -> bool {
        let doubted = &mut self.health.doubted_fetches;
        let doubt =
            doubted.iter().position(|&d| d == (lane.id, id)).map(|at| doubted.swap_remove(at));
        let (Reply::Hashed(digest), Some(version)) = (reply, self.store.version(id)) else {
            return false;
        };
        if *digest != version.digest {
            self.store.discard(id, lane.id, &mut self.out);
        } else if doubt.is_some() {
            self.incident(lane, Finding::TRANSFER);
            // A copy that cannot leave its lane must not stand in the way of a replay.
            let can_be_remade = self.store.get(id).is_some_and(|value| value.producer.is_some());
            if can_be_remade && self.lanes.fetch_record(lane.id) > 0 {
                self.store.discard(id, lane.id, &mut self.out);
            }
        }
        *digest != version.digest
    }
}
