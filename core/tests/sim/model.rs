//! The commit protocol, model-checked: every interleaving of one or two in-place launches on three
//! lanes.
//!
//! A state is a history of actions, which is replayed on a new engine. Two histories are the same
//! state if they leave the engine, the lanes and the oracle the same in every field.

use crate::client::in_place;
use crate::fault::Fault;
use crate::scenario::{Machine, ms};
use crate::script::{Script, no_faults};
use crate::sim_lane::SimLane;
use stateright::{Checker, Model, Property};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;
use tercet_core::{Call, QueueId, Task, WorkerId};
use tercet_policies::{Action as Recovery, ErrorKind, Priority};

const ALLOWED: Duration = ms(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    Serve(QueueId),
    /// The lane runs the launch, and gets it wrong.
    Dissent(QueueId),
    Crash(WorkerId),
    /// Of the launch with this number.
    Cancel(usize),
    Deadline,
    /// No lane has work, so time passes until the engine wakes.
    Wait,
}

#[derive(Clone, Debug, Default)]
struct State {
    history: Vec<Action>,
    fingerprint: u64,
    enabled: Vec<Action>,
    /// What a check of the harness or the oracle said.
    broken: Option<String>,
    /// Of each launch.
    results: Vec<Option<Result<(), ErrorKind>>>,
    /// The attempts of each launch, once its record is closed.
    attempts: Vec<Option<u32>>,
    /// Each buffer has changed if, and only if, a launch on it has succeeded.
    is_all_or_nothing: bool,
    /// The most launches that have been on one lane together.
    in_flight: usize,
}

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.fingerprint.hash(hasher);
    }
}

/// A launch that is made while the first is in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Second {
    OnAnotherBuffer(Priority),
    OnTheSameBuffer,
}

#[derive(Clone, Copy, Debug)]
struct Commit {
    machine: Machine,
    second: Option<Second>,
    replicas: usize,
    /// How many of dissent, crash, cancel and deadline one history may hold.
    mishaps: usize,
}

impl Commit {
    fn state(self, history: Vec<Action>) -> State {
        std::panic::catch_unwind(|| self.replay(&history)).unwrap_or_else(|panic| {
            let broken = Some(crate::seeds::message(&*panic));
            State { history, broken, ..State::default() }
        })
    }

    fn replay(self, history: &[Action]) -> State {
        let mut script = Script::new(self.machine, 3, |policy| {
            policy.rules.redundancy.replicas = self.replicas;
            policy.rules.recovery.backoff = Duration::ZERO;
            for kind in [ErrorKind::Mismatch, ErrorKind::WorkerLost] {
                policy.rules.recovery.set(kind, [Recovery::Retry].into());
            }
        });
        // The input is then on the lanes alone, so that a crash can take its last copy.
        script.launch(no_faults).unwrap();
        let mut launches = vec![(script.buffer, Priority::Normal)];
        match self.second {
            Some(Second::OnAnotherBuffer(priority)) => {
                launches.push((script.add_buffer(), priority))
            }
            Some(Second::OnTheSameBuffer) => launches.push((script.buffer, Priority::Urgent)),
            None => {}
        }
        // The queues are opened and filled beforehand, which the seeds and `overlap` cover.
        let warm: Vec<_> =
            launches.iter().map(|&(it, priority)| script.submit(it, priority)).collect();
        warm.into_iter().for_each(|ticket| script.wait(ticket, no_faults).unwrap());
        script.call(Call::Settle, no_faults).unwrap();

        let harness = &mut script.harness;
        let before: Vec<_> = launches.iter().map(|it| harness.oracle.contents(it.0)).collect();
        let deadline = harness.now + ALLOWED;
        let submit = |&(buffer, priority): &(_, _)| {
            harness.submit_as(
                Some(priority),
                Call::Launch(in_place(script.kernel, buffer)),
                ALLOWED,
            )
        };
        let (tickets, mut in_flight): (Vec<_>, _) = (launches.iter().map(submit).collect(), 0);
        for action in [None].into_iter().chain(history.iter().map(Some)) {
            match action {
                None => {}
                Some(&Action::Serve(queue)) => harness.serve(queue, None),
                Some(&Action::Dissent(queue)) => harness.serve(queue, Some(Fault::Wrong(0))),
                Some(&Action::Crash(worker)) => harness.crash(worker),
                Some(&Action::Cancel(launch)) => harness.cancel(tickets[launch]),
                Some(Action::Deadline) => harness.now = deadline,
                Some(Action::Wait) => harness.now = harness.engine.next_wake(),
            }
            harness.pump();
            while harness.engine.next_wake() <= harness.now {
                harness.pump();
            }
            harness.check_if_asleep();
            // A start, the opening of its queues and their builds are one step.
            let prepares = |s: &&SimLane| match s.next_task() {
                Some(Task::SelfTest) => !s.started && s.queue.index > 0,
                task => matches!(task, Some(Task::Build(_))),
            };
            while let Some(queue) = harness.sim_lanes.values().find(prepares).map(|s| s.queue) {
                harness.serve(queue, None);
                harness.pump();
            }
            let tasks =
                harness.sim_lanes.values().filter(|s| s.lane.id.0 == 0).flat_map(|s| &s.inbox);
            in_flight = in_flight.max(tasks.filter(|task| matches!(task, Task::Run(_))).count());
        }

        let result = |ticket| {
            Some(harness.oracle.results.get(ticket)?.as_ref().map(drop).map_err(|error| error.kind))
        };
        let results: Vec<_> = tickets.iter().map(result).collect();
        let mishaps: Vec<_> =
            history.iter().filter(|a| !matches!(a, Action::Serve(_) | Action::Wait)).collect();
        let dissented = mishaps.iter().any(|action| matches!(action, Action::Dissent(_)));
        let (mut enabled, mut possible) = (Vec::new(), Vec::new());
        for sim_lane in harness.sim_lanes.values() {
            let (lane, task) = (sim_lane.lane, sim_lane.next_task());
            enabled.extend(task.map(|_| Action::Serve(sim_lane.queue)));
            if matches!(task, Some(Task::Run(_))) && !dissented {
                possible.push(Action::Dissent(sim_lane.queue));
            }
            if sim_lane.started && !possible.contains(&Action::Crash(lane.worker)) {
                possible.push(Action::Crash(lane.worker));
            }
        }
        if enabled.is_empty() && harness.engine.next_wake() < Duration::MAX {
            enabled.push(Action::Wait);
        }
        let at_rest = enabled.is_empty();
        possible.extend((0..results.len()).filter(|&at| results[at].is_none()).map(Action::Cancel));
        possible.extend(results.contains(&None).then_some(Action::Deadline));
        enabled.extend(possible.into_iter().filter(|_| mishaps.len() < self.mishaps));

        let mut hasher = DefaultHasher::new();
        let all = (&harness.engine, &harness.sim_lanes, &harness.host, harness.now, &results);
        (format!("{all:?}"), &harness.oracle.votes, mishaps.len(), dissented).hash(&mut hasher);
        let has_changed = |at: usize| harness.oracle.contents(launches[at].0) != before[at];
        let has_succeeded = |buffer| {
            launches
                .iter()
                .zip(&results)
                .any(|(it, result)| it.0 == buffer && *result == Some(Ok(())))
        };
        let attempts = |ticket| harness.oracle.records.get(ticket).map(|record| record.attempts);
        let state = State {
            history: history.into(),
            fingerprint: hasher.finish(),
            enabled,
            broken: None,
            is_all_or_nothing: (0..launches.len())
                .all(|at| has_changed(at) == has_succeeded(launches[at].0)),
            attempts: tickets.iter().map(attempts).collect(),
            results,
            in_flight,
        };
        if at_rest {
            assert!(!state.results.contains(&None), "progress: it is stuck");
            assert_eq!(harness.oracle.unclosed_records(), 0, "progress: a record stays open");
            for (buffer, _) in launches {
                script
                    .call(Call::Read(buffer), no_faults)
                    .expect("strong: a buffer cannot be read");
            }
            assert_eq!(script.drop_everything(), None, "leak");
        }
        state
    }
}

