//! What waits for the journal's writer. A routine launch only adds to counts and to a digest.

use super::event::Event;
use crate::devices::LaneLayout;
use crate::journal::{Body, CallError, Counts, Entry, Gap};
use crate::ledger::now;
use crate::report::report_of;
use crossbeam::channel::Sender;
use jiff::Timestamp;
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use tercet_core::{Error, Record, Ticket};
use tercet_policies::ErrorKind;

/// Past this many, what comes is only counted, as a gap.
const MOST_WAITING: usize = 8192;
/// Kernels and sequences that are counted by name at one time. Others share the empty name.
const MOST_KERNELS: usize = 256;
/// If a launch's record closes after its call has failed, it does so before this many more have.
const MOST_ERRORS: usize = 256;
/// After each event, this many launches that were only short of lanes get a record of their own.
/// More would soon rotate the cause out of the journal.
const DEGRADED_IN_FULL: u32 = 100;

/// A record whose costly parts the writer has yet to make.
pub(crate) enum Item {
    Event(Event),
    Launch(Box<Record>, Arc<LaneLayout>, Option<CallError>),
    Ready(Body),
}

impl Item {
    pub fn into_entry((time, item): (Timestamp, Self)) -> Entry {
        let body = match item {
            Self::Event(event) => Body::event(&event),
            Self::Launch(record, layout, error) => {
                Body::launch(&report_of(&record, &layout), error)
            }
            Self::Ready(body) => body,
        };
        Entry::new(time, body)
    }
}

pub(crate) struct JournalQueue {
    waiting: Vec<(Timestamp, Item)>,
    gap: Option<(Timestamp, Gap)>,
    wake: Sender<()>,
    recent_errors: VecDeque<(Ticket, CallError)>,
    /// Launches whose calls can still fail, as by an acceptance check.
    unfinished: Vec<(Ticket, Record)>,
    degraded_since_event: u32,
    counted_from: Timestamp,
    launches: BTreeMap<SmallVec<[Arc<str>; 1]>, u64>,
    degraded: u64,
    errors: BTreeMap<ErrorKind, u64>,
    digest: blake3::Hasher,
}

impl JournalQueue {
    pub fn new(wake: Sender<()>) -> Self {
        Self {
            waiting: Vec::new(),
            gap: None,
            wake,
            recent_errors: VecDeque::new(),
            unfinished: Vec::new(),
            degraded_since_event: 0,
            counted_from: now(),
            launches: BTreeMap::new(),
            degraded: 0,
            errors: BTreeMap::new(),
            digest: blake3::Hasher::new(),
        }
    }

    pub fn push(&mut self, item: Item) {
        if self.waiting.len() < MOST_WAITING {
            self.waiting.push((now(), item));
            let _ = self.wake.try_send(());
        } else {
            let (_, gap) = self.gap.get_or_insert_with(|| (now(), Gap::default()));
            match item {
                Item::Launch(..) => gap.launches += 1,
                _ => gap.others += 1,
            }
        }
    }

    pub fn event(&mut self, event: &Event) {
        self.degraded_since_event = 0;
        self.push(Item::Event(event.clone()));
    }

    pub fn finish(&mut self, ticket: Ticket, error: Option<&Error>, layout: &Arc<LaneLayout>) {
        if let Some(&Error { kind, blame, guarantee, .. }) = error {
            *self.errors.entry(kind).or_default() += 1;
            self.recent_errors.truncate(MOST_ERRORS - 1);
            self.recent_errors.push_front((ticket, CallError { kind, blame, guarantee }));
        }
        if let Some(at) = self.unfinished.iter().position(|(own, _)| *own == ticket) {
            let (_, record) = self.unfinished.swap_remove(at);
            self.launch(ticket, &record, true, layout);
        }
    }

    pub fn launch(
        &mut self,
        ticket: Ticket,
        record: &Record,
        is_over: bool,
        layout: &Arc<LaneLayout>,
    ) {
        if !is_over {
            return self.unfinished.push((ticket, record.clone()));
        }
        let error = self.recent_errors.iter().find(|(failed, _)| *failed == ticket).map(|it| it.1);
        let is_plain = error.is_none() && record.is_uneventful();
        if !is_plain || (record.degraded && self.degraded_since_event < DEGRADED_IN_FULL) {
            self.degraded_since_event += u32::from(is_plain);
            return self.push(Item::Launch(Box::new(record.clone()), Arc::clone(layout), error));
        }
        if let Some(count) = self.launches.get_mut(&record.kernels) {
            *count += 1;
        } else {
            let has_room = self.launches.len() < MOST_KERNELS;
            let names = if has_room { record.kernels.clone() } else { SmallVec::new() };
            *self.launches.entry(names).or_default() += 1;
        }
        self.degraded += u64::from(record.degraded);
        self.digest.update(&record.launch.to_le_bytes()).update(&record.work.0);
        record.winner.iter().flatten().for_each(|output| _ = self.digest.update(&output.0));
    }

    pub fn take(&mut self) -> Vec<(Timestamp, Item)> {
        let gap = self.gap.take().map(|(time, gap)| (time, Item::Ready(Body::Gap(gap))));
        self.waiting.extend(gap);
        std::mem::take(&mut self.waiting)
    }

    /// What was counted since the last call, if anything was.
    pub fn take_counts(&mut self) -> Option<Entry> {
        let (time, mut launches) = (now(), BTreeMap::new());
        // Names stay while there is room, so that a launch need not allocate.
        let is_full = self.launches.len() >= MOST_KERNELS;
        self.launches.retain(|names, count| {
            if *count > 0 {
                *launches.entry(names.join("+")).or_default() += *count;
            }
            std::mem::take(count) > 0 || !is_full
        });
        let counts = Counts {
            from: std::mem::replace(&mut self.counted_from, time),
            launches,
            degraded: std::mem::take(&mut self.degraded),
            digest: std::mem::take(&mut self.digest).finalize().into(),
            errors: std::mem::take(&mut self.errors),
        };
        let is_empty = counts.launches.is_empty() && counts.errors.is_empty();
        (!is_empty).then(|| Entry::new(time, Body::Counts(counts)))
    }
}
