//! What a GPU can do, and how many work-groups of a kernel it runs at once.

use super::device::Device;
use super::driver::{Error, fetch};
use super::kernel::Function;
use super::nvrtc::Target;
use crate::ProgressGuarantee::{Concurrent, Parallel, WeaklyParallel};
use crate::{Capabilities, Feature, Format, Progress, Standard, Version};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH;
use tercet_core::{Ceiling, Limits};

pub(super) fn of(device: Device) -> Result<Capabilities, Error> {
    let Target { capability, .. } = device.target()?;
    let compute = Version::new(capability as u32 / 10, capability as u32 % 10);
    // The compute capability fixes these, and every chip that CUDA 12 drives has the rest.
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
    })
}

/// Where the number of resident blocks drops. Threads and shared memory each limit it on their
/// own, so two scans cover every launch.
pub(super) fn ceilings(
    function: Function,
    limits: &Limits,
    multiprocessors: u32,
) -> Result<Vec<Ceiling>, Error> {
    let resident = |size: u64, memory: u64| {
        let (function, size, memory) = (function.raw(), size as i32, memory as usize);
        // SAFETY: the function is loaded, and the call takes and gives plain numbers.
        let each =
            unsafe { fetch!(cuOccupancyMaxActiveBlocksPerMultiprocessor(function, size, memory)) }?;
        Ok(each as u64 * u64::from(multiprocessors))
    };
    let by_size = drops(1, limits.group_size.into(), |size| resident(size, 0))?.into_iter();
    let by_memory = drops(0, limits.local_memory, |memory| resident(1, memory))?.into_iter();
    let by_size = by_size.map(|(size, groups)| Ceiling { size, local_memory: 0, groups });
    let by_memory =
        by_memory.map(|(local_memory, groups)| Ceiling { size: 1, local_memory, groups });
    Ok(by_size.chain(by_memory).collect())
}

/// Each value that a falling function takes from `first` to `last`, after where it first does.
fn drops(
    mut first: u64,
    last: u64,
    function: impl Fn(u64) -> Result<u64, Error>,
) -> Result<Vec<(u64, u64)>, Error> {
    let mut found = Vec::new();
    while first <= last {
        let value = function(first)?;
        found.push((first, value));
        let mut lower_at = last + 1;
        while first + 1 < lower_at {
            let middle = first.midpoint(lower_at);
            *(if function(middle)? < value { &mut lower_at } else { &mut first }) = middle;
        }
        first = lower_at;
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_drop_is_found_where_it_is() {
        let drops = super::drops(1, 130, |size| Ok(5 / size.div_ceil(32))).unwrap();
        assert_eq!(drops, [(1, 5), (33, 2), (65, 1)]);
        assert_eq!(super::drops(0, 1, |memory| Ok(1 - memory)).unwrap(), [(0, 1), (1, 0)]);
    }
}
