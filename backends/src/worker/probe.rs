//! Finding devices. Each foreign backend is asked in a process of its own, all at once, so that a
//! driver that crashes or hangs costs only its own devices.

use super::Worker;
use crate::link::{Bell, Bells, Incoming, Link};
use crate::wire::{Mission, Response};
use crate::{BACKENDS, Backend, Offer};
use std::time::{Duration, Instant};

/// How often a silent probe is checked for having died.
const GLANCE: Duration = Duration::from_millis(5);

type Findings = Result<Vec<Offer>, String>;

/// Each wanted backend's name with its devices, or the reason why it has none. The preferred
/// backend comes first. `keep` takes the probes, which are killed but may not have ended yet.
pub fn probe(
    wanted: impl Fn(&str) -> bool,
    limit: Duration,
    mut keep: impl FnMut(Worker),
) -> Vec<(&'static str, Findings)> {
    let backends = || BACKENDS.iter().filter(|backend| wanted(backend.name()));
    let bells = match Bells::new() {
        Ok(bells) => bells,
        Err(cause) => {
            return backends().map(|b| (b.name(), Err(format!("no eventfd: {cause}")))).collect();
        }
    };
    let started = |backend: &&'static dyn Backend| {
        let mission = Mission::Probe(backend.name().into());
        (*backend, backend.is_foreign().then(|| Worker::start_errand(&mission, &bells)))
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
                    .and_then(|link| listen(&mut worker, link, &bells, began + limit));
                worker.kill();
                keep(worker);
                match heard {
                    Some(Some(Response::Offers(findings))) => findings,
                    Some(_) => Err("its driver crashed while listing devices".into()),
                    None => Err(format!("its driver did not answer within {limit:?}")),
                }
            }
        };
        all.push((backend.name(), findings));
    }
    all
}

/// Waits for an errand's one response: `None` at the deadline, `Some(None)` if there will be none.
pub(super) fn listen(
    worker: &mut Worker,
    link: &mut Link,
    bells: &Bells,
    deadline: Instant,
) -> Option<Option<Response>> {
    loop {
        link.arm(Bell::Caller);
        // Asked first: a worker that has ended has also said all that it will.
        let ending = worker.ending();
        match link.receive(&mut []) {
            Ok(Some(Incoming::Response(response))) => return Some(Some(response)),
            Ok(None) if ending.is_none() => link.flush(),
            _ => return Some(None),
        }
        bells.wait(Bell::Caller, deadline.checked_duration_since(Instant::now())?.min(GLANCE));
    }
}
