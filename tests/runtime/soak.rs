//! A long chain while workers are killed and stopped from outside.

use crate::support::*;
use rustix::process::Signal;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const POLICY: &str = "
    [deadline]
    attempt = '500ms'
    launch = '5m'
    [recovery]
    worker_lost = ['retry', 'retry', 'retry', 'retry', 'retry', 'retry', 'retry', 'retry']
    timeout = ['retry', 'retry', 'retry', 'retry', 'retry', 'retry', 'retry', 'retry']
    [workers]
    start = '3s'
";

const LAUNCHES: u64 = 10_000;

#[test]
fn ten_thousand_launches_end_bit_exact_and_nothing_grows() {
    if !in_own_process(&[]) {
        return;
    }
    let mut chain = Chain::new(open("native", POLICY));
    let (rt, progress) = (chain.rt.clone(), AtomicU64::new(0));
    let footprint = |chain: &mut Chain| {
        eventually("three lanes", || chain.try_step().unwrap().is_routine());
        chain.rt.settle().unwrap();
        (descriptors(), resident_kib(std::process::id()))
    };
    let (mut blows, mut halfway) = ([0; 4], (0, 0));
    let at_start = footprint(&mut chain);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = blake3::Hasher::new().update(b"storm").finalize_xof();
            let mut next = 0;
            while progress.load(Relaxed) < LAUNCHES {
                let mut roll = [0; 4];
                random.fill(&mut roll);
                // Paced by launches, so that a busy machine gets as many signals.
                next += 40 + u64::from(roll[0]);
                while progress.load(Relaxed) < next.min(LAUNCHES - 100) {
                    std::thread::sleep(std::time::Duration::from_micros(300));
                }
                if next >= LAUNCHES - 100 {
                    break;
                }
                let (stop, all) = (roll[1] % 4 == 0, roll[2] % 3 == 0);
                let workers = rt.worker_pids();
                let victims = workers
                    .iter()
                    .enumerate()
                    .filter(|(at, _)| all || *at == usize::from(roll[3]) % workers.len());
                victims.for_each(|(_, &pid)| {
                    signal(pid, if stop { Signal::STOP } else { Signal::KILL })
                });
                blows[usize::from(stop) * 2 + usize::from(all)] += 1;
            }
        });
        for launch in 1..=LAUNCHES {
            let result = chain.try_step();
            progress.store(if result.is_ok() { launch } else { LAUNCHES }, Relaxed);
            result.unwrap();
            if launch == LAUNCHES / 2 {
                halfway = (descriptors(), resident_kib(std::process::id()));
            }
        }
    });
    chain.verify();
    assert!(blows.iter().all(|&count| count > 0), "{blows:?}");
    let at_end = footprint(&mut chain);
    eventually("as many descriptors as at the start", || descriptors() <= at_start.0);
    assert!(at_end.1 < halfway.1 + 4096, "{at_start:?} {halfway:?} {at_end:?}");
    assert_eq!(chain.rt.quarantined_now(), [""; 0]);
    println!("blows {blows:?}; descriptors and KiB: {at_start:?} {halfway:?} {at_end:?}");
}
