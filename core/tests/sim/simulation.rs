//! One seed's run in virtual time: all its faults, with restarts of the runtime; then only the
//! faults within the budget; then none; and at last every handle dropped.

use crate::client::{Client, in_place};
use crate::coverage::Coverage;
use crate::fault::{Damage, Fault};
use crate::fault_plan::{FaultPlan, assess, mark_faulty};
use crate::harness::Harness;
use crate::kernel::Behaviour;
use crate::scenario::{self, Machine, ms, one_in, pick};
use fastrand::Rng;
use std::time::Duration;
use tercet_core::{Call, DeviceId, Error, QueueId, Task, Ticket};
use tercet_policies::{Advice, Guarantee};

const MOST_STEPS: u64 = 100_000;
/// Longer than a restart's back-off, the breaker's window and a hung task together.
const TIME_TO_RECOVER: Duration = ms(30_000);

struct Simulation {
    rng: Rng,
    harness: Harness,
    fault_plan: FaultPlan,
    client: Client,
    /// The number of calls made, by which the fault plan tells time.
    calls: u64,
    has_all_faults: bool,
    /// The most microseconds that a healthy lane takes over a task.
    pace: u64,
    /// What every third launch takes besides, on every lane.
    long_run: Duration,
    /// The most microseconds for which the driver lets events pile up.
    lag: u64,
    pump_at: Option<Duration>,
    host_task_at: Option<Duration>,
    steps: u64,
}

/// Plays one seed, and panics if a check fails.
pub fn play(seed: u64, trace: bool) -> Coverage {
    let mut rng = Rng::with_seed(crate::kernel::mix(seed, 0));
    let machine = pick(&mut rng, &Machine::ALL);
    let (policy, members) = scenario::policy(&mut rng, machine);
    let mut harness = Harness::new(policy, machine.topology(members));
    (harness.trace, harness.hashes_later) = (trace, one_in(&mut rng, 3));
    harness.exported = seed.is_multiple_of(2).then(Default::default);
    let restarts = pick(&mut rng, &[0, 0, 1, 3]);
    let behaviours = Client::behaviours(&mut rng);
    for life in 0..=restarts {
        let calls = pick(&mut rng, &[16, 22, 22, 46]);
        let fault_plan = FaultPlan::new(&mut rng, machine, &mut harness, calls);
        harness.note(format_args!(
            "{machine:?} of {members}\n{:?}\n{fault_plan:?}",
            harness.oracle.policy
        ));
        let mut simulation = Simulation {
            client: Client::new(&mut rng, behaviours.clone(), harness.add_scratch()),
            pace: pick(&mut rng, &[2, 100, 1500]),
            long_run: pick(&mut rng, &[Duration::ZERO, ms(3)]),
            lag: pick(&mut rng, &[0, 0, 30, 400]),
            rng: rng.fork(),
            harness,
            fault_plan,
            calls: 0,
            has_all_faults: true,
            pump_at: None,
            host_task_at: None,
            steps: 0,
        };
        simulation.run_with_all_faults(calls);
        if simulation.harness.oracle.sabotaged {
            return simulation.harness.oracle.coverage;
        }
        harness = if life < restarts {
            simulation.harness.restart(pick(&mut rng, &[ms(1), ms(100), ms(3000)]))
        } else {
            simulation.run_with_tolerated_faults(machine);
            simulation.run_without_faults();
            simulation.end();
            simulation.harness
        };
    }
    harness.oracle.coverage
}

impl Simulation {
    fn run_with_all_faults(&mut self, calls: u64) {
        while self.calls < calls {
            let depth = self.client.depth;
            self.run(Duration::MAX, |harness| harness.oracle.pending.len() < depth);
            if one_in(&mut self.rng, 6) {
                let pause = pick(&mut self.rng, &[ms(1), ms(1), ms(30), ms(30), ms(1100)]);
                self.run(self.harness.now + pause, |_| false);
            }
            self.client.act(&mut self.rng, &mut self.harness);
            self.calls += 1;
        }
        self.run(Duration::MAX, |harness| harness.oracle.pending.is_empty());
    }

