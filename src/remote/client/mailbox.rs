//! A remote lane as the driver sees it, and what it shares with the connection's thread.

use crate::remote::holdings::Holdings;
use crate::remote::protocol::{tame, weight};
use crate::remote::stream::LONGEST_BODY;
use crate::transport::Transport;
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tercet_core::{Failure, Reply, Task};
use tercet_policies::{Blame, ErrorKind};
use tercet_worker::{Incoming, Request, Response, SharedBytes, Wakeup, Wakeups};
use tokio::sync::Notify;

/// Below this size, sending a value costs no more than having the lane copy it.
const WORTH_COPYING: u64 = 16 << 10;

pub(super) enum Outbound {
    Request(Vec<u8>),
    Value(SharedBytes),
}

pub(super) enum Inbound {
    Response(Vec<u8>),
    Piece(Vec<u8>),
    Ended(Failure),
}

impl Inbound {
    fn weight(&self) -> u64 {
        match self {
            Self::Response(bytes) | Self::Piece(bytes) => weight(bytes.len()),
            Self::Ended(_) => 0,
        }
    }
}

#[derive(Default)]
pub(super) struct Trays {
    pub outbound: VecDeque<Outbound>,
    /// Something in `outbound` awaits a reply. The rest can wait to travel with such a request.
    pub is_due: bool,
    /// An upload arrived damaged, so the pieces that the agent keeps are not to be relied on.
    pub was_damaged: bool,
    pub is_closed: bool,
    /// The weight of `inbound`.
    pub unread: u64,
    inbound: VecDeque<Inbound>,
    wakeup: Option<Wakeup>,
}

pub(super) struct Mailbox {
    trays: Mutex<Trays>,
    /// Lets a caller spin without taking the lock.
    has_inbound: AtomicBool,
    wakeups: Arc<Wakeups>,
}

impl Mailbox {
    pub fn new(wakeups: &Arc<Wakeups>) -> Arc<Self> {
        let wakeups = Arc::clone(wakeups);
        Arc::new(Self { trays: Mutex::default(), has_inbound: AtomicBool::new(false), wakeups })
    }

    pub fn lock(&self) -> MutexGuard<'_, Trays> {
        self.trays.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn deliver(&self, inbound: Inbound) {
        let mut trays = self.lock();
        trays.unread += inbound.weight();
        trays.inbound.push_back(inbound);
        self.has_inbound.store(true, Relaxed);
        let wakeup = trays.wakeup.take();
        drop(trays);
        wakeup.into_iter().for_each(|wakeup| self.wakeups.notify(wakeup));
    }
}

pub(super) struct RemoteTransport {
    mailbox: Arc<Mailbox>,
    /// Wakes the connection's thread.
    courier: Arc<Notify>,
    holdings: Holdings,
    /// The lane was told to copy the value whose bytes come next.
    has_twin: bool,
    must_wake: bool,
}

impl RemoteTransport {
    pub fn new(mailbox: &Arc<Mailbox>, courier: &Arc<Notify>) -> Self {
        let (mailbox, courier) = (Arc::clone(mailbox), Arc::clone(courier));
        Self { mailbox, courier, holdings: Holdings::default(), has_twin: false, must_wake: false }
    }

    fn post(&mut self, outbound: Outbound, is_due: bool) {
        let mut trays = self.mailbox.lock();
        trays.outbound.push_back(outbound);
        trays.is_due |= is_due;
        self.must_wake |= is_due;
    }
}

pub(super) fn garbled(what: &str) -> Failure {
    Failure::fatal(ErrorKind::WorkerLost, Blame::Unknown, format!("the agent sent {what}"))
}

fn tame_response(response: &mut Response) {
    match response {
        Response::Reply(Reply::Failed(failure)) => tame(&mut failure.message),
        Response::Reply(Reply::Built(built)) => {
            let params = built.signature.iter_mut().flat_map(|signature| &mut signature.params);
            params.for_each(|param| tame(&mut param.name));
        }
        Response::Sensed(sensed) => {
            sensed.obstacle.iter_mut().chain([&mut sensed.source]).for_each(tame)
        }
        _ => {}
    }
}

