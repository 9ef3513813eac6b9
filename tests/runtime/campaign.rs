//! Campaigns through the library, and each fault model on every backend.

use crate::support::*;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::Duration;
use tercet::campaign::{Campaign, Claim, Flaw, Mix, Outcome, Run, Size, Summary, Workload};
use tercet::inject::{Fault, FaultKind};
use tercet::{Builder, Error, ErrorKind, Pending, Priority, Runtime, Source, Usage};

on_every_backend!(
    every_fault_of_the_usual_mix_is_caught_and_blamed_rightly,
    with_several_threads_no_trial_is_silent_and_no_sound_lane_is_quarantined,
);

/// Three launches of the chain, in place.
struct ChainWorkload {
    devices: &'static str,
    policy: &'static str,
    virtual_devices: Option<usize>,
    /// What the scheduler held before each run.
    held: Mutex<Vec<Usage>>,
}

fn chain_workload(devices: &'static str, policy: &'static str) -> ChainWorkload {
    ChainWorkload { devices, policy, virtual_devices: None, held: Mutex::default() }
}

impl Workload for ChainWorkload {
    type Error = Error;

    fn builder(&self) -> Builder {
        let builder = builder(self.devices, self.policy);
        self.virtual_devices.into_iter().fold(builder, Builder::virtual_devices)
    }

    fn prepare<'a>(&'a self, runtime: &'a Runtime) -> Result<Run<'a, Error>, Error> {
        let chain = Chain::of(runtime.clone(), 1024);
        let keys = chain.key.read()?;
        Ok(Box::new(move || {
            self.held.lock().unwrap().push(runtime.usage());
            chain.state.write(&chain.expected)?;
            chain.key.write(&keys)?;
            (0..3).try_for_each(|_| chain.launch().run().map(drop))?;
            Ok(chain.state.read_bytes()?.to_vec())
        }))
    }
}

