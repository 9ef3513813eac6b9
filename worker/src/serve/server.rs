//! The loop that serves one queue of a lane, the same in a process and on a thread.

use super::compare::compare;
use super::digest::hash;
use super::functions::Files;
use super::kernels::Kernels;
use super::libraries::{self, Build};
use super::run;
use super::salvage::salvage;
use super::transfer;
use super::values::ValueCache;
use crate::link::{
    CpuTask, Disconnected, KernelSource, LaneEnd, LaneExports, LinkedLane, Request, Response,
};
use tercet_backends::{DeviceKind, Lane, Slab, WorkerSpec, known_answer};
use tercet_core::{Failure, Reply, Task};

type Outcome = Result<Reply, Failure>;

/// What a worker keeps for one queue between requests.
pub(super) struct LaneServer {
    /// The worker's generation, which each ballot carries.
    generation: u32,
    kernels: Kernels,
    values: ValueCache,
    /// The code for the next build.
    source: Option<Box<KernelSource>>,
    files: Files,
    /// Where the value of the next load or fetch crosses, if not on the link.
    slab: Option<Slab>,
    /// A lane on a thread has none.
    exports: Option<LaneExports>,
    is_cpu: bool,
}

impl LaneServer {
    pub fn new(spec: &WorkerSpec, values: ValueCache, exports: Option<LaneExports>) -> Self {
        Self {
            generation: 0,
            kernels: Kernels::new(spec),
            values,
            source: None,
            files: Files::new(),
            slab: None,
            exports,
            is_cpu: spec.offer.kind == DeviceKind::Cpu,
        }
    }

    /// Serves until the parent hangs up, which it does after a fatal failure too. A queue other than
    /// the first has `begun` already, with this generation, and inherits nothing.
    pub fn serve(
        mut self,
        mut linked: impl LinkedLane,
        begun: Option<u32>,
    ) -> Result<(), Disconnected> {
        // Tested before the parent asks, so that a spare worker is ready at once.
        let first_test = known_answer::test(linked.parts().0);
        if let Some(generation) = begun {
            self.generation = generation;
            linked.reply(first_test.clone().map_or_else(Reply::Failed, |()| Reply::Passed))?;
        }
        loop {
            let (lane, end) = linked.parts();
            self.values.idle(lane, end)?;
            let request = linked.receive()?;
            let (lane, end) = linked.parts();
            let outcome = match request {
                Request::Task(task) => self.carry_out(task, lane, end)?,
                Request::Begin(generation) => Some(self.begin(generation, lane, &first_test)),
                Request::Copy(from, to) => Some(transfer::copy(lane, &mut self.values, from, to)),
                Request::Source(source) => {
                    self.source = Some(source);
                    None
                }
                Request::File(len) => {
                    self.files.push(end.receive_file(len)?);
                    None
                }
                Request::UseStaging(len) => {
                    end.use_staging_from(len);
                    None
                }
                Request::UseSlab(slab) => {
                    self.slab = Some(slab);
                    None
                }
                // A build with fault injection takes these out of the stream.
                Request::Inject(_) => return Err(Disconnected),
            };
            if let Some(outcome) = outcome {
                linked.reply(outcome.unwrap_or_else(Reply::Failed))?;
            }
        }
    }

    fn begin(
        &mut self,
        generation: u32,
        lane: &mut dyn Lane,
        first_test: &Result<(), Failure>,
    ) -> Outcome {
        self.generation = generation;
        let inherited = self.exports.clone().map_or_else(Vec::new, |exports| {
            let inherited = exports.take_inherited();
            lane.export_to(Box::new(exports));
            inherited
        });
        first_test.clone().and_then(|()| salvage(lane, &mut self.values, inherited))
    }

    /// Gives `None` for a task that has no reply.
    fn carry_out(
        &mut self,
        task: Task,
        lane: &mut dyn Lane,
        end: &mut LaneEnd,
    ) -> Result<Option<Outcome>, Disconnected> {
        let _working = self.is_cpu.then(CpuTask::begin);
        let Self { kernels, values, slab, exports, .. } = self;
        // The libraries of a lane on a thread are its caller's.
        let has_own_process = exports.is_some();
        Ok(Some(match task {
            Task::Run(run) => {
                let reply = run::run(lane, values, kernels, &run, self.generation);
                if self.is_cpu && has_own_process {
                    libraries::take_in_late_ones();
                }
                reply
            }
            Task::Build(id) => {
                let source = *self.source.take().ok_or(Disconnected)?;
                let (forms, build) = (source.forms.clone(), has_own_process.then(Build::begin));
                match kernels.build(lane, id, source, std::mem::take(&mut self.files)) {
                    Ok((built, new_image)) => {
                        let linked = build.map(|build| build.end(&forms, self.is_cpu));
                        if let Some(linked) = linked.filter(|it| !it.is_empty()) {
                            end.send(&Response::Linked(id, linked))?;
                        }
                        if let Some(image) = new_image {
                            end.send(&Response::Compiled(id, image))?;
                        }
                        Ok(Reply::Built(built))
                    }
                    Err(failure) => Err(failure),
                }
            }
            Task::Load(version, len) if let Some(slab) = slab.take() => {
                transfer::load_shared(lane, values, version, len, (slab, exports.as_ref()))
            }
            Task::Fetch(version, _) if let Some(slab) = slab.take() => {
                transfer::share(lane, values, version.value, (slab, exports.as_ref()))
            }
            Task::Load(version, len) => transfer::load(lane, end, values, version, len)?,
            Task::Fetch(version, _) => transfer::fetch(lane, end, values, version.value)?,
            Task::CopyFrom(version, len, index) => {
                transfer::copy_from_queue(lane, values, index, version, len)
            }
            // The parent sends this as `Request::Begin`.
            Task::Open => return Err(Disconnected),
            Task::Hash(value) => match values.get(value) {
                Some(stored) => hash(lane, stored.memory).map(Reply::Hashed),
                None => Ok(Reply::Missing),
            },
            Task::Compare(a, b, how) => match values.get(a).zip(values.get(b)) {
                Some((a, b)) => compare(lane, a, b, &how).map(Reply::Compared),
                None => Ok(Reply::Missing),
            },
            Task::SelfTest => known_answer::test(lane).map(|()| Reply::Passed),
            Task::Rename(old, new) => {
                values.rename(lane, old, new);
                return Ok(None);
            }
            Task::Drop(value) => {
                values.discard(lane, value);
                return Ok(None);
            }
            Task::Unload(id) => {
                kernels.unload(lane, id);
                return Ok(None);
            }
        }))
    }
}
