//! The known-answer test on a core whose FPU has a stuck bit in its control register.

use crate::conformance::Subject;
use crate::test_kernel::tests::assert_wrong;
use crate::{DeviceKind, known_answer};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const IS_X86: bool = cfg!(target_arch = "x86_64");
const ROUND_UP: u32 = if IS_X86 { 1 << 14 } else { 1 << 22 };
const FLUSH_TO_ZERO: u32 = if IS_X86 { 1 << 15 } else { 1 << 24 };

/// By core. Only a test that has its process to itself sets them.
static STUCK: [AtomicU32; CpuSet::MAX_CPU] = [const { AtomicU32::new(0) }; CpuSet::MAX_CPU];

pub(super) fn apply_stuck_bits() {
    set_control_bits(STUCK[sched_getcpu()].load(Relaxed));
}

fn set_control_bits(bits: u32) {
    // SAFETY: these bits change only the results of float arithmetic, on which no address depends.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("ldmxcsr [{}]", in(reg) &(0x1f80 | bits), options(nostack));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("msr fpcr, {}", in(reg) u64::from(bits), options(nostack));
    }
}

fn allowed_cores() -> Vec<usize> {
    let set = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
}

fn subjects() -> impl Iterator<Item = Subject> {
    let on_host = crate::BACKENDS.iter().filter(|it| ["native", "rust"].contains(&it.name()));
    on_host.map(|&backend| {
        let mut subject = Subject::new(backend, DeviceKind::Cpu);
        subject.cores = allowed_cores();
        subject
    })
}

#[test]
fn a_broken_fpu_in_any_one_core_fails_the_known_answer_test() {
    if crate::conformance::rig::passed_in_its_own_process() {
        return;
    }
    for subject in subjects() {
        let mut lane = subject.lane().lane;
        for (group, &core) in subject.cores.iter().enumerate() {
            for bits in [ROUND_UP, FLUSH_TO_ZERO] {
                STUCK[core].store(bits, Relaxed);
                assert_wrong(known_answer::test(&mut *lane), &format!("`f32` in group {group}"));
            }
            STUCK[core].store(0, Relaxed);
        }
        known_answer::test(&mut *lane).unwrap();
    }
}

#[test]
fn a_rounding_mode_that_a_lane_inherits_is_no_fault() {
    for subject in subjects() {
        set_control_bits(ROUND_UP | FLUSH_TO_ZERO);
        known_answer::test(&mut *subject.lane().lane).unwrap();
    }
}

#[test]
fn a_thread_may_use_all_its_cores_again_after_the_test() {
    let (ids, visited) = (allowed_cores(), std::sync::Mutex::new(Vec::new()));
    let visit = |_| visited.lock().unwrap().push(sched_getcpu());
    super::Cores::new(1).unwrap().on_each(&ids, visit);
    assert_eq!([visited.into_inner().unwrap(), allowed_cores()], [ids.clone(), ids]);
}
