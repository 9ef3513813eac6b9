//! The queue of calls. One is served at a time, so each sees all that was admitted before it.

use crate::buffers::Buffers;
use crate::launch::{LEAST_LATE, Launch, Owing, bind};
use crate::loading::Loading;
use crate::placement::Lanes;
use crate::retest::KnownAnswers;
use crate::site::Site;
use crate::store::HostCopy;
use crate::transfer::contents_lost;
use crate::upkeep::log_is_full;
use crate::{BufferId, Call, Command, Diagnosis, Done, Error, Share, Ticket, Unit, Version};
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_policies::{Blame, ErrorKind};

/// A launch that wrote more than this is wound up before the next begins, so that no lane holds
/// three versions of a large buffer.
const LARGEST_OVERLAP: u64 = 8 << 20;
/// A launch spends at most this part of its time waiting for lanes that owe an earlier one.
const PATIENCE_DIVISOR: u32 = 10;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "boxing would allocate for every launch")]
enum Stage {
    Queued(Call),
    Loading(Loading),
    Launching(Launch),
    Reading(Version),
    Releasing(Vec<Unit>, Vec<KnownAnswers>),
}

#[derive(Debug)]
struct Admitted {
    ticket: Ticket,
    called: Duration,
    deadline: Duration,
    /// The buffers that it uses.
    buffers: SmallVec<[BufferId; 6]>,
    stage: Stage,
}

#[derive(Debug, Default)]
pub(crate) struct Calls {
    pub buffers: Buffers,
    queue: VecDeque<Admitted>,
    /// Launches whose callers have their result, the oldest first.
    open: Vec<Launch>,
    /// Tests whose callers have left, and whose replies must still be collected.
    orphans: Vec<KnownAnswers>,
    /// Where the last launch ran, and so where new data is likely to be wanted.
    pub recent_lanes: Lanes,
    /// Since when the first call has waited for lanes that owe an earlier launch.
    waiting_since: Option<Duration>,
    next_ticket: u64,
    next_launch: u64,
}

