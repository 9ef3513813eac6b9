//! What a kernel may ask of a device, and how that is written as text.

use super::progress::{Progress, ProgressGuarantee, Scope};
use super::version::Version;
use serde::{Deserialize, Serialize};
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
        /// The latest OpenCL C that a device compiles.
        OpenClC = "opencl_c",
        /// The latest SPIR-V that a device takes.
        SpirV = "spirv",
        /// The CUDA of a driver.
        Cuda = "cuda",
        /// A CUDA device's compute capability.
        Compute = "compute",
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
    /// At least this version, on lanes that implement the standard. Other lanes meet the need.
    Version(Standard, Version),
    /// At least this guarantee.
    Progress(Progress),
}

impl Need {
    /// Whether the need is met only if all work-groups of a launch run at once.
    pub fn is_cooperative(&self) -> bool {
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
                "`{text}` is not a requirement such as `fp64`, `opencl_c >= 2.0` or `{}`",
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
    use super::*;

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
