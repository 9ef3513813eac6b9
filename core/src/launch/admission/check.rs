//! Checks a sequence, its ranges and its arguments.

use super::layouts::LayoutCache;
use crate::launch::criteria::OutputFields;
use crate::launch::transaction;
use crate::operations::{SchedulerState, planning};
use crate::protocol::{
    Access, Arg, BufferId, ENCODED_LEN, Element, Error, Failure, KernelId, LaunchRequest, Operand,
    Range, Scalar, Sequence, Step, ValueId, Work,
};
use crate::store::{Buffer, Buffers, Kernel, SharedPolicy};
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use smallvec::{SmallVec, smallvec};

/// What records call the output that holds the shapes of resizable buffers.
const SHAPES_NAME: &str = "shapes";
/// The most launches in one sequence, not counting repeats.
const MOST_STEPS: usize = 100_000;
/// The most bytes of one struct argument. No device takes more in all.
const LARGEST_STRUCT: usize = 4096;

/// A sequence that passed every check.
pub(super) struct CheckedSequence {
    pub policy: SharedPolicy,
    /// Its outputs have no shadows yet.
    pub work: Work,
    pub output_names: SmallVec<[Arc<str>; 3]>,
    pub fields: OutputFields,
}

/// Takes the sequence's requests, and refuses the sequence if it could not be launched now.
pub(super) fn sequence(
    state: &SchedulerState,
    layouts: &mut LayoutCache,
    status_name: &Arc<str>,
    sequence: &mut Sequence,
) -> Result<CheckedSequence, Error> {
    if sequence.requests.is_empty() || sequence.iterations.is_empty() {
        return Err(
            Failure::invalid("a sequence needs at least one launch and one iteration").into()
        );
    }
    if sequence.requests.len() > MOST_STEPS {
        return Err(
            Failure::resources(format!("a sequence holds at most {MOST_STEPS} launches")).into()
        );
    }
    let mut kernels = SmallVec::<[KernelId; 1]>::new();
    for request in &sequence.requests {
        if !kernels.contains(&request.kernel) {
            kernels.push(request.kernel);
        }
    }
    let policy = planning::policy_for(state, &kernels)?;
    if sequence.probe.is_some() && policy.rules.redundancy.max_replicas != Some(1) {
        return Err(Failure::invalid("only a runtime with a single lane can run a probe").into());
    }

    let mut work = Work {
        steps: SmallVec::new(),
        operands: SmallVec::new(),
        status: sequence.buffers.iter().position(Option::is_none).map(|at| at as u32),
        shapes: Vec::new(),
        iterations: sequence.iterations.clone(),
    };
    for (at, request) in sequence.requests.drain(..).enumerate() {
        let step = fit(state.kernels.require(request.kernel)?, request);
        work.steps.push(step.map_err(|failure| refusal(at, None, failure))?);
    }
    let (mut output_names, mut fields) = (SmallVec::new(), Vec::new());
    for (id, (first_use, written)) in sequence.buffers.iter().zip(work.uses(sequence.buffers.len()))
    {
        let buffer = id.map(|id| state.buffers.get(id)).transpose()?;
        let scratch = buffer.filter(|buffer| buffer.about.scratch);
        if let Some(buffer) = scratch.filter(|_| first_use != Some(Access::Out)) {
            return Err(Failure::invalid(format!(
                "`{}` is scratch, so it holds nothing at the start of a launch or sequence; pass \
                 it as `out` first, in the same sequence",
                buffer.about.name
            ))
            .into());
        }
        let (written, scratch) = (written && scratch.is_none(), scratch.is_some());
        let staged = id.and_then(|id| state.store.version(sequence.transfers.written(id)?));
        let base = match buffer.filter(|_| first_use != Some(Access::Out)) {
            Some(buffer) => Some(staged.map_or_else(|| buffer.require_version(&state.store), Ok)?),
            None => None,
        };
        let (len, element) =
            buffer.map_or((4, Element::U32), |buffer| (buffer.len, buffer.element));
        // The real shadow is created once nothing can refuse the launch any more.
        work.operands.push(Operand {
            len,
            element,
            base,
            shadow: written.then_some(ValueId(0)),
            scratch,
            resizable: false,
        });
        if let Some(own) = buffer.and_then(|buffer| buffer.about.fields.clone()).filter(|_| written)
        {
            fields.resize(output_names.len(), None);
            fields.push(Some(own));
        }
        output_names
            .extend(written.then(|| Arc::clone(buffer.map_or(status_name, |b| &b.about.name))));
    }
    let is_output = |buffer| {
        let mut operands = sequence.buffers.iter().zip(&work.operands);
        operands.any(|(id, operand)| *id == Some(buffer) && operand.shadow.is_some())
    };
    transaction::check(state, &sequence.transfers, is_output)?;
    if state.kernels.each(&kernels).any(Kernel::is_function) {
        check_priorities(state, &kernels)?;
        add_shapes(state, &sequence.buffers, &mut work)?;
        output_names.extend(work.resizable().next().map(|_| SHAPES_NAME.into()));
    }
    for (at, step) in work.steps.iter().enumerate() {
        let kernel = state.kernels.require(step.kernel)?;
        check_step(kernel, step, &work, &sequence.buffers, &state.buffers, layouts).map_err(
            |(arg, failure)| {
                let message = format!("`{}`: {failure}", kernel.name());
                refusal(at, arg, Failure { message, ..failure })
            },
        )?;
    }
    Ok(CheckedSequence { policy, work, output_names, fields })
}

