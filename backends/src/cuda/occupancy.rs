//! How many work-groups of a kernel run at once, which limits a cooperative launch.

use super::driver::{Error, fetch};
use cudarc::driver::sys;
use tercet_core::{Ceiling, Limits};

/// The block sizes and shared memory sizes at which the number of resident blocks drops. Each
/// limits that number independently, so two scans cover every launch.
///
/// # Safety
/// `function` must be loaded.
pub(super) unsafe fn ceilings(
    function: sys::CUfunction,
    limits: &Limits,
    multiprocessors: u32,
) -> Result<Vec<Ceiling>, Error> {
    let resident = |size: u64, memory: u64| {
        let (size, memory) = (size as i32, memory as usize);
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

/// Each value that a non-increasing function takes from `first` to `last`, paired with the first
/// argument that gives it.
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
