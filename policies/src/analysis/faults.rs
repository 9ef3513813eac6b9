//! What becomes of each fault under a policy, when all the lanes that it asks for are there.

use crate::{Checkpoint, ErrorKind, Policy, Rules, named_enum};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use serde::Serialize;
use tercet_voter::Separation;

named_enum! {
    /// Something that can go wrong during a launch.
    pub enum Fault {
        /// One lane computes a wrong answer.
        WrongAnswer = "wrong answer on one lane",
        /// One lane's worker dies.
        Crash = "crash of one lane",
        /// One lane never answers.
        Hang = "hang of one lane",
        /// A device goes away.
        DeviceLost = "loss of one device",
        /// Every lane is wrong, each in its own way.
        AllDiffer = "different wrong answers on all lanes",
        /// Every worker dies, as when one GPU holds all the lanes and faults.
        AllCrash = "crash of all lanes",
        /// No lane answers.
        AllHang = "hang of all lanes",
        /// One backend's compiler or driver gives the same wrong answer on all its lanes.
        BackendBug = "wrong code from one backend",
        /// The source that all lanes share is wrong.
        KernelBug = "wrong code in the kernel's source",
    }
}

named_enum! {
    /// What a policy makes of a fault, the best first.
    pub enum Handling {
        /// The other lanes outvote it, and the launch loses no time.
        Masked = "masked",
        /// The launch succeeds after further runs, if the fault passes and time remains.
        Recovered = "recovered",
        /// The launch fails with a typed error.
        Detected = "detected",
        /// The wrong answer may be handed over.
        Undetected = "undetected",
    }
}

/// What becomes of one fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Coverage {
    /// What goes wrong.
    pub fault: Fault,
    /// What the policy promises about it on any machine that meets the policy.
    pub handling: Handling,
    /// How, or on what condition.
    pub detail: String,
}

impl Policy {
    /// What becomes of each fault under `rules`, which are this policy's or one of its kernels'.
    pub fn coverage(&self, rules: &Rules) -> Vec<Coverage> {
        let analysis = Analysis { rules, checkpoint: self.checkpoint };
        let cover = |&fault| {
            let (handling, detail) = analysis.of(fault);
            Coverage { fault, handling, detail }
        };
        Fault::ALL.iter().map(cover).collect()
    }
}

struct Analysis<'a> {
    rules: &'a Rules,
    checkpoint: Checkpoint,
}

type Answer = (Handling, String);

impl Analysis<'_> {
    fn of(&self, fault: Fault) -> Answer {
        let alone = self.rules.redundancy.replicas == 1;
        let unseen = |why: &str| (Handling::Undetected, why.into());
        match fault {
            Fault::WrongAnswer | Fault::AllDiffer if alone => {
                unseen("one replica has nothing to be compared with")
            }
            Fault::WrongAnswer => self.one_lane(ErrorKind::Mismatch),
            Fault::Crash => self.one_worker(ErrorKind::WorkerLost),
            Fault::Hang => self.one_worker(ErrorKind::Timeout),
            Fault::DeviceLost => self.device_lost(),
            Fault::AllDiffer => self.retried(ErrorKind::Mismatch),
            Fault::AllCrash => self.all_lanes_lost(ErrorKind::WorkerLost),
            Fault::AllHang => self.all_lanes_lost(ErrorKind::Timeout),
            Fault::BackendBug => self.backend_bug(),
            Fault::KernelBug => unseen("lanes that run the same source agree on its mistakes"),
        }
    }

    /// Lanes that can fail with a quorum still left.
    fn spare(&self) -> usize {
        self.rules.redundancy.replicas.saturating_sub(self.rules.redundancy.quorum())
    }

    fn one_lane(&self, kind: ErrorKind) -> Answer {
        let redundancy = &self.rules.redundancy;
        let (replicas, spare) = (redundancy.replicas, self.spare());
        let can_widen = redundancy.max_replicas() > replicas;
        let deadline = &self.rules.deadline;
        let in_time = kind != ErrorKind::Timeout || deadline.attempt < deadline.limit();
        if spare > 0 {
            (Handling::Masked, format!("on up to {spare} of {replicas} lanes at once"))
        } else if replicas == 2 && can_widen && in_time {
            (Handling::Recovered, "a third lane runs, where there is one".into())
        } else if replicas == 1 {
            self.all_lanes_lost(kind)
        } else if kind == ErrorKind::Mismatch && can_widen {
            (Handling::Recovered, "the vote widens, where there are more lanes".into())
        } else {
            self.retried(kind)
        }
    }

    /// A crash or a hang of one lane. Its worker is replaced, which stops that worker's other
    /// lanes.
    fn one_worker(&self, kind: ErrorKind) -> Answer {
        let (handling, detail) = self.one_lane(kind);
        let may_share = self.rules.redundancy.separation < Some(Separation::Device);
        match may_share && self.rules.redundancy.replicas > 1 {
            true => (handling, detail + "; within one GPU it ends as a crash of all lanes"),
            false => (handling, detail),
        }
    }

    fn retried(&self, kind: ErrorKind) -> Answer {
        match self.rules.starts(kind).count() {
            0 | 1 => (Handling::Detected, format!("the launch fails with `{kind}`")),
            attempts => (Handling::Recovered, format!("up to {attempts} attempts, then `{kind}`")),
        }
    }

    fn all_lanes_lost(&self, kind: ErrorKind) -> Answer {
        let Checkpoint { enabled, replay_time, .. } = self.checkpoint;
        let earliest_retry = self.rules.starts(kind).nth(1).unwrap_or_default();
        let replay_fits = earliest_retry.saturating_add(replay_time) < self.rules.deadline.limit();
        let detail = match self.retried(kind) {
            _ if !enabled => "without checkpoints, buffers may be lost",
            (Handling::Recovered, _) if !replay_fits => {
                "retried, but replaying a full log would outlast the deadline"
            }
            answer => return answer,
        };
        (Handling::Detected, detail.into())
    }

    fn device_lost(&self) -> Answer {
        if self.rules.redundancy.separation >= Some(Separation::Device) && self.spare() > 0 {
            return self.one_lane(ErrorKind::DeviceLost);
        }
        let masked = match self.spare() {
            0 => "",
            _ => "; masked where each lane has its own device",
        };
        let detail = match self.all_lanes_lost(ErrorKind::DeviceLost) {
            (Handling::Recovered, _) => "recovered only where another device remains".into(),
            (_, detail) => detail,
        };
        (Handling::Detected, detail + masked)
    }

    fn backend_bug(&self) -> Answer {
        let redundancy = &self.rules.redundancy;
        let backends = &redundancy.backends;
        let lanes_on = |name| backends.iter().filter(|&other| other == name).count();
        match backends.iter().map(lanes_on).max() {
            Some(most) if most <= self.spare() => {
                (Handling::Masked, "the other backends hold a quorum".into())
            }
            Some(most) if most < redundancy.quorum() => {
                (Handling::Detected, "no backend holds a quorum alone".into())
            }
            _ => (Handling::Undetected, "one backend may hold a quorum; mix `backends`".into()),
        }
    }
}
