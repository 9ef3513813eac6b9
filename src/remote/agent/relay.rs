//! Passing one lane's requests and replies between a client's stream and the lane's link.

use crate::remote::protocol::{LANE_QUEUE_LIMIT, LaneAddress, ToClient, queue_cost};
use crate::remote::resident_values::ResidentValues;
use crate::remote::stream::{LONGEST_BODY, Stream};
use std::collections::VecDeque;
use std::sync::Arc;
use tercet_core::{Failure, Reply, Task};
use tercet_worker::{Incoming, Link, Request, Response, Wakeup};

/// What a client has sent for a lane, still encoded.
pub(super) enum ToLane {
    Request(Vec<u8>),
    Chunk(Arc<Vec<u8>>),
}

impl ToLane {
    fn queue_cost(&self) -> u64 {
        match self {
            Self::Request(bytes) => queue_cost(bytes.len()),
            Self::Chunk(bytes) => queue_cost(bytes.len()),
        }
    }
}

/// The bytes of buffers that a client holds on this agent, and the most that it may.
pub(super) struct MemoryBudget {
    held: u64,
    cap: u64,
}

impl MemoryBudget {
    /// The budget of the client that has these lanes.
    pub fn new<'a>(relays: impl Iterator<Item = &'a Relay>, cap: u64) -> Self {
        Self { held: relays.map(|relay| relay.resident.bytes()).sum(), cap }
    }
}

pub(super) struct Relay {
    link: Link,
    resident: ResidentValues,
    address: LaneAddress,
    queue: VecDeque<ToLane>,
    /// The queue cost of all in `queue`.
    queued: u64,
    /// The queue cost of what has left `queue` since the client was last told.
    freed: u64,
    /// The bytes still to come of a value, and whether the lane takes them. If not, they are
    /// dropped.
    upload: (u64, bool),
    /// The first request in the queue exceeds the memory cap. Replies keep their order, so it waits
    /// until the lane has answered the earlier ones.
    is_blocked: bool,
}

fn protocol_error(what: &str) -> Failure {
    Failure { fatal: true, ..Failure::invalid(format!("the client sent {what}")) }
}

impl Relay {
    pub fn new(link: Link, address: LaneAddress) -> Self {
        let (resident, queue) = Default::default();
        Self {
            link,
            resident,
            address,
            queue,
            queued: 0,
            freed: 0,
            upload: (0, false),
            is_blocked: false,
        }
    }

    pub fn enqueue(&mut self, item: ToLane) -> Result<(), Failure> {
        if self.queued >= LANE_QUEUE_LIMIT {
            return Err(protocol_error("more than a lane's queue holds"));
        }
        self.queued += item.queue_cost();
        self.queue.push_back(item);
        Ok(())
    }

    /// Passes on what the lane has sent: one message, and more while `stream` has room or the lane
    /// `has_ended`.
    pub fn relay_from_lane(
        &mut self,
        stream: &mut Stream,
        budget: &mut MemoryBudget,
        scratch: &mut [u8],
        has_ended: bool,
    ) -> Result<(), Failure> {
        while let Some(incoming) = self.link.receive(scratch)? {
            match incoming {
                Incoming::Bytes(len) => {
                    stream.push(
                        &ToClient::Chunk(self.address),
                        scratch.get(..len).unwrap_or_default(),
                    );
                }
                Incoming::Response(response) => {
                    if let Response::Reply(reply) = &response {
                        self.account(budget, |resident| resident.note_reply(reply));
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

    /// Drops a response that is too long. Only a compiled image can be, and the client can do
    /// without.
    fn respond(&self, stream: &mut Stream, response: &Response) {
        if let Some(bytes) =
            postcard::to_stdvec(response).ok().filter(|it| it.len() <= LONGEST_BODY)
        {
            stream.push(&ToClient::Response(self.address), &bytes);
        }
    }

    /// Changes the record of resident values, and keeps the budget in step.
    fn account(&mut self, budget: &mut MemoryBudget, change: impl FnOnce(&mut ResidentValues)) {
        budget.held -= self.resident.bytes();
        change(&mut self.resident);
        budget.held += self.resident.bytes();
    }

    /// Gives the lane as much of the queue as its link takes.
    pub fn relay_to_lane(
        &mut self,
        stream: &mut Stream,
        budget: &mut MemoryBudget,
    ) -> Result<(), Failure> {
        self.link.flush();
        while self.link.is_flushed()
            && let Some(item) = self.queue.pop_front()
        {
            self.is_blocked = !self.pass(&item, stream, budget)?;
            if self.is_blocked {
                self.queue.push_front(item);
                break;
            }
            (self.queued, self.freed) =
                (self.queued - item.queue_cost(), self.freed + item.queue_cost());
            // Small requests that came together wake the lane once.
            if !self.link.is_flushed() {
                self.link.flush();
            }
        }
        self.link.flush();
        if self.freed >= LANE_QUEUE_LIMIT / 8 {
            stream.push(&ToClient::Room(self.address, std::mem::take(&mut self.freed)), &[]);
        }
        Ok(())
    }

    /// Gives the lane one item, or refuses it. False if it must wait for the lane's earlier
    /// replies.
    fn pass(
        &mut self,
        item: &ToLane,
        stream: &mut Stream,
        budget: &mut MemoryBudget,
    ) -> Result<bool, Failure> {
        let (left, is_expected) = &mut self.upload;
        let request = match item {
            ToLane::Chunk(chunk) => {
                let rest = left.checked_sub(chunk.len() as u64);
                *left = rest.ok_or_else(|| protocol_error("more bytes than it announced"))?;
                if *is_expected {
                    self.link.send_bytes(Arc::clone(chunk) as _);
                }
                return Ok(true);
            }
            ToLane::Request(_) if *left > 0 => return Err(protocol_error("too few bytes")),
            ToLane::Request(bytes) => postcard::from_bytes::<Request>(bytes)
                .map_err(|_| protocol_error("a request that this agent was built without"))?,
        };
        if matches!(request, Request::UseStaging(_) | Request::UseSlab(_)) {
            return Err(protocol_error("a request for memory that it does not share"));
        }
        let demand = self.resident.demand(&request);
        let fits = demand <= budget.cap.saturating_sub(budget.held);
        if fits {
            self.account(budget, |resident| resident.note_request(&request));
            self.link.send(&request);
        } else if self.resident.awaits_reply() {
            return Ok(false);
        } else {
            let refusal = Failure::resources(format!(
                "the agent lets a client hold {} bytes; this one holds {} and asks for {demand} more",
                budget.cap, budget.held
            ));
            self.respond(stream, &Response::Reply(Reply::Failed(refusal)));
        }
        if let Request::Task(Task::Load(_, len)) | Request::File(len) = request {
            self.upload = (len, fits);
        }
        Ok(true)
    }

    /// Has the lane wake the agent's loop at its next message.
    pub fn arm(&self) {
        self.link.arm(Wakeup::Supervisor);
    }

    /// Whether there is something to relay, in either direction.
    pub fn has_work(&self) -> bool {
        let can_feed = self.link.is_flushed()
            && !self.queue.is_empty()
            && !(self.is_blocked && self.resident.awaits_reply());
        can_feed || self.link.has_work()
    }
}
