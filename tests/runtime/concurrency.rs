//! Several calls at once: order, priorities, launches in flight, and transactions.

use crate::support::*;
use std::time::{Duration, Instant};
use tercet::Priority::{Normal, Urgent};
use tercet::{Buffer, ErrorKind, Event, Kernel, Launch, Pending, Runtime, Source};

on_every_backend!(
    launches_in_flight_take_effect_in_the_order_made,
    threads_with_their_own_buffers_get_their_own_results,
    a_transaction_whose_read_fails_has_changed_nothing,
    a_crash_fails_only_the_launch_at_fault,
);

/// Makes one test of each function for each kind of lane that has several queues.
macro_rules! on_lanes_with_queues {
    ($($test:ident),+ $(,)?) => {
        mod native_queues {
            $(#[test] fn $test() { super::$test("native") })+
        }
        #[cfg(feature = "nats")]
        mod needs_nats_queues {
            $(#[test] #[ignore = "needs nats-server"] fn $test() {
                crate::hosts::on_an_agent("native", super::$test)
            })+
        }
        mod needs_gpu_queues {
            $(#[test] #[ignore = "needs a GPU"] fn $test() { super::$test("cuda") })+
        }
    };
}

on_lanes_with_queues!(
    other_calls_pass_a_long_launch,
    an_urgent_launch_passes_when_every_queue_is_taken,
    loading_a_kernel_beside_a_long_launch_holds_up_no_other,
    a_hang_fails_only_the_launch_at_fault,
);

/// A kernel of one work-item that runs for as long as it is told to.
pub struct Spin {
    rt: Runtime,
    kernel: Kernel,
    rounds_per_second: f64,
}

impl Spin {
    pub fn new(rt: &Runtime) -> Self {
        let text = "kernel void spin(global uint *y, ulong rounds) {
            uint v = y[0];
            for (ulong i = 0; i < rounds; i++) v = v * 1664525u + (v >> 7) + 1;
            y[0] = v;
        }";
        let kernel = rt.kernel(Source::portable("spin", text)).unwrap();
        let (y, rounds) = (rt.zeros::<u32>(1).unwrap(), 20_000_000u64);
        let time = |_| {
            let began = Instant::now();
            kernel.launch([1]).in_out(&y).scalar(rounds).run().unwrap().wait();
            began.elapsed()
        };
        let quickest = (0..3).map(time).min().unwrap();
        Self { rt: rt.clone(), kernel, rounds_per_second: rounds as f64 / quickest.as_secs_f64() }
    }

    pub fn launch<'a>(&'a self, y: &'a Buffer<u32>, seconds: f64) -> Launch<'a> {
        self.kernel.launch([1]).in_out(y).scalar((self.rounds_per_second * seconds) as u64)
    }

    pub fn submit(&self, seconds: f64) -> Pending {
        self.launch(&self.rt.zeros(1).unwrap(), seconds).submit().unwrap()
    }
}

#[track_caller]
fn assert_nothing_was_blamed(events: &Events) {
    let events = events.lock().unwrap();
    let blames = |event: &Event| matches!(event, Event::Finding { .. } | Event::Quarantined { .. });
    assert!(!events.iter().any(blames), "{events:#?}");
}

fn launches_in_flight_take_effect_in_the_order_made(devices: &str) {
    let rt = open(devices, "queue.depth = 8");
    let mut chains = [10, 3000, 70_000].map(|len| Chain::of(rt.clone(), len));
    let (mut rng, mut in_flight) = (fastrand::Rng::with_seed(17), Vec::new());
    for _ in 0..600 {
        let chain = &mut chains[rng.usize(..3)];
        match rng.u32(..20) {
            0 => chain.verify(),
            1 => {
                rng.shuffle(&mut chain.expected);
                chain.state.write(&chain.expected).unwrap();
            }
            choice => {
                let launch = chain.launch().priority(if choice < 6 { Urgent } else { Normal });
                in_flight.push(launch.submit().unwrap());
                chain.advance();
            }
        }
    }
    chains.iter().for_each(Chain::verify);
    for pending in in_flight {
        assert!(pending.is_done());
        assert_eq!(pending.wait().unwrap().report().attempts, 1);
    }
}

fn threads_with_their_own_buffers_get_their_own_results(devices: &str) {
    let (rt, events) = listening(builder(devices, "queue.depth = 4"));
    let chains: Vec<_> = (1..13).map(|at| Chain::of(rt.clone(), at * 500)).collect();
    std::thread::scope(|scope| {
        for mut chain in chains {
            scope.spawn(move || {
                chain.run(40);
                chain.verify();
            });
        }
    });
    rt.settle().unwrap();
    assert_nothing_was_blamed(&events);
}

