//! Finding devices. Each foreign backend is asked in a process of its own, all at once, so that a
//! driver that crashes or hangs costs only its own devices.

use super::handle::Worker;
use super::one_shot::{await_response, crashed};
use crate::link::{Response, Wakeups, WorkerMode};
use std::time::{Duration, Instant};
use tercet_backends::{Backend, HostLimit, Offer, backends, check_backend_names};
use tercet_core::Failure;

type Findings = Result<Vec<Offer>, String>;

/// Each wanted backend's name with its devices, or the reason why it has none. The preferred
/// backend comes first. `keep` takes the probing workers, which are killed but may not have ended
/// yet.
///
/// It fails if a limit of the host stopped a probe, which would hide devices or a compiler for as
/// long as the runtime lasts.
pub fn probe(
    wanted: impl Fn(&str) -> bool,
    limit: Duration,
    mut keep: impl FnMut(Worker),
) -> Result<Vec<(&'static str, Findings)>, Failure> {
    check_backend_names()?;
    let wakeups =
        Wakeups::new().map_err(|cause| Failure::resources(format!("no eventfd: {cause}")))?;
    let start = |backend: &'static dyn Backend| {
        let mode = WorkerMode::Probe(backend.name().into());
        (backend, backend.is_foreign().then(|| Worker::start_process(&mode, &wakeups)))
    };
    let probes: Vec<_> = backends().filter(|it| wanted(it.name())).map(start).collect();
    let began = Instant::now();
    let mut all = Vec::new();
    for (backend, probe) in probes {
        let findings = match probe {
            None => backend.probe(),
            Some(Err(failure)) => Err(failure.message),
            Some(Ok((mut worker, mut links))) => {
                let response = await_response(&mut worker, &mut links, &wakeups, began + limit);
                worker.kill();
                keep(worker);
                match response {
                    Some(Ok(Response::Offers(findings))) => findings,
                    Some(other) => Err(crashed("its driver crashed while listing devices", other)),
                    None => Err(format!("its driver did not answer within {limit:?}")),
                }
            }
        };
        all.push((backend.name(), findings));
    }
    let refusal = all.iter().find_map(|(name, findings)| {
        let compilers = findings.iter().flatten().filter_map(|offer| offer.compiler.as_ref().err());
        compilers.chain(findings.as_ref().err()).find_map(|why| {
            let limit = HostLimit::in_message(why).filter(|limit| limit.stops_any_process())?;
            Some(limit.failure(format_args!("cannot list the `{name}` devices: {why}")))
        })
    });
    refusal.map_or(Ok(all), Err)
}
