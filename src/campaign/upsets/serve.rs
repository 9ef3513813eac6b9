//! The child's side: it runs the workload, and reports what it is given.

use super::messages::{Ending, Request, Response, receive, send};
use crate::campaign::runtime::Setup;
use crate::campaign::{Run, Workload};
use crate::inject::Fault;
use crate::{Digest, Error, Runtime};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub(super) const BEAT_INTERVAL: Duration = Duration::from_millis(100);

/// Runs the trials of the campaign that started this program as a
/// [`Workload::child`]. It returns when that campaign has no more for it.
pub fn serve<W: Workload>(workload: &W) -> Result<(), W::Error> {
    let broken = |cause| Error::from_host("there is no campaign to serve", cause);
    let (socket, setup) = connect().map_err(broken)?;
    let mut server = Server { socket, setup, last_outputs: None };
    let served = server.serve(workload);
    if let Err(error) = &served {
        server.send(&Response::Error(error.to_string()));
    }
    served
}

fn connect() -> io::Result<(BufReader<UnixStream>, Setup)> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // It is meant to crash, thousands of times.
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let mut socket = BufReader::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    match receive(&mut socket)? {
        Request::Open(setup) => Ok((socket, setup)),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

struct Server {
    socket: BufReader<UnixStream>,
    setup: Setup,
    last_outputs: Option<Digest>,
}

impl Server {
    fn serve<W: Workload>(&mut self, workload: &W) -> Result<(), W::Error> {
        let beats = self.socket.get_ref().try_clone();
        let beats =
            beats.map_err(|cause| Error::from_host("the heartbeat has no socket", cause))?;
        let mut builder = workload.builder().heartbeat(move |_| _ = send(&beats, &Response::Beat));
        builder.policy.heartbeat.interval = BEAT_INTERVAL;
        let runtime = self.setup.open(builder)?;
        let mut run = workload.prepare(&runtime)?;
        self.run_once(&mut run);
        while let Ok(Request::Begin(fault)) = receive(&mut self.socket)
            && runtime.reset()
        {
            self.trial(&runtime, &mut run, fault)?;
        }
        Ok(())
    }

    fn trial<E: ToString>(
        &mut self,
        runtime: &Runtime,
        run: &mut Run<'_, E>,
        fault: Option<Fault>,
    ) -> Result<(), Error> {
        let is_injected = fault.map(|fault| runtime.inject(fault)).transpose()?.is_some();
        self.send(&Response::Begun(runtime.worker_pids()));
        while self.run_once(run) && !self.has_request() {}
        let _ = receive::<Request>(&mut self.socket);
        // A flip may have come late in the last run, and even after an error none may lie.
        self.run_once(run);
        let evidence = runtime.await_rest_for(self.setup.launch);
        self.send(&Response::Ended(Ending {
            has_fired: evidence.strikes.count > 0,
            has_bad_lane: evidence.has_bad_lane(),
            quarantined: runtime.quarantined_now(),
            is_fit: evidence.at_rest && !evidence.stopped,
        }));
        // A model's weights are written once, so a flip in them would last into later trials.
        if is_injected {
            runtime.scrub_lanes();
        }
        Ok(())
    }

    /// False if the run gave an error.
    fn run_once<E: ToString>(&mut self, run: &mut Run<'_, E>) -> bool {
        let result = run().inspect_err(|error| self.send(&Response::Error(error.to_string())));
        let Ok(outputs) = result else { return false };
        let digest = Digest::of(&outputs);
        if self.last_outputs.replace(digest) != Some(digest) {
            self.send(&Response::Outputs(digest, outputs.as_ptr().addr() as u64));
        }
        true
    }

    fn has_request(&self) -> bool {
        let mut socket = [PollFd::new(self.socket.get_ref(), PollFlags::IN)];
        !self.socket.buffer().is_empty() || poll(&mut socket, Some(&Timespec::default())) != Ok(0)
    }

    /// If the campaign is gone, the next request says so.
    fn send(&self, response: &Response) {
        let _ = send(self.socket.get_ref(), response);
    }
}
