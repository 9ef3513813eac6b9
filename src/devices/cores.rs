//! The cores that workers may use, and how CPU lanes divide them.

use std::cell::Cell;
use tercet_backends::ProcessSettings;

#[derive(Clone, Debug)]
pub(crate) struct Cores {
    pub allowed: Vec<usize>,
    /// How many can be busy at once, which a container's quota may make fewer.
    pub usable: usize,
    /// That quota, if it binds.
    pub(super) quota: Option<usize>,
    pub(super) process_settings: ProcessSettings,
    /// How many lanes run a launch at first.
    pub replicas: usize,
}

thread_local! {
    /// The part of a container's quota that runtimes opened by this thread have, if not all of it.
    static QUOTA_SHARE: Cell<Option<usize>> = const { Cell::new(None) };
}

impl Cores {
    pub fn new(process_settings: ProcessSettings) -> Self {
        let set = rustix::thread::sched_getaffinity(None).ok();
        let is_allowed = |core: &usize| set.is_some_and(|set| set.is_set(*core));
        let allowed: Vec<_> = (0..rustix::thread::CpuSet::MAX_CPU).filter(is_allowed).collect();
        let usable = std::thread::available_parallelism().map_or(1, usize::from);
        let usable = usable.min(QUOTA_SHARE.get().unwrap_or(usize::MAX));
        let quota = (usable < allowed.len()).then_some(usable);
        if process_settings.cores.is_empty() {
            return Self { allowed, usable, quota, process_settings, replicas: 0 };
        }
        let with_callers = process_settings.cores.len()
            + usize::from(tercet_worker::spares_a_core(&process_settings));
        let usable = with_callers.min(quota.unwrap_or(usize::MAX));
        Self {
            allowed: process_settings.cores.clone(),
            usable,
            quota,
            process_settings,
            replicas: 0,
        }
    }

    /// Holds the runtimes that this thread opens to so many cores of a container's quota.
    #[cfg_attr(not(feature = "inject"), expect(dead_code))]
    pub fn limit_this_thread(share: usize) {
        QUOTA_SHARE.set(Some(share));
    }

    /// The `part`th of `parts` disjoint sets, or none if there are too few cores. The first core
    /// is left to the caller where there is one to spare, unless the policy named the cores.
    pub(super) fn share(&self, part: usize, parts: usize) -> Vec<usize> {
        let spare =
            usize::from(self.process_settings.cores.is_empty() && self.allowed.len() > parts);
        let each = (self.allowed.len() - spare) / parts.max(1);
        self.allowed.iter().copied().skip(spare + part * each).take(each).collect()
    }

    /// With a core for each replica but none for the lanes in reserve, the replicas get one each.
    /// Left to itself, Linux often runs them in turn on one.
    pub(super) fn reserved(&self, part: usize) -> Vec<usize> {
        let fits = self.process_settings.cores.is_empty() && self.allowed.len() == self.replicas;
        self.allowed.get(part).filter(|_| fits).into_iter().copied().collect()
    }
}
