//! Admission: checks a sequence, and binds it to the values that its buffers hold now.

use super::reconcile::Reconciliation;
use super::{Launch, Phase, criteria};
use crate::buffers::Buffers;
use crate::execution::Job;
use crate::kernels::{Kernel, Terms};
use crate::layout::check_layouts;
use crate::site::Site;
use crate::transfer::contents_lost;
use crate::{
    Access, Arg, BufferId, Element, Error, Failure, KernelId, LaunchRequest, Operand, Record,
    Scalar, Sequence, Step, Ticket, ValueId, Work,
};
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;

/// The most launches in one sequence, not counting repeats.
const MOST_STEPS: usize = 100_000;
/// The most bytes of one struct argument. No device takes more in all.
const LARGEST_STRUCT: usize = 4096;

/// A sequence that passed every check.
pub(crate) struct Checked {
    terms: Arc<Terms>,
    work: Work,
    outputs: SmallVec<[Arc<str>; 3]>,
    fields: criteria::Fields,
}

/// Takes the sequence's requests, and refuses it if it could not be launched now.
pub(crate) fn check_sequence(
    site: &mut Site,
    buffers: &Buffers,
    sequence: &mut Sequence,
) -> Result<Checked, Error> {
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
    let terms = site.terms(&kernels)?;
    if sequence.probe.is_some() && terms.rules.redundancy.max_replicas != Some(1) {
        return Err(Failure::invalid("only a runtime of one lane alone takes a probe").into());
    }

    let mut work = Work {
        steps: SmallVec::new(),
        operands: SmallVec::new(),
        status: sequence.buffers.iter().position(Option::is_none).map(|at| at as u32),
        iterations: sequence.iterations.clone(),
    };
    for (at, request) in sequence.requests.drain(..).enumerate() {
        work.steps
            .push(fit(kernel(site, request.kernel)?, request).map_err(|f| refusal(at, None, f))?);
    }
    let (mut outputs, mut fields) = (SmallVec::new(), Vec::new());
    for (id, (first_use, written)) in
        sequence.buffers.iter().zip(uses(&work, sequence.buffers.len()))
    {
        let buffer = id.map(|id| buffers.get(id)).transpose()?;
        let scratch = buffer.filter(|buffer| buffer.about.scratch);
        if let Some(buffer) = scratch.filter(|_| first_use != Some(Access::Out)) {
            return Err(Failure::invalid(format!(
                "`{}` is scratch, so it holds nothing when a vote's launches begin; pass it as \
                 `out` first, in the same sequence",
                buffer.about.name
            ))
            .into());
        }
        let (written, scratch) = (written && scratch.is_none(), scratch.is_some());
        let base = match buffer.filter(|_| first_use != Some(Access::Out)) {
            Some(buffer) => Some(buffer.version(site).ok_or_else(contents_lost)?),
            None => None,
        };
        let (len, element) =
            buffer.map_or((4, Element::U32), |buffer| (buffer.len, buffer.element));
        // The real value is made once nothing can refuse the launch any more.
        work.operands.push(Operand {
            len,
            element,
            base,
            shadow: written.then_some(ValueId(0)),
            scratch,
        });
        if let Some(own) = buffer.and_then(|buffer| buffer.about.fields.clone()).filter(|_| written)
        {
            fields.resize(outputs.len(), None);
            fields.push(Some(own));
        }
        outputs.extend(
            written.then(|| Arc::clone(buffer.map_or(&site.status_name, |b| &b.about.name))),
        );
    }
    for (at, step) in work.steps.iter().enumerate() {
        let kernel = kernel(site, step.kernel)?;
        check(kernel, step, &work, &sequence.buffers, buffers).map_err(|(arg, failure)| {
            refusal(
                at,
                arg,
                Failure { message: format!("`{}`: {failure}", kernel.name), ..failure },
            )
        })?;
    }
    Ok(Checked { terms, work, outputs, fields })
}

