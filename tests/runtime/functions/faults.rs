//! Functions that go wrong, and sound ones on lanes that do.

use super::*;
use std::os::unix::fs::FileExt;
use tercet::Event;

#[test]
fn an_error_code_a_crash_and_a_hang_are_typed_errors_that_change_nothing() {
    let policy = "[kernels.misbehave.deadline]\nattempt = '500ms'\nlaunch = '60s'";
    let (rt, events) = listening(builder("native", policy));
    let misbehave = Library::new().load(&rt, "misbehave", &["call", "i32* y", "i32 how"]).unwrap();
    let y = rt.upload(&[1]).unwrap();
    for (how, kind) in
        (1i32..).zip([ErrorKind::KernelReported, ErrorKind::KernelFault, ErrorKind::Timeout])
    {
        let error = misbehave.call().in_out(&y).scalar(how).run().unwrap_err();
        assert_blames(&error, kind, Blame::Kernel);
        assert_eq!(error.code(), (how == 1).then_some(-7i32 as u32));
        assert_eq!(error.message().contains("-7: no fix"), how == 1, "{error}");
        assert_eq!(y.read().unwrap(), [1]);
    }
    misbehave.call().in_out(&y).scalar(0).run().unwrap();
    assert!(!events.lock().unwrap().iter().any(|it| matches!(it, Event::Strike { .. })));
}

#[test]
fn hidden_state_is_blamed_on_the_function_even_after_launches_on_zeros() {
    let (rt, events) = listening(builder("native", ""));
    let sum = Library::new().load(&rt, "running_sum", &["const i32* x", "i32* y"]).unwrap();
    let (x, y) = (rt.zeros::<i32>(1).unwrap(), rt.zeros::<i32>(1).unwrap());
    let run = || sum.call().input(&x).output(&y).run();
    (0..10).for_each(|_| drop(run().unwrap()));
    x.write(&[5]).unwrap();
    for _ in 0..5 {
        let error = run().unwrap_err();
        assert_blames(&error, ErrorKind::Nondeterministic, Blame::Kernel);
        assert!(error.message().contains("keeps state"), "{error}");
    }
    rt.shutdown();
    assert!(!events.lock().unwrap().iter().any(|it| matches!(it, Event::Strike { .. })));
}

#[test]
fn a_fault_on_any_lane_is_masked_even_if_it_changes_the_size_of_an_output() {
    let rt =
        open("native", "[quarantine]\nstrikes = 32\n[kernels.positives.deadline]\nattempt = '2s'");
    let positives = Library::new().load(&rt, "positives", POSITIVES).unwrap();
    let kept = rt.resizable::<i32>();
    for (lane, fault) in (0..3).cycle().zip(["bitflip", "input", "zero", "crash", "input", "hang"])
    {
        // Any flip in a zero makes it positive, but for one of its sign.
        let x = rt.upload(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9]).unwrap();
        rt.settle().unwrap();
        inject(&rt, &[&format!("{fault}:lane={lane}")]);
        let receipt = positives.call().input(&x).output(&kept).run().unwrap();
        rt.settle().unwrap();
        assert!(fault == "hang" || !receipt.is_routine(), "{fault}");
        assert_eq!(rt.faults_fired().last(), Some(&1), "{fault}");
        assert_eq!(kept.read().unwrap(), [9], "{fault}");
        let again = rt.resizable::<i32>();
        let report = positives.call().input(&kept).output(&again).run().unwrap();
        assert!(fault == "hang" || report.is_routine(), "{fault}");
    }
}

/// Flips a bit of the weight in the first worker that has one, and gives that worker.
fn damage_a_weight(rt: &Runtime) -> u32 {
    let marker = 0x5e1f_5e1f_0000_0a11_u64.to_le_bytes();
    let damage = |pid: &u32| {
        let memory =
            std::fs::File::options().read(true).write(true).open(format!("/proc/{pid}/mem"));
        let (memory, maps) =
            (memory.ok()?, std::fs::read_to_string(format!("/proc/{pid}/maps")).ok()?);
        let mut private = maps.lines().filter(|line| line.contains(" rw-p "));
        private.find_map(|line| {
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
            let mut bytes = vec![0; (end - start).min(4 << 20) as usize];
            memory.read_exact_at(&mut bytes, start).ok()?;
            let at = bytes.chunks(16).position(|it| it[..8] == marker && it[8] == 3)?;
            memory.write_all_at(&[7], start + 16 * at as u64 + 8).ok()
        })
    };
    worker_pids(rt).into_iter().find(|pid| damage(pid).is_some()).unwrap()
}

#[test]
fn a_damaged_weight_is_repaired_when_it_is_outvoted_and_while_idle() {
    for is_idle in [false, true] {
        let policy = if is_idle { "[scrub]\nbuffers = '50ms'" } else { "" };
        let ((rt, events), library) = (listening(builder("native", policy)), Library::new());
        let weighted = library.load(&rt, "weighted", &["call", "const u64* x", "u64* y"]).unwrap();
        let (x, y) = (rt.upload(&[14u64]).unwrap(), rt.zeros::<u64>(1).unwrap());
        let run = || {
            let receipt = weighted.call().input(&x).output(&y).run().unwrap();
            receipt.wait();
            receipt
        };
        assert!(run().is_routine());
        let damaged = damage_a_weight(&rt);
        assert!(is_idle || !run().is_routine());
        let is_cure = |it: &Event| format!("{it:?}").contains("WorkerState");
        eventually("the cure", || events.lock().unwrap().iter().any(is_cure));
        rt.settle().unwrap();
        assert!(!worker_pids(&rt).contains(&damaged) && run().is_routine());
        assert_eq!((y.read().unwrap(), rt.quarantined_now()), (vec![42], vec![]));
    }
}
