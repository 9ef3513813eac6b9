//! What a GPU can do.

use super::device::Device;
use super::driver::Error;
use super::nvrtc::Target;
use crate::ProgressGuarantee::{Concurrent, Parallel, WeaklyParallel};
use crate::{Capabilities, Feature, Format, Progress, Standard, Version};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH;

pub(super) fn of(device: Device) -> Result<Capabilities, Error> {
    let Target { capability, .. } = device.target()?;
    let compute = Version::new(capability as u32 / 10, capability as u32 % 10);
    // Only fp16 depends on the chip. Every chip that CUDA 12 drives has the other features.
    let has = |feature: &Feature| *feature != Feature::Fp16 || compute >= Version::new(5, 3);
    let of_threads = if compute.major >= 7 { Concurrent } else { WeaklyParallel };
    let cooperative = device.attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0;
    let of_blocks = if cooperative { Concurrent } else { Parallel };
    Ok(Capabilities {
        versions: [(Standard::Cuda, device.driver_version()), (Standard::Compute, compute)].into(),
        features: Feature::ALL.iter().copied().filter(has).collect(),
        progress: Progress::table([of_threads, Concurrent, of_blocks]),
        images: [Format::Cubin, Format::Ptx].into(),
        architecture: format!("sm_{capability}"),
        functions: Some(crate::AddressSpace::Cuda),
    })
}
