//! The known-answer test on a core whose FPU has a stuck bit in its control register.

use crate::conformance::TestSubject;
use crate::conformance::rig::passed_in_its_own_process;
use crate::lane::Backend;
use crate::test_kernel::tests::assert_wrong;
use crate::{DeviceKind, WorkerSpec, known_answer};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const IS_X86: bool = cfg!(target_arch = "x86_64");
const ROUND_UP: u32 = if IS_X86 { 1 << 14 } else { 1 << 22 };
const FLUSH_TO_ZERO: u32 = if IS_X86 { 1 << 15 } else { 1 << 24 };

/// The stuck bits of each core. Only a test that has its process to itself sets any.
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

fn subjects() -> impl Iterator<Item = TestSubject> {
    let on_host: &[&'static dyn Backend] = &[
        &crate::cpu::closure::Rust,
        #[cfg(feature = "native")]
        &crate::cpu::native::Native,
    ];
    on_host.iter().map(|&backend| TestSubject::new(backend, DeviceKind::Cpu))
}

pub(crate) fn any_broken_core_is_found(mut subject: TestSubject) {
    subject.cores = allowed_cores();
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

#[test]
fn a_broken_fpu_in_any_one_core_fails_the_known_answer_test() {
    if !passed_in_its_own_process() {
        subjects().for_each(any_broken_core_is_found);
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
fn a_thread_visits_each_core_and_may_then_use_them_all_again() {
    let (ids, visited) = (allowed_cores(), std::sync::Mutex::new(Vec::new()));
    // With a lane for each core, this thread is the lane's only one.
    let spec = subjects().next().unwrap().spec(ids.len() as u32, false);
    let cores = super::cores::Cores::new(&WorkerSpec { cores: ids.clone(), ..spec }).unwrap();
    cores.on_each(|_| visited.lock().unwrap().push(sched_getcpu()));
    assert_eq!([visited.into_inner().unwrap(), allowed_cores()], [ids.clone(), ids]);
}
