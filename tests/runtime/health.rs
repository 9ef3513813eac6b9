//! Devices' sensors, read by real monitors from a stand-in NVML, and what follows from them.

use crate::support::*;
use std::collections::BTreeSet;
use std::path::PathBuf;
use tercet::inventory::Health;
use tercet::report::Report;
use tercet::{Advice, Builder, ErrorKind, Event, HealthState, Ledger, Runtime};

/// A timeout that a busy machine does not reach.
const FAST_SENSORS: &str = "[health]\ninterval = '20ms'\ntimeout = '60s'\n";

struct Nvml(tempfile::TempDir);

impl Nvml {
    fn new() -> Self {
        let nvml = Self(tempfile::tempdir().unwrap());
        nvml.set("nvml.c", include_str!("../../backends/tests/stand_in_nvml.c"));
        let mut cc = std::process::Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o", "nvml.so", "nvml.c"]).current_dir(nvml.0.path());
        assert!(cc.arg(format!("-DFOLDER={:?}", nvml.0.path())).status().unwrap().success());
        nvml
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn set(&self, name: &str, value: impl ToString) -> &Self {
        std::fs::write(self.path("next"), value.to_string()).unwrap();
        std::fs::rename(self.path("next"), self.path(name)).unwrap();
        self
    }

    fn cards(&self, count: usize, policy: &str) -> Builder {
        virtual_devices(count, policy).nvml(self.path("nvml.so")).state(self.path("state"))
    }

    /// Raises an Xid on card 0, and waits until the runtime has acted on it.
    fn raise(&self, rt: &Runtime, xid: u32) {
        self.set("0.xid", xid);
        eventually("the Xid is seen", || health(rt, 0).recent_xids.last() == Some(&xid));
    }

    fn monitors(&self, card: usize) -> Vec<String> {
        let starts = std::fs::read_to_string(self.path(&format!("{card}.starts")));
        starts.unwrap_or_default().lines().map(String::from).collect()
    }
}

fn health(rt: &Runtime, card: usize) -> Health {
    rt.inventory().devices.swap_remove(card).health
}

fn cards_used(report: &Report) -> BTreeSet<usize> {
    let number = |device: &str| device["virtual:".len()..].parse().unwrap();
    report.ballots.iter().map(|ballot| number(&ballot.device)).collect()
}

#[test]
fn a_probe_that_hangs_goes_stale_and_is_replaced_while_work_goes_on() {
    let nvml = Nvml::new();
    let (rt, events) = listening(nvml.cards(3, "[health]\ninterval = '20ms'\ntimeout = '1s'"));
    let mut chain = Chain::new(rt.clone());
    eventually("a reading", || health(&rt, 0).state == HealthState::Healthy);
    nvml.set("0.stuck", 1);
    eventually("staleness", || health(&rt, 0).stale);
    let stale = health(&rt, 0);
    assert_eq!(stale.state, HealthState::Unknown);
    assert!(stale.age_ms.unwrap() >= 1000 && stale.reason.unwrap().contains("did not answer"));
    assert_eq!(cards_used(&chain.step()), [0, 1, 2].into());
    eventually("the others are read", || health(&rt, 1).state == HealthState::Healthy);
    let is_stale = |event: &Event| matches!(event, Event::Stale { id, .. } if id == "virtual:0");
    eventually("the event", || events.lock().unwrap().iter().any(is_stale));

    nvml.set("0.stuck", 3);
    eventually("a crash", || health(&rt, 0).reason.unwrap().contains("crashed"));
    nvml.set("0.stuck", 0);
    eventually("recovery", || health(&rt, 0).state == HealthState::Healthy);
    chain.verify();
}

#[test]
fn probes_that_outlive_their_kill_do_not_pile_up() {
    let nvml = Nvml::new();
    nvml.set("0.stuck", 2);
    let rt = nvml.cards(3, "[health]\ninterval = '20ms'\ntimeout = '300ms'").open().unwrap();
    let alive = || {
        let is_alive = |pid: &&String| std::fs::exists(format!("/proc/{pid}")).unwrap();
        nvml.monitors(0).iter().filter(is_alive).count()
    };
    let at_its_limit =
        || health(&rt, 0).reason.unwrap().contains("have not exited") && alive() == 4;
    eventually("the limit", at_its_limit);
    let mut chain = Chain::new(rt.clone());
    chain.run(20);
    chain.verify();
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!((alive(), health(&rt, 0).state), (4, HealthState::Unknown));
}

#[test]
fn harmless_xids_remove_nothing_and_a_fatal_one_outlasts_a_restart() {
    let nvml = Nvml::new();
    nvml.set("0.uncorrected", 7);
    let mut chain = Chain::new(nvml.cards(4, FAST_SENSORS).open().unwrap());
    let generation = |report: Report| {
        report.ballots.iter().find(|ballot| ballot.device == "virtual:0").unwrap().generation
    };
    [13, 31, 63].into_iter().for_each(|xid| nvml.raise(&chain.rt, xid));
    assert_eq!(generation(chain.step()), 1);
    nvml.raise(&chain.rt, 94);
    chain.rt.settle().unwrap();
    eventually("health", || health(&chain.rt, 0).state == HealthState::Healthy);
    assert_eq!(generation(chain.step()), 2);
    assert!(chain.rt.quarantined_now().is_empty());

    nvml.raise(&chain.rt, 79);
    assert_eq!(cards_used(&chain.step()), [1, 2, 3].into());
    chain.verify();
    drop(chain);

    let ledger = Ledger::at(nvml.path("state")).read().unwrap();
    assert!(ledger.entry("virtual:0").unwrap().reason.contains("Xid 79"));
    let mut chain = Chain::new(nvml.cards(4, FAST_SENSORS).open().unwrap());
    assert_eq!(health(&chain.rt, 0).state, HealthState::Quarantined);
    assert_eq!(cards_used(&chain.step()), [1, 2, 3].into());
}

#[test]
fn an_unreadable_card_works_as_unknown_and_a_wedged_one_gets_no_work() {
    let nvml = Nvml::new();
    nvml.set("0.status", 3).set("1.status", 16).set("2.recovery", 1).set("3.status", 15);
    let mut chain = Chain::new(nvml.cards(6, FAST_SENSORS).open().unwrap());
    assert_eq!(cards_used(&chain.step()), [0, 4, 5].into());
    assert_eq!(chain.rt.worker_pids().len(), 3);
    chain.verify();
    use HealthState::{Healthy, Lost, Quarantined, Unknown};
    let states = [0, 1, 2, 3, 4].map(|card| health(&chain.rt, card).state);
    assert_eq!(states, [Unknown, Quarantined, Quarantined, Lost, Healthy]);

    let refusal = chain.rt.release("virtual:1").unwrap_err();
    assert!(refusal.message().contains("needs a reset"), "{refusal}");
    nvml.set("1.status", 0);
    eventually("the reset", || health(&chain.rt, 1).advice == Advice::Use);
    assert_eq!(health(&chain.rt, 1).state, Quarantined);
    chain.rt.release("virtual:1").unwrap();
    assert_eq!(health(&chain.rt, 1).state, Healthy);
}

#[test]
fn no_recovery_action_reads_as_healthy_be_it_unknown() {
    use Advice::{Remove, Use, Wait};
    use HealthState::{Healthy, Quarantined, Suspect};
    let (nvml, actions) = (Nvml::new(), [0, 2, 3, 5, 6, 7, 8, u32::MAX]);
    for (card, action) in actions.into_iter().enumerate() {
        nvml.set(&format!("{card}.recovery"), action);
    }
    let rt = nvml.cards(actions.len(), "health.timeout = '60s'").open().unwrap();
    let found = [0, 1, 2, 3, 4, 5, 6, 7].map(|card| health(&rt, card));
    let (waits, removed) = ((Wait, Suspect), (Remove, Quarantined));
    assert_eq!(
        found.map(|health| (health.advice, health.state)),
        [(Use, Healthy), removed, waits, waits, removed, removed, waits, waits]
    );
}

#[test]
fn an_injected_xid_109_replaces_the_worker_and_quarantines_nothing() {
    let mut chain = Chain::new(virtual_devices(3, "").open().unwrap());
    inject(&chain.rt, &["xid:code=109,lane=1"]);
    chain.step();
    chain.rt.settle().unwrap();
    let report = chain.step();
    let generations: Vec<_> = report.ballots.iter().map(|ballot| ballot.generation).collect();
    assert_eq!((generations, chain.rt.quarantined_now()), (vec![1, 2, 1], vec![]));
    chain.verify();
}

#[test]
fn hot_cards_rest_for_as_long_as_the_others_make_a_quorum() {
    let nvml = Nvml::new();
    let mut chain = Chain::new(nvml.cards(3, FAST_SENSORS).open().unwrap());
    for (card, degrees, advice, used) in [
        (0, 95, Advice::Wait, &[1, 2][..]),
        (1, 95, Advice::Wait, &[0, 1, 2]),
        (0, 60, Advice::Use, &[0, 2]),
    ] {
        nvml.set(&format!("{card}.temperature"), degrees);
        eventually("the advice", || health(&chain.rt, card).advice == advice);
        assert_eq!(Vec::from_iter(cards_used(&chain.step())), used);
    }
    chain.verify();
}

#[test]
fn with_the_wait_action_a_launch_waits_for_cards_to_cool() {
    let nvml = Nvml::new();
    nvml.set("0.temperature", 70).set("1.recovery", 4);
    let policy = format!("{FAST_SENSORS}max_temperature = 65\n[recovery]\nno_device = ['wait']");
    let (rt, events) = listening(nvml.cards(3, &policy));
    let mut chain = Chain::new(rt);
    let soon = std::time::Instant::now() + std::time::Duration::from_millis(200);
    let error = chain.launch().by(soon).run().unwrap_err();
    chain.verify_strong(&error, ErrorKind::Timeout);

    let waits =
        || events.lock().unwrap().iter().filter(|e| matches!(e, Event::Recovering { .. })).count();
    let before = waits();
    std::thread::scope(|scope| {
        let launch = scope.spawn(|| chain.step());
        eventually("the launch waits", || waits() > before);
        nvml.set("0.temperature", 50);
        assert_eq!(cards_used(&launch.join().unwrap()), [0, 2].into());
    });
}

#[test]
fn the_cpu_is_read_from_the_kernel_and_never_through_nvml() {
    let nvml = Nvml::new();
    let edac = "sys/devices/system/edac/mc/mc0";
    let open = |policy| builder("native", policy).nvml(nvml.path("nvml.so")).sysroot(nvml.0.path());
    let rt = open(FAST_SENSORS).open().unwrap();
    Chain::new(rt.clone()).step();
    assert_eq!(health(&rt, 0).state, HealthState::Unknown);

    std::fs::create_dir_all(nvml.path(edac)).unwrap();
    nvml.set(&format!("{edac}/ue_count"), 3);
    eventually("a reading", || health(&rt, 0).state == HealthState::Healthy);
    let unread = health(&open("health.interval = 'off'").open().unwrap(), 0);
    assert_eq!((unread.state, unread.reading), (HealthState::Unknown, None));
    nvml.set(&format!("{edac}/ue_count"), 5);
    eventually("its removal", || rt.quarantined_now() == ["cpu"]);
    assert!(nvml.monitors(0).is_empty());
}

#[test]
fn a_busy_card_ranks_below_idle_ones_and_a_suspect_one_below_that() {
    let nvml = Nvml::new();
    nvml.set("0.temperature", 95).set("0.load", 0).set("1.load", 95);
    nvml.set("2.load", 50).set("3.load", 0).set("4.load", 0);
    let mut chain = Chain::new(nvml.cards(5, FAST_SENSORS).open().unwrap());
    assert_eq!(cards_used(&chain.step()), [2, 3, 4].into());
    let ranks = chain.kernel.ranking();
    let last: Vec<_> = ranks[3..].iter().map(|rank| (&*rank.device, &*rank.reason)).collect();
    assert_eq!(last, [("virtual:1", "it is busy"), ("virtual:0", "its health is in doubt")]);
}
