//! What a campaign sees of one trial.

use crate::telemetry::Event;
use std::time::Duration;
use tercet_core::{Command, LaneId, Record, Task};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Separation;

/// What the runtime has done and reported since a trial began.
#[derive(Debug, Default)]
pub(crate) struct Observations {
    pub events: Vec<Event>,
    /// The records in which some lane did not agree at the first attempt.
    pub records: Vec<Record>,
    pub errors: Vec<(ErrorKind, Blame)>,
    /// When the first of those three came.
    pub alarmed: Option<Duration>,
    pub launches: u64,
    /// The most steps in one of them, counting its repeats.
    pub steps: u64,
    pub first_lanes: Vec<LaneId>,
    pub separation: Option<Separation>,
    pub slowest_launch: Duration,
    /// Over all lanes.
    pub uploads: u64,
    pub read_backs: u64,
}

impl Observations {
    pub(super) fn command(&mut self, command: &Command, now: Duration) {
        match command {
            Command::Send(_, Task::Run(run)) => self.steps = self.steps.max(run.work.launches()),
            Command::Send(_, Task::Load(..)) => self.uploads += 1,
            Command::Send(_, Task::Fetch(..)) | Command::Share(..) => self.read_backs += 1,
            Command::Finish(_, Err(error)) => {
                self.alarmed.get_or_insert(now);
                self.errors.push((error.kind, error.blame));
            }
            _ => {}
        }
    }

    pub(super) fn event(&mut self, event: &Event, now: Duration) {
        self.alarmed.get_or_insert(now);
        self.events.push(event.clone());
    }

    pub(super) fn record(&mut self, record: &Record, now: Duration) {
        if self.launches == 0 {
            self.first_lanes = record.last_attempt().map(|entry| entry.lane.id).collect();
        }
        self.launches += 1;
        self.separation = self.separation.into_iter().chain([record.separation]).min();
        self.slowest_launch = self.slowest_launch.max(record.to_quorum);
        if !record.is_unanimous() || record.attempts > 1 {
            self.alarmed.get_or_insert(now);
            self.records.push(record.clone());
        }
    }
}