fn other_calls_pass_a_long_launch(devices: &str) {
    let (rt, events) = listening(builder(devices, ""));
    let (spin, mut chain) = (Spin::new(&rt), Chain::new(rt.clone()));
    let long = spin.submit(3.0);
    chain.run(20);
    chain.verify();
    assert!(!long.is_done());
    assert!(long.wait().unwrap().is_routine());
    assert_nothing_was_blamed(&events);
}

fn an_urgent_launch_passes_when_every_queue_is_taken(devices: &str) {
    let rt = open(devices, "[kernels.stir.schedule]\npriority = 'urgent'");
    let (spin, mut chain) = (Spin::new(&rt), Chain::new(rt.clone()));
    let long = [(); 4].map(|()| spin.submit(1.0));
    for launch in 0..20 {
        let began = Instant::now();
        chain.step();
        assert!(!long.iter().any(Pending::is_done), "launch {launch} took {:?}", began.elapsed());
    }
    // The urgent launch lends its priority to the one that it depends on.
    let before = chain.launch().priority(Normal).submit().unwrap();
    chain.advance();
    chain.step();
    assert!(before.is_done() && !long.iter().any(Pending::is_done));
    long.into_iter().for_each(|pending| drop(pending.wait().unwrap()));
    chain.verify();
}

/// A CUDA driver waits for every kernel before it loads or unloads one, and stops all launches.
fn loading_a_kernel_beside_a_long_launch_holds_up_no_other(devices: &str) {
    let rt = open(devices, "");
    let (spin, mut chain) = (Spin::new(&rt), Chain::new(rt.clone()));
    let load = |value: u32| {
        let text = format!("kernel void set(global uint *y) {{ *y = {value}; }}");
        rt.kernel(Source::portable("set", text)).unwrap()
    };
    let dropped = load(1);
    let long = spin.submit(4.0);
    let began = Instant::now();
    std::thread::scope(|scope| {
        drop(dropped);
        let loading = scope.spawn(|| load(2));
        for priority in [Urgent, Normal].into_iter().cycle() {
            chain.launch().priority(priority).run().unwrap();
            chain.advance();
            assert!(!long.is_done(), "{priority:?} waited until {:?}", began.elapsed());
            if began.elapsed() > Duration::from_millis(1500) {
                break;
            }
        }
        let y = rt.zeros::<u32>(1).unwrap();
        loading.join().unwrap().launch([1]).in_out(&y).run().unwrap();
        assert_eq!(y.read().unwrap(), [2]);
    });
    assert!(long.wait().unwrap().is_routine());
    chain.verify();
}

#[test]
fn a_policy_can_ask_for_one_call_at_a_time() {
    let rt = open("native", "queue.overlap = false");
    let (spin, mut chain) = (Spin::new(&rt), Chain::new(rt.clone()));
    let long = spin.submit(0.2);
    chain.launch().priority(Urgent).run().unwrap();
    assert!(long.is_done());
    chain.advance();
    chain.verify();
}

