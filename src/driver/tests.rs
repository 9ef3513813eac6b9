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
