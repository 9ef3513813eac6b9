//! The messages between the parent and a worker. They are the same whatever the build's features.
//!
//! - This file: a worker's first message, and a lane's requests and responses.
//! - `compile_request`: what a worker is to compile for later use.
//! - `injection`, `fault_kind`: an injected fault, as plain data. `inject/` acts on it.

mod compile_request;
pub(crate) mod fault_kind;
pub(crate) mod injection;

pub use compile_request::CompileRequest;

use injection::Injection;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tercet_backends::{Form, Image, MonitorSpec, Offer, Prebuilt, Sensed, Slab, WorkerSpec};
use tercet_core::{KernelId, Reply, Task, ValueId, Version};
use tercet_voter::Digest;

/// The first message to a worker, on its first link.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum WorkerMode {
    /// List the devices of the backend with this name, and end.
    Probe(String),
    /// Open lanes, and serve one on each link.
    Serve(Box<WorkerSpec>),
    /// Read a device's sensors, over and over.
    Monitor(Box<MonitorSpec>),
    /// Compile a kernel, and end.
    Prebuild(Box<CompileRequest>),
}

/// From the parent to a lane.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Gives the worker's generation, and asks for the result of the lane's start.
    Begin(u32),
    /// What the scheduler wants done. A load's bytes follow it.
    Task(Task),
    /// The code for the [`Task::Build`] that follows. No reply.
    Source(Box<KernelSource>),
    /// This many bytes follow: one of the [files](KernelSource::files) for the next build. No reply.
    File(u64),
    /// Make a value from this other one, which has the same digest. The reply is that of a load.
    Copy(ValueId, Version),
    /// From now on, values of this size or more cross in the link's staging area, and not in its
    /// rings. No reply.
    UseStaging(u64),
    /// The value of the next load or fetch crosses in this slab, whose descriptor has been sent on
    /// the worker's socket. No reply.
    UseSlab(Slab),
    /// Inject this fault into the next request that has a reply. No reply.
    Inject(Injection),
}

impl Request {
    /// Whether the lane answers it.
    pub fn has_reply(&self) -> bool {
        match self {
            Self::Task(task) => task.has_reply(),
            other => matches!(other, Self::Begin(_) | Self::Copy(..)),
        }
    }
}

/// What a lane needs to build a kernel.
#[derive(Debug, Serialize, Deserialize)]
pub struct KernelSource {
    /// What ballots call the kernel: the digest of all its forms.
    pub digest: Digest,
    /// The forms that may suit the lane, the best first.
    pub forms: Vec<Form>,
    /// The lane's own id.
    pub lane: String,
    /// The image that the lane built in an earlier worker. With it, nothing is compiled.
    pub image: Option<Arc<Image>>,
}

/// From a lane to the parent.
#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    /// The reply to its oldest request.
    Reply(Reply),
    /// What it compiled a kernel to, for the parent to keep. The reply follows.
    Compiled(KernelId, Image),
    /// The staging area is ready for the value of its oldest request. The reply follows the last
    /// piece.
    Staged,
    /// The outcome of a [`CompileRequest`].
    Prebuilt(Box<Result<Prebuilt, tercet_core::Failure>>),
    /// A probe's findings.
    Offers(Result<Vec<Offer>, String>),
    /// A monitor's reading.
    Sensed(Box<Sensed>),
    /// This injection found nothing to damage. The reply follows.
    Spared(Injection),
    /// The libraries that a kernel runs. The reply to its build follows.
    Linked(KernelId, Vec<LinkedLibrary>),
}

/// A shared library that a worker has loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkedLibrary {
    /// `None` if it was loaded from memory, as a kernel itself is. The parent is told of none such.
    pub path: Option<std::path::PathBuf>,
    /// The digest of its file, unless that is a large one that stays shared.
    pub blake3: Option<Digest>,
    /// The worker has its own copy of the library's pages.
    pub is_private: bool,
    /// Which file it is.
    pub file: FileIdentity,
}

/// A file's device, inode and time of birth. A write leaves these alone, and an upgrade does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileIdentity(u64, u64, Option<std::time::SystemTime>);

impl FileIdentity {
    /// That of the file with this metadata.
    pub fn of(about: &std::fs::Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self(about.dev(), about.ino(), about.created().ok())
    }
}

impl KernelSource {
    /// The files of the function that the lane is to load, if it is one.
    pub fn files(&self) -> impl Iterator<Item = &tercet_backends::FunctionFile> {
        match self.forms.first() {
            Some(Form::Function(function)) => function.files.iter(),
            _ => [].iter(),
        }
    }
}
