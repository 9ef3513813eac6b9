//! Listening to the lanes.

use super::haul::{Haul, Job};
use super::line::Line;
use super::{Driver, Order};
use crate::host::{Hashed, HostBytes, LARGE, QUICK};
use crate::spares::Spares;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tercet_core::{Event, Failure, Lane, Reply, Version};
use tercet_policies::ErrorKind;
use tercet_worker::{Incoming, Request, Response, StagingArea};
use tokio::sync::oneshot;

/// The most frames taken from one lane in one pump.
const MOST_FRAMES: usize = 64;

/// The value that moves before a reply, and how far it has come.
pub(super) enum Cargo {
    None,
    Outgoing(Arc<HostBytes>),
    /// Room for this many bytes is made only when the lane turns to the request.
    Awaited(Version, u64),
    /// It fills this copy, and has come this far in the stream.
    Arriving(Version, Arc<HostBytes>, usize),
    /// Other threads take it from the dock.
    Landing(Version, oneshot::Receiver<Hashed>),
    /// The host is out of memory. The lane is not at fault, so this many bytes are let pass.
    Refused(Failure, u64),
}

/// The driver's side of one lane.
pub(super) struct Port {
    pub lane: Lane,
    pub link: Box<dyn Line>,
    /// It has reported a fault of its kernel, and does nothing more.
    pub has_faulted: bool,
    generation: u32,
    /// One entry per reply that is owed.
    owed: VecDeque<Cargo>,
    /// Takes in the private copy of a value, piece by piece as it arrives in the stream.
    hasher: blake3::Hasher,
    staging: Option<StagingArea>,
    /// Keeps the haul of the first cargo going.
    hauling: Option<Arc<()>>,
}

/// What a lane's frames amount to.
enum News {
    Nothing,
    Piece,
    Response(Response),
    Staged(Haul),
    Arrived(Version, Hashed),
    Landed(Version, oneshot::Receiver<Hashed>),
}

impl Port {
    pub fn new(lane: Lane, generation: u32, mut link: Box<dyn Line>) -> Self {
        let staging = link.staging().inspect(|_| link.send(&Request::UseStaging(LARGE as u64)));
        let (owed, hasher) = ([Cargo::None].into(), blake3::Hasher::new());
        Self { lane, link, has_faulted: false, generation, owed, hasher, staging, hauling: None }
    }

    /// Notes a request that was just sent, and sends its value unless that waits for the dock.
    pub fn expect(&mut self, request: &Request, cargo: Cargo) {
        match cargo {
            _ if !request.has_reply() => {}
            Cargo::Outgoing(bytes) if self.staging.is_none() || (*bytes).as_ref().len() < LARGE => {
                self.link.send_bytes(bytes);
                self.owed.push_back(Cargo::None);
            }
            cargo => self.owed.push_back(cargo),
        }
    }

    fn receive(&mut self, spares: &Spares) -> Result<News, Failure> {
        if let Some(cargo) = self.owed.front_mut()
            && let Cargo::Awaited(version, len) = *cargo
        {
            self.hasher.reset();
            *cargo = match spares.take(len) {
                Ok(copy) => Cargo::Arriving(version, copy, 0),
                Err(failure) => Cargo::Refused(failure, len),
            };
        }
        let incoming = match self.owed.front_mut() {
            Some(Cargo::Arriving(_, copy, filled)) => {
                let rest = Arc::get_mut(copy).and_then(|copy| copy.as_mut().get_mut(*filled..));
                let rest = rest.unwrap_or_default();
                let incoming = self.link.receive(rest)?;
                if let Some(Incoming::Bytes(count)) = incoming {
                    *filled += count;
                    self.hasher.update(rest.get(..count).unwrap_or_default());
                }
                incoming
            }
            Some(Cargo::Refused(..)) => self.link.receive(&mut vec![0; QUICK])?,
            _ => self.link.receive(&mut [])?,
        };
        Ok(match incoming {
            None => News::Nothing,
            Some(Incoming::Bytes(_)) => News::Piece,
            Some(Incoming::Response(Response::Reply(reply))) => self.settle(reply),
            Some(Incoming::Response(Response::Staged)) => {
                self.begin_haul().map_or(News::Nothing, News::Staged)
            }
            Some(Incoming::Response(other)) => News::Response(other),
        })
    }

