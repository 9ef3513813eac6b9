//! Listening to the lanes.

use super::Driver;
use crate::host::{HostBytes, LARGE};
use crate::spares::Spares;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tercet_backends::{Incoming, Link, Request, Response};
use tercet_core::{Event, Failure, Lane, Reply, Version};

/// The most frames taken from one lane in one pump.
const MOST_FRAMES: usize = 64;

/// A value on its way to the host.
struct Arrival {
    version: Version,
    len: u64,
    /// Made only when the lane turns to this request.
    bytes: Option<Result<Arc<HostBytes>, Failure>>,
    filled: usize,
}

/// The driver's side of one lane.
pub(super) struct Port {
    pub lane: Lane,
    pub link: Link,
    generation: u32,
    /// One entry per reply that is owed, with the value that comes before it, if one does.
    owed: VecDeque<Option<Arrival>>,
    /// Takes in the private copy of a value that is not large, piece by piece as it arrives.
    hasher: blake3::Hasher,
}

/// What a lane's frames amount to.
enum News {
    Nothing,
    Piece,
    Response(Response),
    Arrived(Version, Arc<HostBytes>),
}

impl Port {
    pub fn new(lane: Lane, generation: u32, link: Link) -> Self {
        Self { lane, link, generation, owed: [None].into(), hasher: blake3::Hasher::new() }
    }

    pub fn expect(&mut self, request: &Request, fetch: Option<(Version, u64)>) {
        if request.has_reply() {
            self.owed.push_back(fetch.map(|(version, len)| Arrival {
                version,
                len,
                bytes: None,
                filled: 0,
            }));
        }
    }

    fn receive(&mut self, spares: &Spares) -> Result<News, Failure> {
        let mut nowhere = Vec::new();
        let (sink, progress) = match self.owed.front_mut().and_then(Option::as_mut) {
            Some(Arrival { len, bytes, filled, .. }) => {
                let bytes = bytes.get_or_insert_with(|| {
                    self.hasher.reset();
                    spares.take(*len)
                });
                match bytes.as_mut().ok().and_then(Arc::get_mut) {
                    Some(bytes) => (
                        bytes.as_mut().get_mut(*filled..).unwrap_or_default(),
                        Some((filled, *len)),
                    ),
                    // The host is out of memory. The lane is not at fault, so its bytes are let pass.
                    None => {
                        nowhere.resize(crate::host::QUICK, 0);
                        (nowhere.as_mut_slice(), None)
                    }
                }
            }
            None => (&mut [][..], None),
        };
        Ok(match self.link.receive(sink)? {
            None => News::Nothing,
            Some(Incoming::Bytes(count)) => {
                if let Some((filled, len)) = progress {
                    *filled += count;
                    self.hasher.update(
                        sink.get(..count).filter(|_| len < LARGE as u64).unwrap_or_default(),
                    );
                }
                News::Piece
            }
            Some(Incoming::Response(Response::Reply(reply))) => {
                match (reply, self.owed.pop_front().flatten()) {
                    (Reply::Fetched, Some(Arrival { version, bytes: Some(Ok(bytes)), .. })) => {
                        News::Arrived(version, bytes)
                    }
                    (Reply::Fetched, Some(Arrival { bytes: Some(Err(failure)), .. })) => {
                        News::Response(Response::Reply(Reply::Failed(failure)))
                    }
                    (reply, _) => News::Response(Response::Reply(reply)),
                }
            }
            Some(Incoming::Response(other)) => News::Response(other),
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
                match port.receive(&self.spares) {
                    Ok(News::Nothing | News::Piece) => break,
                    Ok(News::Response(Response::Reply(reply))) => {
                        self.handle(Event::Replied { lane, generation, reply }, now)
                    }
                    Ok(News::Response(Response::Compiled(kernel, image))) => {
                        self.kernels
                            .entry(kernel)
                            .and_modify(|code| drop(code.images.insert(worker, Arc::new(image))));
                    }
                    Ok(News::Response(
                        Response::Offers(_) | Response::Prebuilt(_) | Response::Sensed(_),
                    )) => {}
                    #[cfg(feature = "inject")]
                    Ok(News::Response(Response::Spared(sabotage))) => {
                        self.injector.spared(sabotage)
                    }
                    Ok(News::Arrived(version, bytes)) => {
                        let intact = version.digest == port.hasher.finalize().into();
                        #[cfg(feature = "inject")]
                        let intact = intact || self.injector.unchecked;
                        self.handle(
                            Event::Replied { lane, generation, reply: Reply::Fetched },
                            now,
                        );
                        match (*bytes).as_ref().len() < LARGE {
                            true => self.verified(
                                version.value,
                                Some(lane),
                                intact.then_some(bytes),
                                now,
                            ),
                            false => self.verify(version, Some(lane), bytes, now),
                        }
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
