//! The sign of life for an outside watchdog. Each beat must first be granted by the supervisor, so
//! a runtime that is stuck falls silent just as one that has stopped does.

use super::Systemd;
use crate::devices::Outage;
use crate::driver::SharedDriver;
use crate::error::{Error, Result};
use crate::telemetry::Event;
use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

const DEVICES: &str = "/dev";
/// How many symbolic links Linux follows in one path.
const MOST_LINKS: usize = 40;

pub(crate) type OnBeat = Box<dyn FnMut(u64) + Send>;

/// Beats go on for as long as this is held.
#[derive(Debug)]
pub(crate) struct Heartbeat {
    /// Gives the thread its file, and stops the thread when it is dropped.
    _control: Sender<Option<File>>,
}

impl Heartbeat {
    /// `None` if nobody listens. Nothing fails once the path has been opened.
    pub fn start(
        shared: &Arc<SharedDriver>,
        on_beat: Option<OnBeat>,
        systemd: Option<Systemd>,
    ) -> Result<Option<Self>> {
        let path = shared.policy().heartbeat.path.as_deref();
        if on_beat.is_none() && path.is_none() && systemd.is_none() {
            return Ok(None);
        }
        let ((_control, control), shared) = (bounded(1), Arc::clone(shared));
        let thread = std::thread::Builder::new().name("tercet-beat".into());
        let spawned = thread.spawn(move || beat(&shared, on_beat, systemd.as_ref(), &control));
        spawned.map_err(|cause| Error::from_host("there is no thread for the heartbeat", cause))?;
        let _ = _control.send(path.map_or(Ok(None), open_first)?);
        Ok(Some(Self { _control }))
    }
}

fn beat(
    shared: &SharedDriver,
    mut on_beat: Option<OnBeat>,
    systemd: Option<&Systemd>,
    control: &Receiver<Option<File>>,
) {
    let Ok(mut file) = control.recv() else { return };
    tercet_backends::survive_failed_writes();
    let rules = &shared.policy().heartbeat;
    let interval = systemd.map_or(rules.interval, |systemd| systemd.interval(rules.interval));
    let (mut count, mut failing, mut next) = (0, false, Instant::now());
    while matches!(control.recv_deadline(next), Err(RecvTimeoutError::Timeout)) {
        // Beats that were missed are not made up for.
        next = (next + interval).max(Instant::now() + interval / 2);
        let Ok(is_sound) = shared.ask_if_sound().recv() else { return };
        let is_alive = is_sound && !lacks_results(shared);
        if let Some(systemd) = systemd {
            systemd.report(is_alive, &status(shared, is_sound, is_alive));
        }
        if !is_alive {
            continue;
        }
        count += 1;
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

/// Whether the policy asks for results, and none has come in time. The first may take as long as a
/// build.
fn lacks_results(shared: &SharedDriver) -> bool {
    let policy = shared.policy();
    policy.heartbeat.result_within.is_some_and(|limit| {
        shared.with(|driver, now| {
            now.saturating_sub(driver.last_result().unwrap_or(policy.rules.deadline.build)) > limit
        })
    })
}

fn status(shared: &SharedDriver, is_sound: bool, has_results: bool) -> String {
    let outages = shared.with(|driver, _| driver.outages());
    let outages: Vec<_> = outages.iter().map(Outage::to_string).collect();
    match (is_sound, has_results, outages.is_empty()) {
        (false, ..) => "stopped: the runtime takes no launches".into(),
        (_, false, _) => "stalled: no launch has succeeded within `result_within`".into(),
        (.., false) => format!("degraded: {}", outages.join(". ")),
        _ => "running, with nothing out of service".into(),
    }
}

/// `None` for a FIFO whose reader has yet to come.
fn open_first(path: &str) -> Result<Option<File>> {
    let is_fifo = || std::fs::metadata(path).is_ok_and(|it| it.file_type().is_fifo());
    match open(path.as_ref(), DEVICES.as_ref()) {
        Err(cause) if Errno::from_io_error(&cause) == Some(Errno::NXIO) && is_fifo() => Ok(None),
        opened => opened.map(Some).map_err(|cause| {
            let advice = tercet_policies::backslash_advice(path);
            let advice = advice.map(|it| format!("; {it}")).unwrap_or_default();
            Error::invalid(format!(
                "the heartbeat's path, {path}, cannot be opened: {cause}{advice}"
            ))
            .with_source(cause)
        }),
    }
}

/// In the folder of `devices` a plain file is neither made nor used: it would take the beats in
/// place of a watchdog whose driver is missing, and nothing would be watching.
fn open(path: &Path, devices: &Path) -> io::Result<File> {
    let mut flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let names_device = leads_into(path, devices);
    flags.set(OFlags::CREATE, !names_device);
    let file = File::from(rustix::fs::open(path, flags, Mode::from_raw_mode(0o644))?);
    if names_device && file.metadata()?.is_file() {
        return Err(io::Error::other("it is a plain file where a device should be"));
    }
    Ok(file)
}

/// Whether `path` ends up among the `devices`, be it through a link to something that is absent.
/// Their `shm` folder is meant for plain files.
fn leads_into(path: &Path, devices: &Path) -> bool {
    let targets = std::iter::successors(Some(path.to_owned()), |link| {
        Some(link.parent()?.join(link.read_link().ok()?))
    });
    let folder =
        targets.take(MOST_LINKS + 1).last().and_then(|it| it.parent()?.canonicalize().ok());
    folder.is_some_and(|it| it.starts_with(devices) && !it.starts_with(devices.join("shm")))
}

/// A FIFO or a device is kept open, since closing it means something to its other end. A regular
/// file is opened each time, so that it comes back if it is deleted.
fn write(kept: &mut Option<File>, path: &str, count: u64) -> io::Result<()> {
    let mut file = kept.take().map_or_else(|| open(path.as_ref(), DEVICES.as_ref()), Ok)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::symlink;

    #[test]
    fn no_plain_file_is_made_or_used_among_the_devices_by_any_way_there() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["dev/shm", "dev/misc", "devel"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        let links = [("folder", "dev"), ("link", "dev/dog"), ("far", "link"), ("out", "devel/b")];
        links.iter().for_each(|(link, target)| symlink(target, root.join(link)).unwrap());
        let open = |name: &str| open(&root.join(name), &root.join("dev"));

        for name in ["dev/dog", "dev/misc/dog", "dev/shm/../dog", "folder/dog", "link", "far"] {
            assert_eq!(open(name).unwrap_err().kind(), io::ErrorKind::NotFound, "{name}");
            assert!(!root.join(name).exists(), "{name}");
        }
        fs::write(root.join("dev/dog"), "").unwrap();
        assert!(open("far").unwrap_err().to_string().contains("plain file"));
        for name in ["dev/shm/a", "devel/a", "dev/../a", "out"] {
            open(name).unwrap();
            assert!(root.join(name).is_file(), "{name}");
        }
    }
}
