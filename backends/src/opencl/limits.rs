//! The limits of a loaded kernel.

use super::errors::Error;
use super::objects::{Context, Kernel};
use crate::{Feature, Image, Offer};
use opencl3::device::{CL_DEVICE_LOCAL_MEM_SIZE, CL_DEVICE_MAX_WORK_ITEM_SIZES};
use opencl3::kernel::*;
use tercet_core::{Limits, ParamKind};

/// Drivers may align each work-group argument to the widest type, `long16`.
const LOCAL_ALIGNMENT: u64 = 128;

pub(super) fn of(
    context: &Context,
    offer: &Offer,
    kernel: &Kernel,
    image: &Image,
) -> Result<Limits, Error> {
    let narrow = |size: usize| u32::try_from(size).unwrap_or(u32::MAX);
    let required = kernel.group_info(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?.value::<[usize; 3]>();
    let required_group = (required != [0; 3]).then(|| required.map(narrow));
    let params = image.signature.iter().flat_map(|signature| &signature.params);
    let padding = params.filter(|param| param.kind == ParamKind::Local).count() as u64;
    let taken = kernel.group_info(CL_KERNEL_LOCAL_MEM_SIZE)?.value::<u64>();
    let local_memory = context.device.info(CL_DEVICE_LOCAL_MEM_SIZE)?.value::<u64>();
    let group_size = kernel.group_info(CL_KERNEL_WORK_GROUP_SIZE)?.value();
    let has_sub_groups = offer.capabilities.features.contains(&Feature::SubGroups);
    let of_sub_groups = |name| {
        has_sub_groups.then(|| kernel.sub_group_info(name, group_size)).flatten().map_or(0, narrow)
    };
    Ok(Limits {
        group_size: narrow(group_size),
        sub_group_size: of_sub_groups(CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE),
        sub_groups: of_sub_groups(CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE),
        group_dims: context
            .device
            .info(CL_DEVICE_MAX_WORK_ITEM_SIZES)?
            .value::<[_; 3]>()
            .map(narrow),
        required_group,
        // OpenCL states no limit, but drivers count work-groups in 32 bits.
        groups: [i32::MAX as u64; 3],
        local_memory: local_memory.saturating_sub(taken).saturating_sub(padding * LOCAL_ALIGNMENT),
        ..Limits::NONE
    })
}
