//! Scrubs the code that this host's workers share: their program, drivers and large libraries. All
//! lanes would run a flipped bit there, and so would a fresh worker, so the runtime latches.

use crate::driver::SharedDriver;
use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tercet_backends::Mapping;
use tercet_voter::Digest;
use tercet_worker::FileIdentity;

/// The workers are searched for new files this soon after a build, and once in each period.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const PIECE_LEN: usize = 1 << 20;
/// After each piece the thread rests this many times as long as that took.
const REST: u32 = 19;

/// Scrubbing goes on for as long as this is held.
#[derive(Debug)]
pub(crate) struct CodeScrubber {
    _stop: Sender<()>,
}

impl CodeScrubber {
    /// `None` if the policy turns scrubbing off.
    pub fn start(shared: &Arc<SharedDriver>) -> io::Result<Option<Self>> {
        let Some(period) = shared.policy().scrub.buffers else { return Ok(None) };
        let ((_stop, stop), shared) = (bounded(0), Arc::clone(shared));
        let mut scrubber = Scrubber { shared, stop, period, files: BTreeMap::new() };
        std::thread::Builder::new().name("tercet-scrub".into()).spawn(move || scrubber.run())?;
        Ok(Some(Self { _stop }))
    }
}

struct SharedFile {
    /// An upgrade makes a new file, and is no damage.
    identity: FileIdentity,
    /// What it had when it was first seen.
    digest: Digest,
    hashed: Instant,
    seen: Instant,
}

struct Scrubber {
    shared: Arc<SharedDriver>,
    stop: Receiver<()>,
    period: Duration,
    files: BTreeMap<String, SharedFile>,
}

impl Scrubber {
    /// Gives `None` when it is to stop.
    fn run(&mut self) -> Option<()> {
        let (mut searched, mut builds) = (Instant::now(), 0);
        loop {
            pause(&self.stop, self.period.min(SEARCH_INTERVAL))?;
            let before = std::mem::replace(&mut builds, self.shared.with(|it, _| it.builds()));
            if builds != before || searched.elapsed() >= self.period {
                self.search();
                searched = Instant::now();
            }
            for (path, known) in &mut self.files {
                if known.hashed.elapsed() < self.period {
                    continue;
                }
                known.hashed = Instant::now();
                let found = hash(path, &self.stop).filter(|it| it.0 == known.identity);
                if found.is_some_and(|(_, digest)| digest != known.digest) {
                    let why = format!("{path}, which all lanes run, has changed in memory");
                    self.shared.with(|driver, _| driver.latch(&why));
                    return None;
                }
            }
        }
    }

    fn search(&mut self) {
        let workers = self.shared.with(|driver, _| driver.worker_pids());
        let mappings = workers.into_iter().flat_map(Mapping::all_of);
        let code = mappings.filter(|it| it.is_code && it.is_of_file());
        let paths: BTreeSet<_> = code.map(|it| it.name).collect();
        for path in &paths {
            let identity = std::fs::metadata(path).ok().filter(|about| about.is_file());
            let Some(identity) = identity.as_ref().map(FileIdentity::of) else { continue };
            if let Some(known) = self.files.get_mut(path).filter(|it| it.identity == identity) {
                known.seen = Instant::now();
            } else if let Some((identity, digest)) = hash(path, &self.stop) {
                let (hashed, seen) = (Instant::now(), Instant::now());
                self.files.insert(path.clone(), SharedFile { identity, digest, hashed, seen });
            }
        }
        // A file is kept through a restart of all workers.
        let kept_for = self.period.saturating_add(self.shared.policy().workers.start);
        self.files.retain(|path, known| paths.contains(path) || known.seen.elapsed() < kept_for);
    }
}

/// `None` if the thread is to stop.
fn pause(stop: &Receiver<()>, time: Duration) -> Option<()> {
    (stop.recv_timeout(time) == Err(RecvTimeoutError::Timeout)).then_some(())
}

/// Reading a file gives the very pages that the workers map. `None` if it cannot be read now.
fn hash(path: &str, stop: &Receiver<()>) -> Option<(FileIdentity, Digest)> {
    let file = File::open(path).ok()?;
    let identity = FileIdentity::of(&file.metadata().ok()?);
    let (mut hasher, mut piece) = (blake3::Hasher::new(), vec![0; PIECE_LEN]);
    loop {
        let began = Instant::now();
        match file.read_at(&mut piece, hasher.count()).ok()? {
            0 => return Some((identity, hasher.finalize().into())),
            len => hasher.update(piece.get(..len)?),
        };
        pause(stop, REST * began.elapsed().min(Duration::from_millis(10)))?;
    }
}
