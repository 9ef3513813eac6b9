//! Kernels that come compiled, and the devices that they fit.
//!
//! This file has [`Prebuilt`] and the rule for which devices take one. `architecture` knows the
//! names of processors and GPU generations, and `exports` the functions of a shared library.

mod architecture;
mod exports;

pub(crate) use architecture::PROCESSORS;
#[cfg(feature = "cuda")]
pub(crate) use architecture::compute_capability;
pub use exports::ExportedFunctions;

use crate::capability::Unsupported;
use crate::{Capabilities, Format, Image, Need, Standard, Version};
use serde::{Deserialize, Serialize};
use tercet_voter::Digest;

/// One compiled form of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prebuilt {
    /// What the image's bytes are.
    pub format: Format,
    /// What the image was built for. Empty for a foreign OpenCL binary, which only its driver can
    /// judge.
    pub architecture: String,
    /// What the kernel asks of a device.
    pub needs: Vec<Need>,
    /// Another tool made it, and its kernel does not accept a device's own arithmetic.
    pub needs_strict_floats: bool,
    /// The code and its signature.
    pub image: Image,
}

impl Prebuilt {
    /// Identifies the image in ballots and receipts. Layouts and variables only describe the code,
    /// and are left out, so that the digests in stored receipts stay valid.
    pub fn digest(&self) -> Digest {
        let Self { format, architecture, needs, image, .. } = self;
        let signature = image.signature.as_ref().map(|signature| {
            let params = signature.params.iter().map(|param| (&param.name, param.kind));
            (params.collect::<Vec<_>>(), signature.implicit_local)
        });
        let Image { symbol, may_discard_const, cooperative, launch, bytes, .. } = image;
        let image = (symbol, signature, may_discard_const, cooperative, bytes);
        let mut all =
            postcard::to_stdvec(&(format, architecture, needs, image)).unwrap_or_default();
        if *launch != Default::default() {
            all.extend(postcard::to_stdvec(launch).unwrap_or_default());
        }
        Digest::of(&all)
    }

    /// Declares that a native library needs the architecture `to`. Returns false, and changes
    /// nothing, unless `to` is the library's own architecture or a later one of its family.
    pub fn raise_architecture(&mut self, to: &str) -> bool {
        let is_later = self.format == Format::Native && architecture::runs(to, &self.architecture);
        if is_later {
            self.architecture = to.into();
        }
        is_later
    }

    /// Fails with the reason if the device cannot run the image.
    pub(crate) fn fit(&self, device: &Capabilities) -> Result<(), Unsupported> {
        let Self { format, architecture, .. } = self;
        if !device.images.contains(format) {
            return Err(Unsupported::Format(*format));
        }
        let has = |standard| device.versions.get(&standard).copied();
        let mut actual = device.architecture.clone();
        let fits = match format {
            Format::Native => architecture::runs(&actual, architecture),
            Format::OpenClBinary => architecture.is_empty() || *architecture == actual,
            Format::SpirV => {
                actual = has(Standard::SpirV).map_or(actual, |latest| format!("SPIR-V_{latest}"));
                Version::after("SPIR-V_", architecture) <= has(Standard::SpirV)
            }
            Format::Cubin | Format::Ptx => {
                let pair =
                    architecture::compute_capability(architecture).zip(has(Standard::Compute));
                pair.is_some_and(|((built_for, suffix), chip)| match (format, suffix) {
                    (_, "a") => built_for == chip,
                    (Format::Ptx, "") => built_for <= chip,
                    _ => built_for.major == chip.major && built_for <= chip,
                })
            }
        };
        if !fits {
            return Err(Unsupported::Fit {
                format: *format,
                built_for: architecture.clone(),
                device: actual,
            });
        }
        device.check(&self.needs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Format::*;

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
                Prebuilt {
                    format,
                    architecture,
                    needs: Vec::new(),
                    needs_strict_floats: false,
                    image,
                }
                .fit(&device(is))
                .is_ok()
            };
            assert!(fit.iter().all(fits) && !unfit.iter().any(fits), "{format}");
        }
    }
}