/// Three chains at once: one urgent, one in transactions, and one with all its launches in flight.
struct ThreadsWorkload(&'static str);

impl Workload for ThreadsWorkload {
    type Error = Error;

    fn builder(&self) -> Builder {
        builder(self.0, "")
    }

    fn prepare<'a>(&'a self, runtime: &'a Runtime) -> Result<Run<'a, Error>, Error> {
        let chains = [1024, 1500, 40_000].map(|len| Chain::of(runtime.clone(), len));
        let keys = chains.iter().map(|chain| chain.key.read()).collect::<Result<Vec<_>, _>>()?;
        let run = move |at: usize| -> Result<Vec<u8>, Error> {
            let (chain, keys) = (&chains[at], &keys[at]);
            chain.state.write(&chain.expected)?;
            chain.key.write(keys)?;
            let mut in_flight = Vec::new();
            for _ in 0..3 {
                match at {
                    0 => drop(chain.launch().priority(Priority::Urgent).run()?),
                    1 => drop(
                        runtime
                            .cycle()
                            .transaction(chain.launch())
                            .write(&chain.key, keys)
                            .run()?,
                    ),
                    _ => in_flight.push(chain.launch().submit()?),
                }
            }
            let results: Vec<_> = in_flight.into_iter().map(Pending::wait).collect();
            results.into_iter().try_for_each(|result| result.map(drop))?;
            Ok(chain.state.read_bytes()?.to_vec())
        };
        Ok(Box::new(move || {
            let outputs = std::thread::scope(|scope| {
                let run = &run;
                [0, 1, 2].map(|at| scope.spawn(move || run(at))).map(|it| it.join().unwrap())
            });
            Ok(outputs.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
        }))
    }
}

fn campaign(trials: u64, faults: &[&str]) -> Campaign {
    let mix = Mix::new(faults.iter().map(|text| (text.parse().unwrap(), 1)));
    // A busy machine must not be mistaken for a hang.
    let attempt = Some(Duration::from_secs(3));
    Campaign { mix: mix.unwrap_or_default(), attempt, ..Campaign::new(trials) }
}

#[track_caller]
fn assert_flawless(summary: &Summary) {
    assert!(summary.flawed.is_empty(), "{}", serde_json::json!(summary.flawed));
}

fn every_fault_of_the_usual_mix_is_caught_and_blamed_rightly(devices: &'static str) {
    let usual = Mix::default();
    // The workload has no sequence.
    let faults = usual.faults().iter().filter(|(fault, _)| fault.kind != FaultKind::Intermediate);
    let (common, rare): (Vec<_>, Vec<_>) = faults.partition(|(_, w)| *w >= 10);
    let run = |trials, faults: Vec<&(Fault, u32)>| {
        let mix = Mix::new(faults.into_iter().map(|(fault, _)| (fault.clone(), 1))).unwrap();
        let campaign = Campaign { mix, control: Some(0), ..campaign(trials, &[]) };
        let summary = campaign.run(&chain_workload(devices, "")).unwrap();
        assert_flawless(&summary);
        summary.mix
    };
    for row in run(300, common).into_iter().chain(run(24, rare)) {
        let kind = row.fault.kind;
        let is_harmless = matches!(kind, FaultKind::Slow | FaultKind::LateBallot | FaultKind::Hot);
        let had_effect = row.protected.benign < row.protected.trials;
        assert!(row.protected.trials > 0, "{row:?}");
        assert!(kind == FaultKind::Xid || had_effect != is_harmless, "{row:?}");
    }
}

fn with_several_threads_no_trial_is_silent_and_no_sound_lane_is_quarantined(devices: &'static str) {
    let campaign =
        Campaign { control: Some(0), ..campaign(setting("TERCET_TEST_TRIALS", 150), &[]) };
    let summary = campaign.run(&ThreadsWorkload(devices)).unwrap();
    let counts = &summary.protected.counts;
    println!("{counts:?}");
    assert_flawless(&summary);
    assert!(counts.corrected > counts.trials / 2, "{counts:?}");
}

fn corrects_every_data_fault_and_nothing_piles_up(workload: ChainWorkload) {
    let mix = Mix::named("data").unwrap();
    let campaign = Campaign { mix, control: Some(0), ..campaign(120, &[]) };
    let summary = campaign.run(&workload).unwrap();
    assert_flawless(&summary);
    assert!(summary.protected.counts.corrected > 100, "{:?}", summary.protected.counts);
    let held = workload.held.into_inner().unwrap();
    assert!(held.iter().all(|held| held.values <= 2 && held.logged_launches == 0), "{held:?}");
}

#[test]
fn a_pair_and_separate_devices_correct_every_data_fault_and_nothing_piles_up() {
    let pair = chain_workload("native", "[redundancy]\nreplicas = 2");
    let apart = ChainWorkload { virtual_devices: Some(4), ..chain_workload("native", "") };
    [pair, apart].into_iter().for_each(corrects_every_data_fault_and_nothing_piles_up);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_pair_on_halves_corrects_every_data_fault_needs_gpu() {
    corrects_every_data_fault_and_nothing_piles_up(chain_workload(
        "cuda",
        "[redundancy]\nreplicas = 2",
    ));
}

#[test]
fn the_control_lets_every_kind_of_damage_through() {
    let kinds =
        FaultKind::ALL.iter().filter(|&&it| it.damages_data() && it != FaultKind::Intermediate);
    let names: Vec<_> = kinds.map(|kind| kind.name()).chain(["hasher"]).collect();
    let summary = Campaign { control: Some(150), ..campaign(1, &names) };
    let summary = summary.run(&chain_workload("native", "")).unwrap();
    assert_eq!(summary.unprotected.counts.trials, 150);
    for row in summary.mix {
        let counts = row.unprotected;
        assert_eq!(counts.silent, counts.trials, "{row:?}");
        assert_eq!(counts.trials > 0, row.fault.kind != FaultKind::Hasher, "{row:?}");
    }
}

#[test]
fn the_same_damage_on_two_lanes_is_reported_as_silent_and_replays() {
    let (workload, faults) = (chain_workload("native", ""), ["bits:lane=0+1,common=true", "bits"]);
    let alone = Campaign { seed: 5, control: Some(0), ..campaign(40, &faults) };
    let summary = alone.run(&workload).unwrap();
    let [common, single] = [0, 1].map(|row| summary.mix[row].protected);
    assert_eq!((common.silent, single.corrected), (common.trials, single.trials));
    assert_eq!(
        [summary.flaws[&Flaw::Silent], summary.flaws[&Flaw::WrongBlame]],
        [common.silent; 2]
    );
    assert_eq!(
        (summary.protected.coverage.count, summary.blame.count),
        (single.trials, single.trials)
    );

    let listed = |summary: &Summary| -> Vec<_> {
        summary.flawed.iter().map(|trial| (trial.trial, trial.fault.clone())).collect()
    };
    let crowd = Campaign { jobs: NonZeroUsize::new(3).unwrap(), ..alone.clone() };
    assert_eq!(listed(&crowd.run(&workload).unwrap()), listed(&summary));
    let (number, fault) = listed(&summary).pop().unwrap();
    let (again, _) = alone.replay(&workload, number).unwrap();
    assert_eq!((again.fault, again.outcome), (fault, Outcome::Silent));
}

#[test]
fn an_outvoted_healthy_lane_that_is_quarantined_counts_as_a_false_quarantine() {
    let workload = chain_workload("native", "[quarantine]\nstrikes = 1");
    let campaign = campaign(3, &["word:lane=0+1,common=true,data=1"]);
    assert_eq!(campaign.run(&workload).unwrap().flaws[&Flaw::FalseQuarantine], 3);
}

#[test]
fn a_pair_that_may_neither_widen_nor_retry_detects_and_does_not_correct() {
    let policy = "[redundancy]\nreplicas = 2\nmax_replicas = 2\n[recovery]\nmismatch = []";
    let summary = campaign(5, &["bitflip"]).run(&chain_workload("native", policy)).unwrap();
    assert_eq!((summary.protected.counts.detected, summary.flaws[&Flaw::Uncorrected]), (5, 5));
}

#[test]
fn a_fault_that_does_not_fire_is_no_trial() {
    let workload = chain_workload("native", "");
    let summary = campaign(10, &["bitflip:launch=9", "word"]).run(&workload).unwrap();
    assert_eq!([0, 1].map(|row| summary.mix[row].protected.trials), [0, 10]);
    let error = campaign(1, &["bitflip:rate=0"]).run(&workload).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
}

#[test]
fn a_claim_does_not_count_benign_trials() {
    let workload = chain_workload("native", "");
    let size =
        Size::Claim(Claim { coverage: 0.9, confidence: 0.9, time_limit: None, availability: None });
    let run = |faults| Campaign { size, control: Some(0), ..campaign(0, faults) }.run(&workload);
    let half = run(&["bitflip", "slow:ms=0"]).unwrap();
    assert!(half.claim.unwrap().met && half.protected.counts.benign > 0);
    assert_eq!(half.protected.coverage.of, 22);
    assert!(!run(&["slow:ms=0"]).unwrap().claim.unwrap().met);
}

/// Copies a buffer of many pieces, and notes where the copy differs.
#[derive(Default)]
struct CopyWorkload(Mutex<Vec<usize>>);

impl Workload for CopyWorkload {
    type Error = Error;

    fn builder(&self) -> Builder {
        builder("native", "")
    }

    fn prepare<'a>(&'a self, runtime: &'a Runtime) -> Result<Run<'a, Error>, Error> {
        let source = "kernel void f(global uint *y) { y[get_global_id(0)] += 0; }";
        let zeros = vec![0u32; 1 << 19];
        let (kernel, y) = (runtime.kernel(Source::portable("f", source))?, runtime.upload(&zeros)?);
        Ok(Box::new(move || {
            y.write(&zeros)?;
            kernel.launch([1]).in_out(&y).run()?;
            let bytes = y.read_bytes()?;
            self.0.lock().unwrap().extend(bytes.iter().position(|&byte| byte != 0));
            Ok(bytes.to_vec())
        }))
    }
}

#[test]
fn damage_to_a_transfer_lands_anywhere_in_the_buffer() {
    for fault in ["upload", "readback"] {
        let workload = CopyWorkload::default();
        let campaign = Campaign { control: Some(12), ..campaign(3, &[fault]) };
        assert_eq!(campaign.run(&workload).unwrap().protected.counts.corrected, 3);
        let places = workload.0.into_inner().unwrap();
        let late = places.iter().filter(|&&at| at >= 1 << 20).count();
        assert!(places.len() == 12 && (1..12).contains(&late), "{fault}: {places:?}");
    }
}
