//! Values that are large enough to go through a lane's staging area.

use crate::support::*;
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use std::io::Write;
use std::time::{Duration, Instant};
use tercet::report::Verdict;
use tercet::{Cycle, Digest, Element, ErrorKind, Event, Source};

on_every_backend!(
    damage_on_the_way_is_caught_and_a_repair_names_the_place,
    a_worker_that_stops_or_dies_in_a_transfer_costs_nothing,
);

/// More pieces than a staging area has slots, and a short one at the end.
const LARGE: u32 = (9 << 19) + 3;

fn damage_on_the_way_is_caught_and_a_repair_names_the_place(devices: &str) {
    let (rt, events) = listening(builder(devices, "quarantine.strikes = 10"));
    inject(&rt, &["upload:lane=0", "readback"]);
    let mut chain = Chain::of(rt, LARGE);
    assert_eq!(chain.step().verdict, Verdict::Unanimous);
    chain.verify();
    chain.rt.settle().unwrap();
    assert_eq!(chain.rt.faults_fired(), [1, 1]);
    let is_found = |event: &&Event| matches!(event, Event::Finding { cause, .. } if cause.name() == "transfer");
    eventually("both findings", || events.lock().unwrap().iter().filter(is_found).count() == 2);

    inject(&chain.rt, &["bitflip:lane=1"]);
    let report = chain.step();
    assert_eq!(findings(&report), ["transient/strike"]);
    assert_eq!(report.findings[0].differences["state"].bytes, 1);
    assert_eq!(chain.step().verdict, Verdict::Unanimous);
    chain.verify();
}

fn a_worker_that_stops_or_dies_in_a_transfer_costs_nothing(devices: &str) {
    let mut chain = Chain::of(open(devices, QUICK), LARGE);
    chain.step();
    for pause in [0, 2, 10] {
        chain.step();
        let (pids, state) = (worker_pids(&chain.rt), chain.state.clone());
        std::thread::scope(|scope| {
            let reading = scope.spawn(|| state.read().unwrap());
            std::thread::sleep(Duration::from_millis(pause));
            pids.iter().for_each(|&pid| signal(pid, Signal::KILL));
            assert!(reading.join().unwrap() == chain.expected, "the state is wrong");
        });
    }
    chain.step();
    worker_pids(&chain.rt).into_iter().for_each(|pid| signal(pid, Signal::STOP));
    let cycle = Cycle::until(Instant::now() + Duration::from_millis(100));
    assert_eq!(cycle.read_bytes(&chain.state).unwrap_err().kind(), ErrorKind::Timeout);
    kill_workers(&chain.rt);
    chain.verify();
}

#[test]
fn lanes_on_threads_have_staging_areas_too() {
    let rt = open("rust", "");
    let values: Vec<u32> = (0..LARGE).collect();
    let (from, to) = (rt.upload(&values).unwrap(), rt.zeros::<u32>(values.len()).unwrap());
    let copy = Source::rust("copy", |call| {
        let from = call.input::<u32>(0)?;
        call.output(1).map(|to| to.copy_from_slice(from))
    });
    rt.kernel(copy).unwrap().launch([1]).input(&from).output(&to).run().unwrap();
    assert!(to.read().unwrap() == values);
}

#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_large_values_are_streamed_without_a_staging_area() {
    if in_own_process(&[]) {
        setrlimit(Resource::Fsize, Rlimit { current: Some(8 << 20), maximum: None }).unwrap();
        damage_on_the_way_is_caught_and_a_repair_names_the_place(POCL);
    }
}

#[test]
fn a_file_is_read_straight_into_a_buffer() {
    let (rt, mut file) = (open("rust", ""), tempfile::tempfile().unwrap());
    let values: Vec<u32> = (0..LARGE).collect();
    let bytes: &[u8] = bytemuck::cast_slice(&values);
    file.write_all(bytes).unwrap();
    let upload = |count: u32| rt.upload_file("x", Element::U32, count.into(), &file, 4);
    for count in [0, 1, 1 << 19, (1 << 19) + 1, LARGE - 1] {
        let ((buffer, digest), right) = (upload(count).unwrap(), &bytes[4..][..4 * count as usize]);
        assert!(digest == Digest::of(right) && *buffer.read_bytes().unwrap() == *right, "{count}");
    }
    refused(upload(LARGE), ErrorKind::InvalidInput, &["the file cannot be read"]);
}
