//! Measures how fast a device hashes its own memory.

use crate::lane::{Hashing, Inspection};
use crate::{WorkerSpec, backends};
use std::time::Instant;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

const UPLOAD_LEN: usize = 1 << 20;
const RUNS: usize = 21;

/// What [`hash_rate`] found.
#[derive(Clone, Debug, PartialEq)]
pub struct HashRate {
    /// The model of the device.
    pub device: String,
    /// The median over several runs, each timed until the host has the digest.
    pub bytes_per_second: f64,
}

/// Times BLAKE3 of `len` random bytes on the whole of `backend`'s preferred device, and checks
/// every digest.
///
/// This is for benchmarks: it loads the driver into the calling process, and has no deadline.
pub fn hash_rate(backend: &str, len: u64) -> Result<HashRate, Failure> {
    let found = backends().find(|found| found.name() == backend);
    let found =
        found.ok_or_else(|| Failure::invalid(format!("no backend is named `{backend}`")))?;
    let absent = |reason| Failure::new(ErrorKind::NoDevice, Blame::Host, reason);
    let offer = found.probe().map_err(absent)?.into_iter().min_by_key(|offer| offer.kind);
    let offer = offer.ok_or_else(|| absent(format!("`{backend}` has no device")))?;
    let spec = WorkerSpec { spin: true, ..WorkerSpec::new(backend, offer) };
    let mut lane = found.open(&spec)?.pop().ok_or_else(|| absent("no lane was opened".into()))?;

    let memory = lane.allocate(len)?;
    let (mut noise, mut expected) = (blake3::Hasher::new().finalize_xof(), blake3::Hasher::new());
    let mut piece = vec![0; UPLOAD_LEN];
    for offset in (0..len).step_by(UPLOAD_LEN) {
        piece.truncate((len - offset).min(UPLOAD_LEN as u64) as usize);
        noise.fill(&mut piece);
        expected.update(&piece);
        lane.write(memory, offset, &piece)?;
    }
    let mut seconds = [0.0; RUNS];
    for seconds in &mut seconds {
        let mut inspection = [Inspection::new(memory, Hashing::AsIs)];
        let start = Instant::now();
        lane.inspect(&mut inspection)?;
        *seconds = start.elapsed().as_secs_f64();
        if inspection[0].digest != Digest::from(expected.finalize()) {
            let message = "the device's digest differs from the host's";
            return Err(Failure::new(ErrorKind::Mismatch, Blame::Unknown, message));
        }
    }
    lane.free(memory);
    seconds.sort_by(f64::total_cmp);
    Ok(HashRate { device: spec.offer.name, bytes_per_second: len as f64 / seconds[RUNS / 2] })
}
