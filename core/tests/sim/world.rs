//! One seed's run in virtual time: storms of faults with restarts of the runtime between them, then
//! a drizzle, a calm, and the end.

use crate::client::{Client, in_place};
use crate::kernel::Nature;
use crate::marks::Marks;
use crate::rig::Rig;
use crate::scenario::{self, Machine, ms, one_in, pick};
use crate::station::{Damage, Fault};
use crate::weather::{Weather, assess, taint};
use fastrand::Rng;
use std::time::Duration;
use tercet_core::{Call, DeviceId, Error, LaneId, Task, Ticket};
use tercet_policies::{Advice, Guarantee};

const MOST_STEPS: u64 = 100_000;
/// Longer than a restart's back-off, the breaker's window and a hung task together.
const TIME_TO_RECOVER: Duration = ms(30_000);

struct World {
    rng: Rng,
    rig: Rig,
    weather: Weather,
    client: Client,
    /// The number of calls made, which is the clock of the weather.
    calls: u64,
    stormy: bool,
    /// The most microseconds that a healthy lane takes over a task.
    pace: u64,
    /// The most microseconds for which the driver lets events pile up.
    lag: u64,
    pump_at: Option<Duration>,
    errand_at: Option<Duration>,
    steps: u64,
}

/// Plays one seed, and panics if a check fails.
pub fn play(seed: u64, trace: bool) -> Marks {
    let mut rng = Rng::with_seed(crate::kernel::mix(seed, 0));
    let machine = pick(&mut rng, &Machine::ALL);
    let (policy, members) = scenario::policy(&mut rng, machine);
    let mut rig = Rig::new(policy, machine.topology(members));
    (rig.trace, rig.hashes_later) = (trace, one_in(&mut rng, 3));
    rig.exported = seed.is_multiple_of(2).then(Default::default);
    let restarts = pick(&mut rng, &[0, 0, 1, 3]);
    let natures = Client::natures(&mut rng);
    for life in 0..=restarts {
        let calls = pick(&mut rng, &[10, 16, 16, 40]);
        let weather = Weather::new(&mut rng, machine, &mut rig, calls);
        rig.note(format_args!("{machine:?} of {members}\n{:?}\n{weather:?}", rig.oracle.policy));
        let mut world = World {
            client: Client::new(&mut rng, natures.clone(), rig.add_scratch()),
            pace: pick(&mut rng, &[2, 100, 1500]),
            lag: pick(&mut rng, &[0, 0, 30, 400]),
            rng: rng.fork(),
            rig,
            weather,
            calls: 0,
            stormy: true,
            pump_at: None,
            errand_at: None,
            steps: 0,
        };
        world.storm(calls);
        if world.rig.oracle.sabotaged {
            return world.rig.oracle.marks;
        }
        rig = if life < restarts {
            world.rig.restart(pick(&mut rng, &[ms(1), ms(100), ms(3000)]))
        } else {
            world.drizzle(machine);
            world.calm();
            world.end();
            world.rig
        };
    }
    rig.oracle.marks
}

impl World {
    fn storm(&mut self, calls: u64) {
        while self.calls < calls {
            let depth = self.client.depth;
            self.run(Duration::MAX, |rig| {
                rig.oracle.pending.len() < depth && rig.engine.has_room()
            });
            if one_in(&mut self.rng, 6) {
                let pause = pick(&mut self.rng, &[ms(1), ms(1), ms(30), ms(30), ms(1100)]);
                self.run(self.rig.now + pause, |_| false);
            }
            self.client.act(&mut self.rng, &mut self.rig);
            self.calls += 1;
        }
        self.run(Duration::MAX, |rig| rig.oracle.pending.is_empty());
    }

    /// Lanes that stay faulty, within the budget, keep no buffer from being read.
    fn drizzle(&mut self, machine: Machine) {
        self.rig.note(format_args!("drizzle"));
        self.weather.ease(machine);
        self.stormy = false;
        let buffer = self.client.buffers[0];
        if !self.rig.oracle.may_lose && self.rig.oracle.contents(buffer).is_some() {
            self.insist("masked read", |world| world.call(Call::Read(buffer)));
        }
    }

    /// With the faults over, every buffer reads as it should or is named lost, and launches work.
    fn calm(&mut self) {
        self.rig.note(format_args!("calm"));
        self.weather = Weather::default();
        // A worker that holds several lanes is replaced only if the deadline has room for that.
        let lanes = &self.rig.oracle.lanes;
        for station in self.rig.stations.values_mut() {
            let is_shared = lanes.iter().filter(|it| it.worker == station.lane.worker).count() > 1;
            station.damage.take_if(|damage| is_shared && *damage == Damage::Heap);
        }
        for device in 0..self.rig.engine.topology().devices.len() as u32 {
            assess(&mut self.rig, DeviceId(device), Advice::Use);
        }
        for buffer in self.client.buffers.clone() {
            if self.rig.oracle.contents(buffer).is_some() {
                let name = format!("buffer{}", buffer.0);
                self.insist("read", |world| match world.call(Call::Read(buffer)) {
                    Err(e)
                        if e.guarantee == Guarantee::Basic && e.lost.contains(&(*name).into()) =>
                    {
                        Ok(())
                    }
                    result => result,
                });
            }
        }
        // A kernel stays barred from a lane, so this takes a new one.
        let (kernel, buffer) = (self.rig.add_kernel("plain", Nature::Good), self.rig.add_buffer(8));
        self.client.kernels.push(kernel);
        self.client.buffers.push(buffer);
        self.insist("load", |world| world.call(Call::Load(kernel)));
        let write = self.rig.write(buffer, 1, true, TIME_TO_RECOVER);
        self.wait(write).expect("progress: a write failed");
        self.insist("launch", |world| world.call(Call::Launch(in_place(kernel, buffer))));
        self.insist("settle", |world| world.call(Call::Settle));
    }

