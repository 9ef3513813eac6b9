//! Metrics and the heartbeat.

use crate::support::*;
use std::io::{BufRead, BufReader};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use tercet::{Builder, ErrorKind, Event, Language, Runtime, Source};

const FAST_HEARTBEAT: &str = "[heartbeat]\ninterval = '2ms'\n";

fn beating(builder: Builder) -> (Runtime, Arc<AtomicU64>) {
    let beats = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&beats);
    let on_beat = move |beat| assert_eq!(count.swap(beat, SeqCst) + 1, beat);
    let rt = builder.heartbeat(on_beat).open().unwrap();
    eventually("beats", || beats.load(SeqCst) > 3);
    (rt, beats)
}

/// One beat may have been granted just before.
#[track_caller]
fn assert_silent(beats: &AtomicU64) {
    let last = beats.load(SeqCst);
    std::thread::sleep(Duration::from_millis(200));
    assert!(beats.load(SeqCst) <= last + 1);
}

#[test]
fn metrics_count_votes_and_recoveries_and_keep_a_kernels_name_as_text() {
    let rt = virtual_devices(3, "").open().unwrap();
    let text = "kernel void k(global uint *y) { y[0] += 1; }";
    let source = Source::named("a\"b\\c\nd").entry("k").text(Language::Portable, text);
    let (kernel, y) = (rt.kernel(source).unwrap(), rt.upload(&[0u32; 64]).unwrap());
    for faults in [&[][..], &["bitflip:lane=1"], &["crash:lane=all"]] {
        inject(&rt, faults);
        kernel.launch([1]).in_out(&y).run().unwrap().wait();
        rt.settle().unwrap();
    }
    let metrics = rt.metrics();
    for line in [
        r#"tercet_launches_total{kernel="a\"b\\c\nd",verdict="majority"} 1"#,
        r#"tercet_launch_seconds_count{kernel="a\"b\\c\nd"} 3"#,
        r#"tercet_ballots_total{device="virtual:1",lane="virtual:1/native",outcome="dissented"} 1"#,
        r#"tercet_recoveries_total{kind="worker_lost",action="retry"} 1"#,
        r#"tercet_device_state{device="virtual:1",state="suspect"} 1.0"#,
        r#"tercet_events_total{event="strike"} 1"#,
        "tercet_sound 1",
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in\n{metrics}");
    }
}

#[test]
fn the_heartbeat_stops_when_the_runtime_latches() {
    let (rt, beats) = beating(virtual_devices(3, FAST_HEARTBEAT));
    let mut chain = Chain::new(rt);
    inject(&chain.rt, &["voter"]);
    assert_eq!(chain.try_step().unwrap_err().kind(), ErrorKind::Internal);
    assert_silent(&beats);
    assert!(chain.rt.metrics().contains("tercet_sound 0"));
}

#[test]
fn the_heartbeat_can_depend_on_results_and_a_failed_launch_is_none() {
    let (rt, beats) =
        beating(virtual_devices(3, &format!("{FAST_HEARTBEAT}result_within = '50ms'")));
    let mut chain = Chain::new(rt);
    for _ in 0..2 {
        let before = beats.load(SeqCst);
        eventually("more beats", || chain.try_step().is_ok() && beats.load(SeqCst) > before + 3);
        std::thread::sleep(Duration::from_millis(100));
        let before = beats.load(SeqCst);
        chain.launch().accept(|_| Err(String::new())).run().unwrap_err();
        chain.verify();
        assert_silent(&beats);
        assert!(beats.load(SeqCst) <= before + 1);
    }
}