impl Calls {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    #[cfg(feature = "inject")]
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.open.is_empty()
    }

    pub fn submit(&mut self, call: Call, called: Duration, deadline: Duration) -> Ticket {
        let ticket = Ticket(self.next_ticket);
        self.next_ticket += 1;
        let buffers = match &call {
            Call::Launch(sequence) => sequence.buffers.iter().flatten().copied().collect(),
            Call::Read(buffer) => SmallVec::from_slice(&[*buffer]),
            _ => SmallVec::new(),
        };
        self.queue.push_back(Admitted {
            ticket,
            called,
            deadline,
            buffers,
            stage: Stage::Queued(call),
        });
        ticket
    }

    pub fn reviewed(&mut self, ticket: Ticket, verdict: Result<(), String>) {
        if let Some(Admitted { stage: Stage::Launching(launch), .. }) = self.queue.front_mut()
            && launch.ticket == ticket
        {
            launch.reviewed(verdict);
        }
    }

    pub fn open_record(&self, ticket: Ticket) -> Option<&crate::Record> {
        self.open.iter().find(|launch| launch.ticket == ticket).map(Launch::record)
    }

    /// Whether some launch may still want evidence from the lane's present worker.
    pub fn may_examine(&self, lane: &crate::Lane) -> bool {
        let active = self.queue.front().and_then(|call| match &call.stage {
            Stage::Launching(launch) => Some(launch),
            _ => None,
        });
        active.into_iter().chain(&self.open).any(|launch| launch.may_examine(lane))
    }

    pub fn advance(&mut self, site: &mut Site, replaying: bool) {
        self.file_incidents(site);
        self.orphans.retain_mut(|test| test.is_sent() && test.poll(site).is_none());
        // Deadlines come first: nothing commits once its time is up.
        while let Some(at) = self.queue.iter().position(|call| site.reached(call.deadline)) {
            let Some(call) = self.queue.remove(at) else { break };
            let error = explain_deadline(site, &call);
            self.finish(site, call, Err(error));
        }
        loop {
            let mut owing: Owing = site.retested().map(|(lane, _)| lane).collect();
            self.open.retain_mut(|launch| {
                let done = launch.wind_up(site, &owing);
                owing.extend(launch.owing());
                !done
            });
            site.lanes.catch_up(&owing);
            // A call is large, so it is served where it lies.
            let mut queue = core::mem::take(&mut self.queue);
            let served = queue.front_mut().and_then(|it| self.serve(site, it, &owing, replaying));
            self.queue = queue;
            let Some(result) = served else { return };
            let Some(call) = self.queue.pop_front() else { return };
            self.finish(site, call, result);
            if site.latched.is_some() {
                return;
            }
        }
    }

    /// Puts findings from outside any vote into the newest open record that has their lane.
    fn file_incidents(&mut self, site: &mut Site) {
        for (lane, finding) in site.incidents.drain(..) {
            let active = self.queue.iter_mut().filter_map(|call| match &mut call.stage {
                Stage::Launching(launch) => Some(launch),
                _ => None,
            });
            if let Some(launch) =
                active.chain(self.open.iter_mut().rev()).find(|l| l.has_lane(&lane))
            {
                launch.record_mut().diagnoses.push(Diagnosis {
                    lane,
                    finding,
                    differences: Vec::new(),
                });
            }
        }
    }

    fn serve(
        &mut self,
        site: &mut Site,
        call: &mut Admitted,
        owing: &Owing,
        replaying: bool,
    ) -> Option<Result<Done, Error>> {
        if let Stage::Queued(queued) = &call.stage {
            let may_begin = match queued {
                Call::Launch(_) => self.may_launch(site, call.deadline.saturating_sub(call.called)),
                Call::Settle => {
                    !replaying && self.open.iter().all(|l| l.is_closed()) && site.is_settled(owing)
                }
                _ => true,
            };
            may_begin.then_some(())?;
            if let Stage::Queued(queued) =
                core::mem::replace(&mut call.stage, Stage::Queued(Call::Settle))
            {
                match self.begin(site, call, queued) {
                    Ok(Some(stage)) => call.stage = stage,
                    ended => return Some(ended.map(|_| Done::Finished)),
                }
            }
        }
        let result = match &mut call.stage {
            Stage::Queued(_) => return None,
            Stage::Loading(loading) => loading.poll(site)?,
            Stage::Launching(launch) => launch.advance(site, &mut self.buffers, owing)?,
            Stage::Reading(version) => {
                let on_host = site.bring_to_host(version.value).map_err(Error::from);
                return on_host.map(|there| there.then_some(Done::Read(*version))).transpose();
            }
            Stage::Releasing(units, tests) => {
                let mut failure = None;
                tests.retain_mut(|test| {
                    test.poll(site)
                        .map(|result| failure = result.err().or(failure.take()))
                        .is_none()
                });
                failure.map_or_else(
                    || {
                        tests
                            .is_empty()
                            .then(|| units.iter().for_each(|&it| _ = site.reinstate(it)))
                            .map(Ok)
                    },
                    |f| Some(Err(f.into())),
                )?
            }
        };
        Some(result.map(|()| Done::Finished))
    }

    /// Starts a call. `None` means that it is already done.
    fn begin(
        &mut self,
        site: &mut Site,
        admitted: &Admitted,
        call: Call,
    ) -> Result<Option<Stage>, Error> {
        Ok(Some(match call {
            Call::Settle => return Ok(None),
            Call::Write { buffer, version, eager } => {
                self.write(site, buffer, version, eager);
                return Ok(None);
            }
            Call::Load(kernel) => Stage::Loading(Loading::new(kernel, site.now, admitted.deadline)),
            Call::Launch(sequence) => {
                let launch = bind(
                    site,
                    &self.buffers,
                    admitted.ticket,
                    self.next_launch,
                    admitted.called,
                    sequence,
                )?;
                self.next_launch += 1;
                Stage::Launching(launch)
            }
            Call::Read(buffer) => {
                let version = self.buffers.get(buffer)?.version(site).ok_or_else(contents_lost)?;
                site.store.pin(version.value);
                // A copy that has lain on the host is hashed again before anyone sees it.
                site.check_host(version.value);
                Stage::Reading(version)
            }
            Call::Release(units) => {
                let tested = |lane: &&crate::Lane| {
                    let is_whole = |unit: &Unit| unit.covers(lane) && lane.share == Share::Whole;
                    units.contains(&Unit::Lane(lane.id)) || units.iter().any(is_whole)
                };
                let test = |lane: &crate::Lane| match site.health.is_serving(lane) {
                    true => KnownAnswers::new(*lane),
                    false => KnownAnswers::in_fresh_worker(*lane, true),
                };
                let tests = site.topology.lanes.iter().filter(tested).map(test).collect();
                Stage::Releasing(units, tests)
            }
        }))
    }

    fn write(&mut self, site: &mut Site, buffer: BufferId, version: Version, eager: bool) {
        self.buffers.commit(site, buffer, version.value);
        site.store.unpin(version.value, &mut site.out);
        let on_host =
            site.store.get(version.value).is_some_and(|value| value.host == HostCopy::Present);
        for lane in self.recent_lanes.iter().filter(|_| eager && on_host) {
            // A caller who writes faster than a lane loads must not pile up copies behind it.
            if site.lanes.is_ready(lane.id)
                && site.lanes.queue_len(lane.id) < 2
                && site.health.is_serving(lane)
            {
                let _ = site.bring_to_lane(lane, version);
            }
        }
    }

    /// Holds a launch back while the log is full, and briefly while lanes are catching up: one
    /// that is not waited for would fall further behind with every launch.
    fn may_launch(&mut self, site: &mut Site, time_allowed: Duration) -> bool {
        let overlap = self.open.last().is_some_and(|last| last.bytes_written() <= LARGEST_OVERLAP);
        let earlier = self.open.iter().take(self.open.len() - usize::from(overlap));
        let (mut stragglers, mut late_at) = (Owing::new(), Duration::ZERO);
        for launch in earlier {
            for lane in launch.owing().filter(|&lane| !site.lanes.is_behind(lane)) {
                stragglers.push(lane);
                late_at = late_at.max(launch.late_at());
            }
        }
        for (lane, began) in site.retested().filter(|&(lane, _)| !site.lanes.is_behind(lane)) {
            stragglers.push(lane);
            late_at = late_at.max(began.saturating_add(LEAST_LATE));
        }
        if !stragglers.is_empty() {
            let since = *self.waiting_since.get_or_insert(site.now);
            if !site.reached(late_at.min(since.saturating_add(time_allowed / PATIENCE_DIVISOR))) {
                return false;
            }
            stragglers.into_iter().for_each(|lane| site.lanes.leave_behind(lane));
        }
        self.waiting_since = None;
        !log_is_full(site) && !site.is_replacing_shared_worker()
    }

    /// Fails the chosen calls. None of them has changed anything yet.
    pub fn abort(&mut self, site: &mut Site, chosen: impl Fn(Ticket) -> bool, error: &Error) {
        while let Some(call) =
            self.queue.iter().position(|c| chosen(c.ticket)).and_then(|at| self.queue.remove(at))
        {
            self.finish(site, call, Err(error.clone()));
        }
    }

    pub fn close_records(&mut self, site: &mut Site) {
        self.open.iter_mut().for_each(|launch| launch.close(site));
    }

    fn finish(&mut self, site: &mut Site, call: Admitted, mut result: Result<Done, Error>) {
        let mut pinned = None;
        match call.stage {
            Stage::Launching(mut launch) => {
                launch.end(site, result.is_ok());
                self.recent_lanes = launch.placed().collect();
                self.open.push(launch);
            }
            Stage::Queued(Call::Write { version, .. }) | Stage::Reading(version) => {
                pinned = Some(version.value)
            }
            Stage::Releasing(_, tests) => self.orphans.extend(tests),
            Stage::Queued(_) | Stage::Loading(_) => {}
        }
        if let Err(error) = &mut result {
            self.buffers.report_losses(site, &call.buffers, error);
        }
        site.out.push_back(Command::Finish(call.ticket, result.map_err(Box::new)));
        pinned.into_iter().for_each(|value| site.store.unpin(value, &mut site.out));
    }
}

fn explain_deadline(site: &Site, call: &Admitted) -> Error {
    let allowed = call.deadline.saturating_sub(call.called);
    let message = match &call.stage {
        Stage::Launching(launch) => return launch.explain_deadline(site),
        Stage::Queued(Call::Settle) => format!("the lanes did not settle within {allowed:?}"),
        Stage::Queued(_) => format!("the call had not begun when its {allowed:?} ran out"),
        Stage::Loading(_) => {
            format!("the kernel was not built within {allowed:?}; see `[deadline] build`")
        }
        Stage::Reading(_) => format!("the buffer was not read back within {allowed:?}"),
        Stage::Releasing(..) => format!("the known-answer test did not finish within {allowed:?}"),
    };
    Error::new(ErrorKind::Timeout, Blame::Unknown, message)
}
