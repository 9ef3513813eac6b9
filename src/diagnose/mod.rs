//! Active tests of each lane against answers that the host computes.

mod answers;
mod report;
mod tester;

pub use report::{Check, Diagnosis, Outcome, Request, Test};

std::cfg_select! {
    feature = "inject" => {
        mod faults;
    }
    _ => {
        impl Round<'_> {
            fn check_faults(&self) -> Result<()> {
                Ok(())
            }

            fn with_faults(&self, _: &Runtime, _: usize, _: &Lane, tests: impl FnOnce()) -> Vec<u64> {
                tests();
                Vec::new()
            }
        }
    }
}

use crate::devices::LaneLayout;
use crate::{Advice, Error, Result, Runtime};
use answers::Digests;
use crossbeam::channel::{RecvTimeoutError, bounded};
use crossbeam::queue::SegQueue;
use std::time::Instant;
use tercet_core::{Lane, Unit};
use tercet_policies::MAX_DURATION;
use tester::{Stop, Tester};

/// The most lanes that are tested at once.
const MOST_AT_ONCE: usize = 8;

impl Runtime {
    /// Tests each lane on its own, quarantined ones too, in workers of its own. Nothing that it
    /// finds changes how a device stands. An error means only that the request is wrong.
    pub fn diagnose(&self, request: &Request) -> Result<Diagnosis> {
        if request.budget.is_zero() || request.budget > MAX_DURATION {
            return Err(Error::invalid("the budget must be more than zero and less than a year"));
        }
        if request.memory.is_some_and(|bytes| !(1..=1 << 40).contains(&bytes)) {
            return Err(Error::invalid("the memory test takes from 1 byte to 1 TiB"));
        }
        let layout = &*self.0.shared.layout();
        let only = request.only.as_deref().map(|id| self.unit(id)).transpose()?;
        let wanted = |lane: &&Lane| only.is_none_or(|unit| unit.covers(lane));
        let lanes: Vec<Lane> = layout.topology.lanes.iter().filter(wanted).copied().collect();
        let deadline = Instant::now() + request.budget;
        let round = Round { layout, request, lanes, deadline, digests: Digests::default() };
        round.check_faults()?;
        let mut diagnosis = round.run();

        // Read last, so that they show what the tests brought out.
        for device in self.inventory().devices {
            if diagnosis.checks.iter().all(|check| check.device != device.id) {
                continue;
            }
            let (outcome, message) = match device.health.advice {
                Advice::Remove => (Outcome::Failed, device.health.reason),
                Advice::Use if device.health.reason.is_some() => {
                    (Outcome::Skipped, device.health.reason)
                }
                _ => (Outcome::Passed, device.health.reason),
            };
            let (id, device, test) = (device.id.clone(), device.id, Test::Sensors);
            diagnosis.checks.push(Check { device, id, test, outcome, message, elapsed_ms: 0.0 });
        }
        Ok(diagnosis)
    }
}

/// One diagnosis under way.
struct Round<'a> {
    layout: &'a LaneLayout,
    request: &'a Request,
    lanes: Vec<Lane>,
    deadline: Instant,
    digests: Digests,
}

impl Round<'_> {
    fn run(&self) -> Diagnosis {
        let (waiting, done) = (SegQueue::new(), SegQueue::new());
        self.lanes.iter().enumerate().for_each(|entry| waiting.push(entry));
        let work = || {
            while let Some((at, lane)) = waiting.pop() {
                done.push((at, self.examine(at, lane)));
            }
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| {
            // If no thread can be had, this one does it all.
            for _ in 1..cores.clamp(2, MOST_AT_ONCE) {
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        let mut done: Vec<_> = done.into_iter().collect();
        done.sort_by_key(|(at, _)| *at);
        let mut all = Diagnosis { checks: Vec::new(), faults_fired: Vec::new() };
        for (_, Diagnosis { checks, faults_fired }) in done {
            all.checks.extend(checks);
            all.faults_fired.resize(all.faults_fired.len().max(faults_fired.len()), 0);
            all.faults_fired.iter_mut().zip(faults_fired).for_each(|(sum, count)| *sum += count);
        }
        all
    }

    fn examine(&self, at: usize, lane: &Lane) -> Diagnosis {
        let topology = &self.layout.topology;
        let mut found = Diagnosis { checks: Vec::new(), faults_fired: Vec::new() };
        let mut note = |test, result: Result<(), Stop>, began: Instant| {
            let (outcome, message) =
                result.map_or_else(|Stop(how, why)| (how, Some(why)), |()| (Outcome::Passed, None));
            found.checks.push(Check {
                device: topology.name(Unit::Device(lane.device)).into(),
                id: topology.name(Unit::Lane(lane.id)).into(),
                test,
                outcome,
                message,
                elapsed_ms: began.elapsed().as_micros() as f64 / 1000.0,
            });
            outcome
        };
        let began = Instant::now();
        let tester = match began < self.deadline {
            true => Tester::new(self.layout, lane, self.request, &self.digests, self.deadline),
            false => Err(Stop::out_of_time()),
        };
        let mut tester = match tester {
            Ok(tester) => tester,
            Err(stop) => {
                note(Test::Start, Err(stop), began);
                return found;
            }
        };
        let runtime = tester.runtime.clone();
        let tests = || {
            std::thread::scope(|scope| {
                let (_testing, over) = bounded::<()>(0);
                let runtime = &runtime;
                // Without this thread the runtime's own deadlines still hold, only later.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                    if over.recv_deadline(self.deadline) == Err(RecvTimeoutError::Timeout) {
                        runtime.shutdown();
                    }
                });
                let mut stopped = false;
                for &test in Test::ALL.iter().filter(|&&test| test != Test::Sensors) {
                    let began = Instant::now();
                    let result = match stopped {
                        true => Err(Stop(Outcome::Skipped, "an earlier test did not pass".into())),
                        false => tester.run(test),
                    };
                    stopped |= note(test, result, began) > Outcome::Skipped;
                }
            })
        };
        found.faults_fired = self.with_faults(&runtime, at, lane, tests);
        found
    }
}
