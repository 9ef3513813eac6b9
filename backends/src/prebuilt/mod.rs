//! Kernels that come compiled, and the devices that they fit.

mod inspect;

use crate::lack::Lack;
use crate::{Capabilities, Image, Need, Standard, Version};
use serde::{Deserialize, Serialize};
use tercet_policies::named_enum;
use tercet_voter::Digest;

named_enum! {
    /// The formats of a prebuilt kernel. A lane tries those that fit it in this order.
    #[non_exhaustive]
    pub enum Format {
        /// Machine code for NVIDIA GPUs of one generation.
        Cubin = "cubin",
        /// NVIDIA's virtual assembly, which the driver compiles.
        Ptx = "ptx",
        /// What one OpenCL driver made for one model of device.
        OpenClBinary = "opencl_binary",
        /// OpenCL's intermediate language.
        SpirV = "spirv",
        /// A shared library for the host's processor.
        Native = "native",
    }
}

impl Format {
    pub(crate) fn described(self) -> &'static str {
        match self {
            Self::Cubin => "a cubin",
            Self::Ptx => "PTX",
            Self::OpenClBinary => "an OpenCL binary",
            Self::SpirV => "SPIR-V",
            Self::Native => "a native library",
        }
    }
}

/// The architectures of native libraries, each family's oldest first, with the compiler's name for
/// each. A processor runs those of its family up to its own.
pub(crate) const PROCESSORS: [&[(&str, &str)]; 2] = [
    &[
        ("x86-64", "-march=x86-64"),
        ("x86-64-v2", "-march=x86-64-v2"),
        ("x86-64-v3", "-march=x86-64-v3"),
        ("x86-64-v4", "-march=x86-64-v4"),
    ],
    &[("aarch64", "-march=armv8-a")],
];

/// Whether a processor runs code that is built for `architecture`.
fn runs(processor: &str, architecture: &str) -> bool {
    PROCESSORS.iter().any(|family| {
        let from_there_on = family.iter().skip_while(|(name, _)| *name != architecture);
        from_there_on.map(|(name, _)| *name).any(|name| name == processor)
    })
}

/// The compute capability in `sm_90` or `compute_90`, and any letters after it.
pub(crate) fn compute_capability(architecture: &str) -> Option<(Version, &str)> {
    let name = architecture.strip_prefix("sm_").or(architecture.strip_prefix("compute_"))?;
    let digits = name.trim_end_matches(char::is_alphabetic);
    let number: u16 = digits.parse().ok()?;
    Some((Version::new((number / 10).into(), (number % 10).into()), name.get(digits.len()..)?))
}

/// One compiled form of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prebuilt {
    /// What the image's bytes are.
    pub format: Format,
    /// What it was built for. Empty for a foreign OpenCL binary, which only its driver can judge.
    pub architecture: String,
    /// What it asks of a device.
    pub needs: Vec<Need>,
    /// The code and its signature.
    pub image: Image,
}

impl Prebuilt {
    /// Identifies it in ballots and receipts. Layouts and variables only describe the
    /// code. They are left out, so an image that has none keeps the digest that stored receipts give it.
    pub fn digest(&self) -> Digest {
        let Self { format, architecture, needs, image } = self;
        let signature = image.signature.as_ref().map(|signature| {
            let params = signature.params.iter().map(|param| (&param.name, param.kind));
            (params.collect::<Vec<_>>(), signature.implicit_local)
        });
        let Image { symbol, may_discard_const, cooperative, bytes, .. } = image;
        let image = (symbol, signature, may_discard_const, cooperative, bytes);
        Digest::of(&postcard::to_stdvec(&(format, architecture, needs, image)).unwrap_or_default())
    }

    /// Says that a native library needs a later architecture of its family. False if that is none.
    pub fn raise_architecture(&mut self, to: &str) -> bool {
        let is_later = self.format == Format::Native && runs(to, &self.architecture);
        if is_later {
            self.architecture = to.into();
        }
        is_later
    }

    pub(crate) fn fit(&self, device: &Capabilities) -> Result<(), Lack> {
        let Self { format, architecture, .. } = self;
        if !device.images.contains(format) {
            return Err(Lack::Format(*format));
        }
        let has = |standard| device.versions.get(&standard).copied();
        let mut is = device.architecture.clone();
        let fits = match format {
            Format::Native => runs(&is, architecture),
            Format::OpenClBinary => architecture.is_empty() || *architecture == is,
            Format::SpirV => {
                is = has(Standard::SpirV).map_or(is, |latest| format!("SPIR-V_{latest}"));
                Version::after("SPIR-V_", architecture) <= has(Standard::SpirV)
            }
            Format::Cubin | Format::Ptx => {
                let pair = compute_capability(architecture).zip(has(Standard::Compute));
                pair.is_some_and(|((built_for, suffix), chip)| match (format, suffix) {
                    (_, "a") => built_for == chip,
                    (Format::Ptx, "") => built_for <= chip,
                    _ => built_for.major == chip.major && built_for <= chip,
                })
            }
        };
        if !fits {
            return Err(Lack::Fit { format: *format, built_for: architecture.clone(), device: is });
        }
        device.check(&self.needs)
    }
}

#[cfg(test)]
mod tests {
    use super::Format::*;
    use super::*;

    #[test]
    fn an_image_fits_only_what_can_run_it() {
        let device = |architecture: &str| Capabilities {
            versions: [
                (Standard::Compute, Version::new(8, 6)),
                (Standard::SpirV, Version::new(1, 2)),
            ]
            .into(),
            images: Format::ALL.iter().copied().collect(),
            architecture: architecture.into(),
            ..Capabilities::default()
        };
        for (format, is, fit, unfit) in [
            (Cubin, "sm_86", ["sm_80", "sm_86"], ["sm_75", "sm_89", "sm_90"]),
            (
                Ptx,
                "sm_86",
                ["compute_52", "compute_86"],
                ["compute_80a", "compute_89", "compute_100"],
            ),
            (Native, "x86-64-v3", ["x86-64", "x86-64-v3"], ["x86-64-v4", "aarch64", ""]),
            (SpirV, "", ["SPIR-V_1.0", "SPIR-V_1.2"], ["SPIR-V_1.3", "SPIR-V_1.10", "SPIR-V_2.0"]),
            (OpenClBinary, "A, B 1", ["A, B 1", ""], ["A, B 2", "C, B 1", "A"]),
        ] {
            let fits = |architecture: &&str| {
                let (architecture, image) = ((*architecture).into(), Image::default());
                Prebuilt { format, architecture, needs: Vec::new(), image }.fit(&device(is)).is_ok()
            };
            assert!(fit.iter().all(fits) && !unfit.iter().any(fits), "{format}");
        }
    }
}
