//! Opens a worker's lanes, and serves each of their queues on a thread of its own.

use super::server::LaneServer;
use super::values::ValueCache;
use super::{priority, settings};
use crate::link::{LaneEnd, LaneExports, LinkedLane, Request, UrgentService};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::Scope;
use tercet_backends::{Lane, QueueOpener, URGENT_QUEUE, WorkerSpec, backend, thread_failure};
use tercet_core::{Failure, Reply};

/// A thread's name, and the size of its stack.
type ThreadKind = (&'static str, usize);

/// Kernels keep their private arrays on the stack of their queue's thread.
const FIRST_QUEUE: ThreadKind = ("tercet-lane", 64 << 20);
const OTHER_QUEUE: ThreadKind = ("tercet-queue", FIRST_QUEUE.1);
const UNOPENED_QUEUE: ThreadKind = ("tercet-standby", 256 << 10);

/// One queue of a lane, before it has a thread.
struct Queue<'a> {
    spec: &'a WorkerSpec,
    index: u8,
    values: ValueCache,
    /// A worker that is a thread of the parent has none.
    exports: Option<LaneExports>,
}

/// Serves until the parent hangs up. A worker process has `exports` for each lane, and a worker
/// that is a thread of the parent has none.
pub(crate) fn serve_lanes(spec: &WorkerSpec, ends: Vec<LaneEnd>, exports: &[LaneExports]) {
    let opened = settings::apply(&spec.process_settings, &spec.cores)
        .and_then(|()| backend(&spec.backend)?.open(spec));
    let lanes = match opened {
        Ok(lanes) => lanes,
        Err(failure) => {
            return ends.into_iter().take(1).for_each(|end| refuse_worker(end, &failure));
        }
    };
    let openers: Vec<_> = lanes.iter().map(|lane| lane.queue_opener()).collect();
    let caches: Vec<_> = lanes.iter().map(|_| ValueCache::default()).collect();
    let (mut lanes, mut ends) = (lanes.into_iter(), ends.into_iter());
    std::thread::scope(|scope| {
        for index in 0..spec.queues {
            for (at, ((opener, cache), end)) in
                openers.iter().zip(&caches).zip(&mut ends).enumerate()
            {
                let (values, exports) = (cache.for_queue(index), exports.get(at).cloned());
                let queue = Queue { spec, index, values, exports };
                let started = match lanes.next() {
                    Some(lane) => {
                        spawn(scope, FIRST_QUEUE, end, |end| queue.serve(lane, end, None))
                    }
                    None => spawn(scope, UNOPENED_QUEUE, end, |end| queue.wait(scope, opener, end)),
                };
                match started {
                    Err((end, failure)) if index == 0 => return refuse_worker(*end, &failure),
                    // The parent finds the refusal when it first asks for the queue.
                    Err((end, failure)) => refuse_queue(*end, &failure),
                    Ok(()) => {}
                }
            }
        }
    });
}

/// Starts a thread that works on a link. If it cannot, gives the link back, to send the failure on.
fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    (name, stack): ThreadKind,
    end: LaneEnd,
    work: impl FnOnce(LaneEnd) + Send + 'scope,
) -> Result<(), (Box<LaneEnd>, Failure)> {
    let (pass_end, passed_end) = std::sync::mpsc::channel();
    let thread = std::thread::Builder::new().name(name.into()).stack_size(stack);
    match thread.spawn_scoped(scope, move || passed_end.recv().map(work)) {
        Ok(_) => drop(pass_end.send(end)),
        Err(cause) => return Err((Box::new(end), thread_failure("a lane's thread", &cause))),
    }
    Ok(())
}

impl<'a> Queue<'a> {
    /// Most programs use only a lane's first queue, so each other is set up when it is asked for.
    fn wait(self, scope: &'a Scope<'a, '_>, opener: &'a Option<QueueOpener>, mut end: LaneEnd) {
        let generation = loop {
            match end.receive() {
                Ok(Request::Begin(generation)) => break generation,
                Ok(Request::UseStaging(len)) => end.use_staging_from(len),
                Ok(_) => {}
                Err(_) => return,
            }
        };
        let open = move |end| {
            let _service = (self.index == URGENT_QUEUE).then(|| {
                priority::put_first(self.spec, self.exports.is_some());
                UrgentService::begin()
            });
            let none = || Err(Failure::unsupported("the lane has only one queue"));
            match opener.as_ref().map_or_else(none, |open| open(self.index)) {
                Ok(lane) => self.serve(lane, end, Some(generation)),
                Err(failure) => refuse_queue(end, &failure),
            }
        };
        if let Err((end, failure)) = spawn(scope, OTHER_QUEUE, end, open) {
            refuse_queue(*end, &failure);
        }
    }

    /// `begun` is the generation, if the parent has already given it.
    fn serve(self, lane: Box<dyn Lane>, mut end: LaneEnd, begun: Option<u32>) {
        end.set_own_core(self.spec.spins_on(self.index));
        let own_process = self.exports.is_some();
        let server = LaneServer::new(self.spec, self.values, self.exports);
        let _ = catch_unwind(AssertUnwindSafe(|| {
            server.serve(join(lane, end, self.spec, own_process), begun)
        }));
        // When one queue stops the whole process ends, which the parent notices at once.
        if own_process {
            exit(1);
        }
    }
}

/// Says why a queue cannot be opened. The worker goes on without it, unless the failure is fatal.
fn refuse_queue(mut end: LaneEnd, why: &Failure) {
    let fatal = why.fatal && !why.is_host_limit();
    let _ = end.reply(Reply::Failed(Failure { fatal, ..why.clone() }));
}

/// The one place where fault injection enters a worker.
fn join(
    lane: Box<dyn Lane>,
    end: LaneEnd,
    spec: &WorkerSpec,
    own_process: bool,
) -> impl LinkedLane {
    cfg_select! {
        feature = "inject" => crate::inject::FaultyLink::new(lane, end, spec, own_process),
        _ => {
            let _ = (spec, own_process);
            (lane, end)
        }
    }
}

/// Says why the worker cannot start. The parent kills it after reading this.
fn refuse_worker(mut end: LaneEnd, why: &Failure) {
    let _ = end.reply(Reply::Failed(Failure { fatal: true, ..why.clone() }));
}

/// Ends the worker at once. Exit handlers belong to drivers, and may hang after a fault.
pub(crate) fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
