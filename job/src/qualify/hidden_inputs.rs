//! Finds out whether an answer depends on more than the launch's arguments.

use super::experiment::{Contents, Experiment, Variation};
use crate::error::Result;
use tercet::{ErrorKind, Format, Probe};

/// Repeated, these bytes make a large, a large negative and a small float of any width, and zero.
const FILLS: [u8; 4] = [0x47, 0xc9, 0x3e, 0];

/// Looks for reads outside the buffers, and reads of work-group memory that was not written.
pub fn check_unwritten_memory(experiment: &mut Experiment<'_>) -> Result<()> {
    if !depends_on(experiment, Probe::Everywhere)? {
        return Ok(());
    }
    if depends_on(experiment, Probe::LocalMemory)? {
        experiment.findings.reads_local_memory = true;
        return Ok(());
    }
    for used in experiment.launch.buffers() {
        let buffer = experiment.lane.prepared.buffer(used.name)?;
        if depends_on(experiment, |fill| Probe::Around(buffer, fill))? {
            experiment.findings.reads_outside.insert(used.name.into());
        }
    }
    // It may take the padding of several buffers together to change the answer.
    experiment.findings.out_of_bounds |= !experiment.findings.reads_outside.is_empty()
        || (experiment.findings.is_repeatable()
            && !experiment.findings.reads_local_memory
            && depends_on(experiment, Probe::Everywhere)?);
    Ok(())
}

/// Looks for state in a native library, whose answer without variation is `usual`.
///
/// A library may set itself up in its first call. After that, no call may change its static
/// memory, and none may depend on what an earlier call was given.
pub fn check_state(experiment: &mut Experiment<'_>, usual: &Contents) -> Result<()> {
    let kernel = experiment.job.kernels.get(experiment.launch.kernel_name())?;
    let is_library = kernel.functions.iter().any(|(key, _)| *key != "onnx");
    if !is_library && !kernel.foreign.iter().any(|(format, _)| *format == Format::Native) {
        return Ok(());
    }
    let probed = experiment.run(Variation { probe: Some(Probe::State), ..Variation::default() })?;
    experiment.findings.keeps_state |=
        probed.is_err_and(|error| error.kind() == ErrorKind::KernelFault);
    if !experiment.findings.is_repeatable() {
        return Ok(());
    }
    for input_fill in [None].into_iter().chain(FILLS.map(Some)) {
        let kernel = experiment.lane.prepared.fresh_kernel(experiment.launch)?;
        let fresh = Variation { kernel: Some(&kernel), ..Variation::default() };
        // The kernel may well refuse made-up inputs, and then they show nothing.
        if input_fill.is_none() || experiment.run(Variation { input_fill, ..fresh })?.is_ok() {
            let answer = experiment.run(fresh)?.ok();
            experiment.findings.keeps_state |= !experiment.agree(answer.as_ref(), Some(usual));
        }
    }
    Ok(())
}

/// Whether the answer changes with the byte that `probe` fills memory with, and not by itself.
fn depends_on<'p>(
    experiment: &mut Experiment<'_>,
    probe: impl Fn(u8) -> Probe<'p>,
) -> Result<bool> {
    let run_each_fill = |experiment: &mut Experiment<'_>| {
        let probed = |fill| Variation { probe: Some(probe(fill)), ..Variation::default() };
        let answers = FILLS.iter().map(|&fill| Ok(experiment.run(probed(fill))?.ok()));
        answers.collect::<Result<Vec<_>>>()
    };
    let answers = run_each_fill(experiment)?;
    let first = answers.first().and_then(Option::as_ref);
    if answers.iter().all(|answer| experiment.agree(answer.as_ref(), first)) {
        return Ok(false);
    }
    // If the answer also changes by itself, the probe is the cause only if its effect repeats.
    let repeats = if experiment.findings.is_repeatable() { 0 } else { 2 };
    for _ in 0..repeats {
        let again = run_each_fill(experiment)?;
        if !answers.iter().zip(&again).all(|(a, b)| experiment.agree(a.as_ref(), b.as_ref())) {
            return Ok(false);
        }
    }
    Ok(true)
}
