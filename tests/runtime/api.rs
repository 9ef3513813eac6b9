//! The ways of calling: threads, futures, checks, listeners and traces.

use crate::support::*;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use tercet::{ErrorKind, Event, Source};

const ADD: &str = "kernel void add(global long *sum, long n) { sum[get_global_id(0)] += n; }";

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

#[test]
fn threads_share_a_runtime_a_kernel_and_a_buffer() {
    let rt = open("native", "[queue]\ndepth = 3");
    let (add, shared) =
        (rt.kernel(Source::portable("add", ADD)).unwrap(), rt.zeros::<i64>(100).unwrap());
    std::thread::scope(|scope| {
        for n in 1..=8i64 {
            let (rt, add, shared) = (&rt, &add, &shared);
            scope.spawn(move || {
                let own = rt.zeros::<i64>(10).unwrap();
                for round in 1..=100 {
                    add.launch([100]).in_out(shared).scalar(n).run().unwrap();
                    add.launch([10]).in_out(&own).scalar(n).run().unwrap();
                    assert_eq!(own.read().unwrap(), [n * round; 10]);
                }
            });
        }
    });
    assert_eq!(shared.read().unwrap(), [3600; 100]);
}

#[test]
fn everything_can_be_awaited_from_spawned_tasks() {
    let rt = open("native", "[queue]\ndepth = 2");
    block_on(async {
        let add = rt.kernel_async(Source::portable("add", ADD)).await.unwrap();
        let sum = rt.upload_async(&[1i64; 4]).await.unwrap();
        let task = |n: i64| {
            let (add, sum) = (add.clone(), sum.clone());
            tokio::spawn(async move { add.launch([4]).in_out(&sum).scalar(n).await.unwrap() })
        };
        for task in (1..=20).map(task).collect::<Vec<_>>() {
            let receipt = task.await.unwrap();
            receipt.settled().await;
            assert!(receipt.is_settled() && receipt.is_routine());
        }
        assert_eq!(sum.read_async().await.unwrap(), [211; 4]);
        let zeros = rt.zeros_async::<u8>(3).await.unwrap();
        assert_eq!(zeros.read_async().await.unwrap(), [0; 3]);
    });
}

#[test]
fn a_dropped_future_leaves_its_launch_wholly_done_or_not_done() {
    let rt = open("native", "");
    let source = "kernel void both(global int *a, global int *b) { a[get_global_id(0)]++; b[get_global_id(0)]--; }";
    let both = rt.kernel(Source::portable("both", source)).unwrap();
    let (a, b) = (rt.zeros::<i32>(5000).unwrap(), rt.zeros::<i32>(5000).unwrap());
    let mut done = 0;
    for round in 0..200 {
        let undone = round % 50 == 0;
        inject(&rt, if undone { &["slow:lane=all,ms=300"] } else { &[] });
        {
            let future = pin!(both.launch([5000]).in_out(&a).in_out(&b).into_future());
            let _ = future.poll(&mut Context::from_waker(Waker::noop()));
            std::thread::sleep(std::time::Duration::from_micros(round % 50 * 20));
        }
        let count = a.read().unwrap()[0];
        assert!(count == done || (count == done + 1 && !undone), "round {round}");
        assert!(a.read().unwrap() == [count; 5000] && b.read().unwrap() == [-count; 5000]);
        done = count;
    }
}

