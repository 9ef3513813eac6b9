//! Jobs with injected faults: a run, a campaign, and the timing of recovery.

use crate::support::{JobFolder, RESULT, builder};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tercet::campaign::{Campaign, Mix, Size};
use tercet::{Ledger, Policy};
use tercet_job::campaign::JobWorkload;
use tercet_job::{Cancellation, measure, run};

#[test]
fn a_receipt_shows_the_faults_that_its_runtime_injected() {
    let folder = JobFolder::new();
    let runtime = builder().inject("bitflip:lane=1".parse().unwrap()).open().unwrap();
    let receipt = run(&folder.load(), &runtime, folder.path("out")).unwrap();
    assert_eq!((receipt.injected, &receipt.faults_fired[..]), (true, &[1][..]));
    assert_eq!(receipt.summary.masked, 1);
    assert_eq!(folder.saved(), RESULT);
}

#[test]
fn a_job_is_a_campaigns_workload() {
    let (folder, trials_seen) = (JobFolder::new(), AtomicU64::new(0));
    let job = folder.load();
    let workload = JobWorkload::new(&job, builder).unwrap();
    let workload = workload.on_progress(|_, _| _ = trials_seen.fetch_add(1, Relaxed));
    let campaign = Campaign {
        size: Size::Trials(4),
        control: Some(0),
        mix: Mix::new([("bitflip".parse().unwrap(), 1)]).unwrap(),
        seed: 0,
        jobs: NonZeroUsize::MIN,
        attempt: Some(Duration::from_secs(10)),
    };
    assert_eq!(campaign.run(&workload).unwrap().protected.counts.corrected, 4);
    assert_eq!(trials_seen.load(Relaxed), 4);
}

#[test]
fn measuring_warns_of_a_deadline_that_the_job_would_miss_and_writes_no_ledger() {
    let folder = JobFolder::new();
    let policy = Policy::from_toml("deadline.launch = '3ns'").unwrap();
    let (ledger, cancellation) = (Ledger::at(folder.path("state")), Cancellation::default());
    let builder = |policy| builder().policy(policy);
    let measured = measure(&folder.load(), &policy, &ledger, builder, &cancellation).unwrap();
    assert_eq!((measured.launches, measured.lanes.len()), (1, 3));
    assert!(measured.warnings.iter().any(|warning| warning.key == "deadline.launch"));
    assert!(!ledger.path().exists());
}
