//! A remote lane as the driver sees it.

use super::channel::{Inbound, LaneChannel, Outbound, protocol_error};
use crate::remote::resident_values::ResidentValues;
use crate::remote::sanitize::sanitize;
use crate::remote::stream::LONGEST_BODY;
use crate::transport::Transport;
use std::sync::Arc;
use tercet_core::{Failure, Reply, Task};
use tercet_worker::{Incoming, Request, Response, SharedBytes, Wakeup};
use tokio::sync::Notify;

/// Below this size, sending a value costs no more than having the lane copy it.
const WORTH_COPYING: u64 = 16 << 10;

pub(super) struct RemoteTransport {
    channel: Arc<LaneChannel>,
    /// Wakes the connection's thread.
    wake_loop: Arc<Notify>,
    resident: ResidentValues,
    /// The lane was told to copy a value that it holds, so the next bytes need not be sent.
    skips_upload: bool,
    /// Something urgent was posted since the last flush.
    must_wake: bool,
}

impl RemoteTransport {
    pub fn new(channel: &Arc<LaneChannel>, wake_loop: &Arc<Notify>) -> Self {
        let (channel, wake_loop) = (Arc::clone(channel), Arc::clone(wake_loop));
        Self {
            channel,
            wake_loop,
            resident: ResidentValues::default(),
            skips_upload: false,
            must_wake: false,
        }
    }

    fn post(&mut self, outbound: Outbound, is_urgent: bool) {
        self.channel.post(outbound, is_urgent);
        self.must_wake |= is_urgent;
    }
}

fn sanitize_response(response: &mut Response) {
    match response {
        Response::Reply(Reply::Failed(failure)) => sanitize(&mut failure.message),
        Response::Reply(Reply::Built(built)) => {
            let params = built.signature.iter_mut().flat_map(|signature| &mut signature.params);
            params.for_each(|param| sanitize(&mut param.name));
        }
        Response::Sensed(sensed) => {
            sensed.obstacle.iter_mut().chain([&mut sensed.source]).for_each(sanitize)
        }
        _ => {}
    }
}

impl Transport for RemoteTransport {
    fn send(&mut self, request: &Request) {
        let copy = match *request {
            Request::Task(Task::Load(version, len)) if len >= WORTH_COPYING => {
                let duplicate = self.resident.duplicate(version.value, version.digest);
                duplicate.map(|duplicate| Request::Copy(duplicate, version))
            }
            _ => None,
        };
        self.skips_upload = copy.is_some();
        let request = copy.as_ref().unwrap_or(request);
        self.resident.note_request(request);
        match postcard::to_stdvec(request).ok().filter(|bytes| bytes.len() <= LONGEST_BODY) {
            Some(bytes) => self.post(Outbound::Request(bytes), request.has_reply()),
            None => {
                let why =
                    format!("an agent takes no kernel or sequence of over {LONGEST_BODY} bytes");
                let failure = Failure { fatal: true, ..Failure::resources(why) };
                self.channel.deliver(Inbound::Ended(failure));
            }
        }
    }

    fn send_bytes(&mut self, bytes: SharedBytes) {
        if !self.skips_upload {
            self.post(Outbound::Value(bytes), true);
        }
    }

    fn flush(&mut self) {
        if std::mem::take(&mut self.must_wake) {
            self.wake_loop.notify_one();
        }
    }

    fn has_work(&self) -> bool {
        self.channel.has_inbound()
    }

    fn arm(&self, wakeup: Wakeup) {
        self.channel.arm(wakeup);
    }

    fn receive(&mut self, sink: &mut [u8]) -> Result<Option<Incoming>, Failure> {
        let Some(inbound) = self.channel.take_inbound() else { return Ok(None) };
        match inbound {
            Inbound::Ended(mut failure) => {
                sanitize(&mut failure.message);
                Err(Failure { fatal: true, ..failure })
            }
            Inbound::Chunk(chunk) => {
                let sink = sink.get_mut(..chunk.len());
                sink.ok_or_else(|| protocol_error("bytes that nobody asked for"))?
                    .copy_from_slice(&chunk);
                Ok(Some(Incoming::Bytes(chunk.len())))
            }
            Inbound::Response(bytes) => {
                let response = postcard::from_bytes(&bytes);
                let mut response = response.map_err(|_| protocol_error("an unreadable message"))?;
                sanitize_response(&mut response);
                if let Response::Reply(reply) = &response {
                    self.resident.note_reply(reply);
                    if *reply == Reply::Damaged {
                        self.channel.report_damage();
                    }
                }
                Ok(Some(Incoming::Response(response)))
            }
        }
    }
}

impl Drop for RemoteTransport {
    fn drop(&mut self) {
        self.channel.close();
        self.wake_loop.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tercet_worker::Wakeups;

    #[test]
    fn an_agents_text_loses_its_control_characters_and_is_bounded() {
        let channel = LaneChannel::new(&Arc::new(Wakeups::new().unwrap()));
        let mut transport = RemoteTransport::new(&channel, &Arc::default());
        let reply = |log: &str| Response::Reply(Reply::Failed(Failure::build(log)));
        let wild = postcard::to_stdvec(&reply("a\x1b[2J\u{9b}\r\n\té")).unwrap();
        channel.deliver(Inbound::Response(wild));
        let Ok(Some(Incoming::Response(Response::Reply(received)))) = transport.receive(&mut [])
        else {
            panic!("no reply");
        };
        assert_eq!(received, Reply::Failed(Failure::build("a?[2J?\n\té")));
        channel.deliver(Inbound::Ended(Failure::build("\x07".repeat(1 << 20))));
        assert!(transport.receive(&mut []).err().unwrap().message == "?".repeat(1 << 16));
    }
}
