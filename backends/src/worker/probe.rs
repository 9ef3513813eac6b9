//! Finding devices. Each foreign backend is asked in a process of its own, all at once, so that a
//! driver that crashes or hangs costs only its own devices.

use super::Worker;
use super::ending::lost;
use crate::link::{Incoming, Link, Wakeup, Wakeups};
use crate::wire::{Response, WorkerMode};
use crate::{BACKENDS, Backend, HostLimit, Offer};
use std::time::{Duration, Instant};
use tercet_core::Failure;

/// How often a silent probe is checked for having died.
const GLANCE: Duration = Duration::from_millis(5);

type Findings = Result<Vec<Offer>, String>;

/// Each wanted backend's name with its devices, or the reason why it has none. The preferred
/// backend comes first. `keep` takes the probes, which are killed but may not have ended yet.
///
/// It fails if a limit of the host stopped a probe, which would hide devices or a compiler for as
/// long as the runtime lasts.
pub fn probe(
    wanted: impl Fn(&str) -> bool,
    limit: Duration,
    mut keep: impl FnMut(Worker),
) -> Result<Vec<(&'static str, Findings)>, Failure> {
    let backends = || BACKENDS.iter().filter(|backend| wanted(backend.name()));
    let wakeups =
        Wakeups::new().map_err(|cause| Failure::resources(format!("no eventfd: {cause}")))?;
    let started = |backend: &&'static dyn Backend| {
        let mode = WorkerMode::Probe(backend.name().into());
        (*backend, backend.is_foreign().then(|| Worker::start_errand(&mode, &wakeups)))
    };
    let (probes, began): (Vec<_>, _) = (backends().map(started).collect(), Instant::now());
    let mut all = Vec::new();
    for (backend, probe) in probes {
        let findings = match probe {
            None => backend.probe(),
            Some(Err(failure)) => Err(failure.message),
            Some(Ok((mut worker, mut links))) => {
                let heard = links
                    .first_mut()
                    .and_then(|link| listen(&mut worker, link, &wakeups, began + limit));
                worker.kill();
                keep(worker);
                match heard {
                    Some(Ok(Response::Offers(findings))) => findings,
                    Some(other) => Err(crashed("its driver crashed while listing devices", other)),
                    None => Err(format!("its driver did not answer within {limit:?}")),
                }
            }
        };
        all.push((backend.name(), findings));
    }
    let denial = all.iter().find_map(|(name, findings)| {
        let compilers = findings.iter().flatten().filter_map(|offer| offer.compiler.as_ref().err());
        compilers.chain(findings.as_ref().err()).find_map(|why| {
            let limit = HostLimit::in_message(why).filter(|limit| limit.stops_any_process())?;
            Some(limit.failure(format_args!("cannot list the `{name}` devices: {why}")))
        })
    });
    denial.map_or(Ok(all), Err)
}

/// `what` an errand did in place of answering, and how it ended if that is known.
pub(super) fn crashed(what: &str, heard: Result<Response, Failure>) -> String {
    match heard {
        // No kernel has run, whatever the signal suggests.
        Err(ending) => format!("{what}: {}", ending.message.replacen("the kernel", "it", 1)),
        Ok(_) => what.into(),
    }
}

/// Waits for an errand's one response: `None` at the deadline, or why there will be none.
pub(super) fn listen(
    worker: &mut Worker,
    link: &mut Link,
    wakeups: &Wakeups,
    deadline: Instant,
) -> Option<Result<Response, Failure>> {
    loop {
        link.arm(Wakeup::Caller);
        // Asked first: a worker that has ended has also said all that it will.
        let ending = worker.ending();
        match link.receive(&mut []) {
            Ok(Some(Incoming::Response(response))) => return Some(Ok(response)),
            Ok(None) if ending.is_none() => link.flush(),
            _ => return Some(Err(ending.unwrap_or_else(|| lost("it sent nonsense".into())))),
        }
        wakeups.wait(Wakeup::Caller, deadline.checked_duration_since(Instant::now())?.min(GLANCE));
    }
}