impl Model for Commit {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![self.state(Vec::new())]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        actions.extend(&state.enabled);
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        Some(self.state(state.history.iter().copied().chain([action]).collect()))
    }

    fn properties(&self) -> Vec<Property<Self>> {
        type P = Property<Commit>;
        vec![
            P::always("every check holds", |_, s| s.broken.is_none()),
            P::always("all or nothing", |_, s| s.is_all_or_nothing || s.broken.is_some()),
            P::always("one fault is masked, and a cancellation ends no other launch", |_, s| {
                let is_fault = |a: &&Action| matches!(a, Action::Dissent(_) | Action::Crash(_));
                let is_spared = |at: usize| {
                    s.results[at].is_none_or(|it| it.is_ok())
                        || s.history.contains(&Action::Cancel(at))
                };
                (0..s.results.len()).all(is_spared)
                    || s.history.iter().filter(is_fault).count() > 1
                    || s.history.contains(&Action::Deadline)
            }),
            P::sometimes("all commit, if they can after a retry", |model, s| {
                s.results.iter().all(|result| *result == Some(Ok(())))
                    && (s.attempts.contains(&Some(2)) || model.mishaps < 2)
            }),
            P::sometimes("independent launches are in flight together", |model, s| {
                s.in_flight == 2 || !matches!(model.second, Some(Second::OnAnotherBuffer(_)))
            }),
            P::sometimes("one is cancelled", |_, s| {
                s.results.contains(&Some(Err(ErrorKind::Cancelled)))
            }),
            P::sometimes("one times out", |_, s| {
                s.results.contains(&Some(Err(ErrorKind::Timeout)))
            }),
        ]
    }
}

fn check(machine: Machine, replicas: usize, second: Option<Second>) {
    let mishaps = std::env::var("TERCET_MODEL_MISHAPS").map_or(1, |count| count.parse().unwrap());
    let model = Commit { machine, second, replicas, mishaps };
    let checker = model.checker().spawn_bfs().join();
    println!("{model:?}: {} states", checker.unique_state_count());
    checker.assert_properties();
}

#[test]
fn a_launch_on_three_devices_is_all_or_nothing() {
    check(Machine::Devices, 3, None);
}

#[test]
fn a_launch_on_a_pair_with_a_third_device_is_all_or_nothing() {
    check(Machine::Devices, 2, None);
}

#[test]
fn a_launch_on_three_partitions_in_one_worker_is_all_or_nothing() {
    check(Machine::OneWorker, 3, None);
}

#[test]
fn two_launches_in_flight_in_one_worker_are_each_all_or_nothing() {
    check(Machine::OneWorker, 3, Some(Second::OnAnotherBuffer(Priority::Normal)));
}

#[test]
fn an_urgent_launch_beside_another_on_a_pair_is_all_or_nothing() {
    check(Machine::Devices, 2, Some(Second::OnAnotherBuffer(Priority::Urgent)));
}

#[test]
fn an_urgent_launch_behind_one_on_its_buffer_takes_effect_after_it() {
    check(Machine::OneWorker, 3, Some(Second::OnTheSameBuffer));
}
