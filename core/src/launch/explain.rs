//! Puts a launch's failure into words, and says who is to blame.

use super::attempts::Attempts;
use super::outputs::STATUS_NAME;
use crate::operations::{SchedulerState, kernel_blame};
use crate::protocol::{Arg, BufferId, Entry, Error, Failure, Record, Work};
use crate::store::{Kernel, LaunchSpec};
use alloc::format;
use alloc::string::String;
use tercet_policies::{Blame, ErrorKind, Split};
use tercet_voter::Difference;

const UNSTEADY_KERNELS: &str = "The likely causes are the order of atomics, as when work-items \
    append to a queue (give each item a fixed place, or sort the items in the same sequence); \
    work-items that update one place without atomics (use atomics, or a barrier); float atomics \
    (sum in a fixed order, or give the kernel a tolerance); and memory that nothing wrote (clear \
    it first). `tercet qualify` shows which outputs vary";

/// What messages call the launch.
fn title(record: &Record) -> String {
    format!("`{}`", record.kernels.join("+"))
}

/// Why the latest attempt failed, in the light of the earlier ones.
pub(super) fn failed_attempt(state: &SchedulerState, spec: &LaunchSpec, record: &Record) -> Error {
    let failures = || record.last_attempt().filter_map(Entry::failure);
    let hopeless = |f: &&Failure| matches!(f.kind, ErrorKind::InvalidInput | ErrorKind::Build);
    if let Some(failure) = failures().find(hopeless) {
        return failure.clone().into();
    }
    let mut answers = record.last_attempt().filter_map(Entry::digests);
    let (first, title) = (answers.next(), title(record));
    let commonest = failures().max_by_key(|a| failures().filter(|b| a.kind == b.kind).count());
    if commonest.is_none() && record.last_attempt().all(|entry| entry.digests() == first) {
        let message = format!(
            "the lanes agreed on {title}, but were lost before the result reached the host"
        );
        return Error::new(ErrorKind::WorkerLost, Blame::Unknown, message);
    }
    let Some(failure) = commonest.filter(|_| answers.all(|other| Some(other) == first)) else {
        return split_vote(state, spec, record);
    };
    let (failed, placed) = (failures().count(), record.last_attempt().count());
    let widespread = (1..=record.attempts).filter(|&at| is_widespread(record, at, failure.kind));
    let repeated = widespread.count() >= 2;
    let (blame, verdict) = match failure.kind {
        ErrorKind::KernelFault | ErrorKind::Timeout if repeated => {
            (Blame::Kernel, ", and again when it was run anew, so the kernel is at fault")
        }
        ErrorKind::KernelFault | ErrorKind::Timeout => (Blame::Unknown, ""),
        _ => (failure.blame, ""),
    };
    let message = format!("{title} failed on {failed} of {placed} lanes{verdict}: {failure}");
    let operand = failures().filter(|it| it.kind == failure.kind).find_map(|it| it.operand);
    Error { operand, code: failure.code, ..Error::new(failure.kind, blame, message) }
}

/// Whether an attempt met this failure on two workers, or on most lanes of its only worker.
fn is_widespread(record: &Record, attempt: u32, kind: ErrorKind) -> bool {
    let entries = || record.entries.iter().filter(|entry| entry.attempt == attempt);
    let failed = || entries().filter(|entry| entry.failure().is_some_and(|f| f.kind == kind));
    let Some(worker) = failed().next().map(|entry| entry.lane.worker) else { return false };
    let one_worker = entries().all(|entry| entry.lane.worker == worker);
    failed().any(|entry| entry.lane.worker != worker)
        || (one_worker && 2 * failed().count() > entries().count())
}

fn split_vote(state: &SchedulerState, spec: &LaunchSpec, record: &Record) -> Error {
    let (steady, unsteady) = record.steady_and_unsteady_lanes();
    let follows_compilers = record.voters().all(|a| {
        record.voters().all(|b| a.lane.compiler != b.lane.compiler || a.digests() == b.digests())
    });
    let split =
        Split { steady_lanes: steady.len(), unsteady_lanes: unsteady.len(), follows_compilers };
    let (kind, blame) = match split.judge() {
        (ErrorKind::Mismatch, _)
            if !unsteady.is_empty() && kernel_blame::is_flawed(state, spec) =>
        {
            (ErrorKind::Nondeterministic, Blame::Kernel)
        }
        verdict => verdict,
    };
    let why = match (kind, unsteady.first()) {
        _ if spec.tolerant => String::from("the lanes' answers differ by more than its tolerance"),
        (ErrorKind::Nondeterministic, _) => {
            format!("its answer changes from run to run on the same lane. {UNSTEADY_KERNELS}")
        }
        (ErrorKind::Numerics, _) => String::from(
            "the answer is repeatable but differs between compilers, as when a kernel uses library \
             maths and has no tolerance",
        ),
        (_, Some(lane)) => {
            format!(
                "the lanes' answers differ, and {} keeps changing its own answer",
                state.lane_name(lane)
            )
        }
        (_, None) => String::from("the lanes' answers differ"),
    };
    let mut message = format!("{} reached no quorum: {why}", title(record));
    if kind != ErrorKind::Nondeterministic
        && !spec.tolerant
        && state.kernels.any(spec, Kernel::uses_atomics)
    {
        message += &format!(". The kernel uses atomics, and may be at fault. {UNSTEADY_KERNELS}");
    }
    Error::new(kind, blame, message)
}

