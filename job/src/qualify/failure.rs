//! Finds out why a launch failed.

use super::experiment::{Contents, Experiment, Variation};
use crate::error::Result;
use tercet::{Bytes, ErrorKind};

/// Records the launch's `error`, and for a kernel fault its cause.
pub fn explain(experiment: &mut Experiment<'_>, error: &tercet::Error) -> Result<()> {
    if error.kind() == ErrorKind::KernelFault {
        classify_fault(experiment)?;
    }
    experiment.findings.failures.push((error.kind(), format!("{}: {error}", experiment.lane.id)));
    Ok(())
}

/// Tells a write to an input from a write out of bounds, by letting the kernel write its inputs.
fn classify_fault(experiment: &mut Experiment<'_>) -> Result<()> {
    let mut writable = Vec::new();
    for input in experiment.launch.buffers().filter(|used| !used.writes()) {
        let variation = Variation { writable: &[input.name], ..Variation::default() };
        // A `const` parameter cannot be passed as `inout`.
        if experiment.varied_launch(variation)?.check().is_ok() {
            writable.push(input.name);
        }
    }
    match experiment.run(Variation { writable: &writable, ..Variation::default() })? {
        Ok(after) => {
            let digest = |contents: &Contents, name: &str| contents.get(name).map(Bytes::digest);
            let is_changed =
                |name: &&str| digest(&after, name) != digest(experiment.contents, name);
            let changed: Vec<_> = writable.iter().copied().filter(is_changed).collect();
            // A store of the value that was there changes nothing, and is a write all the same.
            let written = if changed.is_empty() { writable } else { changed };
            experiment.findings.writes_inputs.extend(written.into_iter().map(String::from));
        }
        Err(error) if error.message().contains("left its variable") => {
            experiment.findings.keeps_state = true;
        }
        Err(_) => experiment.findings.out_of_bounds = true,
    }
    Ok(())
}
