//! A lane is tried in a fresh worker before it is quarantined, on probation, and at a release.

use crate::support::*;
use tercet::report::Verdict;
use tercet::{Event, Ledger};

#[cfg(target_arch = "x86_64")]
const MARK: u32 = 0x5eed_1235;

/// Flips a bit in each copy of `MARK` in the worker's loaded kernels.
#[cfg(target_arch = "x86_64")]
fn damage_code(pid: u32) {
    use std::os::unix::fs::FileExt;
    let memory = std::fs::File::options().read(true).write(true).open(format!("/proc/{pid}/mem"));
    let (memory, maps) = (memory.unwrap(), std::fs::read_to_string(format!("/proc/{pid}/maps")));
    for line in maps.unwrap().lines().filter(|line| line.contains("tercet-kernel")) {
        let mut bounds = line.split([' ', '-']).map(|it| u64::from_str_radix(it, 16).unwrap());
        let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
        let mut code = vec![0; (end - start) as usize];
        if memory.read_exact_at(&mut code, start).is_ok() {
            for (at, _) in (start..).zip(code.windows(4)).filter(|it| it.1 == MARK.to_le_bytes()) {
                memory.write_all_at(&(MARK ^ 2).to_le_bytes(), at).unwrap();
            }
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_flip_in_a_workers_code_costs_that_worker_and_no_strike() {
    use tercet::{HealthState, Source};
    for policy in ["", "quarantine.strikes = 1", "redundancy.replicas = 2", "redundancy.quorum = 3"]
    {
        let rt = open("native", policy);
        let text = format!("kernel void k(global uint *y) {{ y[get_global_id(0)] += {MARK}u; }}");
        let (kernel, y) =
            (rt.kernel(Source::portable("k", text)).unwrap(), rt.zeros::<u32>(1).unwrap());
        let run = || kernel.launch([1]).in_out(&y).run().map(|receipt| receipt.report());
        run().unwrap();
        let damaged = rt.worker_pids()[1];
        damage_code(damaged);
        // Where all three must agree, that launch fails, and no lane is outvoted.
        let struck = run().map(|report| findings(&report));
        assert_eq!(struck.is_err(), policy.contains("quorum"), "{policy}");
        assert!(struck.iter().all(|found| found == &["worker_state/none"]), "{policy}: {struck:?}");
        rt.settle().unwrap();
        assert_eq!(run().unwrap().verdict, Verdict::Unanimous, "{policy}");
        assert!(!rt.worker_pids().contains(&damaged));
        assert!(rt.health("cpu/native/1").unwrap() <= HealthState::Unknown);
        assert_eq!(y.read().unwrap(), [MARK.wrapping_mul(2 + u32::from(struck.is_ok()))]);
    }
}

/// On a GPU that worker holds all the lanes, and with no checkpoints nothing else holds the data.
fn a_quarantine_follows_a_fresh_worker_and_loses_no_data(devices: &str) {
    for fault in ["bitflip:lane=1,data=1", "stuck:lane=1,persistent=true"] {
        let (rt, events) = listening(builder(devices, "checkpoint.enabled = false"));
        let mut chain = Chain::new(rt);
        let first = chain.step().ballots[1].generation;
        inject(&chain.rt, &[fault]);
        (0..4).for_each(|_| _ = chain.step());
        chain.verify();
        assert_eq!(chain.rt.quarantined_now().len(), 1);
        chain.rt.clear_faults();
        chain.rt.release(&chain.rt.quarantined_now()[0]).unwrap();
        let after = chain.step();
        assert_eq!((after.verdict, after.ballots[1].generation), (Verdict::Unanimous, first + 2));
        chain.verify();
        chain.rt.shutdown();
        let order = events
            .lock()
            .unwrap()
            .iter()
            .filter_map(|event| match event {
                Event::WorkerReplaced { .. } => Some("replaced"),
                Event::WorkerLost { .. } => Some("lost"),
                Event::Quarantined { .. } => Some("out"),
                Event::Released { .. } => Some("in"),
                _ => None,
            })
            .collect::<Vec<_>>();
        assert_eq!(order, ["replaced", "out", "replaced", "in"], "{fault}");
    }
}

on_every_backend!(a_quarantine_follows_a_fresh_worker_and_loses_no_data);

#[test]
fn the_last_strike_is_earned_in_a_fresh_worker_and_so_is_probation() {
    let state = tempfile::tempdir().unwrap();
    let policy = "[quarantine]\nprobation_after = '1ms'\nshadow_runs = 1";
    let mut chain = Chain::new(builder("native", policy).state(state.path()).open().unwrap());
    let mut strike = || {
        inject(&chain.rt, &["bitflip:lane=1"]);
        chain.step().ballots[1].generation
    };
    assert_eq!([strike(), strike(), strike()], [1, 1, 2]);
    eventually("the release", || !chain.step().degraded);
    assert_eq!(chain.step().ballots[1].generation, 3);
    chain.rt.settle().unwrap();
    assert_eq!(Ledger::at(state.path()).read().unwrap().quarantined, []);
}