/// Each function stays on the queue of its priority, and a sequence runs on one queue.
fn check_priorities(state: &SchedulerState, kernels: &[KernelId]) -> Result<(), Failure> {
    let priority = |name: &&Arc<str>| state.policy.rules_for(name).schedule.priority;
    let functions = || state.kernels.each(kernels).filter(|it| it.is_function()).map(Kernel::name);
    match (functions().min_by_key(priority), functions().max_by_key(priority)) {
        (Some(normal), Some(urgent)) if priority(&normal) != priority(&urgent) => {
            Err(Failure::invalid(format!(
                "the functions of a sequence must have the same priority, but the policy makes \
                 `{urgent}` urgent and not `{normal}`"
            )))
        }
        _ => Ok(()),
    }
}

/// Tells the lanes each buffer's shape, and which buffers a function may give another.
fn add_shapes(
    state: &SchedulerState,
    ids: &[Option<BufferId>],
    work: &mut Work,
) -> Result<(), Failure> {
    let is_function =
        |step: &&Step| state.kernels.get(step.kernel).is_some_and(Kernel::is_function);
    for ((at, operand), id) in (0..).zip(&mut work.operands).zip(ids) {
        let buffer = id.map(|id| state.buffers.get(id)).transpose()?;
        work.shapes.push(buffer.map_or_else(|| smallvec![1], Buffer::shape));
        operand.resizable = buffer.is_some_and(|buffer| buffer.about.resizable)
            && work.steps.iter().filter(is_function).any(|it| it.access(at) == Some(Access::Out));
    }
    let len = (work.resizable().count() * ENCODED_LEN) as u64;
    if len > 0 {
        let (element, shadow) = (Element::U8, Some(ValueId(0)));
        let (base, scratch, resizable) = (None, false, false);
        work.operands.push(Operand { len, element, base, shadow, scratch, resizable });
        work.shapes.push(smallvec![len]);
    }
    Ok(())
}

fn refusal(step: usize, arg: Option<usize>, failure: Failure) -> Error {
    Error { place: Some((step, arg)), ..failure.into() }
}

fn fit(kernel: &Kernel, request: LaunchRequest) -> Result<Step, Failure> {
    let name = kernel.name();
    let range = match (request.shape, kernel.is_function()) {
        (Some(shape), false) => shape.fit(kernel.limits())?,
        (None, true) => Range::ONE,
        (Some(_), true) => {
            return Err(Failure::invalid(format!("`{name}` is a function, so it takes no range")));
        }
        (None, false) => {
            return Err(Failure::invalid(format!(
                "`{name}` needs a range: a global size, with a local size if you like, or a grid \
                 and a block"
            )));
        }
    };
    Ok(Step {
        kernel: request.kernel,
        range,
        has_given_groups: request.shape.is_some_and(|shape| shape.has_groups()),
        args: request.args,
        names: request.names,
        symbols: request.symbols,
    })
}

/// A refusal gives the position of the argument at fault, if one is. `ids` are the operands'
/// buffers.
fn check_step(
    kernel: &Kernel,
    step: &Step,
    work: &Work,
    ids: &[Option<BufferId>],
    buffers: &Buffers,
    layouts: &mut LayoutCache,
) -> Result<(), (Option<usize>, Failure)> {
    let is_unnamed = |(at, _)| step.names.get::<usize>(at).is_none_or(|name| name.is_empty());
    if !step.names.is_empty()
        && (step.names.len() > step.args.len() || step.passed().any(is_unnamed))
    {
        return Err((None, Failure::invalid("give every argument by name, or none")));
    }
    let (mut local_memory, last) = (0, work.iterations.end.saturating_sub(1));
    for (at, arg) in step.args.iter().enumerate() {
        let problem = match arg {
            Arg::Iteration(element) if Scalar::integer(*element, last.into()).is_none() => {
                format!("the iteration reaches {last}, which does not fit in {element}")
            }
            Arg::Struct(bytes) if bytes.len() > LARGEST_STRUCT => {
                format!("a struct argument has at most {LARGEST_STRUCT} bytes")
            }
            Arg::Struct(value) => match value.layout().map(|it| it.check_within(value.len())) {
                Some(Err(problem)) => problem,
                _ => continue,
            },
            Arg::Local(0) => "work-group memory needs at least 1 byte".into(),
            Arg::Local(len) => {
                local_memory += u64::from(*len);
                if local_memory <= kernel.limits().local_memory {
                    continue;
                }
                format!(
                    "the lanes have only {} bytes of work-group memory",
                    kernel.limits().local_memory
                )
            }
            _ => continue,
        };
        return Err((Some(at), Failure::invalid(problem)));
    }
    step.check_concurrency(kernel.limits()).map_err(|failure| (None, failure))?;
    kernel.signatures().iter().try_for_each(|signature| {
        match (signature.check(step, work), layouts.check(signature, step, ids, buffers)) {
            // Where both refuse one argument, the layout's message tells more.
            (Err(refusal), Err((at, _))) if refusal.0 != Some(at) => Err(refusal),
            (_, Err((at, failure))) => Err((Some(at), failure)),
            (checked, Ok(())) => checked,
        }
    })
}