pub(super) fn unsteady_function(record: &Record) -> Error {
    let message = format!(
        "{} gave two answers when each lane ran it twice on the same data, so it is random or \
         keeps state between calls. Pass its state or its seed in a buffer; or, if only the \
         rounding of its floats varies, give it a tolerance",
        title(record)
    );
    Error::new(ErrorKind::Nondeterministic, Blame::Kernel, message)
}

/// The error for a launch that its deadline cut short, while it was in the `situation`.
pub(super) fn missed_deadline(
    attempts: &Attempts,
    situation: &str,
    earlier: Option<&Error>,
) -> Error {
    let record = attempts.record();
    let mut message = format!("{} did not finish by its deadline; {situation}", title(record));
    if let Some(earlier) = earlier {
        message += &format!(". Before that, {earlier}");
    }
    // The kernel hung on several workers, and their replacements are silent too.
    let running = attempts.pending().filter(|execution| execution.is_sent()).count();
    let hung_before = (1..record.attempts).any(|at| is_widespread(record, at, ErrorKind::Timeout));
    let hangs = hung_before && 2 * running > record.last_attempt().count();
    Error::new(ErrorKind::Timeout, if hangs { Blame::Kernel } else { Blame::Unknown }, message)
}

/// The error for a launch whose answer follows the padding of `region`.
pub(super) fn undefined_read(spec: &LaunchSpec, record: &Record, region: Option<u32>) -> Error {
    let (title, is_local) = (title(record), region == Some(spec.work.local_region()));
    let message = match is_local {
        true => format!("{title} read work-group memory that it had not written"),
        false => format!(
            "{title} read outside its buffers, as when the range is longer than a buffer or a \
             border is not tested"
        ),
    };
    let operand = region.filter(|_| !is_local);
    Error { operand, ..Error::new(ErrorKind::KernelFault, Blame::Kernel, message) }
}

/// Ends a message with the `largest` difference between the lanes' answers, and with advice.
pub(super) fn with_difference(mut error: Error, largest: Difference) -> Error {
    let Difference { abs, rel, .. } = largest;
    if abs > 0.0 {
        error.message +=
            &format!(". The largest difference seen is {abs:.1e}, and {rel:.1e} relative");
    }
    match largest.suggested_tolerance() {
        _ if largest == Difference::default() => {}
        Some(tolerance) => {
            error.message +=
                &format!(". If that is rounding, give the kernel `tolerance = {tolerance}`")
        }
        None => {
            error.message += ". That is more than rounding explains, so no tolerance is advised"
        }
    }
    error
}

/// Ends a message with the buffer that it is about, and the parameter that was given that buffer.
/// `buffers` are those of the operands of `work`.
pub(super) fn with_operand(
    mut error: Error,
    state: &SchedulerState,
    work: &Work,
    buffers: &[Option<BufferId>],
) -> Error {
    let Some(operand) = error.operand.take() else { return error };
    let Some(id) = buffers.get(operand as usize) else { return error };
    let name = id.map(|id| state.buffers.get(id).map(|buffer| &*buffer.about.name));
    let Ok(name) = name.unwrap_or(Ok(STATUS_NAME)) else { return error };
    error.message += &format!("; the buffer is `{name}`");
    let is_operand = |arg: &Arg| matches!(*arg, Arg::Buffer { operand: it, .. } if it == operand);
    let param = work.steps.iter().find_map(|step| {
        let signature = state.kernels.get(step.kernel)?.signatures().first()?;
        signature.matched(step).find(|((_, arg), _)| is_operand(arg))
    });
    if let Some((_, param)) = param.filter(|(_, param)| !["", name].contains(&&*param.name)) {
        error.message += &format!(", passed as {param}");
    }
    error
}