impl Transport for RemoteTransport {
    fn send(&mut self, request: &Request) {
        let copy = match *request {
            Request::Task(Task::Load(version, len)) if len >= WORTH_COPYING => {
                let twin = self.holdings.twin(version.value, version.digest);
                twin.map(|twin| Request::Copy(twin, version))
            }
            _ => None,
        };
        self.has_twin = copy.is_some();
        let request = copy.as_ref().unwrap_or(request);
        self.holdings.note(request);
        match postcard::to_stdvec(request).ok().filter(|bytes| bytes.len() <= LONGEST_BODY) {
            Some(bytes) => self.post(Outbound::Request(bytes), request.has_reply()),
            None => {
                let why =
                    format!("an agent takes no kernel or sequence of over {LONGEST_BODY} bytes");
                let failure = Failure { fatal: true, ..Failure::resources(why) };
                self.mailbox.deliver(Inbound::Ended(failure));
            }
        }
    }

    fn send_bytes(&mut self, bytes: SharedBytes) {
        if !self.has_twin {
            self.post(Outbound::Value(bytes), true);
        }
    }

    fn flush(&mut self) {
        if std::mem::take(&mut self.must_wake) {
            self.courier.notify_one();
        }
    }

    fn has_work(&self) -> bool {
        self.mailbox.has_inbound.load(Relaxed)
    }

    fn arm(&self, wakeup: Wakeup) {
        self.mailbox.lock().wakeup = Some(wakeup);
    }

    fn receive(&mut self, sink: &mut [u8]) -> Result<Option<Incoming>, Failure> {
        let mut trays = self.mailbox.lock();
        let Some(inbound) = trays.inbound.pop_front() else { return Ok(None) };
        trays.unread -= inbound.weight();
        self.mailbox.has_inbound.store(!trays.inbound.is_empty(), Relaxed);
        drop(trays);
        match inbound {
            Inbound::Ended(mut failure) => {
                tame(&mut failure.message);
                Err(Failure { fatal: true, ..failure })
            }
            Inbound::Piece(piece) => {
                let sink = sink.get_mut(..piece.len());
                sink.ok_or_else(|| garbled("bytes that nobody asked for"))?.copy_from_slice(&piece);
                Ok(Some(Incoming::Bytes(piece.len())))
            }
            Inbound::Response(bytes) => {
                let response = postcard::from_bytes(&bytes);
                let mut response = response.map_err(|_| garbled("an unreadable message"))?;
                tame_response(&mut response);
                if let Response::Reply(reply) = &response {
                    self.holdings.settle(reply);
                    if *reply == Reply::Damaged {
                        self.mailbox.lock().was_damaged = true;
                    }
                }
                Ok(Some(Incoming::Response(response)))
            }
        }
    }
}

impl Drop for RemoteTransport {
    fn drop(&mut self) {
        self.mailbox.lock().is_closed = true;
        self.courier.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_words_cannot_steer_a_terminal_or_fill_it() {
        let mailbox = Mailbox::new(&Arc::new(Wakeups::new().unwrap()));
        let mut line = RemoteTransport::new(&mailbox, &Arc::default());
        let reply = |log: &str| Response::Reply(Reply::Failed(Failure::build(log)));
        let wild = postcard::to_stdvec(&reply("a\x1b[2J\u{9b}\r\n\té")).unwrap();
        mailbox.deliver(Inbound::Response(wild));
        let Ok(Some(Incoming::Response(Response::Reply(heard)))) = line.receive(&mut []) else {
            panic!("no reply");
        };
        assert_eq!(heard, Reply::Failed(Failure::build("a?[2J?\n\té")));
        mailbox.deliver(Inbound::Ended(Failure::build("\x07".repeat(1 << 20))));
        assert!(line.receive(&mut []).err().unwrap().message == "?".repeat(1 << 16));
    }
}
