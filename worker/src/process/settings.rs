//! Checks, before any worker starts, that the settings that a policy asks for can be had.

use crate::serve::settings::{apply, own_priority, refusal};
use rustix::thread::{CpuSet, sched_getaffinity};
use tercet_backends::{ProcessSettings, thread_failure};
use tercet_core::Failure;
use tercet_policies::Workers;

/// The settings that `workers` asks for, once a thread of this process has been granted them. If
/// they lock memory, this process's memory is locked too.
pub fn secure_settings(workers: &Workers) -> Result<ProcessSettings, Failure> {
    let mut cores: Vec<_> = workers.cores.iter().map(|&core| usize::from(core)).collect();
    cores.sort_unstable();
    let settings =
        ProcessSettings { cores, priority: workers.priority, lock_memory: workers.lock_memory };
    if settings == ProcessSettings::default() {
        return Ok(settings);
    }
    if settings.priority.is_some_and(|priority| i32::from(priority) >= own_priority())
        && !spares_a_core(&settings)
    {
        return Err(refusal(
            "priority",
            "a kernel that hangs would starve the thread that must end it; leave one of the \
             caller's cores out of `workers.cores`, or give the caller a higher priority",
        ));
    }
    std::thread::scope(|scope| {
        let trial = std::thread::Builder::new().spawn_scoped(scope, || apply(&settings, &[]));
        let trial = trial.map_err(|cause| thread_failure("a thread", &cause))?;
        trial.join().unwrap_or_else(|_| Err(Failure::resources("a thread panicked")))
    })?;
    Ok(settings)
}

/// Whether the calling thread may use a core that the settings keep workers off.
pub fn spares_a_core(settings: &ProcessSettings) -> bool {
    let own = sched_getaffinity(None).unwrap_or_default();
    !settings.cores.is_empty()
        && (0..CpuSet::MAX_CPU).any(|core| own.is_set(core) && !settings.cores.contains(&core))
}
