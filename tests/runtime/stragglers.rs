//! One lane that stops delays nothing. The simulator checks the exact times.

use crate::support::*;
use rustix::process::Signal;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tercet::report::{Outcome, Verdict};
use tercet::{Cycle, Source};

#[test]
fn a_kernel_loads_and_the_runtime_closes_with_one_worker_frozen() {
    let mut chain = Chain::new(open("native", "deadline.build = '1h'"));
    chain.step();
    let frozen = chain.rt.worker_pids()[1];
    signal(frozen, Signal::STOP);
    let text = "kernel void k(global uint *y) { y[0] = 7; }";
    let kernel = chain.rt.kernel(Source::portable("k", text)).unwrap();
    let report = kernel.launch([1]).in_out(&chain.state).run().unwrap().report();
    assert!(report.degraded && report.verdict == Verdict::Unanimous);
    assert_eq!(chain.state.read().unwrap()[0], 7);
    chain.rt.shutdown();
    assert!(!std::path::Path::new(&format!("/proc/{frozen}")).exists());
}

#[test]
fn a_look_at_a_receipt_fits_its_cycle_and_a_later_one_sees_more() {
    let mut chain = Chain::new(open("native", ""));
    chain.step();
    let frozen = chain.rt.worker_pids()[2];
    signal(frozen, Signal::STOP);
    let cycle = Cycle::until(Instant::now() + Duration::from_millis(900));
    let receipt = cycle.run(chain.launch()).unwrap();
    assert_eq!(outcomes(&receipt.report()), [Outcome::Agreed, Outcome::Agreed, Outcome::Late]);
    assert!(!receipt.is_settled());
    signal(frozen, Signal::CONT);
    receipt.wait();
    assert_eq!(receipt.verdict(), Verdict::Unanimous);
}

/// `TERCET_TEST_TRIALS` sets the number of faults, and `TERCET_TEST_CYCLE_MS` the deadline. With
/// `--nocapture` it prints the slowest cycles, with a fault and with none.
#[test]
fn a_worker_frozen_or_killed_at_any_moment_costs_no_cycle() {
    let period = setting("TERCET_TEST_CYCLE_MS", 600);
    let policy = format!("[deadline]\ncycle = '{period}ms'\nattempt = '{}ms'", period / 2);
    // Workers that are stopped this often would rightly be quarantined.
    let mut chain = Chain::new(open("native", &format!("{policy}\n[quarantine]\nwindow = '1ms'")));
    let (keys, mut state) = (chain.key.read().unwrap(), chain.expected.clone());
    let mut cycle = |chain: &mut Chain| {
        let (began, cycle) = (Instant::now(), chain.rt.cycle());
        cycle.write(&chain.key, &keys).unwrap();
        let receipt = cycle.run(chain.launch()).unwrap();
        chain.advance();
        cycle.read_into(&chain.state, &mut state).unwrap();
        assert!(state == chain.expected);
        (began.elapsed(), receipt)
    };
    let (orders, inbox) = mpsc::channel();
    let (done, sent) = mpsc::channel();
    std::thread::spawn(move || {
        for (pid, how, delay) in inbox {
            std::thread::sleep(delay);
            signal(pid, how);
            done.send(()).unwrap();
        }
    });

    let (mut rng, trials) = (fastrand::Rng::with_seed(14), setting("TERCET_TEST_TRIALS", 6));
    let mut slowest = [Duration::ZERO; 2];
    for trial in 0..trials {
        eventually("three sound lanes", || cycle(&mut chain).1.is_routine());
        let usual = (0..10).map(|_| cycle(&mut chain).0).max().unwrap();
        let victim = chain.rt.worker_pids()[rng.usize(..3)];
        let how = if trial % 2 == 0 { Signal::STOP } else { Signal::KILL };
        orders.send((victim, how, usual.mul_f64(rng.f64()))).unwrap();
        slowest[0] = slowest[0].max(usual);
        // The loop goes on until the worker has been replaced.
        while chain.rt.worker_pids().contains(&victim) {
            slowest[1] = slowest[1].max(cycle(&mut chain).0);
        }
        sent.recv().unwrap();
    }
    println!("  {trials} faults; the slowest cycle with none, and with one: {slowest:?}");
}