pub(crate) fn bind(
    site: &mut Site,
    buffers: &Buffers,
    ticket: Ticket,
    number: u64,
    called: Duration,
    mut sequence: Sequence,
) -> Result<Launch, Error> {
    let Checked { terms, mut work, outputs, fields } =
        check_sequence(site, buffers, &mut sequence)?;
    let mut written = SmallVec::new();
    for (operand, buffer) in work.operands.iter_mut().zip(&sequence.buffers) {
        if let Some(shadow) = &mut operand.shadow {
            *shadow = site.store.create(operand.len);
            written.extend(buffer.map(|buffer| (buffer, *shadow)));
        }
    }
    let digest = work.digest(|id| site.kernels.get(&id).map(|k| k.digest).unwrap_or_default());
    let criteria = criteria::for_voting(site, &work, &fields);
    let job = Job {
        launch: number,
        work: site.share_work(work),
        digest,
        terms,
        tolerant: !criteria.is_empty(),
    };
    site.pin_job(&job);
    Ok(Launch {
        ticket,
        record: blank_record(site, &job, outputs, site.now.saturating_sub(called)),
        job,
        written,
        operands: sequence.buffers,
        review: sequence.review,
        probe: sequence.probe,
        fields,
        criteria,
        reconciliation: Reconciliation::default(),
        seats: SmallVec::new(),
        shadows: Vec::new(),
        inquiries: Vec::new(),
        experiment: None,
        phase: Phase::Placing { not_before: Duration::ZERO, patient: false },
        pool: 0,
        on_halves: false,
        avoided: SmallVec::new(),
        last_error: None,
        decided: false,
        closed: false,
        began: site.now,
        attempt_began: site.now,
    })
}

fn kernel(site: &Site, id: KernelId) -> Result<&Kernel, Failure> {
    site.kernels.get(&id).ok_or_else(|| Failure::invalid("the kernel was dropped"))
}

fn refusal(step: usize, arg: Option<usize>, failure: Failure) -> Error {
    Error { place: Some((step, arg)), ..failure.into() }
}

fn fit(kernel: &Kernel, request: LaunchRequest) -> Result<Step, Failure> {
    Ok(Step {
        kernel: request.kernel,
        range: request.shape.fit(&kernel.limits)?,
        args: request.args,
        names: request.names,
        symbols: request.symbols,
    })
}

/// For each operand, how it is first used and whether it is ever written.
fn uses(work: &Work, operands: usize) -> SmallVec<[(Option<Access>, bool); 6]> {
    let mut uses = SmallVec::<[(Option<Access>, bool); 6]>::from_elem((None, false), operands);
    for step in &work.steps {
        for arg in &step.args {
            if let &Arg::Buffer { operand, access } = arg
                && let Some((first, written)) = uses.get_mut(operand as usize)
            {
                *first = first.or_else(|| step.access(operand));
                *written |= access != Access::In;
            }
        }
    }
    uses
}

fn check(
    kernel: &Kernel,
    step: &Step,
    work: &Work,
    ids: &[Option<BufferId>],
    buffers: &Buffers,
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
                format!("the iteration reaches {last}, which is no value of {element}")
            }
            Arg::Struct(bytes) if bytes.len() > LARGEST_STRUCT => {
                format!("a struct argument has at most {LARGEST_STRUCT} bytes")
            }
            Arg::Struct(value) => {
                match value.layout.as_ref().map(|it| it.check_within(value.len())) {
                    Some(Err(problem)) => problem,
                    _ => continue,
                }
            }
            Arg::Local(0) => "work-group memory needs at least 1 byte".into(),
            Arg::Local(len) => {
                local_memory += u64::from(*len);
                if local_memory <= kernel.limits.local_memory {
                    continue;
                }
                format!(
                    "the lanes have only {} bytes of work-group memory",
                    kernel.limits.local_memory
                )
            }
            _ => continue,
        };
        return Err((Some(at), Failure::invalid(problem)));
    }
    step.check_concurrency(&kernel.limits).map_err(|failure| (None, failure))?;
    kernel.signatures.iter().try_for_each(|signature| {
        match (signature.check(step, work), check_layouts(signature, step, ids, buffers)) {
            // Where both refuse one argument, the layout's message tells more.
            (Err(refusal), Err((at, _))) if refusal.0 != Some(at) => Err(refusal),
            (_, Err((at, failure))) => Err((Some(at), failure)),
            (checked, Ok(())) => checked,
        }
    })
}

fn blank_record(
    site: &Site,
    job: &Job,
    outputs: SmallVec<[Arc<str>; 3]>,
    queued: Duration,
) -> Record {
    let Terms { kernels, rules, plan } = &*job.terms;
    Record {
        launch: job.launch,
        kernels: kernels
            .iter()
            .filter_map(|id| Some(Arc::clone(&site.kernels.get(id)?.name)))
            .collect(),
        outputs,
        work: job.digest,
        separation: plan.separation,
        quorum: rules.redundancy.quorum(),
        tolerant: job.tolerant,
        queued,
        ..Record::default()
    }
}
