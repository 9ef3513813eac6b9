//! The loop that serves one lane, the same in a process and on a thread.

use super::compare::compare;
use super::exported_memory::ExportHandle;
use super::local_memory::{LocalFiller, may_leave_uncleared};
use super::run::{Kernel, Runner};
use super::salvage::salvage;
use super::shelf::{Held, Shelf};
use super::variables;
use crate::forms::Loaded;
use crate::host_limit::thread_failure;
use crate::lane::{Hashing, Lane, Memory, Seal};
use crate::link::{Closed, LaneEnd};
use crate::wire::{KernelSource, Request, Response};
use crate::{Form, WorkerSpec, known_answer};
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet_core::{Built, ByteRanges, Failure, KernelId, Padding, Reply, Task, ValueId, Version};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

#[cfg(feature = "inject")]
type Device = crate::inject::Saboteur;
#[cfg(not(feature = "inject"))]
type Device = Box<dyn Lane>;

/// Kernels keep their private arrays on the stack of their lane's thread.
const LANE_STACK: usize = 64 << 20;

/// Opens the lanes and serves each on its link, until the parent hangs up. In a process of
/// their own they have lockers.
pub(super) fn serve(spec: &WorkerSpec, ends: Vec<LaneEnd>, export_handles: &[ExportHandle]) {
    let own_process = !export_handles.is_empty();
    let backend =
        spec.process_settings.take(&spec.cores).and_then(|()| crate::backend(&spec.backend));
    let lanes = match backend.and_then(|backend| backend.open(spec)) {
        Ok(lanes) => lanes,
        Err(failure) => return ends.into_iter().take(1).for_each(|end| refuse(end, &failure)),
    };
    std::thread::scope(|scope| {
        for (at, (lane, mut end)) in lanes.into_iter().zip(ends).enumerate() {
            end.spin = spec.spin;
            // The link is handed over last, since a thread that cannot start drops all that it has.
            let (hand_over, handed) = std::sync::mpsc::channel();
            let serve = move || {
                let Ok(end) = handed.recv() else { return };
                let station = std::panic::AssertUnwindSafe(|| {
                    Station::new(spec, lane, end, export_handles.get(at).cloned()).serve()
                });
                let _ = std::panic::catch_unwind(station);
                // One lane's end is the whole worker's, so that the parent hears of it at once.
                if own_process {
                    super::entry::exit(1);
                }
            };
            let thread =
                std::thread::Builder::new().name("tercet-lane".into()).stack_size(LANE_STACK);
            match thread.spawn_scoped(scope, serve) {
                Ok(_) => drop(hand_over.send(end)),
                Err(cause) => return refuse(end, &thread_failure("a lane's thread", &cause)),
            }
        }
    });
}

/// Says why the worker cannot start. The parent ends it once it has read this.
fn refuse(mut end: LaneEnd, why: &Failure) {
    let _ = end.send(&Response::Reply(Reply::Failed(Failure { fatal: true, ..why.clone() })));
    end.wait_for_hang_up();
}

struct Station {
    lane: Device,
    end: LaneEnd,
    generation: u32,
    kernels: BTreeMap<KernelId, Kernel>,
    shelf: Shelf,
    /// Built with the first kernel that may need it, since a run has no time to compile.
    filler: Option<LocalFiller>,
    filler_threads: u32,
    /// A lane on a thread has none.
    export_handle: Option<ExportHandle>,
}

impl Station {
    fn new(
        spec: &WorkerSpec,
        lane: Box<dyn Lane>,
        end: LaneEnd,
        export_handle: Option<ExportHandle>,
    ) -> Self {
        #[cfg(feature = "inject")]
        let lane = Device::new(lane, export_handle.is_some(), end.hang_up_watch());
        let (kernels, shelf, filler) = Default::default();
        let filler_threads = LocalFiller::threads_of(spec);
        Self { lane, end, generation: 0, kernels, shelf, filler, filler_threads, export_handle }
    }