#[test]
fn a_cancelled_launch_changes_nothing_and_a_dropped_one_goes_on() {
    let rt = open("native", "");
    let (spin, mut chain) = (Spin::new(&rt), Chain::new(rt.clone()));
    let y = rt.zeros::<u32>(1).unwrap();
    let long = spin.launch(&y, 0.5).submit().unwrap();
    long.cancel();
    assert_eq!(long.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(y.read().unwrap(), [0]);
    drop(chain.launch().submit().unwrap());
    chain.advance();
    chain.verify();
}

#[test]
fn settle_gives_the_error_of_a_launch_that_nobody_waited_for() {
    let (rt, events) = listening(builder("native", ""));
    let (spin, y) = (Spin::new(&rt), rt.zeros::<u32>(1).unwrap());
    let lacks_an_argument = || spin.kernel.launch([1]).in_out(&y).submit().unwrap();
    // The first has failed when it is dropped, and the second fails later.
    for seconds_before in [None, Some(0.2)] {
        drop(seconds_before.map(|seconds| spin.launch(&y, seconds).submit().unwrap()));
        drop(lacks_an_argument());
        refused(rt.settle(), ErrorKind::InvalidInput, &["nobody waited for", "`spin`"]);
    }
    spin.submit(0.2).cancel();
    lacks_an_argument().wait().unwrap_err();
    rt.settle().unwrap();
    let is_unclaimed = |event: &&Event| matches!(event, Event::UnclaimedError { .. });
    eventually("both are logged", || {
        events.lock().unwrap().iter().filter(is_unclaimed).count() == 2
    });
}

fn a_transaction_whose_read_fails_has_changed_nothing(devices: &str) {
    let mut chain = Chain::new(open(devices, ""));
    let (keys, mut result) = (chain.key.read().unwrap(), vec![7; chain.expected.len()]);
    let other_keys: Vec<_> = keys.iter().map(|key| !key).collect();
    let mut cycle = |chain: &Chain, keys: &[u32]| {
        let transaction = chain.rt.cycle().transaction(chain.launch()).write(&chain.key, keys);
        let outcome = transaction.read_into(&chain.state, &mut result).run();
        (outcome, result.clone())
    };
    chain.step();
    inject(&chain.rt, &["readback:lane=all,rate=1"]);
    let (outcome, read) = cycle(&chain, &other_keys);
    chain.rt.clear_faults();
    assert!(read.iter().all(|&value| value == 7));
    let error = outcome.unwrap_err();
    chain.verify_strong(&error, error.kind());

    let (outcome, read) = cycle(&chain, &keys);
    outcome.unwrap();
    chain.advance();
    assert_eq!(read, chain.expected);
    chain.verify();
}

#[test]
fn a_mistake_in_a_transaction_is_refused_before_anything_changes() {
    let chain = Chain::new(open("native", ""));
    let (cycle, zeros) = (chain.rt.cycle(), vec![0; chain.expected.len()]);
    let begin = || cycle.transaction(chain.launch()).write(&chain.key, &zeros);
    refused(begin().write(&chain.state, &[1]).run(), ErrorKind::InvalidInput, &[]);
    refused(begin().read_into(&chain.state, &mut [0]).run(), ErrorKind::InvalidInput, &[]);
    chain.verify();
}

/// Submits `flawed` among sound launches, of which a long one is running when it goes wrong.
fn assert_only_it_fails(spin: &Spin, flawed: Launch<'_>, kinds: &[ErrorKind]) {
    let mut chain = Chain::new(spin.rt.clone());
    let mut sound = vec![spin.submit(0.1)];
    let flawed = flawed.submit().unwrap();
    for priority in [Normal, Urgent, Normal] {
        sound.push(chain.launch().priority(priority).submit().unwrap());
        chain.advance();
    }
    let error = flawed.wait().unwrap_err();
    assert!(kinds.contains(&error.kind()), "{error}");
    sound.into_iter().for_each(|pending| drop(pending.wait().unwrap()));
    chain.verify();
    assert_eq!(spin.rt.quarantined_now(), [""; 0]);
}

fn a_crash_fails_only_the_launch_at_fault(devices: &str) {
    let spin = Spin::new(&open(devices, ""));
    let text = "kernel void stray(global uint *y, ulong at) { y[at] = 1; }";
    let stray = spin.rt.kernel(Source::portable("stray", text)).unwrap();
    let y = spin.rt.zeros::<u32>(1).unwrap();
    let launch = stray.launch([1]).in_out(&y).scalar(1u64 << 44);
    assert_only_it_fails(&spin, launch, &[ErrorKind::KernelFault, ErrorKind::WorkerLost]);
}

fn a_hang_fails_only_the_launch_at_fault(devices: &str) {
    let policy = "[deadline]\nattempt = '1.5s'\nlaunch = '2m'\n[recovery]\ntimeout = []";
    let spin = Spin::new(&open(devices, policy));
    let y = spin.rt.zeros::<u32>(1).unwrap();
    assert_only_it_fails(&spin, spin.launch(&y, 5.0), &[ErrorKind::Timeout]);
}

#[test]
fn time_lost_to_other_work_is_no_timeout() {
    // Each launch fits an attempt. On one core, the three together do not.
    let policy = "workers.cores = [0]\n[deadline]\nattempt = '2s'\nlaunch = '2m'";
    let (rt, events) = listening(builder("native", policy));
    let (spin, began) = (Spin::new(&rt), Instant::now());
    let workers = rt.worker_pids();
    for pending in [(); 3].map(|()| spin.submit(1.0)) {
        assert_eq!(pending.wait().unwrap().report().attempts, 1);
    }
    rt.settle().unwrap();
    assert!(began.elapsed() > Duration::from_secs(2), "the launches did not compete");
    assert_eq!(rt.worker_pids(), workers);
    assert_nothing_was_blamed(&events);
}
