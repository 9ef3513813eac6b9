//! The wrapper that injects faults into what passes between the driver and one lane.

use crate::devices::LaneLayout;
use crate::driver::port::{Port, Received, TransportPort};
use crate::memory::{CopyPool, Hashed, HostBytes};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tercet_backends::CallerSlab;
use tercet_core::{Failure, Lane, Version};
use tercet_worker::inject::Injector;
use tercet_worker::{Request, Response, Wakeup};

/// All of a runtime's ports share one. It is used only under the driver's lock, so nobody waits.
#[derive(Clone, Default)]
pub(super) struct SharedInjector(Arc<Mutex<Injector>>);

impl SharedInjector {
    pub fn lock(&self) -> MutexGuard<'_, Injector> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct FaultyPort {
    pub(super) port: TransportPort,
    pub(super) lane: Lane,
    pub(super) layout: Arc<LaneLayout>,
    pub(super) injector: SharedInjector,
}

impl Port for FaultyPort {
    fn send(&mut self, request: &Request, upload: Option<Arc<HostBytes>>, now: Duration) {
        let sabotage = self.injector.lock().strike(&self.layout.topology, &self.lane, request, now);
        sabotage.into_iter().for_each(|it| self.port.send(&Request::Inject(it), None, now));
        self.port.send(request, upload, now);
    }

    fn send_file(&mut self, bytes: Arc<Vec<u8>>) {
        self.port.send_file(bytes);
    }

    fn use_slab(&mut self, slab: Arc<CallerSlab>) {
        self.port.use_slab(slab);
    }

    fn flush(&mut self) {
        self.port.flush();
    }

    fn has_work(&self) -> bool {
        self.port.has_work()
    }

    fn arm(&self, wakeup: Wakeup) {
        self.port.arm(wakeup);
    }

    fn receive(&mut self, pool: &CopyPool) -> Result<Option<Received>, Failure> {
        // A campaign's control stands for a program that checks nothing, so there this port claims
        // the right digest for whatever arrives.
        let is_control = || self.injector.lock().unchecked;
        Ok(match self.port.receive(pool)? {
            Some(Received::Response(Response::Spared(sabotage))) => {
                self.injector.lock().spared(sabotage);
                None
            }
            Some(Received::Value(version, (copy, _))) if is_control() => {
                Some(Received::Value(version, claim(copy, version)))
            }
            Some(Received::LargeValue(version, pending)) if is_control() => {
                let claimed = async move { Some(claim(pending.await?.0, version)) };
                Some(Received::LargeValue(version, Box::pin(claimed)))
            }
            other => other,
        })
    }
}

fn claim(mut copy: Arc<HostBytes>, Version { digest, .. }: Version) -> Hashed {
    let parity = tercet_voter::parity::of((*copy).as_ref(), 0);
    Arc::get_mut(&mut copy).map(|copy| copy.seal(digest, parity, copy.len()));
    (copy, digest)
}