    fn serve(mut self) -> Result<(), Closed> {
        // Tested before anyone asks, so that a spare worker is ready at once.
        let at_start = self.self_test();
        let mut source = None;
        loop {
            let lane = self.lane.as_mut();
            let reply = match self.end.receive()? {
                Request::Begin(generation) => {
                    self.generation = generation;
                    #[cfg(feature = "inject")]
                    let at_start = self.lane.disrupt().and(at_start.clone());
                    let left = self.export_handle.take().map(|export_handle| {
                        self.lane.as_mut().export_to(export_handle.clone());
                        export_handle.inheritance()
                    });
                    let left = left.unwrap_or_default();
                    at_start
                        .clone()
                        .and_then(|_| salvage(self.lane.as_mut(), &mut self.shelf, left))
                }
                Request::Source(code) => {
                    source = Some(code);
                    continue;
                }
                Request::Task(Task::Build(kernel)) => {
                    self.build(kernel, *source.take().ok_or(Closed)?)?
                }
                Request::Task(Task::Load(version, len)) => self.load(version, len)?,
                Request::Copy(from, version) => self.copy(from, version),
                Request::Task(Task::Fetch(version, _)) => self.fetch(version.value)?,
                Request::Task(Task::Run(run)) => {
                    Runner::new(lane, &mut self.shelf, &self.kernels, self.filler.as_ref(), &run)
                        .run(self.generation)
                }
                Request::Task(Task::Hash(value)) => match self.shelf.get(value) {
                    Some(held) => hash(lane, held.memory).map(Reply::Hashed),
                    None => Ok(Reply::Missing),
                },
                Request::Task(Task::Compare(a, b, how)) => {
                    match self.shelf.get(a).zip(self.shelf.get(b)) {
                        Some((a, b)) => compare(lane, a, b, &how).map(Reply::Compared),
                        None => Ok(Reply::Missing),
                    }
                }
                Request::Task(Task::Rename(old, new)) => {
                    self.shelf
                        .take(old)
                        .into_iter()
                        .for_each(|held| self.shelf.put(lane, new, held));
                    continue;
                }
                Request::Task(Task::SelfTest) => self.self_test(),
                Request::Task(Task::Drop(value)) => {
                    self.shelf.discard(lane, value);
                    continue;
                }
                Request::UseStaging(least) => {
                    self.end.staging_from = least;
                    continue;
                }
                Request::Task(Task::Unload(kernel)) => {
                    self.kernels.remove(&kernel).into_iter().for_each(|it| it.unload(lane));
                    continue;
                }
                #[cfg(feature = "inject")]
                Request::Sabotage(sabotage) => {
                    self.lane.arm(sabotage);
                    continue;
                }
            };
            let fatal = reply.as_ref().is_err_and(|failure| failure.fatal);
            let reply = reply.unwrap_or_else(Reply::Failed);
            #[cfg(feature = "inject")]
            self.lane.reply(&mut self.end, reply)?;
            #[cfg(not(feature = "inject"))]
            self.end.send(&Response::Reply(reply))?;
            if fatal {
                // The device is not touched again, and this end must not race with that reply.
                self.end.wait_for_hang_up();
                return Err(Closed);
            }
        }
    }

    fn self_test(&mut self) -> Outcome {
        known_answer::test(self.lane.as_mut()).map(|()| Reply::Passed)
    }

    fn build(&mut self, id: KernelId, source: KernelSource) -> Result<Outcome, Closed> {
        let KernelSource { digest, ref forms, lane: ref lane_id, image } = source;
        let (lane, is_new) = (self.lane.as_mut(), image.is_none());
        let loaded = match image {
            Some(image) => Loaded::new(lane, Arc::unwrap_or_clone(image)),
            None => Loaded::first_of(lane, lane_id, forms),
        };
        let Loaded { image, program, limits } = match loaded {
            Ok(loaded) => loaded,
            Err(failure) => return Ok(Err(failure)),
        };
        let uncleared_local = forms.iter().any(may_leave_uncleared);
        if uncleared_local && self.filler.is_none() {
            // Without it, only the evidence against such kernels is weaker.
            self.filler = LocalFiller::build(lane, lane_id, self.filler_threads).ok();
        }
        if let Some(filler) = self.filler.as_ref().filter(|_| uncleared_local) {
            // Lanes would all start with zeros there, and agree on what a kernel makes of those.
            let byte = Padding::nth_byte(lane_id.bytes().fold(0, u8::wrapping_add) % 32);
            if let Err(failure) = filler.fill(lane, byte).and_then(|()| lane.seal(&mut [])) {
                lane.programs().unload(program);
                return Ok(Err(failure));
            }
        }
        let mut signature = image.signature.clone();
        let declared = signature.as_mut().and_then(|it| it.variables.as_mut());
        let variables =
            match declared.map_or(Ok(Vec::new()), |it| variables::load(lane, program, it)) {
                Ok(variables) => variables,
                Err(failure) => {
                    lane.programs().unload(program);
                    return Ok(Err(failure));
                }
            };
        let kernel = Kernel {
            program,
            digest,
            limits: limits.clone(),
            signature: signature.clone(),
            may_discard_const: image.may_discard_const,
            uncleared_local,
            variables,
        };
        self.kernels.insert(id, kernel).into_iter().for_each(|old| old.unload(lane));
        let is_atomic = |word: &str| word.starts_with("atomic") || word.starts_with("atom_");
        let uses_atomics =
            forms.iter().any(|it| matches!(it, Form::Source(code) if code.words().any(is_atomic)));
        if is_new {
            self.end.send(&Response::Compiled(id, image))?;
        }
        Ok(Ok(Reply::Built(Built { signature, limits, uncleared_local, uses_atomics })))
    }

