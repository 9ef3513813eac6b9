//! Where the copies of one value are.

use crate::protocol::{Failure, LaneId, QueueId, SharedDevice};
use crate::timer::Timer;
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Checksummed, Digest};

/// Fetches in a row that may bring damaged bytes before the callers that wait are told.
const MOST_FAILED_FETCHES: u32 = 9;
/// How long callers are then told so, before fetching is tried again.
const FETCH_PAUSE: Duration = Duration::from_millis(20);

/// What one queue of a lane has under a value's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holding {
    /// A copy is on its way. Tasks sent now will find it, or report it missing.
    Loading,
    /// Bytes that had the value's digest.
    Verified,
    /// An output that has not won a vote, with the digest that the lane gave for it.
    Unproven(Digest),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum HostCopy {
    #[default]
    Absent,
    Present,
    /// Present, and being hashed again.
    Checking,
    /// The caller wrote it from a device, and it lies in the caller's memory there for now.
    OnDevice(SharedDevice),
}

/// Who needs a value, and how it could be made again. Only the `Store` changes this.
#[derive(Debug, Default)]
pub(super) struct Uses {
    /// Users that want the value on the lanes: its buffer, open launches, replays.
    pub pins: u32,
    /// Logged launches that read the value.
    pub readers: u32,
    /// The number of the logged launch that can make the value again.
    pub producer: Option<u64>,
    /// The value is what a buffer holds now.
    pub current: bool,
}

/// One version of a buffer. Each queue of a lane has at most one holding of it.
#[derive(Debug, Default)]
pub(crate) struct Value {
    len: u64,
    /// `None` until a vote decides it.
    digest: Option<Checksummed<Digest>>,
    holders: SmallVec<[(QueueId, Holding); 3]>,
    host: HostCopy,
    /// Lanes that are sending the value to the host, and since when.
    fetches: SmallVec<[(QueueId, Duration); 3]>,
    /// Fetches in a row that brought no good copy.
    failed_fetches: u32,
    last_fetch_failed: Duration,
    /// Lanes whose upload arrived damaged. They are at fault if the host's copy proves intact.
    damaged_uploads: Vec<QueueId>,
    /// The host has had another copy, which may be where a damaged upload came from.
    host_replaced: bool,
    /// A fetch has replaced the copy that is being checked.
    is_refetched: bool,
    /// Lanes that got a strike for a damaged copy of the value, and when they last did.
    strikes: Vec<(LaneId, Duration)>,
    /// A copy from one queue of a lane to another has failed, so copies go through the host.
    copy_failed: bool,
    uses: Uses,
}

pub(crate) fn contents_lost() -> Failure {
    let message = "every copy of a buffer is gone or damaged, and no checkpoint can rebuild it";
    Failure::new(ErrorKind::WorkerLost, Blame::Unknown, message)
}

