//! The blame table: from what experiments showed to who is at fault and what follows.

use crate::{Blame, ErrorKind, named_enum};

named_enum! {
    /// Why a lane dissented or failed.
    pub enum Cause {
        /// A resident buffer no longer matched its digest.
        Memory = "memory",
        /// Bytes were damaged on their way to or from the lane.
        Transfer = "transfer",
        /// The lane was wrong once, and right when it ran the same work again.
        Transient = "transient",
        /// The lane fails its known-answer test.
        Persistent = "persistent",
        /// The lane is wrong on this work again and again, yet passes its known-answer test.
        DataDependent = "data_dependent",
        /// The kernel's answer changes from run to run.
        Nondeterministic = "nondeterministic",
        /// The lane's worker died or hung, and other workers did the same work.
        WorkerLost = "worker_lost",
        /// The experiments did not settle it.
        Unexplained = "unexplained",
        /// The kernel's answer depends on memory outside its buffers, or on work-group memory that
        /// it had not written.
        UndefinedRead = "undefined_read",
        /// The lane was steadily wrong, and right in a fresh worker or with its code loaded anew.
        WorkerState = "worker_state",
    }
}

named_enum! {
    /// What a finding leads to.
    pub enum Sanction {
        /// Nothing.
        None = "none",
        /// One strike against the lane or its device.
        Strike = "strike",
        /// Quarantine, at once.
        Quarantine = "quarantine",
        /// This kernel no longer runs on this lane.
        BarKernel = "bar_kernel",
        /// The strikes that this kernel caused are withdrawn.
        TakeBackStrikes = "take_back_strikes",
    }
}

/// One row of the blame table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Who is at fault.
    pub blame: Blame,
    /// Why.
    pub cause: Cause,
    /// What follows.
    pub sanction: Sanction,
}

impl Finding {
    /// A resident buffer no longer matches its digest.
    pub const MEMORY: Self = Self::new(Blame::Hardware, Cause::Memory, Sanction::Strike);
    /// Good bytes arrived damaged.
    pub const TRANSFER: Self = Self::new(Blame::Hardware, Cause::Transfer, Sanction::Strike);
    /// The known-answer test failed.
    pub const PERSISTENT: Self =
        Self::new(Blame::Hardware, Cause::Persistent, Sanction::Quarantine);
    /// The kernel is at fault, not the lanes.
    pub const NONDETERMINISTIC: Self =
        Self::new(Blame::Kernel, Cause::Nondeterministic, Sanction::TakeBackStrikes);

    /// The kernel read memory that nothing wrote.
    pub const UNDEFINED_READ: Self =
        Self::new(Blame::Kernel, Cause::UndefinedRead, Sanction::TakeBackStrikes);

    /// The lane may be sound, but this kernel keeps going wrong on it.
    pub const BAD_MATCH: Self = Self::new(Blame::Unknown, Cause::Unexplained, Sanction::BarKernel);

    const fn new(blame: Blame, cause: Cause, sanction: Sanction) -> Self {
        Self { blame, cause, sanction }
    }

    /// For a worker that died or hung on work that others finished.
    pub fn of_loss(keeps_happening_to_it_alone: bool) -> Self {
        let sanction = if keeps_happening_to_it_alone { Sanction::Strike } else { Sanction::None };
        Self::new(Blame::Unknown, Cause::WorkerLost, sanction)
    }

    /// For a lane that was wrong in its worker, and right in a fresh one.
    pub fn of_worker_state(keeps_happening_to_it_alone: bool) -> Self {
        Self { cause: Cause::WorkerState, ..Self::of_loss(keeps_happening_to_it_alone) }
    }
}

/// What an outvoted lane answered when it ran the same work again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rerun {
    /// It was not run again, or did not finish.
    #[default]
    Unfinished,
    /// The answer that won.
    Agreed,
    /// The same wrong answer.
    SameWrong,
    /// Another wrong answer.
    OtherWrong,
}

/// What is known about a lane that was outvoted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dissent {
    /// One of its inputs no longer matches its digest.
    pub input_damaged: bool,
    /// How its rerun went.
    pub rerun: Rerun,
    /// It failed the known-answer test.
    pub failed_known_answers: bool,
    /// A lane of the same model and compiler gave the right answer.
    pub twin_was_right: bool,
    /// Several lanes differ from their own reruns, or the lane that is outvoted on this kernel
    /// keeps changing.
    pub kernel_unsteady: bool,
    /// A winning lane's answer changes with the contents of uninitialised memory.
    pub reads_undefined: bool,
    /// It keeps being outvoted on this kernel, and other lanes do not.
    pub stands_out: bool,
}