    /// Lanes that stay faulty, within the budget, keep no buffer from being read.
    fn run_with_tolerated_faults(&mut self, machine: Machine) {
        self.harness.note(format_args!("only tolerated faults"));
        self.fault_plan.keep_tolerated(machine);
        self.has_all_faults = false;
        let buffer = self.client.buffers[0];
        if !self.harness.oracle.may_lose && self.harness.oracle.contents(buffer).is_some() {
            self.retry_until_ok("masked read", |simulation| simulation.call(Call::Read(buffer)));
        }
    }

    /// With the faults over, every buffer reads as it should or is named lost, and launches work.
    fn run_without_faults(&mut self) {
        self.harness.note(format_args!("no faults"));
        self.fault_plan = FaultPlan::default();
        // A worker that holds several lanes is replaced only if the deadline has room for that.
        let lanes = &self.harness.oracle.lanes;
        for sim_lane in self.harness.sim_lanes.values_mut() {
            let is_shared = lanes.iter().filter(|it| it.worker == sim_lane.lane.worker).count() > 1;
            sim_lane.damage.take_if(|damage| is_shared && *damage == Damage::Heap);
        }
        for device in 0..self.harness.engine.topology().devices.len() as u32 {
            assess(&mut self.harness, DeviceId(device), Advice::Use);
        }
        for buffer in self.client.buffers.clone() {
            if self.harness.oracle.contents(buffer).is_some() {
                let name = format!("buffer{}", buffer.number());
                self.retry_until_ok("read", |simulation| {
                    match simulation.call(Call::Read(buffer)) {
                        Err(e)
                            if e.guarantee == Guarantee::Basic
                                && e.lost.contains(&(*name).into()) =>
                        {
                            Ok(())
                        }
                        result => result,
                    }
                });
            }
        }
        // A kernel stays barred from a lane, so this takes a new one.
        let (kernel, buffer) =
            (self.harness.add_kernel("plain", Behaviour::Good), self.harness.add_buffer(8));
        self.client.kernels.push(kernel);
        self.client.buffers.push(buffer);
        self.retry_until_ok("load", |simulation| simulation.call(Call::Load(kernel)));
        let write = self.harness.write(buffer, 1, true, TIME_TO_RECOVER);
        self.wait(write).expect("progress: a write failed");
        self.retry_until_ok("launch", |simulation| {
            simulation.call(Call::Launch(in_place(kernel, buffer)))
        });
        self.retry_until_ok("settle", |simulation| simulation.call(Call::Settle));
    }

    /// With every handle dropped, nothing is left. A pin that was never released fails here.
    fn end(&mut self) {
        self.harness.note(format_args!("end"));
        let Self { harness, client, .. } = self;
        harness.tell(format_args!("drop everything"), |engine| {
            client.buffers.iter().for_each(|&buffer| engine.drop_buffer(buffer));
            client.kernels.iter().for_each(|&kernel| engine.drop_kernel(kernel));
        });
        self.retry_until_ok("leak", |simulation| {
            simulation.run(simulation.harness.now + ms(2000), Harness::is_quiet);
            simulation.harness.leftovers().map_or(Ok(()), Err)
        });
    }

    /// Tries until it works, while an operator ends every quarantine.
    fn retry_until_ok<E: std::fmt::Display>(
        &mut self,
        what: &str,
        attempt: impl Fn(&mut Self) -> Result<(), E>,
    ) {
        let (until, mut pause) = (self.harness.now + TIME_TO_RECOVER, ms(30));
        loop {
            for unit in self.harness.oracle.quarantined.clone() {
                self.harness.operator_quarantine(unit, false);
            }
            let Err(error) = attempt(self) else { return };
            assert!(self.harness.now < until, "progress: {what}: {error}");
            self.run(self.harness.now + pause, |_| false);
            pause *= 2;
        }
    }

    fn call(&mut self, call: Call) -> Result<(), Box<Error>> {
        let ticket = self.harness.submit(call, ms(5000));
        self.wait(ticket)
    }

    fn wait(&mut self, ticket: Ticket) -> Result<(), Box<Error>> {
        self.run(Duration::MAX, |harness| harness.oracle.pending.is_empty());
        self.harness.oracle.results[&ticket].clone().map(drop)
    }

