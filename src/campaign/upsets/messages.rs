//! The messages between a campaign and its child: lines of JSON, on the child's standard input.

use crate::Digest;
use crate::campaign::runtime::Setup;
use crate::inject::Fault;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

/// A child with a flipped bit may send anything.
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Open a runtime, prepare the workload, and run it once.
    Open(Setup),
    /// Inject this fault, if there is one, and run the workload over and over.
    Begin(Option<Fault>),
    /// Run it once more, and come to rest.
    End,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Response {
    Beat,
    /// The workload is running, on the workers with these process ids.
    Begun(Vec<u32>),
    /// A run gave other outputs than the one before: their digest, and their address.
    Outputs(Digest, u64),
    Error(String),
    Ended(Ending),
}

/// What the runtime saw during a trial.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Ending {
    pub has_fired: bool,
    pub has_bad_lane: bool,
    /// The ids of the lanes and devices that are in quarantine.
    pub quarantined: Vec<String>,
    /// The runtime has come to rest, and takes more work.
    pub is_fit: bool,
}

pub(super) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

pub(super) fn receive<T: DeserializeOwned>(socket: &mut BufReader<UnixStream>) -> io::Result<T> {
    let mut line = String::new();
    socket.take(LONGEST_LINE).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
