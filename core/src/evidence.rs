//! What a runtime learns against lanes and kernels, and leaves to the runtimes that follow it.

use crate::Unit;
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
    /// It rests on no direct test of the hardware, and ends if a kernel proves to be at fault.
    pub refutable: bool,
    /// `None` if a later runtime must leave it to an operator.
    pub probation: Option<ProbationProgress>,
}

/// How far a unit has come on its way back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProbationProgress {
    /// Each one doubles the wait for probation.
    pub relapses: u32,
    /// Shadow runs that have agreed since the last relapse.
    pub agreed: u32,
}

/// One change to that knowledge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// A strike was given.
    Strike(Unit, StrikeReason),
    /// The unit was quarantined, for this reason.
    Quarantine(Unit, String, QuarantineBasis),
    /// It agreed in a shadow run or failed its probation, and so stands now.
    Probation(Unit, QuarantineBasis),
    /// It is back in service, with no strikes.
    Release(Unit),
    /// This kernel or sequence has proved to be at fault, so the strikes for it are void.
    TakeBack(Digest),
    /// Its answers vary on sound lanes, so it earns them no strikes for now. The unit is the one
    /// that dissented this time.
    FlawedKernel(Digest, Option<Unit>),
}
