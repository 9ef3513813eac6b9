//! Asks a device what it can do. A refused query counts as a feature that the device lacks.

use super::objects::Device;
use crate::ProgressGuarantee::{Concurrent, WeaklyParallel};
use crate::{Capabilities, Feature, Format, Progress, Standard, Version};
use opencl3::device::*;

/// From `cl_ext_float_atomics`: the query, and its bit for adding in global memory.
const SINGLE_FP_ATOMIC_CAPABILITIES: u32 = 0x4231;
const GLOBAL_FP_ATOMIC_ADD: u64 = 1 << 1;

/// The length of a `cl_name_version`: a packed version, then a name.
const NAME_VERSION_LEN: usize = 68;

pub(super) fn of(device: Device, architecture: String) -> Capabilities {
    let text = |name| device.info(name).map(|info| info.text()).unwrap_or_default();
    let number = |name| device.info(name).map_or(0, |info| info.value::<u32>());
    let bits = |name| device.info(name).map_or(0, |info| info.value::<u64>());
    let extensions = text(CL_DEVICE_EXTENSIONS);
    let has = |wanted| extensions.split_whitespace().any(|extension| extension == wanted);

    let opencl = Version::after("OpenCL ", &text(CL_DEVICE_VERSION));
    // The older query gives only the latest version whose features are all there.
    let whole_language = Version::after("OpenCL C ", &text(CL_DEVICE_OPENCL_C_VERSION));
    let listed = device.info(CL_DEVICE_OPENCL_C_ALL_VERSIONS).ok().and_then(|list| {
        let entries = list.bytes().chunks_exact(NAME_VERSION_LEN);
        let packed = entries.filter_map(|entry| Some(u32::from_ne_bytes(*entry.first_chunk()?)));
        packed.map(|packed| Version::new(packed >> 22, packed >> 12 & 0x3ff)).max()
    });
    let il = text(CL_DEVICE_IL_VERSION);
    let spirv = il.split_whitespace().filter_map(|name| Version::after("SPIR-V_", name)).max();
    // Before 2.1 only an extension loads it, through a call that is not used here.
    let spirv = spirv.filter(|_| opencl >= Some(Version::new(2, 1)));
    let versions = [
        (Standard::OpenCl, opencl),
        (Standard::OpenClC, whole_language.max(listed)),
        (Standard::SpirV, spirv),
    ];

    let sub_groups = number(CL_DEVICE_MAX_NUM_SUB_GROUPS) > 0 || has("cl_khr_subgroups");
    let features = [
        (Feature::Fp64, bits(CL_DEVICE_DOUBLE_FP_CONFIG) != 0),
        (Feature::Fp16, has("cl_khr_fp16")),
        (Feature::Denormals, bits(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM != 0),
        (Feature::Barriers, true),
        (Feature::WorkGroupMemory, bits(CL_DEVICE_LOCAL_MEM_SIZE) > 0),
        (Feature::SubGroups, sub_groups),
        // OpenCL C 2.0 must have them, and has no query.
        (
            Feature::WorkGroupCollectives,
            device.info(CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT).map_or_else(
                |_| whole_language == Some(Version::new(2, 0)),
                |answer| answer.value::<u32>() != 0,
            ),
        ),
        (Feature::Atomics, has("cl_khr_global_int32_base_atomics")),
        (Feature::Atomics64, has("cl_khr_int64_base_atomics")),
        (
            Feature::FloatAtomics,
            has("cl_ext_float_atomics")
                && bits(SINGLE_FP_ATOMIC_CAPABILITIES) & GLOBAL_FP_ATOMIC_ADD != 0,
        ),
    ];
    let independent = sub_groups && number(CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS) != 0;
    let of_sub_groups = if independent { Concurrent } else { WeaklyParallel };
    Capabilities {
        versions: versions.into_iter().filter_map(|(of, version)| Some((of, version?))).collect(),
        features: features.into_iter().filter_map(|(it, has)| has.then_some(it)).collect(),
        progress: Progress::table([WeaklyParallel, of_sub_groups, WeaklyParallel]),
        images: [Format::OpenClBinary].into_iter().chain(spirv.map(|_| Format::SpirV)).collect(),
        architecture,
        functions: None,
    }
}