    /// With every handle dropped, nothing is left.
    fn end(&mut self) {
        self.rig.note(format_args!("end"));
        let Self { rig, client, .. } = self;
        rig.tell(format_args!("drop everything"), |engine| {
            client.buffers.iter().for_each(|&buffer| engine.drop_buffer(buffer));
            client.kernels.iter().for_each(|&kernel| engine.drop_kernel(kernel));
        });
        self.insist("leak", |world| {
            world.run(world.rig.now + ms(2000), Rig::is_quiet);
            world.rig.leftovers().map_or(Ok(()), Err)
        });
    }

    /// Tries until it works, while an operator ends every quarantine.
    fn insist<E: std::fmt::Display>(
        &mut self,
        what: &str,
        attempt: impl Fn(&mut Self) -> Result<(), E>,
    ) {
        let (until, mut pause) = (self.rig.now + TIME_TO_RECOVER, ms(30));
        loop {
            for unit in self.rig.oracle.quarantined.clone() {
                self.rig.rule(unit, false);
            }
            let Err(error) = attempt(self) else { return };
            assert!(self.rig.now < until, "progress: {what}: {error}");
            self.run(self.rig.now + pause, |_| false);
            pause *= 2;
        }
    }

    fn call(&mut self, call: Call) -> Result<(), Box<Error>> {
        let ticket = self.rig.submit(call, ms(5000));
        self.wait(ticket)
    }

    fn wait(&mut self, ticket: Ticket) -> Result<(), Box<Error>> {
        self.run(Duration::MAX, |rig| rig.oracle.pending.is_empty());
        self.rig.oracle.results[&ticket].clone().map(drop)
    }

    /// Lets time pass, until `until` or until `done`.
    fn run(&mut self, until: Duration, done: impl Fn(&Rig) -> bool) {
        while !done(&self.rig) {
            self.steps += 1;
            assert!(self.steps < MOST_STEPS, "busy: the run never ends");
            let lane = self.schedule();
            let pump_at = self.pump_at.unwrap_or(self.rig.engine.next_wake().max(self.rig.now));
            let others = [lane.map(|(at, _)| at), self.errand_at, Some(until)];
            let next = others.into_iter().flatten().fold(pump_at, Duration::min);
            assert!(next < Duration::MAX, "deadline: nothing more will happen");
            if one_in(&mut self.rng, 3) {
                self.rig.now += (next - self.rig.now) * self.rng.u32(..4) / 4;
                self.rig.probe_if_asleep();
            }
            self.rig.now = next;
            if let Some((_, lane)) = lane.filter(|(at, _)| *at == next) {
                self.serve(lane);
            } else if self.errand_at.take_if(|at| *at == next).is_some() {
                let at = self.rng.usize(..self.rig.errands.len());
                self.rig.run_errand(at, !one_in(&mut self.rng, 4));
            } else if pump_at == next {
                self.pump_at = None;
                self.rig.pump();
            } else {
                return;
            }
            if self.stormy {
                self.weather.blow(&mut self.rng, &mut self.rig);
                self.client.waver(&mut self.rng, &mut self.rig);
            }
        }
    }

    /// Gives a time to all that has none yet, and says which lane is done first.
    fn schedule(&mut self) -> Option<(Duration, LaneId)> {
        let Self { rng, rig, weather, .. } = self;
        let (now, micros) = (rig.now, Duration::from_micros);
        if rig.stale && self.pump_at.is_none() {
            self.pump_at = Some(now + micros(rng.u64(..=self.lag)));
        }
        if !rig.errands.is_empty() && self.errand_at.is_none() {
            self.errand_at = Some(now + micros(rng.u64(..2 * self.pace)));
        }
        let (mut first, mut slowed) = (None::<(Duration, LaneId)>, Vec::new());
        for (&id, station) in rig.stations.iter_mut().filter(|(_, s)| s.next_task().is_some()) {
            let (due, _) = *station.due.get_or_insert_with(|| {
                let delay = weather.delay(rng, id, self.calls);
                slowed.extend(delay.map(|_| station.lane.worker));
                let takes = micros(rng.u64(1..=self.pace)) + delay.unwrap_or_default();
                (now + takes, takes)
            });
            first = Some(first.map_or((due, id), |first| first.min((due, id))));
        }
        slowed.into_iter().for_each(|worker| taint(rig, |lane| lane.worker == worker));
        first
    }

    fn serve(&mut self, id: LaneId) {
        let (station, rig) = (&self.rig.stations[&id], &self.rig);
        let (lane, is_run) = (station.lane, matches!(station.next_task(), Some(Task::Run(_))));
        let fault = self.weather.fault(&mut self.rng, rig, &lane, self.calls);
        match fault {
            None => {}
            Some(Fault::Wrong(_)) if !is_run => {}
            Some(Fault::Wrong(_) | Fault::KnownAnswers | Fault::Upload | Fault::ReadBack) => {
                taint(&mut self.rig, |other| other.id == id)
            }
            Some(Fault::DeviceLost) => taint(&mut self.rig, |other| other.device == lane.device),
            Some(_) => taint(&mut self.rig, |other| other.worker == lane.worker),
        }
        self.rig.serve(id, fault);
    }
}
