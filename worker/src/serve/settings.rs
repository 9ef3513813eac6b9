//! Getting the cores, priority and locked memory that a policy asks for.

use rustix::mm::{MapFlags, MlockAllFlags, ProtFlags, mlockall, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::{io, ptr};
use tercet_backends::ProcessSettings;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

pub(crate) fn refusal(key: &str, why: impl std::fmt::Display) -> Failure {
    let message = format!("`workers.{key}` cannot be had: {why}");
    Failure::fatal(ErrorKind::Resources, Blame::Host, message)
}

/// Applies the settings to this thread, and so to those that it starts. If `share` is not empty,
/// the thread is confined to those cores.
pub(crate) fn apply(settings: &ProcessSettings, share: &[usize]) -> Result<(), Failure> {
    let cores = if share.is_empty() { &settings.cores } else { share };
    // Only cores that the policy names must be granted. Tercet's own choice is a preference.
    if let (Err(why), false) = (confine_to(cores), settings.cores.is_empty()) {
        return Err(refusal("cores", why));
    }
    if let Some(priority) = settings.priority {
        set_priority(priority).map_err(|cause| {
            let fix = format!("it needs CAP_SYS_NICE, or a `ulimit -r` of {priority}");
            refusal("priority", format!("{cause}; {fix}"))
        })?;
    }
    if settings.lock_memory {
        lock_memory().map_err(|cause| {
            refusal(
                "lock_memory",
                format!("{cause}; it needs CAP_IPC_LOCK, or `ulimit -l unlimited`"),
            )
        })?;
    }
    Ok(())
}

fn confine_to(cores: &[usize]) -> Result<(), String> {
    if cores.is_empty() {
        return Ok(());
    }
    let mut set = CpuSet::new();
    cores.iter().filter(|&&core| core < CpuSet::MAX_CPU).for_each(|&core| set.set(core));
    // Linux leaves out the cores that it will not grant, and objects only if none is left.
    let granted = sched_setaffinity(None, &set).and_then(|()| sched_getaffinity(None));
    let granted = granted.unwrap_or_default();
    match cores.iter().find(|&&core| core >= CpuSet::MAX_CPU || !granted.is_set(core)) {
        Some(core) => {
            Err(format!("core {core} is absent, offline or outside this process's cpuset"))
        }
        None => Ok(()),
    }
}

pub(super) fn with_priority(priority: u8) -> libc::sched_param {
    // SAFETY: it is a struct of integers, which has more fields in some C libraries.
    let mut parameters: libc::sched_param = unsafe { std::mem::zeroed() };
    parameters.sched_priority = priority.into();
    parameters
}

/// The real-time priority that this thread passes on to those that it starts, or 0.
pub(crate) fn own_priority() -> i32 {
    let (mut policy, mut parameters) = (0, with_priority(0));
    // SAFETY: the thread is this one, and both pointers are to live values of the right types.
    unsafe { libc::pthread_getschedparam(libc::pthread_self(), &mut policy, &mut parameters) };
    if policy & libc::SCHED_RESET_ON_FORK == 0 { parameters.sched_priority } else { 0 }
}

/// Uses `SCHED_RR`. Under `SCHED_FIFO`, a lane that hangs would keep its core from the lanes that
/// share it.
fn set_priority(priority: u8) -> io::Result<()> {
    let parameters = with_priority(priority);
    // SAFETY: the thread is this one, and the pointer is to a live value.
    match unsafe { libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_RR, &parameters) }
    {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

fn lock_memory() -> io::Result<()> {
    // If the limit is enforced, some later allocation would fail, which aborts a process. So test
    // it first, by locking more inaccessible addresses than it allows.
    if let Some(limit) = getrlimit(Resource::Memlock).current {
        let len = (limit as usize).saturating_add(rustix::param::page_size());
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::LOCKED;
        // SAFETY: the kernel chooses an address that is not in use, and only that is unmapped.
        unsafe {
            mmap_anonymous(ptr::null_mut(), len, ProtFlags::empty(), flags)
                .and_then(|mapping| munmap(mapping, len))
        }
        .map_err(|_| io::Error::other(format!("only {limit} bytes may be locked")))?;
    }
    Ok(mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE)?)
}
