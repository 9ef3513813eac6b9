//! Experiments that show whether a job's kernels can be voted on.
//!
//! Each launch runs on each of its lanes alone, several times, from the same contents: those that
//! the first lane's results led to. So a difference always belongs to the kernel that made it.

mod findings;
mod hidden_inputs;
mod lanes;

pub use findings::Findings;
pub use lanes::solo_lanes;

use crate::execution::Execution;
use crate::job::{self, Access, Job};
use crate::problem::Problem;
use std::collections::BTreeMap;
use tercet::{Bytes, Comparison, Difference, ErrorKind, Kernel, Probe, Tolerance};

/// What outputs are filled with, in turn. Each makes an ordinary number of every float type.
const FILLS: [u8; 2] = [0xa5, 0x5a];

type Contents = BTreeMap<String, Bytes>;

/// The job on one lane.
pub struct Subject<'a> {
    pub lane: &'a str,
    pub execution: Execution<'a>,
}

/// Runs the job's launches once through, and stops at the first that no lane completes.
pub fn qualify(
    job: &Job,
    subjects: &[Subject<'_>],
    runs: u32,
) -> Result<BTreeMap<String, Findings>, Problem> {
    let (mut all, mut contents) = (BTreeMap::new(), Contents::new());
    for subject in subjects.iter().take(1) {
        for name in job.buffers.keys() {
            contents.insert(name.clone(), subject.execution.read(name)?);
        }
    }
    for launch in &job.launches {
        let name = launch.kernel.get_ref();
        let tolerance = job.kernels.get(name).and_then(|kernel| kernel.tolerance);
        let findings = all.entry(name.clone()).or_insert_with(|| Findings::new(tolerance));
        let mut able = subjects.iter().filter(|subject| subject.execution.can_run(launch));
        findings.lanes = able.clone().map(|subject| subject.lane.into()).collect();
        if findings.lanes.is_empty() {
            findings.failures.push((ErrorKind::Unsupported, "no lane could load it".into()));
        }
        let mut trial = Trial { job, launch, contents: &contents, findings, reference: None };
        able.try_for_each(|subject| trial.on(subject, runs))?;
        let Some(outputs) = trial.reference else { break };
        contents.extend(outputs);
    }
    Ok(all)
}

/// How a run differs from the job's own launch.
#[derive(Clone, Copy, Default)]
struct Change<'a> {
    /// What `out` buffers start with.
    outputs: Option<u8>,
    /// What all other buffers hold.
    inputs: Option<u8>,
    /// These buffers are passed as `inout`.
    opened: &'a [&'a str],
    kernel: Option<&'a Kernel>,
    probe: Option<Probe<'a>>,
}

impl Change<'_> {
    fn access(&self, given: Access, buffer: &str) -> Access {
        let is_kept = given == Access::Out && self.outputs.is_some();
        if is_kept || self.opened.contains(&buffer) { Access::InOut } else { given }
    }
}

/// One launch, on one lane after another.
struct Trial<'a> {
    job: &'a Job,
    launch: &'a job::Launch,
    contents: &'a Contents,
    findings: &'a mut Findings,
    /// The first answer that any lane gave.
    reference: Option<Contents>,
}

