//! What a runtime learns against lanes and kernels, and leaves to the runtimes that follow it.

use super::topology::Unit;
use alloc::string::String;
use tercet_policies::Cause;
use tercet_voter::Digest;

/// What a strike was for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StrikeReason {
    /// `None` if that was not recorded.
    pub cause: Option<Cause>,
    /// The kernel or sequence that went wrong, if that might be at fault instead of the lane.
    pub kernel: Option<Digest>,
    /// The lane gave one wrong answer to the same data again and again.
    pub repeatable: bool,
}

/// What a quarantine rests on, and how it can end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QuarantineBasis {
    /// The kernel or sequence that the lane failed.
    pub kernel: Option<Digest>,
    /// No direct test of the hardware failed, so the quarantine ends if a kernel proves at fault.
    pub refutable: bool,
    /// `None` if a later runtime must leave the release to an operator.
    pub probation: Option<ProbationProgress>,
}

/// How far a unit has come on its way back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProbationProgress {
    /// Failed probations. Each doubles the wait for the next.
    pub relapses: u32,
    /// Probation runs that have agreed since the last relapse.
    pub agreed: u32,
}

/// One change to what is held against a unit or a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// A strike was given.
    Strike(Unit, StrikeReason),
    /// The unit was quarantined, for this reason.
    Quarantine(Unit, String, QuarantineBasis),
    /// The unit agreed in a probation run or failed its probation, and this is its new basis.
    Probation(Unit, QuarantineBasis),
    /// The unit is back in service, with no strikes.
    Release(Unit),
    /// This kernel or sequence has proved to be at fault, so the strikes for it are void.
    TakeBack(Digest),
    /// This kernel's answers vary on sound lanes, so dissent on it earns no strikes for now. The
    /// unit is the one that dissented this time.
    FlawedKernel(Digest, Option<Unit>),
}