#[test]
fn a_file_of_metrics_has_typed_counters_and_its_name_on_every_series() {
    let mut chain = Chain::new(open("native", ""));
    chain.step();
    let text = chain.rt.metrics_for_file("a\"b");
    for sample in text.lines().filter(|line| !line.starts_with('#')) {
        let (name, labels) = sample.split_once('{').unwrap();
        assert!(labels.starts_with(r#"file="a\"b""#), "{sample}");
        let is_typed = text.contains(&format!("# TYPE {name} counter\n"));
        assert_eq!(is_typed, name.ends_with("_total"), "{text}");
    }
    assert!(text.contains("# HELP tercet_launches_total "));
}

#[test]
fn the_heartbeat_stops_for_a_common_cause_and_at_shutdown() {
    let policy = format!("{FAST_HEARTBEAT}[quarantine]\nstrikes = 1\nlimit = 0");
    let (rt, beats) = beating(virtual_devices(3, &policy));
    inject(&rt, &["bitflip:lane=1"]);
    Chain::new(rt.clone()).step();
    assert_silent(&beats);

    let (rt, beats) = beating(virtual_devices(3, FAST_HEARTBEAT));
    rt.shutdown();
    assert_silent(&beats);
}

/// A waker that blocks the thread that calls it, which for an async call is the supervisor.
struct Obstacle(Barrier);

impl Wake for Obstacle {
    fn wake(self: Arc<Self>) {
        self.0.wait();
        self.0.wait();
    }
}

#[test]
fn the_heartbeat_stops_while_the_supervisor_is_stuck() {
    let (rt, beats) = beating(virtual_devices(3, FAST_HEARTBEAT));
    let chain = Chain::new(rt);
    inject(&chain.rt, &["slow:lane=all,ms=500"]);
    let obstacle = Arc::new(Obstacle(Barrier::new(2)));
    let (mut launch, waker) = (pin!(chain.launch().into_future()), Waker::from(obstacle.clone()));
    assert!(launch.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    obstacle.0.wait();
    assert_silent(&beats);
    let last = beats.load(SeqCst);
    obstacle.0.wait();
    eventually("beats again", || beats.load(SeqCst) > last + 3);
}

#[test]
fn beats_reach_a_file_and_a_fifo_whose_reader_comes_and_goes() {
    let folder = tempfile::tempdir().unwrap();
    let [file, fifo] = ["file", "fifo"].map(|name| folder.path().join(name));
    let to =
        |path: &std::path::Path| virtual_devices(1, &format!("{FAST_HEARTBEAT}path = {path:?}"));
    let _rt = to(&file).open().unwrap();
    let count = || std::fs::read_to_string(&file).ok()?.trim().parse::<u64>().ok();
    eventually("beats in the file", || count() > Some(3));

    rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, rustix::fs::Mode::RWXU).unwrap();
    let (_rt, events) = listening(to(&fifo));
    let is_failure = |event: &&Event| matches!(event, Event::HeartbeatFailed { .. });
    for round in 0..2 {
        eventually("no reader", || {
            events.lock().unwrap().iter().filter(is_failure).count() > round
        });
        let lines = BufReader::new(std::fs::File::open(&fifo).unwrap()).lines().take(3);
        let counts: Vec<u64> = lines.map(|line| line.unwrap().parse().unwrap()).collect();
        assert!(counts.len() == 3 && counts.is_sorted_by(|a, b| a < b), "{counts:?}");
    }
}

#[test]
fn a_heartbeat_that_cannot_be_opened_stops_the_runtime_from_opening() {
    let folder = tempfile::tempdir().unwrap();
    let inside = |name: &str| folder.path().join(name).display().to_string();
    // Opening a socket fails with the same code as opening a FIFO that has no reader.
    let _socket = std::os::unix::net::UnixListener::bind(inside("socket")).unwrap();
    let absent = format!("/dev/tercet-test-{}", std::process::id());
    for (path, why) in [
        (&absent, "No such file"),
        (&inside("no/folder"), "No such file"),
        (&inside(""), "Is a directory"),
        (&inside("socket"), "No such device"),
    ] {
        let opened = virtual_devices(1, &format!("heartbeat.path = {path:?}")).open();
        refused(opened, ErrorKind::InvalidInput, &["heartbeat", path, why]);
    }
    assert!(!std::fs::exists(absent).unwrap());
}

#[test]
fn an_opening_that_fails_has_not_touched_the_heartbeat() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("beat");
    let (beat, beats) = std::sync::mpsc::channel();
    let builder = virtual_devices(3, &format!("heartbeat.path = {path:?}"));
    // A fault is checked late, when the runtime's threads are running.
    let builder = builder.inject("bitflip:device=absent".parse().unwrap());
    let opened = builder.heartbeat(move |count| _ = beat.send(count)).open();
    refused(opened, ErrorKind::InvalidInput, &["`absent`"]);
    assert_eq!((beats.recv().ok(), path.exists()), (None, false));
}