impl Trial<'_> {
    fn on(&mut self, subject: &Subject<'_>, runs: u32) -> Result<(), Problem> {
        let mut first = None;
        for _ in 0..runs {
            let outputs = match self.run(subject, Change::default())? {
                Ok(outputs) => outputs,
                Err(error) => return self.explain(subject, &error),
            };
            let difference =
                self.difference(first.get_or_insert_with(|| outputs.clone()), &outputs);
            self.findings.between_runs.add(difference);
        }
        let Some(first) = first else { return Ok(()) };
        let reference = self.reference.get_or_insert_with(|| first.clone()).clone();
        let difference = self.difference(&reference, &first).filter(|_| {
            // A vote excuses the NaNs that unlike devices make.
            self.compare(None, &reference, &first).is_some_and(|it| !it.is_close())
        });
        self.findings.between_lanes.add(difference);
        if difference.is_some()
            && !self.findings.differing_lanes.iter().any(|lane| lane == subject.lane)
        {
            self.findings.differing_lanes.push(subject.lane.into());
        }
        self.try_unwritten_memory(subject)?;
        self.try_state(subject, &first)?;
        self.try_fills(subject)
    }

    /// Runs the launch from the common contents.
    fn run(
        &mut self,
        Subject { execution, .. }: &Subject<'_>,
        change: Change<'_>,
    ) -> Result<tercet::Result<Contents>, Problem> {
        for (name, bytes) in
            self.contents.iter().filter(|(name, _)| self.uses(name).next().is_some())
        {
            match if self.is_plain_output(name) { change.outputs } else { change.inputs } {
                Some(fill) => execution.buffer(name)?.write_bytes(&vec![fill; bytes.len()])?,
                None => execution.buffer(name)?.write_bytes(bytes)?,
            }
        }
        let pass = &|access, name: &str| change.access(access, name);
        let kernel = change.kernel.map_or_else(|| execution.kernel(self.launch), Ok)?;
        let launch = execution.launch_as(kernel, self.launch, pass)?;
        let report = match change.probe.into_iter().fold(launch, tercet::Launch::probe).run() {
            Ok(receipt) => receipt.report(),
            Err(error) => return Ok(Err(error)),
        };
        let is_usual = change.probe.is_none() && change.inputs.is_none();
        let times = report.ballots.iter().filter_map(|it| it.elapsed_us).filter(|_| is_usual);
        self.findings.slowest_us = times.fold(self.findings.slowest_us, f64::max);
        let written =
            self.launch.buffers().filter(|&(access, name, _)| pass(access, name) != Access::In);
        written
            .map(|(_, name, _)| Ok((name.into(), execution.read(name)?)))
            .collect::<Result<_, _>>()
            .map(Ok)
    }

    fn uses(&self, buffer: &str) -> impl Iterator<Item = Access> {
        self.launch.buffers().filter(move |(_, name, _)| *name == buffer).map(|(access, ..)| access)
    }

    fn is_plain_output(&self, buffer: &str) -> bool {
        self.uses(buffer).eq([Access::Out])
    }

    /// How two answers differ under the kernel's tolerance. `None` if they are the same bytes.
    fn difference(&self, a: &Contents, b: &Contents) -> Option<Difference> {
        self.compare(Some(self.findings.tolerance.unwrap_or(Tolerance::Ulp(0))), a, b)
    }

    fn compare(
        &self,
        tolerance: Option<Tolerance>,
        a: &Contents,
        b: &Contents,
    ) -> Option<Difference> {
        let mut difference = None;
        for ((name, a), b) in
            a.iter().zip(b.values()).filter(|((_, a), b)| a.digest() != b.digest())
        {
            let layout = &self.job.buffers.get(name)?.layout;
            let fields = layout.members().map(tercet::StructLayout::fields);
            Comparison { element: layout.element(), fields, tolerance }.apply(
                difference.get_or_insert_default(),
                a,
                b,
            );
        }
        difference
    }

    /// An element that still holds its fill, whichever that was, is never written. One that is
    /// written and yet follows the fill was read first.
    fn try_fills(&mut self, subject: &Subject<'_>) -> Result<(), Problem> {
        let filled = |fill| Change { outputs: Some(fill), ..Change::default() };
        let [first, second] = FILLS;
        let (Ok(a), Ok(b)) =
            (self.run(subject, filled(first))?, self.run(subject, filled(second))?)
        else {
            // It cannot even finish from other contents than zeros.
            let outputs = self
                .contents
                .keys()
                .filter(|name| self.is_plain_output(name))
                .cloned()
                .collect::<Vec<_>>();
            self.findings.reads_outputs.extend(outputs);
            return Ok(());
        };
        for ((name, a), b) in a.iter().zip(b.values()) {
            let Some(layout) = self
                .job
                .buffers
                .get(name)
                .map(|b| &b.layout)
                .filter(|_| self.is_plain_output(name))
            else {
                continue;
            };
            let size = layout.element().size() as usize;
            let pairs = || a.chunks(size).zip(b.chunks(size));
            let untouched =
                |a: &[u8], b: &[u8]| a.iter().zip(b).all(|bytes| bytes == (&first, &second));
            let mut unwritten =
                pairs().enumerate().filter(|(_, (a, b))| untouched(a, b)).map(|(at, _)| at as u64);
            if let Some(at) = unwritten.next() {
                self.findings.note_unwritten(
                    name,
                    at,
                    1 + unwritten.count() as u64,
                    layout.count(),
                );
            }
            let follows_fill = |(a, b): (&[u8], &[u8])| {
                a.iter().zip(b).any(|(a, b)| a != b && (*a, *b) != (first, second))
            };
            if self.findings.between_runs.0.is_none() && pairs().any(follows_fill) {
                self.findings.reads_outputs.insert(name.clone());
            }
        }
        Ok(())
    }

    /// Tells a write to an input from one out of bounds, by letting the kernel write its inputs.
    fn explain(&mut self, subject: &Subject<'_>, error: &tercet::Error) -> Result<(), Problem> {
        if error.kind() != ErrorKind::KernelFault {
            self.findings.failures.push((error.kind(), format!("{}: {error}", subject.lane)));
            return Ok(());
        }
        let (mut writable, execution) = (Vec::new(), &subject.execution);
        for (_, input, _) in self.launch.buffers().filter(|(access, ..)| *access == Access::In) {
            let change = Change { opened: &[input], ..Change::default() };
            let pass = &|access, name: &str| change.access(access, name);
            let launch = execution.launch_as(execution.kernel(self.launch)?, self.launch, pass)?;
            writable.extend(launch.check().is_ok().then_some(input));
        }
        let outputs = self.run(subject, Change { opened: &writable, ..Change::default() })?;
        let digest = |contents: &Contents, name| contents.get(name).map(Bytes::digest);
        match outputs {
            Ok(outputs) => {
                // A store of the value that was there changes nothing, and is a write all the same.
                let changed = writable
                    .iter()
                    .filter(|name| digest(&outputs, **name) != digest(self.contents, **name));
                let named = if changed.clone().next().is_some() {
                    changed.collect::<Vec<_>>()
                } else {
                    writable.iter().collect()
                };
                self.findings.writes_inputs.extend(named.into_iter().map(ToString::to_string));
            }
            Err(error) if error.message().contains("left its variable") => {
                self.findings.keeps_state = true
            }
            Err(_) => self.findings.out_of_bounds = true,
        }
        self.findings.failures.push((error.kind(), format!("{}: {error}", subject.lane)));
        Ok(())
    }
}
