//! The cores, priority and locked memory that a policy asks for.

use crate::host_limit::thread_failure;
use rustix::mm::{MapFlags, MlockAllFlags, ProtFlags, mlockall, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};
use std::{io, ptr};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind, Workers};

/// What every worker must get from the operating system. The default asks for nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessSettings {
    /// The cores that no worker may leave. Empty for no such rule.
    pub cores: Vec<usize>,
    /// A priority under `SCHED_RR`.
    pub priority: Option<u8>,
    /// Whether all memory is locked.
    pub lock_memory: bool,
}

fn refusal(key: &str, why: impl std::fmt::Display) -> Failure {
    let message = format!("`workers.{key}` cannot be had: {why}");
    Failure::fatal(ErrorKind::Resources, Blame::Host, message)
}

impl ProcessSettings {
    /// What `workers` asks for, once a thread of this process has been granted it. If memory is to
    /// be locked, this process's now is.
    pub fn secure(workers: &Workers) -> Result<Self, Failure> {
        let mut cores: Vec<_> = workers.cores.iter().map(|&core| usize::from(core)).collect();
        cores.sort_unstable();
        let process_settings =
            Self { cores, priority: workers.priority, lock_memory: workers.lock_memory };
        if process_settings == Self::default() {
            return Ok(process_settings);
        }
        if process_settings.priority.is_some_and(|priority| i32::from(priority) >= own_priority())
            && !process_settings.spares_a_core()
        {
            return Err(refusal(
                "priority",
                "a kernel that hangs would starve the thread that must end it; leave one of the \
                 caller's cores out of `workers.cores`, or give the caller a higher priority",
            ));
        }
        std::thread::scope(|scope| {
            let trial =
                std::thread::Builder::new().spawn_scoped(scope, || process_settings.take(&[]));
            let trial = trial.map_err(|cause| thread_failure("a thread", &cause))?;
            trial.join().unwrap_or_else(|_| Err(Failure::resources("a thread panicked")))
        })?;
        Ok(process_settings)
    }

    /// Whether the calling thread has a core that workers stay off.
    pub fn spares_a_core(&self) -> bool {
        let own = sched_getaffinity(None).unwrap_or_default();
        !self.cores.is_empty()
            && (0..CpuSet::MAX_CPU).any(|core| own.is_set(core) && !self.cores.contains(&core))
    }

    /// Puts this thread, and those that it starts, on this footing, and on `share` of the cores
    /// unless that is empty.
    pub(super) fn take(&self, share: &[usize]) -> Result<(), Failure> {
        let cores = if share.is_empty() { &self.cores } else { share };
        // Cores that Tercet chose for itself are no promise.
        if let (Err(why), false) = (confine_to(cores), self.cores.is_empty()) {
            return Err(refusal("cores", why));
        }
        if let Some(priority) = self.priority {
            set_priority(priority).map_err(|cause| {
                let fix = format!("it needs CAP_SYS_NICE, or a `ulimit -r` of {priority}");
                refusal("priority", format!("{cause}; {fix}"))
            })?;
        }
        if self.lock_memory {
            lock_memory().map_err(|cause| {
                refusal(
                    "lock_memory",
                    format!("{cause}; it needs CAP_IPC_LOCK, or `ulimit -l unlimited`"),
                )
            })?;
        }
        Ok(())
    }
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

fn with_priority(priority: u8) -> libc::sched_param {
    // SAFETY: it is a struct of integers, which has more fields in some C libraries.
    let mut parameters: libc::sched_param = unsafe { std::mem::zeroed() };
    parameters.sched_priority = priority.into();
    parameters
}

/// The real-time priority that this thread passes on to those that it starts, or 0.
fn own_priority() -> i32 {
    let (mut policy, mut parameters) = (0, with_priority(0));
    // SAFETY: the thread is this one, and both pointers are to live values of the right types.
    unsafe { libc::pthread_getschedparam(libc::pthread_self(), &mut policy, &mut parameters) };
    if policy & libc::SCHED_RESET_ON_FORK == 0 { parameters.sched_priority } else { 0 }
}

/// Under `SCHED_FIFO`, one lane that hangs would keep its core from the lanes that share it.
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
    // Under a limit that binds, some later allocation would fail, and that aborts a process. So
    // first lock a stretch of bare addresses that is longer than the limit.
    if let Some(limit) = getrlimit(Resource::Memlock).current {
        let len = (limit as usize).saturating_add(rustix::param::page_size());
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::LOCKED;
        // SAFETY: the kernel chooses an address that is not in use, and only that is unmapped.
        unsafe {
            mmap_anonymous(ptr::null_mut(), len, ProtFlags::empty(), flags)
                .and_then(|stretch| munmap(stretch, len))
        }
        .map_err(|_| io::Error::other(format!("only {limit} bytes may be locked")))?;
    }
    Ok(mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE)?)
}
