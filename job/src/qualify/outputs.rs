//! Finds the elements of outputs that a kernel never writes, or reads before it writes them.

use super::experiment::{Experiment, Variation};
use super::findings::Unwritten;
use crate::error::Result;

/// What outputs are filled with, in turn. Each byte makes an ordinary number of every float type.
const FILLS: (u8, u8) = (0xa5, 0x5a);

/// Runs the launch once with each fill. An element that holds its fill both times is never
/// written. An element that is written, and yet changes with the fill, was read first.
pub fn check(experiment: &mut Experiment<'_>) -> Result<()> {
    let filled = |fill| Variation { output_fill: Some(fill), ..Variation::default() };
    let (Ok(first), Ok(second)) =
        (experiment.run(filled(FILLS.0))?, experiment.run(filled(FILLS.1))?)
    else {
        // The kernel cannot even finish unless its outputs start as zeros.
        let outputs = experiment.contents.keys().filter(|name| experiment.is_only_output(name));
        let outputs: Vec<_> = outputs.cloned().collect();
        experiment.findings.reads_outputs.extend(outputs);
        return Ok(());
    };
    for ((name, a), b) in first.iter().zip(second.values()) {
        let buffer = experiment.job.buffers.get(name).filter(|_| experiment.is_only_output(name));
        let Some(layout) = buffer.map(|buffer| &buffer.layout) else { continue };
        let findings = &mut *experiment.findings;

        let size = layout.element().size() as usize;
        let holds_fill = |(a, b): (&u8, &u8)| (*a, *b) == FILLS;
        let mut unwritten = (0..)
            .zip(a.chunks(size).zip(b.chunks(size)))
            .filter_map(|(index, (a, b))| a.iter().zip(b).all(holds_fill).then_some(index));
        if let Some(first) = unwritten.next() {
            let (count, of) = (1 + unwritten.count() as u64, layout.count());
            findings.unwritten.entry(name.clone()).or_insert(Unwritten { count, of, first });
        }
        let follows_fill = |(a, b): (&u8, &u8)| a != b && !holds_fill((a, b));
        if findings.between_runs.is_none() && a.iter().zip(b.iter()).any(follows_fill) {
            findings.reads_outputs.insert(name.clone());
        }
    }
    Ok(())
}
