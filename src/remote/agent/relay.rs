//! Passing one lane's requests and replies between a client's stream and the lane's link.

use crate::remote::holdings::Holdings;
use crate::remote::protocol::{Address, LANE_QUEUE, News, weight};
use crate::remote::stream::{LONGEST_BODY, Stream};
use std::collections::VecDeque;
use std::sync::Arc;
use tercet_core::{Failure, Reply, Task};
use tercet_worker::{Incoming, Link, Request, Response};

pub(super) enum Parcel {
    Request(Vec<u8>),
    Piece(Arc<Vec<u8>>),
}

impl Parcel {
    fn weight(&self) -> u64 {
        match self {
            Self::Request(bytes) => weight(bytes.len()),
            Self::Piece(bytes) => weight(bytes.len()),
        }
    }
}

/// A client's memory on this agent.
pub(super) struct Budget {
    pub held: u64,
    pub cap: u64,
}

pub(super) struct Relay {
    pub link: Link,
    pub holdings: Holdings,
    address: Address,
    queue: VecDeque<Parcel>,
    /// The weight of the queue, and of what has left it since the client was last told.
    queued: u64,
    freed: u64,
    /// The bytes that are still to come of a value, and whether the lane expects them.
    upload: (u64, bool),
    /// The first in the queue is to be refused, once the lane has answered those before it.
    is_held_up: bool,
}

fn misbehaviour(what: &str) -> Failure {
    Failure { fatal: true, ..Failure::invalid(format!("the client sent {what}")) }
}

impl Relay {
    pub fn new(link: Link, address: Address) -> Self {
        let (holdings, queue) = Default::default();
        Self {
            link,
            holdings,
            address,
            queue,
            queued: 0,
            freed: 0,
            upload: (0, false),
            is_held_up: false,
        }
    }

    pub fn enqueue(&mut self, parcel: Parcel) -> Result<(), Failure> {
        if self.queued >= LANE_QUEUE {
            return Err(misbehaviour("more than a lane's queue holds"));
        }
        self.queued += parcel.weight();
        self.queue.push_back(parcel);
        Ok(())
    }

    /// Passes on what the lane has said: one message, and more while `stream` has room or the lane
    /// `has_ended`.
    pub fn listen(
        &mut self,
        stream: &mut Stream,
        budget: &mut Budget,
        sink: &mut [u8],
        has_ended: bool,
    ) -> Result<(), Failure> {
        while let Some(incoming) = self.link.receive(sink)? {
            match incoming {
                Incoming::Bytes(len) => {
                    stream.push(&News::Piece(self.address), sink.get(..len).unwrap_or_default());
                }
                Incoming::Response(response) => {
                    if let Response::Reply(reply) = &response {
                        self.account(budget, |holdings| holdings.settle(reply));
                    }
                    self.respond(stream, &response);
                }
            }
            if !has_ended && !stream.has_room() {
                break;
            }
        }
        Ok(())
    }

    /// Only a compiled image can be too long, and the client does without that.
    fn respond(&self, stream: &mut Stream, response: &Response) {
        if let Some(bytes) =
            postcard::to_stdvec(response).ok().filter(|it| it.len() <= LONGEST_BODY)
        {
            stream.push(&News::Response(self.address), &bytes);
        }
    }

    fn account(&mut self, budget: &mut Budget, change: impl FnOnce(&mut Holdings)) {
        budget.held -= self.holdings.bytes;
        change(&mut self.holdings);
        budget.held += self.holdings.bytes;
    }

    /// Gives the lane as much of the queue as its link takes.
    pub fn feed(&mut self, stream: &mut Stream, budget: &mut Budget) -> Result<(), Failure> {
        self.link.flush();
        while self.link.is_flushed()
            && let Some(parcel) = self.queue.pop_front()
        {
            self.is_held_up = !self.pass(&parcel, stream, budget)?;
            if self.is_held_up {
                self.queue.push_front(parcel);
                break;
            }
            (self.queued, self.freed) =
                (self.queued - parcel.weight(), self.freed + parcel.weight());
            // Small requests that came together wake the lane once.
            if !self.link.is_flushed() {
                self.link.flush();
            }
        }
        self.link.flush();
        if self.freed >= LANE_QUEUE / 8 {
            stream.push(&News::Room(self.address, std::mem::take(&mut self.freed)), &[]);
        }
        Ok(())
    }

    /// False if the parcel must wait for the lane's earlier replies.
    fn pass(
        &mut self,
        parcel: &Parcel,
        stream: &mut Stream,
        budget: &mut Budget,
    ) -> Result<bool, Failure> {
        let (left, is_expected) = &mut self.upload;
        let request = match parcel {
            Parcel::Piece(piece) => {
                let rest = left.checked_sub(piece.len() as u64);
                *left = rest.ok_or_else(|| misbehaviour("more bytes than it announced"))?;
                if *is_expected {
                    self.link.send_bytes(Arc::clone(piece) as _);
                }
                return Ok(true);
            }
            Parcel::Request(_) if *left > 0 => return Err(misbehaviour("too few bytes")),
            Parcel::Request(bytes) => postcard::from_bytes::<Request>(bytes)
                .map_err(|_| misbehaviour("a request that this agent was built without"))?,
        };
        let demand = self.holdings.demand(&request);
        let fits = demand <= budget.cap.saturating_sub(budget.held);
        if fits {
            self.account(budget, |holdings| holdings.note(&request));
            self.link.send(&request);
        } else if self.holdings.owes_reply() {
            return Ok(false);
        } else {
            let refusal = Failure::resources(format!(
                "the agent lets a client hold {} bytes; this one holds {} and asks for {demand} more",
                budget.cap, budget.held
            ));
            self.respond(stream, &Response::Reply(Reply::Failed(refusal)));
        }
        if let Request::Task(Task::Load(_, len)) = request {
            self.upload = (len, fits);
        }
        Ok(true)
    }

    /// Whether there is something to relay, in either direction.
    pub fn is_stirring(&self) -> bool {
        let can_feed = self.link.is_flushed()
            && !self.queue.is_empty()
            && !(self.is_held_up && self.holdings.owes_reply());
        can_feed || self.link.has_work()
    }
}
