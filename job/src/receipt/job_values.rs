//! Checks that the lanes ran the job's own scalars, ranges and buffers. Each ballot is bound to the
//! digest of what its lane ran, and this computes that digest again from the job file.

use super::document::RunReceipt;
use crate::job_file::{Binding, LaunchSpec, Launches, Vote};
use std::collections::BTreeMap;
use tercet::Digest;
use tercet::dynamic::{Argument, element};
use tercet::report::{BufferDetails, Details, Report};
use tercet_core::{
    Access, Arg, BufferId, KernelId, LaunchRequest, Limits, Operand, Range, Sequence, Step,
    ValueId, Version, Work,
};

/// Gives how many launches had the details for the check, and what is wrong with them.
pub fn check_job_values(receipt: &RunReceipt, job: &Launches) -> (usize, Vec<String>) {
    let mut contents: BTreeMap<&str, Digest> =
        receipt.inputs.iter().map(|(name, digest)| (&**name, *digest)).collect();
    let (mut checked, mut found) = (0, Vec::new());
    for (at, report) in (0..).zip(&receipt.launches) {
        // A launch that is not listed may have written any buffer.
        if report.launch != at {
            contents.clear();
        }
        if let Some(details) = &report.details {
            checked += 1;
            let problem = check_launch(job, report, details, &contents).err();
            found.extend(problem.map(|what| format!("launch {}: {what}", report.launch)));
        }
        contents.extend(report.outputs.iter().map(|(name, digest)| (&**name, *digest)));
    }
    (checked, found)
}

fn check_launch(
    job: &Launches,
    report: &Report,
    details: &Details,
    contents: &BTreeMap<&str, Digest>,
) -> Result<(), String> {
    let other = || "it did not run the job's arguments and ranges".to_owned();
    let (specs, iterations) = match job.vote {
        Vote::End => (Some(&*job.specs), 0..job.repeat),
        Vote::Each => {
            let count = job.specs.len() as u64;
            let (at, iteration) = ((report.launch % count) as usize, report.launch / count);
            (
                job.specs.get(at..=at).filter(|_| iteration < job.repeat),
                iteration..iteration.saturating_add(1),
            )
        }
    };
    let (mut sequence, mut kernels, mut buffers) = (Sequence::default(), Vec::new(), Vec::new());
    for spec in specs.ok_or_else(other)? {
        sequence.append(launch_of(spec, &mut kernels, &mut buffers));
    }
    for (buffer, found) in sequence.buffers.iter().zip(&details.buffers) {
        if let Some(name) = buffer.and_then(|id| buffers.get(id.number() as usize))
            && contents.get(name).zip(found.blake3).is_some_and(|(due, read)| *due != read)
        {
            return Err(format!(
                "the contents that it read from `{name}` are not what that buffer held"
            ));
        }
    }
    let work = work_of(sequence, iterations, details).ok_or_else(other)?;
    let source = |id: KernelId| details.kernels.get(id.number() as usize).copied();
    (work.digest(|id| source(id).unwrap_or_default()) == report.work)
        .then_some(())
        .ok_or_else(other)
}

/// The place of `name` among `names`, to which it is added if it is new.
fn place<'a>(names: &mut Vec<&'a str>, name: &'a str) -> u64 {
    let known = names.iter().position(|other| *other == name);
    names.extend(known.is_none().then_some(name));
    known.unwrap_or(names.len() - 1) as u64
}

/// Kernels and buffers are numbered by their first use.
fn launch_of<'a>(
    spec: &'a LaunchSpec,
    kernels: &mut Vec<&'a str>,
    buffers: &mut Vec<&'a str>,
) -> Sequence {
    let mut launch = Sequence::default();
    launch.begin(KernelId::nth(place(kernels, spec.kernel_name())), spec.shape);
    for (symbol, name, arg) in spec.bindings() {
        symbol.into_iter().for_each(|symbol| launch.bind_next(symbol));
        name.into_iter().for_each(|name| launch.name_next(name));
        match arg {
            Binding::Buffer(access, name) => {
                launch.push_buffer(Some(BufferId::nth(place(buffers, name))), *access);
            }
            &Binding::Value(Argument::Scalar(scalar)) => launch.push(Arg::Scalar(scalar)),
            &Binding::Value(Argument::Local(len)) => launch.push(Arg::Local(len)),
            &Binding::Value(Argument::Iteration(element)) => launch.push(Arg::Iteration(element)),
            Binding::Value(Argument::StructWithLayout(bytes, _)) => {
                launch.push(Arg::by_value(bytes, None));
            }
            // The status word is the only other value that a job can give.
            Binding::Value(_) => launch.push_buffer(None, Access::InOut),
        }
    }
    launch
}

/// `None` if the details do not fit the sequence.
fn work_of(
    sequence: Sequence,
    iterations: std::ops::Range<u64>,
    details: &Details,
) -> Option<Work> {
    let step = |(at, request): (usize, LaunchRequest)| {
        let LaunchRequest { kernel, shape, args, names, symbols } = request;
        let limits = Limits { required_group: Some(*details.groups.get(at)?), ..Limits::NONE };
        let range = shape.map_or(Ok(Range::ONE), |shape| shape.fit(&limits)).ok()?;
        Some(Step { kernel, range, has_given_groups: true, args, names, symbols })
    };
    let operand = |buffer: &BufferDetails| {
        let BufferDetails { bytes: len, scratch, resizable, .. } = *buffer;
        let base = buffer.blake3.map(|digest| Version { value: ValueId(0), digest });
        let element = element(&buffer.dtype).ok()?;
        Some(Operand { len, element, base, shadow: None, scratch, resizable })
    };
    let shapes = details.buffers.iter().filter_map(|buffer| buffer.shape.as_deref());
    Some(Work {
        status: sequence.buffers.iter().position(Option::is_none).map(|at| at as u32),
        steps: sequence.requests.into_iter().enumerate().map(step).collect::<Option<_>>()?,
        operands: details.buffers.iter().map(operand).collect::<Option<_>>()?,
        shapes: shapes.map(Into::into).collect(),
        iterations,
    })
}
