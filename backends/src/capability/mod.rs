//! What a device can do through one backend, and what a kernel may ask of it.

mod progress;
mod version;

pub use progress::{Progress, ProgressGuarantee, Scope};
pub use version::Version;

use crate::Format;
use crate::lack::Lack;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use tercet_policies::named_enum;

named_enum! {
    /// Something that only some devices have.
    #[non_exhaustive]
    pub enum Feature {
        /// Arithmetic on `double`.
        Fp64 = "fp64",
        /// Arithmetic on `half`.
        Fp16 = "fp16",
        /// f32 denormals are not flushed to zero.
        Denormals = "denormals",
        /// Barriers within a work-group.
        Barriers = "barriers",
        /// Memory that a work-group shares.
        WorkGroupMemory = "work_group_memory",
        /// Sub-groups, or warps.
        SubGroups = "sub_groups",
        /// Reductions, scans and broadcasts over a work-group.
        WorkGroupCollectives = "work_group_collectives",
        /// Atomics on 32-bit integers.
        Atomics = "atomics",
        /// Atomics on 64-bit integers.
        Atomics64 = "atomics64",
        /// Atomic addition of f32.
        FloatAtomics = "float_atomics",
    }
}

named_enum! {
    /// Something that has a version.
    #[non_exhaustive]
    pub enum Standard {
        /// The OpenCL of a device.
        OpenCl = "opencl",
        /// The latest OpenCL C that it compiles.
        OpenClC = "opencl_c",
        /// The latest SPIR-V that it takes.
        SpirV = "spirv",
        /// The CUDA of a driver.
        Cuda = "cuda",
        /// A CUDA device's compute capability.
        Compute = "compute",
    }
}

/// What a device can do through one backend.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    /// The standards that it speaks.
    pub versions: BTreeMap<Standard, Version>,
    /// The optional features that it has.
    pub features: BTreeSet<Feature>,
    /// The strongest guarantee for each scope within each wider one.
    pub progress: Vec<Progress>,
    /// The formats of image that it loads.
    pub images: BTreeSet<Format>,
    /// What its machine code is built for: `sm_90`, `x86-64-v3`, or a model and its driver.
    pub architecture: String,
}

impl Capabilities {
    /// The guarantee for each `scope` in one `within`. `None` unless `within` is the wider.
    pub fn guarantee(&self, scope: Scope, within: Scope) -> Option<ProgressGuarantee> {
        let found = self.progress.iter().find(|it| (it.scope, it.within) == (scope, within));
        found.map(|progress| progress.guarantee)
    }

    pub(crate) fn check(&self, needs: &[Need]) -> Result<(), Lack> {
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
            Err(Lack::Needed { need, has })
        })
    }
}

/// Something that a kernel asks of its devices. As text: `fp64`, `opencl_c >= 2.0`, or
/// `concurrent work_group in root_group`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Need {
    /// An optional feature.
    Feature(Feature),
    /// At least this version, on the lanes that speak the standard at all.
    Version(Standard, Version),
    /// At least this guarantee.
    Progress(Progress),
}

impl Need {
    /// Whether it is met only if all work-groups of a launch run at once.
    pub(crate) fn is_cooperative(&self) -> bool {
        matches!(
            self,
            Self::Progress(Progress {
                guarantee: ProgressGuarantee::Concurrent,
                within: Scope::RootGroup,
                ..
            })
        )
    }
}

impl From<Feature> for Need {
    fn from(feature: Feature) -> Self {
        Self::Feature(feature)
    }
}

impl From<Progress> for Need {
    fn from(progress: Progress) -> Self {
        Self::Progress(progress)
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Feature(feature) => feature.fmt(f),
            Self::Version(standard, least) => write!(f, "{standard} >= {least}"),
            Self::Progress(progress) => progress.fmt(f),
        }
    }
}

fn one_of<T: Copy + fmt::Display>(all: &[T], word: &str) -> Result<T, String> {
    all.iter().copied().find(|one| one.to_string() == word.trim()).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(T::to_string).collect();
        format!("`{}` is not one of {}", word.trim(), names.join(", "))
    })
}

impl FromStr for Need {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((standard, least)) = text.split_once(">=") {
            let standard = one_of(Standard::ALL, standard)?;
            return Ok(Self::Version(standard, least.trim().to_owned().try_into()?));
        }
        match *text.split_whitespace().collect::<Vec<_>>() {
            [feature] => one_of(Feature::ALL, feature).map(Self::Feature),
            [guarantee, scope, "in", within] => {
                let guarantee = one_of(ProgressGuarantee::ALL, guarantee)?;
                let (scope, within) = (one_of(Scope::ALL, scope)?, one_of(Scope::ALL, within)?);
                if scope >= within {
                    return Err(format!("`{within}` is not wider than `{scope}`"));
                }
                Ok(Self::Progress(Progress { guarantee, scope, within }))
            }
            _ => Err(format!(
                "`{text}` is no need such as `fp64`, `opencl_c >= 2.0` or `{}`",
                Progress::CONCURRENT_WORK_GROUPS
            )),
        }
    }
}

impl From<Need> for String {
    fn from(need: Need) -> Self {
        need.to_string()
    }
}

impl TryFrom<String> for Need {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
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

    #[test]
    fn a_wrong_need_says_what_would_do() {
        for (text, says) in [
            ("double", "fp64, fp16"),
            ("opencl >= 3", "such as `3.0`"),
            ("opencl > 3.0", "opencl_c >= 2.0"),
            ("parallel work_group in work_item", "not wider"),
        ] {
            assert!(text.parse::<Need>().unwrap_err().contains(says), "{text}");
        }
    }
}