impl Dissent {
    /// Direct evidence against the hardware outranks suspicion of the kernel.
    pub fn judge(&self) -> Finding {
        let hardware = |cause| Finding::new(Blame::Hardware, cause, Sanction::Strike);
        match self.rerun {
            _ if self.input_damaged => Finding::MEMORY,
            _ if self.failed_known_answers => Finding::PERSISTENT,
            _ if self.reads_undefined => Finding::UNDEFINED_READ,
            _ if self.kernel_unsteady => Finding::NONDETERMINISTIC,
            Rerun::Agreed => hardware(Cause::Transient),
            Rerun::OtherWrong => hardware(Cause::DataDependent),
            Rerun::SameWrong if self.twin_was_right => hardware(Cause::DataDependent),
            Rerun::SameWrong => Finding::BAD_MATCH,
            Rerun::Unfinished if self.stands_out => hardware(Cause::DataDependent),
            Rerun::Unfinished => Finding { sanction: Sanction::None, ..Finding::BAD_MATCH },
        }
    }
}

/// What is known about a launch whose lanes never reached a quorum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Split {
    /// Lanes that gave the same answer in every attempt, and made more than one.
    pub steady_lanes: usize,
    /// Lanes whose answer changed between attempts.
    pub unsteady_lanes: usize,
    /// Lanes agree wherever they share a compiler.
    pub follows_compilers: bool,
}

impl Split {
    /// The error's kind and blame.
    pub fn judge(&self) -> (ErrorKind, Blame) {
        match self.unsteady_lanes {
            2.. => (ErrorKind::Nondeterministic, Blame::Kernel),
            0 if self.steady_lanes >= 2 && self.follows_compilers => {
                (ErrorKind::Numerics, Blame::Kernel)
            }
            1 if self.steady_lanes >= 1 => (ErrorKind::Mismatch, Blame::Hardware),
            _ => (ErrorKind::Mismatch, Blame::Unknown),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_for_a_dissenter() {
        let row = |dissent: Dissent| {
            let Finding { blame, cause, sanction } = dissent.judge();
            (blame.name(), cause.name(), sanction.name())
        };
        let once = Dissent { rerun: Rerun::Agreed, ..Dissent::default() };
        let again = Dissent { rerun: Rerun::SameWrong, ..once };
        let unsteady = Dissent { kernel_unsteady: true, ..once };

        assert_eq!(row(once), ("hardware", "transient", "strike"));
        assert_eq!(row(again), ("unknown", "unexplained", "bar_kernel"));
        assert_eq!(row(unsteady), ("kernel", "nondeterministic", "take_back_strikes"));
        assert_eq!(
            row(Dissent { reads_undefined: true, twin_was_right: true, ..again }),
            ("kernel", "undefined_read", "take_back_strikes")
        );
        assert_eq!(row(Dissent::default()), ("unknown", "unexplained", "none"));
        assert_eq!(
            row(Dissent { input_damaged: true, ..unsteady }),
            ("hardware", "memory", "strike")
        );
        assert_eq!(
            row(Dissent { failed_known_answers: true, ..again }),
            ("hardware", "persistent", "quarantine")
        );
        for dissent in [
            Dissent { twin_was_right: true, ..again },
            Dissent { rerun: Rerun::OtherWrong, ..once },
        ] {
            assert_eq!(row(dissent), ("hardware", "data_dependent", "strike"));
        }
    }

    #[test]
    fn a_split_needs_a_second_attempt_to_be_explained() {
        let kind = |steady_lanes, unsteady_lanes, follows_compilers| {
            Split { steady_lanes, unsteady_lanes, follows_compilers }.judge().0
        };
        assert_eq!(kind(0, 0, true), ErrorKind::Mismatch);
        assert_eq!(kind(3, 0, true), ErrorKind::Numerics);
        assert_eq!(kind(3, 0, false), ErrorKind::Mismatch);
        assert_eq!(kind(1, 2, false), ErrorKind::Nondeterministic);
    }
}
