//! Listening to the lanes.

use super::Driver;
use crate::host::HostBytes;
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
    bytes: Option<Result<HostBytes, Failure>>,
    filled: usize,
}

/// The driver's side of one lane.
pub(super) struct Port {
    pub lane: Lane,
    pub link: Link,
    generation: u32,
    /// One entry per reply that is owed, with the value that comes before it, if one does.
    owed: VecDeque<Option<Arrival>>,
}

/// What a lane's frames amount to.
enum News {
    Nothing,
    Piece,
    Response(Response),
    Arrived(Version, HostBytes),
}

impl Port {
    pub fn new(lane: Lane, generation: u32, link: Link) -> Self {
        Self { lane, link, generation, owed: [None].into() }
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

    fn receive(&mut self) -> Result<News, Failure> {
        let mut arrival = self.owed.front_mut().and_then(Option::as_mut);
        let mut nowhere = Vec::new();
        let sink = match &mut arrival {
            Some(Arrival { len, bytes, filled, .. }) => {
                match bytes.get_or_insert_with(|| HostBytes::zeroed(*len)) {
                    Ok(bytes) => bytes.as_mut().get_mut(*filled..).unwrap_or_default(),
                    // The host is out of memory. The lane is not at fault, so its bytes are let pass.
                    Err(_) => {
                        nowhere.resize(crate::host::QUICK, 0);
                        &mut nowhere
                    }
                }
            }
            None => &mut [],
        };
        Ok(match self.link.receive(sink)? {
            None => News::Nothing,
            Some(Incoming::Bytes(len)) => {
                arrival.into_iter().for_each(|arrival| arrival.filled += len);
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
                match port.receive() {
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
                    Ok(News::Arrived(version, bytes)) => {
                        self.handle(
                            Event::Replied { lane, generation, reply: Reply::Fetched },
                            now,
                        );
                        self.verify(version, Some(lane), Arc::new(bytes), now);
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