    fn load(&mut self, version: Version, len: u64) -> Result<Outcome, Closed> {
        let lane = self.lane.as_mut();
        let old = self.shelf.take(version.value);
        let memory = old.map_or_else(|| self.shelf.borrow(lane, len), |held| Ok(held.memory));
        let (mut differences, mut old_piece) = (ByteRanges::default(), Vec::new());
        self.end.staging_for(len).into_iter().for_each(|staging| lane.pin(staging));
        let written = self.end.receive_value(len, |offset, piece| {
            let memory = memory.clone()?;
            if old.is_some() {
                old_piece.resize(piece.len(), 0);
                lane.read(memory, offset, &mut old_piece)?;
                differences.compare(offset, &old_piece, piece);
            }
            lane.write(memory, offset, piece)
        })?;
        Ok(memory.and_then(|memory| self.keep(version, memory, len, written.map(|()| differences))))
    }

    fn copy(&mut self, from: ValueId, version: Version) -> Outcome {
        let missing = "the value that was to be copied did not arrive";
        let missing = || Failure::new(ErrorKind::Mismatch, Blame::Unknown, missing);
        let held = self.shelf.get(from).ok_or_else(missing)?;
        let memory = self.shelf.borrow(self.lane.as_mut(), held.len)?;
        let copied = self.lane.as_mut().reset(memory, Some(held.memory));
        self.keep(version, memory, held.len, copied.map(|()| ByteRanges::default()))
    }

    /// Shelves memory that was to be filled with a value, if it has that value's digest.
    fn keep(
        &mut self,
        version: Version,
        memory: Memory,
        len: u64,
        filled: Result<ByteRanges, Failure>,
    ) -> Outcome {
        let lane = self.lane.as_mut();
        match filled.and_then(|differences| Ok((differences, hash(lane, memory)?))) {
            Ok((differences, digest)) if digest == version.digest => {
                self.shelf.put(lane, version.value, Held { memory, len, digest });
                Ok(Reply::Loaded(differences))
            }
            hashed => {
                self.shelf.give_back(lane, memory, len);
                hashed.map(|_| Reply::Damaged)
            }
        }
    }

    fn fetch(&mut self, value: ValueId) -> Result<Outcome, Closed> {
        let Some(held) = self.shelf.get(value) else { return Ok(Ok(Reply::Missing)) };
        let lane = self.lane.as_mut();
        self.end.staging_for(held.len).into_iter().for_each(|staging| lane.pin(staging));
        let sent = self.end.send_value(held.len, |at, piece| lane.read(held.memory, at, piece))?;
        Ok(sent.map(|()| Reply::Fetched))
    }
}

type Outcome = Result<Reply, Failure>;

/// A buffer's digest. A broken guard found here was broken by some kernel that ran before.
pub(super) fn hash(lane: &mut dyn Lane, memory: Memory) -> Result<Digest, Failure> {
    let mut seals = [Seal::new(memory, Hashing::AsIs)];
    lane.seal(&mut seals)?;
    let [seal] = seals;
    seal.guard_intact.then_some(seal.digest).ok_or_else(overrun)
}

/// What else the write damaged is unknown, so the worker must go. A fresh one also has whole guards.
pub(super) fn overrun() -> Failure {
    Failure::fatal(
        ErrorKind::KernelFault,
        Blame::Unknown,
        "the kernel wrote outside its buffers, past the end of one or just before it",
    )
}
