//! A wrapper around a lane's end of the link, which takes injections out of the requests and
//! applies those that strike a ballot.

use super::faulty_lane::FaultyLane;
use super::{FaultKind, Victim};
use crate::link::{Disconnected, LaneEnd, LinkedLane, Request, Response};
use tercet_backends::{Lane, WorkerSpec};
use tercet_core::Reply;

pub(crate) struct FaultyLink {
    lane: FaultyLane,
    end: LaneEnd,
}

impl FaultyLink {
    /// If the lane is in its `own_process`, an injected crash kills that process.
    pub fn new(lane: Box<dyn Lane>, end: LaneEnd, spec: &WorkerSpec, own_process: bool) -> Self {
        let memory = end.memory().clone();
        Self { lane: FaultyLane::new(lane, spec, own_process, move || memory.is_closed()), end }
    }
}

impl LinkedLane for FaultyLink {
    fn parts(&mut self) -> (&mut dyn Lane, &mut LaneEnd) {
        (&mut self.lane, &mut self.end)
    }

    fn receive(&mut self) -> Result<Request, Disconnected> {
        loop {
            match self.end.receive()? {
                Request::Inject(injection) => self.lane.arm(injection),
                // A start may not call the lane at all, and must still fail on a lost device.
                Request::Begin(_) if let Err(failure) = self.lane.fail_or_delay() => {
                    self.reply(Reply::Failed(failure))?;
                }
                request => {
                    self.lane.note(&request);
                    return Ok(request);
                }
            }
        }
    }

    fn reply(&mut self, mut reply: Reply) -> Result<(), Disconnected> {
        let mut copies = 1;
        if let Reply::Ran(answer) = &mut reply {
            while let Some(injection) = self.lane.take_if(|it| it.kind.victim() == Victim::Ballot) {
                match injection.kind {
                    FaultKind::LostBallot => copies = 0,
                    FaultKind::DoubleBallot => copies *= 2,
                    FaultKind::GarbledBallot => injection.garble(answer),
                    _ => self.lane.stall(injection.duration),
                }
            }
        }
        self.lane.disarm().try_for_each(|unused| self.end.send(&Response::Spared(unused)))?;
        match copies {
            1 => self.end.reply(reply),
            _ => self.end.send_copies(&Response::Reply(reply), copies),
        }
    }
}
