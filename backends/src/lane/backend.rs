//! Finding devices, and opening lanes on them.

use super::traits::Lane;
use crate::capability::Unsupported;
use crate::{Code, Format, Image, Language, Offer, WorkerSpec};
use tercet_core::Failure;

/// A way to reach devices. [`register_backend!`](crate::register_backend) makes one known.
pub trait Backend: Sync {
    /// The name in filters, policies and receipts: lower-case letters, digits and underscores.
    fn name(&self) -> &'static str;

    /// Whether it loads drivers or foreign code, and so may only be used in a worker process.
    /// Otherwise its lanes are threads of the calling program, which cannot be killed.
    fn is_foreign(&self) -> bool {
        true
    }

    /// Whether its lanes have a [`queue_opener`](Lane::queue_opener). If not, each does one thing
    /// at a time.
    fn has_queues(&self) -> bool {
        false
    }

    /// Lists each physical device once, or says why there is none.
    fn probe(&self) -> Result<Vec<Offer>, String>;

    /// The environment variables for the process that calls [`probe`](Self::probe).
    fn probe_environment(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The environment variables for the worker process that opens `spec`.
    fn environment(&self, _spec: &WorkerSpec) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The languages that it can prebuild for a named architecture, with no such device present.
    /// Empty if the architecture is another backend's.
    fn languages_for(&self, _architecture: &str) -> &'static [Language] {
        &[]
    }

    /// Compiles an image for any device of an architecture. `present` describes such a device, if
    /// this host has one.
    fn prebuild(
        &self,
        code: &Code,
        _architecture: &str,
        _present: Option<&WorkerSpec>,
    ) -> Result<(Format, Image), Failure> {
        Err(Unsupported::Language(code.language).into())
    }

    /// Opens `spec.lanes` lanes. Each then moves to a thread of its own.
    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure>;
}