    /// Lets time pass, until `until` or until `done`.
    fn run(&mut self, until: Duration, done: impl Fn(&Harness) -> bool) {
        while !done(&self.harness) {
            self.steps += 1;
            assert!(self.steps < MOST_STEPS, "busy: the run never ends");
            let lane = self.schedule();
            let pump_at =
                self.pump_at.unwrap_or(self.harness.engine.next_wake().max(self.harness.now));
            let others = [lane.map(|(at, _)| at), self.host_task_at, Some(until)];
            let next = others.into_iter().flatten().fold(pump_at, Duration::min);
            assert!(next < Duration::MAX, "deadline: nothing more will happen");
            if one_in(&mut self.rng, 3) {
                self.harness.now += (next - self.harness.now) * self.rng.u32(..4) / 4;
                self.harness.check_if_asleep();
            }
            self.harness.now = next;
            if let Some((_, lane)) = lane.filter(|(at, _)| *at == next) {
                self.serve(lane);
            } else if self.host_task_at.take_if(|at| *at == next).is_some() {
                let at = self.rng.usize(..self.harness.host_tasks.len());
                self.harness.run_host_task(at, !one_in(&mut self.rng, 4));
            } else if pump_at == next {
                self.pump_at = None;
                self.harness.pump();
            } else {
                return;
            }
            if self.has_all_faults {
                self.fault_plan.disturb(&mut self.rng, &mut self.harness);
                self.client.maybe_cancel(&mut self.rng, &mut self.harness);
            }
        }
    }

    /// Gives a time to each step that has none yet, and says which lane is done first.
    fn schedule(&mut self) -> Option<(Duration, QueueId)> {
        let Self { rng, harness, fault_plan, .. } = self;
        let (now, micros) = (harness.now, Duration::from_micros);
        if harness.has_news && self.pump_at.is_none() {
            self.pump_at = Some(now + micros(rng.u64(..=self.lag)));
        }
        if !harness.host_tasks.is_empty() && self.host_task_at.is_none() {
            self.host_task_at = Some(now + micros(rng.u64(..2 * self.pace)));
        }
        let (mut first, mut slowed) = (None::<(Duration, QueueId)>, Vec::new());
        for (&id, sim_lane) in harness.sim_lanes.iter_mut().filter(|(_, s)| s.next_task().is_some())
        {
            let long_run = match sim_lane.next_task() {
                Some(Task::Run(run)) if run.launch % 3 == 1 => self.long_run,
                _ => Duration::ZERO,
            };
            let (due, _) = *sim_lane.due.get_or_insert_with(|| {
                let delay = fault_plan.delay(rng, id.lane, self.calls);
                slowed.extend(delay.map(|_| sim_lane.lane.worker));
                let takes = micros(rng.u64(1..=self.pace)) + delay.unwrap_or_default() + long_run;
                (now + takes, takes)
            });
            first = Some(first.map_or((due, id), |first| first.min((due, id))));
        }
        slowed.into_iter().for_each(|worker| mark_faulty(harness, |lane| lane.worker == worker));
        first
    }

    fn serve(&mut self, id: QueueId) {
        let (sim_lane, harness) = (&self.harness.sim_lanes[&id], &self.harness);
        let (lane, is_run) = (sim_lane.lane, matches!(sim_lane.next_task(), Some(Task::Run(_))));
        let fault = self.fault_plan.fault(&mut self.rng, harness, id, self.calls);
        match fault {
            None => {}
            Some(Fault::Wrong(_)) if !is_run => {}
            Some(Fault::Wrong(_) | Fault::KnownAnswers | Fault::Upload | Fault::ReadBack) => {
                mark_faulty(&mut self.harness, |other| other.id == id.lane)
            }
            Some(Fault::DeviceLost) => {
                mark_faulty(&mut self.harness, |other| other.device == lane.device)
            }
            Some(_) => mark_faulty(&mut self.harness, |other| other.worker == lane.worker),
        }
        self.harness.serve(id, fault);
    }
}