impl Value {
    /// A value with one pin.
    pub(super) fn new(len: u64, digest: Option<Digest>, host: HostCopy) -> Self {
        let digest = digest.map(Checksummed::new);
        Self { len, digest, host, uses: Uses { pins: 1, ..Uses::default() }, ..Self::default() }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn digest(&self) -> Option<Digest> {
        self.digest.as_deref().copied()
    }

    /// Whether its digest is the one that it was given.
    pub fn is_intact(&self) -> bool {
        self.digest.is_none_or(|digest| digest.is_intact())
    }

    pub fn decide(&mut self, digest: Digest, len: u64) {
        (self.digest, self.len) = (Some(Checksummed::new(digest)), len);
    }

    pub(super) fn uses(&mut self) -> &mut Uses {
        &mut self.uses
    }

    pub fn producer(&self) -> Option<u64> {
        self.uses.producer
    }

    pub fn is_pinned(&self) -> bool {
        self.uses.pins > 0
    }

    /// Whether the value's bytes exist somewhere.
    pub fn is_available(&self) -> bool {
        self.host != HostCopy::Absent
            || self.is_being_fetched()
            || self.verified_holders().next().is_some()
    }

    pub fn is_lost(&self) -> bool {
        self.digest.is_some() && self.uses.producer.is_none() && !self.is_available()
    }

    /// Host bytes that only the log keeps, and bytes of a buffer that the host does not hold.
    pub(super) fn weight(&self) -> (u64, u64) {
        let retired = !self.is_pinned() && self.host != HostCopy::Absent;
        let unsaved = self.uses.current && self.uses.producer.is_some();
        (u64::from(retired) * self.len, u64::from(unsaved) * self.len)
    }

    pub fn holding(&self, queue: QueueId) -> Option<Holding> {
        self.holders.iter().find(|(holder, _)| *holder == queue).map(|(_, holding)| *holding)
    }

    pub fn verified_holders(&self) -> impl Iterator<Item = QueueId> + Clone {
        self.holders.iter().filter(|(_, holding)| *holding == Holding::Verified).map(|(l, _)| *l)
    }

    pub(super) fn set_holding(&mut self, queue: QueueId, holding: Option<Holding>) {
        self.holders.retain(|(holder, _)| *holder != queue);
        self.holders.extend(holding.map(|holding| (queue, holding)));
    }

    /// Trusts the lane's copy, if the lane still holds it as `from`.
    pub(super) fn verify(&mut self, queue: QueueId, from: Holding) {
        let holders = self.holders.iter_mut().filter(|holder| **holder == (queue, from));
        holders.for_each(|(_, holding)| *holding = Holding::Verified);
    }

    pub(super) fn drain_holders(&mut self) -> impl Iterator<Item = QueueId> {
        self.holders.drain(..).map(|(queue, _)| queue)
    }

    pub fn begin_upload(&mut self, queue: QueueId) {
        self.set_holding(queue, Some(Holding::Loading));
    }

    pub fn upload_succeeded(&mut self, queue: QueueId) {
        self.verify(queue, Holding::Loading);
    }

    pub fn upload_failed(&mut self, queue: QueueId, damaged: bool) {
        self.set_holding(queue, None);
        self.damaged_uploads.extend(damaged.then_some(queue));
    }

    /// Another queue of the same lane from which `queue` can copy the value.
    pub fn copy_source(&self, queue: QueueId) -> Option<QueueId> {
        self.verified_holders().find(|it| it.lane == queue.lane && !self.copy_failed)
    }

    pub fn copy_failed(&mut self, queue: QueueId) {
        self.set_holding(queue, None);
        self.copy_failed = true;
    }

    pub fn is_loading(&self) -> bool {
        self.holders.iter().any(|(_, holding)| *holding == Holding::Loading)
    }

    /// The queues where a task that is sent now will find the value.
    pub fn usable_holders(&self) -> impl Iterator<Item = QueueId> + Clone {
        let is_usable = |(_, holding): &&(_, _)| !matches!(holding, Holding::Unproven(_));
        self.holders.iter().filter(is_usable).map(|(queue, _)| *queue)
    }

    pub fn host(&self) -> HostCopy {
        self.host
    }

    /// Forgets the host's copy. True if there was one.
    pub(super) fn take_host_copy(&mut self) -> bool {
        core::mem::take(&mut self.host) != HostCopy::Absent
    }

    /// Gives the digest that the host's copy must have, unless there is none to check now.
    pub fn begin_host_check(&mut self) -> Option<Digest> {
        let digest = self
            .digest()
            .filter(|_| matches!(self.host, HostCopy::Present | HostCopy::OnDevice(_)))?;
        self.host = HostCopy::Checking;
        Some(digest)
    }

    /// Gives the lanes that are now known to have damaged their uploads.
    pub fn end_host_check(&mut self, intact: bool) -> Vec<QueueId> {
        let is_held = core::mem::take(&mut self.is_refetched) || intact;
        self.host = if is_held { HostCopy::Present } else { HostCopy::Absent };
        self.host_replaced |= !intact;
        let queues = core::mem::take(&mut self.damaged_uploads);
        if self.host_replaced { Vec::new() } else { queues }
    }

    pub fn is_being_fetched(&self) -> bool {
        !self.fetches.is_empty()
    }

    /// The lanes that have a verified copy, and are not sending it.
    pub fn unasked_holders(&self) -> impl Iterator<Item = QueueId> + Clone {
        self.verified_holders()
            .filter(|&queue| self.fetches.iter().all(|(asked, _)| *asked != queue))
    }

    /// The queues that have been asked for the value.
    pub fn asked_holders(&self) -> impl Iterator<Item = QueueId> {
        self.fetches.iter().map(|&(queue, _)| queue)
    }

    /// When the newest fetch that is still under way began.
    pub fn last_asked_at(&self) -> Option<Duration> {
        self.fetches.last().map(|&(_, at)| at)
    }

    pub fn failed_fetches(&self) -> u32 {
        self.failed_fetches
    }

    /// Refuses a fetch during the pause that follows too many failed ones.
    pub fn check_fetch_pause(&self, timer: &mut Timer) -> Result<(), Failure> {
        if self.failed_fetches < MOST_FAILED_FETCHES
            || timer.reached(self.last_fetch_failed.saturating_add(FETCH_PAUSE))
        {
            return Ok(());
        }
        let message =
            format!("{MOST_FAILED_FETCHES} read-backs in a row did not match their digest");
        Err(Failure::new(ErrorKind::Mismatch, Blame::Hardware, message))
    }

    pub fn begin_fetch(&mut self, queue: QueueId, now: Duration) {
        self.fetches.push((queue, now));
        self.failed_fetches %= MOST_FAILED_FETCHES;
    }

    pub fn fetch_succeeded(&mut self, queue: QueueId) {
        self.fetches.retain(|(source, _)| *source != queue);
        self.host_replaced |= self.host != HostCopy::Absent;
        self.failed_fetches = 0;
        // The check stays open, or a second could begin, and be given the first one's result.
        match self.host {
            HostCopy::Checking => self.is_refetched = true,
            _ => self.host = HostCopy::Present,
        }
    }

    /// A fetch that ended with its worker does not count towards the pause.
    pub fn fetch_failed(&mut self, queue: QueueId, worker_alive: bool, now: Duration) {
        self.fetches.retain(|(source, _)| *source != queue);
        self.failed_fetches += u32::from(worker_alive);
        self.last_fetch_failed = now;
    }

    pub fn note_strike(&mut self, lane: LaneId, now: Duration) {
        self.strikes.retain(|(other, _)| *other != lane);
        self.strikes.push((lane, now));
    }

    /// Whether the lane got a strike for a damaged copy of this value at `moment` or later.
    pub fn has_strike_since(&self, lane: LaneId, moment: Duration) -> bool {
        self.strikes.iter().any(|&(other, at)| other == lane && at >= moment)
    }
}
