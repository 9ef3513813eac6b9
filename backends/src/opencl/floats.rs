//! What a device's f32 arithmetic lacks of strict floats, and which kernels that keeps off it.

use super::float_use::{Scan, spirv_has_floats};
use super::objects::Device;
use crate::capability::Unsupported;
use crate::{Code, Feature, Format, Prebuilt};
use opencl3::device::*;
use tercet_lang::Translation;

/// What any arithmetic on f32 needs.
const BASICS: [(u64, &str); 3] = [
    (CL_FP_DENORM, "f32 denormals"),
    (CL_FP_INF_NAN, "f32 infinities and NaNs"),
    (CL_FP_ROUND_TO_NEAREST, "f32 rounding to nearest"),
];
const DIVISION: &str = "correctly rounded f32 divide and square root";

/// A device's arithmetic.
#[derive(Clone, Copy)]
pub(super) struct Floats {
    /// The first of [`BASICS`] that it lacks.
    lacks: Option<&'static str>,
    pub rounds_division: bool,
    pub has_fp64: bool,
}

impl Floats {
    /// A refused query counts as arithmetic that the device lacks.
    pub fn of(device: Device) -> Self {
        let bits = |name| device.info(name).map_or(0, |info| info.value::<u64>());
        let single = bits(CL_DEVICE_SINGLE_FP_CONFIG);
        Self {
            lacks: BASICS.iter().find(|(bit, _)| single & bit == 0).map(|(_, what)| *what),
            rounds_division: single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            has_fp64: bits(CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
        }
    }

    pub fn are_strict(self) -> bool {
        self.lacks.is_none() && self.rounds_division
    }

    /// Fails if the code may use what the device lacks. Portable code comes with its translation.
    pub fn check(self, code: &Code, translation: Option<&Translation>) -> Result<(), Unsupported> {
        if self.are_strict() || code.device_floats || translation.is_some_and(|it| !it.uses_floats)
        {
            return Ok(());
        }
        let scan = Scan::new(code);
        let evidence = |sign| format!("its code has `{sign}`");
        let Some(float) = scan.float() else {
            // rusticl builds doubles without a word though it lacks them, and then crashes.
            let double = scan.double().filter(|_| !self.has_fp64).map(evidence);
            let feature = Feature::Fp64;
            return double.map_or(Ok(()), |evidence| Err(Unsupported::Used { feature, evidence }));
        };
        let evidence = match (self.lacks, translation) {
            (Some(_), _) => Some(evidence(float)),
            (None, Some(translation)) => translation
                .divides_floats
                .then(|| "its code, or a function that it calls, has such an operation".into()),
            (None, None) => scan.division().map(evidence),
        };
        evidence.map_or(Ok(()), |evidence| Err(self.refusal(evidence)))
    }

    /// The same for an image. Those that Tercet builds were checked as source, for this very driver.
    pub fn check_image(self, prebuilt: &Prebuilt) -> Result<(), Unsupported> {
        let evidence = match prebuilt.format {
            _ if self.are_strict() || !prebuilt.needs_strict_floats => return Ok(()),
            Format::SpirV if !spirv_has_floats(&prebuilt.image.bytes) => return Ok(()),
            Format::SpirV => "its SPIR-V has a float type",
            _ => "a binary does not show whether it has floats",
        };
        Err(self.refusal(evidence.into()))
    }

    fn refusal(self, evidence: String) -> Unsupported {
        Unsupported::StrictFloats { lacks: self.lacks.unwrap_or(DIVISION), evidence }
    }
}