    fn settle(&mut self, reply: Reply) -> News {
        self.hauling = None;
        if let Reply::Failed(failure) = &reply {
            self.has_faulted = failure.fatal && failure.kind == ErrorKind::KernelFault;
        }
        match (reply, self.owed.pop_front()) {
            (Reply::Fetched, Some(Cargo::Arriving(version, copy, _))) => {
                News::Arrived(version, (copy, self.hasher.finalize().into()))
            }
            (Reply::Fetched, Some(Cargo::Landing(version, hashed))) => {
                News::Landed(version, hashed)
            }
            (Reply::Fetched, Some(Cargo::Refused(failure, _))) => {
                News::Response(Response::Reply(Reply::Failed(failure)))
            }
            (reply, _) => News::Response(Response::Reply(reply)),
        }
    }

    /// `None` if the lane has no reason to be at its dock.
    fn begin_haul(&mut self) -> Option<Haul> {
        let staging = self.staging.clone().filter(|_| self.hauling.is_none())?;
        let cargo = self.owed.front_mut()?;
        let (job, next) = match std::mem::replace(cargo, Cargo::None) {
            Cargo::Outgoing(bytes) => (Some(Job::Send(bytes)), Cargo::None),
            Cargo::Arriving(version, copy, _) if (*copy).as_ref().len() >= LARGE => {
                let (sender, hashed) = oneshot::channel();
                (Some(Job::Receive(copy, sender)), Cargo::Landing(version, hashed))
            }
            Cargo::Refused(why, len) => (Some(Job::Discard(len)), Cargo::Refused(why, len)),
            other => (None, other),
        };
        *cargo = next;
        Some(Haul {
            staging,
            job: job?,
            awaited: Arc::downgrade(self.hauling.insert(Arc::new(()))),
        })
    }
}

impl Driver {
    pub(super) fn listen(&mut self, now: Duration) {
        for at in 0..self.ports.len() {
            for _ in 0..MOST_FRAMES {
                let Some(port) = self.ports.get_mut(at).filter(|port| port.link.is_stirring())
                else {
                    break;
                };
                let (Lane { id: lane, worker, .. }, generation) = (port.lane, port.generation);
                let replied = |reply| Event::Replied { lane, generation, reply };
                match port.receive(&self.spares) {
                    Ok(News::Nothing | News::Piece) => break,
                    Ok(News::Response(Response::Reply(reply))) => self.handle(replied(reply), now),
                    Ok(News::Response(Response::Compiled(kernel, image))) => {
                        self.kernels
                            .entry(kernel)
                            .and_modify(|code| drop(code.images.insert(lane, Arc::new(image))));
                    }
                    Ok(News::Response(
                        Response::Offers(_)
                        | Response::Prebuilt(_)
                        | Response::Sensed(_)
                        | Response::Staged,
                    )) => {}
                    #[cfg(feature = "inject")]
                    Ok(News::Response(Response::Spared(sabotage))) => {
                        self.injector.spared(sabotage)
                    }
                    Ok(News::Staged(haul)) => self.order(Order::Haul(haul)),
                    Ok(News::Arrived(version, hashed)) => {
                        self.handle(replied(Reply::Fetched), now);
                        self.judge(version, Some(lane), Some(hashed), now);
                    }
                    Ok(News::Landed(version, hashed)) => {
                        self.handle(replied(Reply::Fetched), now);
                        self.order(Order::Judge(version, lane, hashed));
                    }
                    Err(failure) => {
                        self.handle(Event::WorkerEnded { worker, generation, failure }, now);
                        break;
                    }
                }
            }
        }
    }
}
