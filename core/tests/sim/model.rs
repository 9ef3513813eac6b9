//! The commit protocol, model-checked: every interleaving of one in-place launch on three lanes.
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
use tercet_core::{Call, LaneId, Task, WorkerId};
use tercet_policies::{Action as Recovery, ErrorKind};

const ALLOWED: Duration = ms(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    Serve(LaneId),
    /// The lane runs the launch, and gets it wrong.
    Dissent(LaneId),
    Crash(WorkerId),
    Cancel,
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
    result: Option<Result<(), ErrorKind>>,
    /// The attempts of the launch, once its record is closed.
    attempts: Option<u32>,
    changed: bool,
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

#[derive(Clone, Copy)]
struct Commit {
    machine: Machine,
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
        let (harness, before) = (&mut script.harness, script.buffer);
        let before = harness.oracle.contents(before);
        let deadline = harness.now + ALLOWED;
        let ticket = harness.submit(Call::Launch(in_place(script.kernel, script.buffer)), ALLOWED);
        for action in [None].into_iter().chain(history.iter().map(Some)) {
            match action {
                None => {}
                Some(&Action::Serve(lane)) => harness.serve(lane, None),
                Some(&Action::Dissent(lane)) => harness.serve(lane, Some(Fault::Wrong(0))),
                Some(&Action::Crash(worker)) => harness.crash(worker),
                Some(Action::Cancel) => harness.cancel(ticket),
                Some(Action::Deadline) => harness.now = deadline,
                Some(Action::Wait) => harness.now = harness.engine.next_wake(),
            }
            harness.pump();
            while harness.engine.next_wake() <= harness.now {
                harness.pump();
            }
            harness.check_if_asleep();
            // A start and its builds are one step.
            let builds = |s: &&SimLane| matches!(s.next_task(), Some(Task::Build(_)));
            while let Some(lane) = harness.sim_lanes.values().find(builds).map(|s| s.lane.id) {
                harness.serve(lane, None);
                harness.pump();
            }
        }

        let result = harness.oracle.results.get(&ticket);
        let result = result.map(|result| result.as_ref().map(drop).map_err(|error| error.kind));
        let mishaps: Vec<_> =
            history.iter().filter(|a| !matches!(a, Action::Serve(_) | Action::Wait)).collect();
        let dissented = mishaps.iter().any(|action| matches!(action, Action::Dissent(_)));
        let (mut enabled, mut possible) = (Vec::new(), Vec::new());
        for sim_lane in harness.sim_lanes.values() {
            let (lane, task) = (sim_lane.lane, sim_lane.next_task());
            enabled.extend(task.map(|_| Action::Serve(lane.id)));
            if matches!(task, Some(Task::Run(_))) && !dissented {
                possible.push(Action::Dissent(lane.id));
            }
            if sim_lane.started && !possible.contains(&Action::Crash(lane.worker)) {
                possible.push(Action::Crash(lane.worker));
            }
        }
        if enabled.is_empty() && harness.engine.next_wake() < Duration::MAX {
            enabled.push(Action::Wait);
        }
        let at_rest = enabled.is_empty();
        possible.extend(
            result.is_none().then_some([Action::Cancel, Action::Deadline]).into_iter().flatten(),
        );
        enabled.extend(possible.into_iter().filter(|_| mishaps.len() < self.mishaps));

        let mut hasher = DefaultHasher::new();
        let all = (&harness.engine, &harness.sim_lanes, &harness.host, harness.now, result);
        (format!("{all:?}"), &harness.oracle.votes, mishaps.len(), dissented).hash(&mut hasher);
        let state = State {
            history: history.into(),
            fingerprint: hasher.finish(),
            enabled,
            broken: None,
            result,
            attempts: harness.oracle.records.get(&ticket).map(|record| record.attempts),
            changed: harness.oracle.contents(script.buffer) != before,
        };
        if at_rest {
            assert!(state.result.is_some() && state.attempts.is_some(), "progress: it is stuck");
            script.read(no_faults).expect("strong: the buffer cannot be read");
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
            P::always("all or nothing", |_, s| s.changed == (s.result == Some(Ok(())))),
            P::always("one fault is masked", |_, s| {
                let is_fault = |a: &&Action| matches!(a, Action::Dissent(_) | Action::Crash(_));
                s.result.is_none_or(|result| result.is_ok())
                    || s.history.iter().filter(is_fault).count() > 1
                    || s.history.iter().any(|a| matches!(a, Action::Cancel | Action::Deadline))
            }),
            P::sometimes("it commits, if it can after a retry", |model, s| {
                s.changed && (s.attempts == Some(2) || model.mishaps < 2)
            }),
            P::sometimes("it is cancelled", |_, s| s.result == Some(Err(ErrorKind::Cancelled))),
            P::sometimes("it times out", |_, s| s.result == Some(Err(ErrorKind::Timeout))),
        ]
    }
}

fn check(machine: Machine, replicas: usize) {
    let mishaps = std::env::var("TERCET_MODEL_MISHAPS").map_or(1, |count| count.parse().unwrap());
    let checker = Commit { machine, replicas, mishaps }.checker().spawn_bfs().join();
    println!("{machine:?}, {replicas} replicas: {} states", checker.unique_state_count());
    checker.assert_properties();
}

#[test]
fn a_launch_on_three_devices_is_all_or_nothing() {
    check(Machine::Devices, 3);
}

#[test]
fn a_launch_on_a_pair_with_a_third_device_is_all_or_nothing() {
    check(Machine::Devices, 2);
}

#[test]
fn a_launch_on_three_partitions_in_one_worker_is_all_or_nothing() {
    check(Machine::OneWorker, 3);
}