#[test]
fn a_full_queue_can_refuse_at_once() {
    let chain = Chain::new(open("native", "[queue]\ndepth = 1\nwhen_full = 'fail'"));
    inject(&chain.rt, &["slow:lane=all,ms=500"]);
    let error = {
        let mut first = pin!(chain.launch().into_future());
        assert!(first.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        chain.launch().run().unwrap_err()
    };
    chain.verify_strong(&error, ErrorKind::Resources);
}

#[test]
fn an_acceptance_check_sees_the_outputs_before_they_commit() {
    let mut chain = Chain::new(open("native", ""));
    let refusal = chain.launch().accept(|_| Err("implausible".into())).run().unwrap_err();
    assert!(refusal.message().contains("implausible"));
    chain.verify_strong(&refusal, ErrorKind::KernelReported);
    chain.verify_strong(
        &chain.launch().accept(|_| panic!("a bug")).run().unwrap_err(),
        ErrorKind::KernelReported,
    );

    let state = chain.state.clone();
    let reads_its_buffer = move |_: &_| state.read().map(drop).map_err(|it| it.to_string());
    let refusal = chain.launch().accept(reads_its_buffer).run().unwrap_err();
    assert!(refusal.message().contains("cannot call the runtime"), "{refusal}");

    // It could otherwise wait for a launch that waits for its own.
    let other = Chain::new(chain.rt.clone());
    let pending = Mutex::new(Some(other.launch().submit().unwrap()));
    let submits_and_waits = move |_: &_| {
        let waited = pending.lock().unwrap().take().unwrap().wait().unwrap_err();
        Err(format!("{} {waited}", other.launch().submit().unwrap_err()))
    };
    let refusal = chain.launch().accept(submits_and_waits).run().unwrap_err();
    assert_eq!(refusal.message().matches("cannot call the runtime").count(), 2, "{refusal}");

    let (state, key, seen) =
        (chain.state.clone(), chain.key.clone(), Arc::new(Mutex::new(Vec::new())));
    let sink = Arc::clone(&seen);
    let check = move |outputs: &tercet::Outputs| {
        *sink.lock().unwrap() = outputs.of(&state).unwrap().to_vec();
        outputs.of(&key).map_or(Ok(()), |_| Err("the key is no output".into()))
    };
    chain.launch().accept(check).run().unwrap();
    chain.advance();
    assert!(*seen.lock().unwrap() == chain.expected);
    chain.verify();
}

#[test]
fn every_check_of_a_sequence_and_its_launches_must_accept() {
    let chain = Chain::new(open("native", ""));
    for refusing in 0..3 {
        let check = |number| {
            move |_: &tercet::Outputs| match number == refusing {
                true => Err(format!("check {number}")),
                false => Ok(()),
            }
        };
        let first = chain.launch().accept(check(0)).accept(check(1));
        let sequence = chain.rt.sequence().then(first).then(chain.launch()).accept(check(2));
        let refusal = sequence.run().unwrap_err();
        assert!(refusal.message().contains(&format!("check {refusing}")), "{refusal}");
        chain.verify_strong(&refusal, ErrorKind::KernelReported);
    }
}

#[test]
fn an_event_is_one_line_whatever_a_worker_printed() {
    let (lanes, message) = (vec!["a".into(), "b".into()], "it said:\nforged\x1b[0m".into());
    let event = tercet::Event::WorkerLost { lanes, kind: ErrorKind::WorkerLost, message };
    assert_eq!(event.to_string(), "the worker of a, b was lost: it said: forged [0m");
}

#[test]
fn a_listener_hears_of_recovery_in_order() {
    let (rt, events) = listening(virtual_devices(3, "[quarantine]\nstrikes = 1"));
    let mut chain = Chain::new(rt);
    inject(&chain.rt, &["bitflip:lane=1"]);
    chain.step();
    eventually("four events", || events.lock().unwrap().len() == 4);
    let events = events.lock().unwrap();
    assert!(
        matches!(&events[..], [Event::Finding { .. }, Event::Strike { id }, Event::Quarantined { .. }, Event::Degraded { .. }] if id == "virtual:1"),
        "{events:?}"
    );
}

#[test]
fn empty_buffers_empty_ranges_and_one_buffer_passed_twice() {
    let rt = open("native", "");
    let source = "kernel void f(global const int *x, global int *y) { size_t i = get_global_id(0); y[i] = x[i] + 1; }";
    let kernel = rt.kernel(Source::portable("f", source)).unwrap();
    let (empty, y) = (rt.upload::<i32>(&[]).unwrap(), rt.upload(&[5, 6]).unwrap());
    kernel.launch([0]).input(&empty).output(&empty).run().unwrap();
    assert_eq!(empty.read().unwrap(), [0; 0]);
    kernel.launch([1]).input(&y).output(&y).run().unwrap();
    assert_eq!(y.read().unwrap(), [6, 6]);
    kernel.launch([0]).input(&empty).output(&y).run().unwrap();
    assert_eq!(y.read().unwrap(), [0, 0]);
}

#[test]
fn slices_of_the_wrong_length_and_foreign_buffers_are_refused() {
    let (chain, other) = (Chain::new(open("native", "")), open("rust", ""));
    let foreign = other.zeros::<u32>(3000).unwrap();
    for error in [
        chain.state.write(&[1, 2]).unwrap_err(),
        chain.state.read_into(&mut [0; 3001]).unwrap_err(),
        chain
            .kernel
            .launch([3000])
            .in_out(&chain.state)
            .input(&foreign)
            .scalar(0u32)
            .run()
            .unwrap_err(),
        chain.rt.sequence().run().unwrap_err(),
        chain.rt.kernel(Source::portable("k", "").define("A", "1\n#error")).unwrap_err(),
    ] {
        chain.verify_strong(&error, ErrorKind::InvalidInput);
    }
}

#[test]
fn the_log_keeps_what_dropped_handles_leave_behind() {
    let rt = open("native", "");
    let sum = rt.zeros::<i64>(8).unwrap();
    rt.kernel(Source::portable("add", ADD))
        .unwrap()
        .launch([8])
        .in_out(&sum)
        .scalar(3i64)
        .run()
        .unwrap();
    kill_workers(&rt);
    assert_eq!(sum.read().unwrap(), [3; 8]);
    drop(sum);
    eventually("an empty store", || rt.usage().values == 0);
}

#[test]
fn each_launch_has_a_span() {
    use tracing::span::{Attributes, Id, Record};
    struct Spans(Arc<Mutex<Vec<String>>>);
    impl tracing::Subscriber for Spans {
        fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
            true
        }
        fn new_span(&self, span: &Attributes<'_>) -> Id {
            self.0.lock().unwrap().push(format!("{} {}", span.metadata().name(), span.values()));
            Id::from_u64(1)
        }
        fn record(&self, _: &Id, _: &Record<'_>) {}
        fn record_follows_from(&self, _: &Id, _: &Id) {}
        fn event(&self, _: &tracing::Event<'_>) {}
        fn enter(&self, _: &Id) {}
        fn exit(&self, _: &Id) {}
    }
    if in_own_process(&[]) {
        let (spans, mut chain) = (Arc::default(), Chain::new(open("native", "")));
        tracing::subscriber::with_default(Spans(Arc::clone(&spans)), || chain.run(2));
        let spans = spans.lock().unwrap();
        assert!(
            spans.len() == 2 && spans[0].starts_with("launch") && spans[0].contains("stir"),
            "{spans:?}"
        );
    }
}
