//! What a kernel records when one of its checks fails, and the message for that.

use super::Checks;
use serde::{Deserialize, Serialize};

/// The first check that failed, as a kernel records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Counted from 1.
    site: u32,
    /// The launch's own number.
    pub launch: u32,
    /// Counted from 1; 0 is what a null pointer points to.
    object: u64,
    index: i64,
    count: u64,
}

/// A place in the source that has a check.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Site {
    /// The file and the line.
    pub position: String,
    pub mistake: Mistake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Mistake {
    OutOfBounds,
    DivisionByZero,
    DivergentBarrier,
}

/// A buffer, a variable or a field that an access must stay within.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Object {
    /// As it stands in a message.
    pub description: String,
    /// The position of the kernel's parameter that points to it.
    pub parameter: Option<usize>,
}

impl Fault {
    /// The size of a record, which is all zeros until a check fails.
    pub const LEN: usize = 32;

    /// `None` if no check has failed.
    pub fn from_bytes(bytes: [u8; Self::LEN]) -> Option<Self> {
        let [first, object, index, count] = *bytes.as_chunks().0 else { return None };
        let [site, launch] = *first.as_chunks().0 else { return None };
        let fault = Self {
            site: u32::from_le_bytes(site),
            launch: u32::from_le_bytes(launch),
            object: u64::from_le_bytes(object),
            index: i64::from_le_bytes(index),
            count: u64::from_le_bytes(count),
        };
        (fault.site != 0).then_some(fault)
    }
}

impl Checks {
    /// What went wrong and where, and the position of the parameter whose buffer was missed.
    pub fn explain(
        &self,
        Fault { site, object, index, count, .. }: Fault,
    ) -> (String, Option<usize>) {
        let Some(Site { position, mistake }) = self.sites.get((site as usize).wrapping_sub(1))
        else {
            return ("the kernel damaged the record of its checks".into(), None);
        };
        let object = self.objects.get((object as usize).wrapping_sub(1));
        let problem = match (mistake, object) {
            (Mistake::DivisionByZero, _) => "an integer is divided by zero".into(),
            (Mistake::DivergentBarrier, _) => {
                "the work-items of a group do not all wait at the same `barrier`".into()
            }
            (Mistake::OutOfBounds, None) => "a null pointer is followed".into(),
            (Mistake::OutOfBounds, Some(Object { description, .. })) => {
                let items = if count == 1 { "item" } else { "items" };
                format!("index {index} is outside {description}, which has {count} {items}")
            }
        };
        (format!("{position}: {problem}"), object.and_then(|object| object.parameter))
    }
}
