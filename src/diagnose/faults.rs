//! Plants a request's faults on the lanes that are tested, to show that the tests find them.

use super::Round;
use crate::inject::{Fault, Target};
use crate::{Error, Result, Runtime};
use tercet_core::Lane;

impl Round<'_> {
    fn strikes(&self, fault: &Fault, at: usize, lane: &Lane) -> bool {
        match fault.target.as_ref().unwrap_or(&Target::Lanes(vec![0])) {
            Target::Lanes(wanted) => wanted.contains(&at),
            Target::All => true,
            Target::Device(id) => self.layout.topology.unit(id).is_some_and(|it| it.covers(lane)),
        }
    }

    pub(super) fn check_faults(&self) -> Result<()> {
        let misses =
            |fault| !(0..).zip(&self.lanes).any(|(at, lane)| self.strikes(fault, at, lane));
        match self.request.faults.iter().find(|fault| misses(fault)) {
            Some(fault) => Err(Error::invalid(format!(
                "the `{}` fault names none of the {} lanes that are tested; lanes count from 0",
                fault.kind,
                self.lanes.len()
            ))),
            None => Ok(()),
        }
    }

    /// Runs `tests` with the faults planted, and says how often each fired. Every lane gets every
    /// fault, so that the counts line up; those meant for other lanes never fire.
    pub(super) fn with_faults(
        &self,
        runtime: &Runtime,
        at: usize,
        lane: &Lane,
        tests: impl FnOnce(),
    ) -> Vec<u64> {
        for fault in &self.request.faults {
            let launch = if self.strikes(fault, at, lane) { fault.launch } else { Some(u64::MAX) };
            let _ = runtime.inject(Fault { target: Some(Target::All), launch, ..fault.clone() });
        }
        tests();
        runtime.faults_fired()
    }
}
