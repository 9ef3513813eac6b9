//! What a device can do through one backend, and what a kernel may ask of it.
//!
//! | File | Job |
//! |---|---|
//! | `mod.rs` | A device's [`Capabilities`], and whether they meet a kernel's needs |
//! | `need` | What a kernel can ask for: a feature, a version or a progress guarantee |
//! | `progress` | Whether one part of a launch may wait for another |
//! | `version` | Version numbers |
//! | `format` | The formats of compiled code |
//! | `language` | The languages of source |
//! | `address_space` | The memories that functions can be given pointers to |
//! | `unsupported` | The reasons why a device cannot run a kernel, and their messages |

mod address_space;
mod format;
mod language;
mod need;
mod progress;
mod unsupported;
mod version;

pub use address_space::AddressSpace;
pub use format::Format;
pub use language::Language;
pub use need::{Feature, Need, Standard};
pub use progress::{Progress, ProgressGuarantee, Scope};
pub(crate) use unsupported::Unsupported;
pub use version::Version;

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// What a device can do through one backend.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    /// The standards that the device implements.
    pub versions: BTreeMap<Standard, Version>,
    /// The optional features that it has.
    pub features: BTreeSet<Feature>,
    /// The strongest guarantee for each scope within each wider one.
    pub progress: Vec<Progress>,
    /// The formats of image that it loads.
    pub images: BTreeSet<Format>,
    /// What its machine code is built for: `sm_90`, `x86-64-v3`, or a model and its driver.
    pub architecture: String,
    /// Where the buffers lie that it gives to functions. `None` if it calls no functions.
    #[serde(default)]
    pub functions: Option<AddressSpace>,
}

impl Capabilities {
    /// The guarantee for each `scope` in one `within`. `None` unless `within` is the wider.
    pub fn guarantee(&self, scope: Scope, within: Scope) -> Option<ProgressGuarantee> {
        let found = self.progress.iter().find(|it| (it.scope, it.within) == (scope, within));
        found.map(|progress| progress.guarantee)
    }

    /// Fails with the first of `needs` that the device does not meet.
    pub(crate) fn check(&self, needs: &[Need]) -> Result<(), Unsupported> {
        needs.iter().try_for_each(|&need| {
            let has = match need {
                Need::Feature(feature) if !self.features.contains(&feature) => None,
                Need::Version(standard, least) => match self.versions.get(&standard) {
                    Some(version) if *version < least => Some(version.to_string()),
                    _ => return Ok(()),
                },
                Need::Progress(Progress { guarantee, scope, within }) => {
                    match self.guarantee(scope, within) {
                        Some(given) if given >= guarantee => return Ok(()),
                        given => given.map(|given| given.to_string()),
                    }
                }
                Need::Feature(_) => return Ok(()),
            };
            Err(Unsupported::Needed { need, has })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::ProgressGuarantee::*;
    use super::*;

    #[test]
    fn needs_are_met_by_number_and_by_the_weakest_step() {
        let device = Capabilities {
            versions: [(Standard::OpenCl, Version::new(10, 0))].into(),
            features: [Feature::Fp64].into(),
            progress: Progress::table([Concurrent, Parallel, Concurrent]),
            ..Capabilities::default()
        };
        assert_eq!(device.progress.len(), 6);
        for (text, met) in [
            ("fp64", true),
            ("fp16", false),
            ("opencl >= 3.0", true),
            ("opencl >= 10.1", false),
            ("cuda >= 12.0", true),
            ("concurrent work_item in sub_group", true),
            ("weakly_parallel work_item in root_group", true),
            ("parallel work_item in root_group", true),
            ("concurrent work_item in root_group", false),
            ("concurrent work_group in root_group", true),
        ] {
            let need: Need = text.parse().unwrap();
            assert_eq!((device.check(&[need]).is_ok(), &*need.to_string()), (met, text));
        }
    }
}
