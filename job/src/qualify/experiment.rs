//! One launch on one lane: running it with variations, and comparing the answers.

use super::findings::Findings;
use super::lanes::JobOnLane;
use crate::error::Result;
use crate::job_file::{Job, LaunchSpec};
use std::collections::BTreeMap;
use tercet::{Bytes, Comparison, Difference, Kernel, Launch, Probe, StructLayout, Tolerance};
use tercet_core::Access;

/// Buffers' contents, by name.
pub type Contents = BTreeMap<String, Bytes>;

/// How a run differs from the job's own launch.
#[derive(Clone, Copy, Default)]
pub struct Variation<'a> {
    /// The byte that `out` buffers start with, in place of zero.
    pub output_fill: Option<u8>,
    /// The byte that all other buffers hold, in place of their contents.
    pub input_fill: Option<u8>,
    /// These buffers are passed as `inout`.
    pub writable: &'a [&'a str],
    /// Runs in place of the lane's own copy of the kernel.
    pub kernel: Option<&'a Kernel>,
    pub probe: Option<Probe<'a>>,
}

impl Variation<'_> {
    fn access(&self, given: Access, buffer: &str) -> Access {
        let keeps_fill = given == Access::Out && self.output_fill.is_some();
        if keeps_fill || self.writable.contains(&buffer) { Access::InOut } else { given }
    }
}

pub struct Experiment<'a> {
    pub job: &'a Job,
    pub launch: &'a LaunchSpec,
    pub lane: &'a JobOnLane<'a>,
    /// What the buffers hold before the launch.
    pub contents: &'a Contents,
    pub findings: &'a mut Findings,
}

impl<'a> Experiment<'a> {
    /// Runs the launch, and gives what it wrote. The inner error is the launch's own, which is a
    /// finding. The outer error ends the qualification.
    pub fn run(&mut self, variation: Variation<'_>) -> Result<tercet::Result<Contents>> {
        self.reset_buffers(&variation)?;
        let report = match self.varied_launch(variation)?.run() {
            Ok(receipt) => receipt.report(),
            Err(error) => return Ok(Err(error)),
        };
        if variation.probe.is_none() && variation.input_fill.is_none() {
            let times = report.ballots.iter().filter_map(|ballot| ballot.elapsed_us);
            self.findings.slowest_us = times.fold(self.findings.slowest_us, f64::max);
        }
        let mut written = Contents::new();
        for used in self.launch.buffers() {
            if variation.access(used.access, used.name) != Access::In {
                written.insert(used.name.into(), self.lane.prepared.read(used.name)?);
            }
        }
        Ok(Ok(written))
    }

    pub fn varied_launch<'v>(&self, variation: Variation<'v>) -> Result<Launch<'v>>
    where
        'a: 'v,
    {
        let prepared = &self.lane.prepared;
        let kernel = variation.kernel.map_or_else(|| prepared.kernel(self.launch), Ok)?;
        let access = |given, name: &str| variation.access(given, name);
        let launch = prepared.launch_with(kernel, self.launch, access)?;
        Ok(variation.probe.into_iter().fold(launch, Launch::probe))
    }

    fn reset_buffers(&self, variation: &Variation<'_>) -> Result<()> {
        let used = self.contents.iter().filter(|(name, _)| self.accesses(name).next().is_some());
        for (name, bytes) in used {
            let is_output = self.is_only_output(name);
            match if is_output { variation.output_fill } else { variation.input_fill } {
                Some(fill) => self.lane.prepared.write(name, &vec![fill; bytes.len()])?,
                None => self.lane.prepared.write(name, bytes)?,
            }
        }
        Ok(())
    }

    fn accesses(&self, buffer: &str) -> impl Iterator<Item = Access> {
        self.launch.buffers().filter(move |used| used.name == buffer).map(|used| used.access)
    }

    /// Whether the launch takes `buffer` once, as `out`.
    pub fn is_only_output(&self, buffer: &str) -> bool {
        self.accesses(buffer).eq([Access::Out])
    }

    /// How two answers differ under the kernel's tolerance. `None` if they are the same bytes.
    pub fn difference(&self, a: &Contents, b: &Contents) -> Option<Difference> {
        self.compare(Some(self.findings.tolerance.unwrap_or(Tolerance::Ulp(0))), a, b)
    }

    /// Whether two answers differ in more than the bits of their NaNs, which a vote excuses.
    pub fn differ_in_exact_vote(&self, a: &Contents, b: &Contents) -> bool {
        self.compare(None, a, b).is_some_and(|difference| !difference.is_close())
    }

    /// Whether two runs gave one answer, up to the tolerance, or both failed.
    pub fn agree(&self, a: Option<&Contents>, b: Option<&Contents>) -> bool {
        let Some((a, b)) = a.zip(b) else { return a.is_none() && b.is_none() };
        self.findings.tolerates(self.difference(a, b))
    }

    fn compare(
        &self,
        tolerance: Option<Tolerance>,
        a: &Contents,
        b: &Contents,
    ) -> Option<Difference> {
        let mut difference = None;
        let differing = a.iter().zip(b.values()).filter(|((_, a), b)| a.digest() != b.digest());
        for ((name, a), b) in differing {
            let layout = &self.job.buffers.get(name)?.layout;
            let fields = layout.members().map(StructLayout::fields);
            let comparison = Comparison { element: layout.element(), fields, tolerance };
            comparison.apply(difference.get_or_insert_default(), a, b);
        }
        difference
    }
}
