//! Faults to inject, for testing a program or a policy.

use super::builder::Builder;
use super::runtime::Runtime;
use crate::error::{Error, Result};
use tercet_core::Unit;

pub use tercet_worker::inject::{Fault, FaultKind, FaultSyntax, Recurrence, Target, Victim};

impl Builder {
    /// Injects a fault. See [`Runtime::inject`].
    pub fn inject(self, fault: Fault) -> Self {
        self.after_start(|runtime| runtime.inject(fault))
    }
}

impl Runtime {
    /// Injects a fault, which fires in the next launch unless it says otherwise. From then on,
    /// only a ledger that was named is written to.
    pub fn inject(&self, fault: Fault) -> Result<()> {
        if fault.kind.strikes_a_process() {
            let kind = fault.kind;
            return Err(Error::invalid(format!(
                "`{kind}` flips bits in a process from outside it, so only `tercet campaign` can \
                 inject it"
            )));
        }
        let most = self.policy().all_rules().map(|rules| rules.redundancy.max_replicas()).max();
        match &fault.target {
            Some(Target::Device(id)) if !matches!(self.unit(id), Ok(Unit::Device(_))) => {
                return Err(Error::invalid(format!(
                    "the fault names `{id}`, which is not a device of this runtime"
                )));
            }
            Some(Target::Lanes(positions)) if positions.iter().max().copied() >= most => {
                let at = positions.iter().max().unwrap_or(&0);
                return Err(Error::invalid(format!(
                    "the fault names lane {at}, and the policy places no such lane; lanes count \
                     from 0"
                )));
            }
            _ => {}
        }
        self.0.shared.with(|driver, _| driver.inject(fault));
        Ok(())
    }

    /// How often each injected fault has fired.
    pub fn faults_fired(&self) -> Vec<u64> {
        self.0
            .shared
            .with(|driver, _| driver.observer().injector().strikes().map(|s| s.count).collect())
    }

    /// Removes every injected fault.
    pub fn clear_faults(&self) {
        self.0.shared.with(|driver, _| driver.observer().injector().clear());
    }
}

impl From<FaultSyntax> for Error {
    fn from(error: FaultSyntax) -> Self {
        Self::invalid(error.to_string()).with_source(error)
    }
}
