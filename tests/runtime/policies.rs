//! What a policy changes.

use crate::support::*;
use std::time::{Duration, Instant};
use tercet::policy::Action;
use tercet::report::{Outcome::*, Report, Verdict};
use tercet::{Cycle, ErrorKind, Separation, Source};

fn chain(devices: usize, policy: &str) -> Chain {
    Chain::new(virtual_devices(devices, policy).open().unwrap())
}

fn actions(report: &Report) -> Vec<Action> {
    report.recovery.iter().map(|step| step.action).collect()
}

#[test]
fn a_pair_gets_a_third_only_when_it_needs_one() {
    let mut chain = chain(3, "[redundancy]\nreplicas = 2");
    let clean = chain.step();
    assert_eq!((outcomes(&clean), clean.degraded), (vec![Agreed; 2], false));
    for (fault, outcome) in [("bitflip:lane=1", Dissented), ("crash:lane=1", Failed)] {
        inject(&chain.rt, &[fault]);
        let report = chain.step();
        assert_eq!((outcomes(&report), report.attempts), (vec![Agreed, outcome, Agreed], 1));
    }
    chain.verify();
}

#[test]
fn a_lane_whose_partner_times_out_is_unconfirmed_but_two_that_differ_both_dissent() {
    let pair = "redundancy = { replicas = 2, max_replicas = 2 }\nrecovery = { timeout = [], mismatch = [] }";
    for (fault, expected) in
        [("bitflip:lane=1", [Dissented; 2]), ("hang:lane=1", [Unconfirmed, Failed])]
    {
        // After a split vote, the next launch might pass lane 1 over.
        let chain = chain(3, &format!("{pair}\n{QUICK}"));
        inject(&chain.rt, &[fault]);
        let report = chain.launch().run().unwrap_err().receipt().unwrap().report();
        assert_eq!((outcomes(&report), report.discrepancies()), (expected.into(), vec![]));
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_pair_on_halves_breaks_its_tie_on_three_partitions_needs_gpu() {
    for (fault, outcome) in [("bitflip:lane=1", Dissented), ("oom:lane=1", Failed)] {
        let mut chain = Chain::new(open("cuda", "[redundancy]\nreplicas = 2"));
        assert_eq!(outcomes(&chain.step()), [Agreed; 2]);
        inject(&chain.rt, &[fault]);
        let report = chain.step();
        let all: Vec<_> = report.ballots.iter().map(|it| (it.attempt, it.outcome)).collect();
        assert_eq!(all, [(1, Agreed), (1, outcome), (2, Agreed), (2, Agreed), (2, Agreed)]);
        assert_eq!((report.separation, actions(&report)), (Separation::Partition, vec![]));
        assert_eq!(outcomes(&chain.step()), [Agreed; 2]);
        chain.verify();
    }
}

#[test]
fn a_split_vote_widens_and_its_quorum_grows() {
    let mut chain = chain(5, "");
    inject(&chain.rt, &["bitflip:lane=0", "bitflip:lane=1"]);
    let report = chain.step();
    assert_eq!(
        (outcomes(&report), report.attempts),
        (vec![Dissented, Dissented, Agreed, Agreed, Agreed], 1)
    );
    chain.verify();
}

#[test]
fn five_replicas_outvote_two_that_agree_on_a_wrong_answer() {
    let mut chain =
        chain(3, "[redundancy]\nseparation = 'shared'\n[kernels.stir.redundancy]\nreplicas = 5");
    inject(&chain.rt, &["bitflip:lane=0,common=true", "bitflip:lane=1,common=true"]);
    let report = chain.step();
    assert_eq!(report.ballots[0].digests, report.ballots[1].digests);
    assert_eq!(
        (outcomes(&report), report.quorum),
        (vec![Dissented, Dissented, Agreed, Agreed, Agreed], 3)
    );
    chain.verify();
}

#[test]
fn actions_are_taken_in_their_order() {
    let mut chain = chain(5, "[recovery]\nresources = ['retry', 'retry', 'failover']");
    inject(&chain.rt, &["oom:lane=0,rate=1", "oom:lane=1,rate=1"]);
    let report = chain.step();
    assert_eq!(actions(&report), [Action::Retry, Action::Retry, Action::Failover]);
    let last: Vec<_> =
        report.ballots.iter().filter(|b| b.attempt == 4).map(|b| b.device.as_str()).collect();
    assert_eq!(last, ["virtual:2", "virtual:3", "virtual:4"]);
    chain.verify();
}

#[test]
fn the_quarantine_action_takes_out_the_lanes_that_failed() {
    let mut chain = chain(5, "[recovery]\nworker_lost = ['quarantine']");
    inject(&chain.rt, &["crash:lane=0", "crash:lane=2"]);
    assert_eq!(actions(&chain.step()), [Action::Quarantine]);
    assert_eq!(chain.rt.quarantined_now(), ["virtual:0", "virtual:2"]);
    chain.verify();
}

#[test]
fn the_wait_action_outlasts_devices_that_come_back() {
    let mut chain = chain(3, "[recovery]\ndevice_lost = ['wait']");
    chain.run(5);
    inject(&chain.rt, &["lost:lane=all,ms=300"]);
    assert_eq!(actions(&chain.step()), [Action::Wait]);
    chain.verify();
}

#[test]
fn a_policy_that_cannot_be_met_is_refused_with_what_would_meet_it() {
    let rt = virtual_devices(2, "[redundancy]\nseparation = 'device'").open().unwrap();
    let error = rt.kernel(Source::portable("k", "kernel void k() {}")).unwrap_err();
    assert!(
        error.kind() == ErrorKind::NoDevice && error.message().contains("set separation ="),
        "{error}"
    );
    assert_eq!(rt.worker_pids(), [0; 0]);
    assert_eq!(
        chain(2, "[redundancy]\nseparation = 'device'\nreplicas = 2").step().separation,
        Separation::Device
    );
    assert!(chain(2, "").step().separation < Separation::Device);
}

#[test]
fn a_straggler_does_not_hold_up_launches_for_long() {
    let mut chain = chain(3, "[deadline]\nattempt = '50s'\nlaunch = '100s'");
    inject(&chain.rt, &["hang:lane=0"]);
    let reports: Vec<_> = chain.run(50).iter().map(tercet::Receipt::report).collect();
    assert_eq!(
        (outcomes(&reports[0]), reports[0].verdict),
        (vec![Late, Agreed, Agreed], Verdict::Majority)
    );
    assert!(reports[49].degraded);
    chain.verify();
}

#[test]
fn one_deadline_covers_a_whole_cycle() {
    let mut chain = chain(3, "");
    let (frame, mut result) = (chain.expected.clone(), vec![0; 3000]);
    let cycle = Cycle::until(Instant::now() + Duration::from_secs(60));
    cycle.write(&chain.state, &frame).unwrap();
    cycle.run(chain.launch()).unwrap();
    cycle.read_into(&chain.state, &mut result).unwrap();
    chain.advance();
    assert!(result == chain.expected);

    let over = Cycle::until(Instant::now());
    result.fill(7);
    chain.verify_strong(&over.write(&chain.state, &frame).unwrap_err(), ErrorKind::Timeout);
    chain.verify_strong(&over.run(chain.launch()).unwrap_err(), ErrorKind::Timeout);
    chain
        .verify_strong(&over.read_into(&chain.state, &mut result).unwrap_err(), ErrorKind::Timeout);
    assert_eq!(result, [7; 3000]);
}

#[test]
fn the_log_stays_within_the_policy() {
    let mut chain = chain(3, "[checkpoint]\nlog_memory = '64KiB'");
    for _ in 0..500 {
        // Each launch reads a new frame, which the log must keep until the next checkpoint.
        chain.key.write(&chain.key.read().unwrap()).unwrap();
        chain.run(1);
        let usage = chain.rt.usage();
        assert!(usage.log_memory < (64 << 10) + 2 * 16_000 && usage.values < 40, "{usage:?}");
    }
    kill_workers(&chain.rt);
    chain.verify();
}

#[test]
fn a_spare_takes_over_from_a_dead_worker() {
    if in_own_process(&[]) {
        let mut chain = chain(3, "[workers]\nspare = true");
        chain.run(5);
        eventually("the spares", || children().len() == 6);
        let before = children();
        kill_workers(&chain.rt);
        chain.run(5);
        assert!(chain.rt.worker_pids().iter().all(|pid| before.contains(pid)));
        chain.verify();
        drop(chain);
        assert_eq!(children(), [0; 0]);
    }
}
