//! Opens a worker's lanes, and serves each on a thread of its own.

use super::server::LaneServer;
use super::settings;
use crate::link::{LaneEnd, LaneExports, LinkedLane};
use std::panic::{AssertUnwindSafe, catch_unwind};
use tercet_backends::{Lane, WorkerSpec, backend, thread_failure};
use tercet_core::{Failure, Reply};

/// Kernels keep their private arrays on the stack of their lane's thread.
const LANE_STACK: usize = 64 << 20;

/// Serves until the parent hangs up. A worker process has `exports` for each lane, and a worker
/// that is a thread of the parent has none.
pub(crate) fn serve_lanes(spec: &WorkerSpec, ends: Vec<LaneEnd>, exports: &[LaneExports]) {
    let own_process = !exports.is_empty();
    let opened = settings::apply(&spec.process_settings, &spec.cores)
        .and_then(|()| backend(&spec.backend)?.open(spec));
    let lanes = match opened {
        Ok(lanes) => lanes,
        Err(failure) => return ends.into_iter().take(1).for_each(|end| refuse(end, &failure)),
    };
    std::thread::scope(|scope| {
        for (at, (lane, mut end)) in lanes.into_iter().zip(ends).enumerate() {
            end.set_own_core(spec.spin);
            // The link is passed only once the thread runs, since a failure must be sent on it.
            let (pass_end, passed_end) = std::sync::mpsc::channel();
            let serve = move || {
                let Ok(end) = passed_end.recv() else { return };
                let server = LaneServer::new(spec, exports.get(at).cloned());
                let _ =
                    catch_unwind(AssertUnwindSafe(|| server.serve(join(lane, end, own_process))));
                // When one lane stops the whole process ends, which the parent notices at once.
                if own_process {
                    exit(1);
                }
            };
            let thread =
                std::thread::Builder::new().name("tercet-lane".into()).stack_size(LANE_STACK);
            match thread.spawn_scoped(scope, serve) {
                Ok(_) => drop(pass_end.send(end)),
                Err(cause) => return refuse(end, &thread_failure("a lane's thread", &cause)),
            }
        }
    });
}

/// The one place where fault injection enters a worker.
fn join(lane: Box<dyn Lane>, end: LaneEnd, own_process: bool) -> impl LinkedLane {
    cfg_select! {
        feature = "inject" => crate::inject::FaultyLink::new(lane, end, own_process),
        _ => {
            let _ = own_process;
            (lane, end)
        }
    }
}

/// Says why the worker cannot start. The parent kills it after reading this.
fn refuse(mut end: LaneEnd, why: &Failure) {
    let _ = end.reply(Reply::Failed(Failure { fatal: true, ..why.clone() }));
}

/// Ends the worker at once. Exit handlers belong to drivers, and may hang after a fault.
pub(crate) fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
