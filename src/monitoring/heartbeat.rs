//! The sign of life for an outside watchdog. Each beat must first be granted by the supervisor, so
//! a runtime that is stuck falls silent just as one that has stopped does.

use crate::Event;
use crate::driver::Shared;
use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};
use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

pub(crate) type OnBeat = Box<dyn FnMut(u64) + Send>;

/// Beats go on for as long as this is held.
#[derive(Debug)]
pub(crate) struct Pulse {
    _stop: Sender<()>,
}

impl Pulse {
    /// `None` if nobody listens.
    pub fn start(shared: &Arc<Shared>, on_beat: Option<OnBeat>) -> io::Result<Option<Self>> {
        if on_beat.is_none() && shared.policy.heartbeat.path.is_none() {
            return Ok(None);
        }
        let ((_stop, stopped), shared) = (bounded(0), Arc::clone(shared));
        let thread = std::thread::Builder::new().name("tercet-beat".into());
        thread.spawn(move || beat(&shared, on_beat, &stopped)).map(|_| Some(Self { _stop }))
    }
}

fn beat(shared: &Shared, mut on_beat: Option<OnBeat>, stopped: &Receiver<()>) {
    tercet_backends::survive_broken_pipes();
    let rules = &shared.policy.heartbeat;
    let (mut count, mut file, mut failing, mut next) = (0, None, false, Instant::now());
    while stopped.recv_deadline(next) == Err(RecvTimeoutError::Timeout) {
        // Beats that were missed are not made up for.
        next = (next + rules.interval).max(Instant::now() + rules.interval / 2);
        match shared.ask_if_sound().recv() {
            Ok(true) => count += 1,
            Ok(false) => continue,
            Err(_) => return,
        }
        if let Some(path) = &rules.path {
            let written = write(&mut file, path, count);
            if let Some(cause) = written.as_ref().err().filter(|_| !failing) {
                let message = format!("the heartbeat cannot be written to {path}: {cause}");
                shared.with(|driver, _| driver.announce(Event::HeartbeatFailed { message }));
            }
            failing = written.is_err();
        }
        on_beat.iter_mut().for_each(|on_beat| on_beat(count));
    }
}

/// A FIFO or a device is kept open, since closing it means something to its other end. A regular
/// file is opened each time, so that it comes back if it is deleted.
fn write(kept: &mut Option<File>, path: &str, count: u64) -> io::Result<()> {
    let mut file = match kept.take() {
        Some(file) => file,
        None => {
            let access = OFlags::WRONLY | OFlags::CREATE | OFlags::NONBLOCK;
            let flags = access | OFlags::NOCTTY | OFlags::CLOEXEC;
            rustix::fs::open(path, flags, Mode::from_raw_mode(0o644))?.into()
        }
    };
    // Of one width, so that a reader never finds the file empty. It has no `V`, which would let a
    // watchdog device be disarmed.
    let line = format!("{count:020}\n");
    if file.metadata()?.is_file() {
        file.write_all_at(line.as_bytes(), 0)?;
        return file.set_len(line.len() as u64);
    }
    let written = file.write_all(line.as_bytes());
    *kept = Some(file);
    written
}
