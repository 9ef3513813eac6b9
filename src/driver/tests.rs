//! What follows when Tercet itself goes wrong: the runtime stops, and the caller lives on.

use super::Driver;
use super::scheduler::PANICKED;
use crate::{ErrorKind, Event, Guarantee, Runtime, Source};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

fn listening() -> (Runtime, Receiver<Event>) {
    let (heard, events) = mpsc::channel();
    let builder = Runtime::builder().devices("rust").stateless();
    (builder.listener(move |event| _ = heard.send(event.clone())).open().unwrap(), events)
}

fn assert_latches(sabotage: impl FnOnce(&mut Driver)) {
    let (rt, events) = listening();
    let kernel = rt.kernel(Source::rust("k", |call| call.output::<u32>(0).map(drop))).unwrap();
    let buffer = rt.zeros::<u32>(1).unwrap();
    rt.0.shared.with(|driver, _| sabotage(driver));
    // It may commit before the panic comes.
    _ = kernel.launch([1]).output(&buffer).run();
    let event = events.recv_timeout(Duration::from_secs(60));
    assert_eq!(event, Ok(Event::Latched { reason: PANICKED.into() }));
    for error in [kernel.launch([1]).output(&buffer).run().unwrap_err(), buffer.read().unwrap_err()]
    {
        assert_eq!((error.kind(), error.guarantee()), (ErrorKind::Internal, Guarantee::None));
    }
    assert!(rt.metrics().contains("tercet_sound 0"));
}

#[test]
fn a_panic_over_an_event_latches_the_runtime() {
    assert_latches(|driver| driver.ledger_mut().1.tell(|_| panic!("planted")));
}

#[test]
fn a_worker_that_ends_after_shutdown_is_not_reported_lost() {
    let (rt, events) = listening();
    rt.kernel(Source::rust("k", |_| Ok(()))).unwrap();
    let workers: Vec<_> = rt.0.shared.layout().topology.lanes.iter().map(|it| it.worker).collect();
    assert!(!workers.is_empty());
    rt.shutdown();
    for worker in workers {
        let ending = tercet_core::Failure::invalid("it ended");
        rt.0.shared.with(|driver, now| driver.worker_ended(worker, 1, ending, now));
    }
    drop(rt);
    assert_eq!(events.try_iter().collect::<Vec<_>>(), []);
}

/// The count overflows when the launch's record closes.
#[test]
#[cfg(all(debug_assertions, feature = "inject"))]
fn a_panic_in_a_pump_latches_the_runtime() {
    let observations = super::faults::Observations { launches: u64::MAX, ..Default::default() };
    assert_latches(|driver| _ = driver.observer().observe(observations));
}

#[test]
fn a_call_that_the_scheduler_loses_fails_soon_after_its_deadline_and_the_heartbeat_stops() {
    let (rt, _events) = listening();
    let shared = &rt.0.shared;
    let (ticket, _) = shared.with(|driver, now| {
        let opened = driver.submit(tercet_core::Call::Settle.into(), None, now, now);
        driver.engine_mut().advance(now);
        while driver.engine_mut().poll_command().is_some() {}
        opened
    });
    let result =
        shared.block_on(Duration::MAX, |driver, _, waker| driver.poll_result(ticket, waker));
    assert!(result.is_err_and(|error| error.message.contains("has lost a call")));
    assert_eq!(shared.ask_if_sound().recv(), Ok(false));
}

#[test]
fn the_heartbeat_stops_while_the_caller_that_leads_is_stuck() {
    struct Stuck(crossbeam::channel::Receiver<()>);
    impl std::task::Wake for Stuck {
        fn wake(self: std::sync::Arc<Self>) {
            let _ = self.0.recv();
        }
    }
    let ((rt, _events), (release, stuck)) = (listening(), crossbeam::channel::bounded(0));
    let (shared, waker) = (&rt.0.shared, std::sync::Arc::new(Stuck(stuck)).into());
    let is_sound = || shared.ask_if_sound().recv().unwrap();
    let mut has_led = false;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            shared.block_on(Duration::MAX, |driver, now, _| {
                if !has_led {
                    driver.add_waiter(tercet_core::Ticket::nth(9), Some(&waker), now);
                }
                (std::mem::replace(&mut has_led, true) && now > Duration::from_secs(1))
                    .then_some(())
            });
        });
        let has_stopped = (0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(100));
            !is_sound()
        });
        drop(release);
        assert!(has_stopped);
    });
    assert!(is_sound());
}
