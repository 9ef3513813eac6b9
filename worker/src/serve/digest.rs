//! Hashing one buffer, and the failure for a damaged guard.

use tercet_backends::{Hashing, Inspection, Lane, Memory};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

/// A buffer's digest. It fails if an earlier kernel has damaged the buffer's guard.
pub(super) fn hash(lane: &mut dyn Lane, memory: Memory) -> Result<Digest, Failure> {
    let mut inspections = [Inspection::new(memory, Hashing::AsIs)];
    lane.inspect(&mut inspections)?;
    let [inspection] = inspections;
    inspection.guard_intact.then_some(inspection.digest).ok_or_else(overrun)
}

/// Fatal, since the write may have damaged anything. A fresh worker also has intact guards.
pub(super) fn overrun() -> Failure {
    Failure::fatal(
        ErrorKind::KernelFault,
        Blame::Unknown,
        "the kernel wrote outside its buffers, past the end of one or just before it",
    )
}
