//! Experiments that show whether an answer depends on more than the launch's arguments.

use super::{Change, Contents, Subject, Trial};
use crate::problem::Problem;
use tercet::{ErrorKind, Format, Probe};

/// Repeated, they make a large, a large negative and a small float of any width, and zero.
const BYTES: [u8; 4] = [0x47, 0xc9, 0x3e, 0];

impl Trial<'_> {
    /// Whether two runs gave one answer, up to the tolerance, or both failed.
    fn is_same(&self, a: Option<&Contents>, b: Option<&Contents>) -> bool {
        let Some((a, b)) = a.zip(b) else { return a.is_none() && b.is_none() };
        self.difference(a, b).is_none_or(|it| self.findings.tolerance.is_some() && it.is_close())
    }

    /// Whether the answer changes with the probe's byte, and not by itself.
    fn follows<'a>(
        &mut self,
        subject: &Subject<'_>,
        probe: impl Fn(u8) -> Probe<'a>,
    ) -> Result<bool, Problem> {
        let round = |this: &mut Self| {
            let change = |byte| Change { probe: Some(probe(byte)), ..Change::default() };
            let answers = BYTES.iter().map(|&byte| Ok(this.run(subject, change(byte))?.ok()));
            answers.collect::<Result<Vec<_>, Problem>>()
        };
        let first = round(self)?;
        if first.iter().all(|it| self.is_same(it.as_ref(), first.first().and_then(Option::as_ref)))
        {
            return Ok(false);
        }
        // If the plain runs were alike, the probe is what changed the answer.
        let is_steady = self.findings.is_covered(&self.findings.between_runs);
        for _ in (0..2).filter(|_| !is_steady) {
            let again = round(self)?;
            if !first.iter().zip(&again).all(|(a, b)| self.is_same(a.as_ref(), b.as_ref())) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn try_unwritten_memory(&mut self, subject: &Subject<'_>) -> Result<(), Problem> {
        if !self.follows(subject, Probe::Everywhere)? {
            return Ok(());
        }
        if self.follows(subject, Probe::LocalMemory)? {
            self.findings.reads_local_memory = true;
            return Ok(());
        }
        for (_, name, _) in self.launch.buffers() {
            let buffer = subject.execution.buffer(name)?;
            if self.follows(subject, |byte| Probe::Around(buffer, byte))? {
                self.findings.reads_outside.insert(name.into());
            }
        }
        // It may take several buffers' surroundings to change the answer.
        let is_steady = self.findings.is_covered(&self.findings.between_runs);
        self.findings.out_of_bounds |= !self.findings.reads_outside.is_empty()
            || (is_steady
                && !self.findings.reads_local_memory
                && self.follows(subject, Probe::Everywhere)?);
        Ok(())
    }

    /// A library may set itself up in its first call. After that, no call may change its static
    /// memory, and none may depend on what an earlier one was given.
    pub(super) fn try_state(
        &mut self,
        subject: &Subject<'_>,
        usual: &Contents,
    ) -> Result<(), Problem> {
        let kernel = self.job.kernels.get(self.launch.kernel.get_ref());
        if !kernel.is_some_and(|it| it.foreign.iter().any(|(format, _)| *format == Format::Native))
        {
            return Ok(());
        }
        let probed =
            self.run(subject, Change { probe: Some(Probe::State), ..Change::default() })?;
        let mut keeps_state = probed.is_err_and(|error| error.kind() == ErrorKind::KernelFault);
        let is_steady = self.findings.is_covered(&self.findings.between_runs);
        for earlier in [None].into_iter().chain(BYTES.map(Some)).filter(|_| is_steady) {
            let kernel = subject.execution.fresh_kernel(self.launch)?;
            let fresh = Change { kernel: Some(&kernel), ..Change::default() };
            // Made-up inputs may well be refused, and then they show nothing.
            if earlier.is_none() || self.run(subject, Change { inputs: earlier, ..fresh })?.is_ok()
            {
                let answer = self.run(subject, fresh)?.ok();
                keeps_state |= !self.is_same(answer.as_ref(), Some(usual));
            }
        }
        self.findings.keeps_state |= keeps_state;
        Ok(())
    }
}
