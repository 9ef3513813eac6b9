//! Has Linux run a CPU lane's urgent queue before its other queues.

use super::settings::{own_priority, with_priority};
use rustix::process::{Pid, getpriority_process, setpriority_process};
use rustix::thread::gettid;
use tercet_backends::{DeviceKind, WorkerSpec};

/// This many steps of niceness give a thread about ten times the processor time of another.
const STEPS: i32 = 10;
/// The shortest time slice that Linux grants.
const SHORTEST_SLICE_NANOS: u64 = 100_000;

/// Puts this thread, and those that it starts, before the worker's other threads. Without the right
/// to raise its priority, it lowers theirs, unless they belong to the caller's own process.
pub(super) fn put_first(spec: &WorkerSpec, own_process: bool) {
    if spec.offer.kind != DeviceKind::Cpu {
        return;
    }
    let (real_time, nice) = (own_priority(), getpriority_process(Some(gettid())).unwrap_or(0));
    let is_raised = real_time == 0 && setpriority_process(Some(gettid()), nice - STEPS).is_ok();
    if real_time == 0 {
        ask_for_short_slices(if is_raised { nice - STEPS } else { nice });
    }
    if is_raised || !own_process {
        return;
    }
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let threads = threads.filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?));
    for thread in threads.filter(|&thread| thread != gettid()) {
        if real_time == 0 {
            let _ = setpriority_process(Some(thread), nice + STEPS);
        } else {
            let policy = if real_time > 1 { libc::SCHED_RR } else { libc::SCHED_OTHER };
            let lower = with_priority(real_time as u8 - 1);
            // SAFETY: the pointer is to a live value, and a thread that has ended is an error.
            unsafe { libc::sched_setscheduler(thread.as_raw_pid(), policy, &lower) };
        }
    }
}

/// From Linux 6.12 on, a thread that wakes pre-empts one whose time slices are longer than its own.
/// Older kernels ignore the length.
fn ask_for_short_slices(nice: i32) {
    // SAFETY: all zeros is the ordinary policy. The call only reads the struct, which has its size.
    unsafe {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_nice: nice,
            sched_runtime: SHORTEST_SLICE_NANOS,
            ..std::mem::zeroed()
        };
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
    }
}
