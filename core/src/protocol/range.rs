//! The range of a launch, and how a work-group size is chosen for it.

use super::failure::Failure;
use alloc::format;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// The work-group size that suits most devices.
const PREFERRED_GROUP: u64 = 256;

/// A range as the caller gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    dims: u8,
    global: [u64; 3],
    local: Option<[u64; 3]>,
}

/// A range as it is launched. Unused dimensions are 1, and `local` divides `global`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Range {
    /// 1 to 3.
    pub dims: u8,
    /// Work-items in each dimension. A 0 means that nothing runs.
    pub global: [u64; 3],
    /// Work-items of one work-group in each dimension.
    pub local: [u32; 3],
}

/// How many work-groups run at once, at most, when each is at least this demanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ceiling {
    /// Work-items in a work-group.
    pub size: u64,
    /// Bytes of work-group memory that arguments ask for.
    pub local_memory: u64,
    /// Work-groups at once.
    pub groups: u64,
}

/// What one lane allows for one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Work-items in a work-group.
    pub group_size: u32,
    /// Work-items of a work-group in each dimension.
    pub group_dims: [u32; 3],
    /// The work-group size that the kernel's source insists on.
    pub required_group: Option<[u32; 3]>,
    /// Work-groups in each dimension.
    pub groups: [u64; 3],
    /// Bytes of work-group memory that arguments may ask for.
    pub local_memory: u64,
    /// Work-items in a sub-group; 0 where there are no sub-groups.
    pub sub_group_size: u32,
    /// Sub-groups in a work-group.
    pub sub_groups: u32,
    /// Where there are none, only one work-group is known to run at a time.
    pub ceilings: Vec<Ceiling>,
    /// All work-groups of a launch must run at once.
    pub cooperative: bool,
}

impl Limits {
    /// No limit at all.
    pub const NONE: Self = Self {
        group_size: u32::MAX,
        group_dims: [u32::MAX; 3],
        required_group: None,
        groups: [u64::MAX; 3],
        local_memory: u64::MAX,
        sub_group_size: 0,
        sub_groups: 0,
        ceilings: Vec::new(),
        cooperative: false,
    };

    /// What both allow a launch.
    pub fn and(&self, other: &Self) -> Self {
        let mut ceilings = [&*self.ceilings, &other.ceilings].concat();
        ceilings.sort_unstable();
        ceilings.dedup();
        Self {
            group_size: self.group_size.min(other.group_size),
            group_dims: pairwise(self.group_dims, other.group_dims, u32::min),
            required_group: self.required_group.or(other.required_group),
            groups: pairwise(self.groups, other.groups, u64::min),
            local_memory: self.local_memory.min(other.local_memory),
            ceilings,
            cooperative: self.cooperative || other.cooperative,
            ..Self::NONE
        }
    }

    /// What one lane allows a kernel that may run as another variant, which has the `other` limits.
    pub fn narrowed_to(self, other: &Self) -> Self {
        Self { sub_group_size: self.sub_group_size, sub_groups: self.sub_groups, ..self.and(other) }
    }

    /// The most work-groups of `size` work-items that are sure to run at once, when arguments ask
    /// for `local_memory` bytes. 0 if not even one can be launched.
    pub fn concurrent_groups(&self, size: u64, local_memory: u64) -> u64 {
        let is_size =
            |[x, y, z]: [u32; 3]| u128::from(x) * u128::from(y) * u128::from(z) == size.into();
        if !(1..=self.group_size.into()).contains(&size)
            || local_memory > self.local_memory
            || !self.required_group.is_none_or(is_size)
        {
            return 0;
        }
        let applies = |it: &&Ceiling| it.size <= size && it.local_memory <= local_memory;
        self.ceilings.iter().filter(applies).map(|it| it.groups).min().unwrap_or(1)
    }
}

fn pairwise<A, B, C>([a, b, c]: [A; 3], [x, y, z]: [B; 3], f: impl Fn(A, B) -> C) -> [C; 3] {
    [f(a, x), f(b, y), f(c, z)]
}

fn padded(what: &str, sizes: &[u64]) -> Result<[u64; 3], Failure> {
    match *sizes {
        [x] => Ok([x, 1, 1]),
        [x, y] => Ok([x, y, 1]),
        [x, y, z] => Ok([x, y, z]),
        _ => Err(Failure::invalid(format!("`{what}` needs 1 to 3 sizes, not {}", sizes.len()))),
    }
}

impl Shape {
    /// That of [`Range::ONE`].
    pub(crate) const ONE: Self = Self { dims: 1, global: [1; 3], local: None };

    /// Whether the caller has chosen the work-group size.
    pub fn has_groups(&self) -> bool {
        self.local.is_some()
    }

    /// `global` work-items, in work-groups of `local` if that is given.
    pub fn items(global: &[u64], local: Option<&[u64]>) -> Result<Self, Failure> {
        let sizes = padded("global", global)?;
        if sizes.iter().try_fold(1i64, |n, &size| n.checked_mul(size.try_into().ok()?)).is_none() {
            return Err(Failure::invalid(format!("the range {global:?} overflows 63 bits")));
        }
        if let Some(local) = local {
            if local.len() != global.len() {
                let message = format!("`local` {local:?} and `global` {global:?} differ in length");
                return Err(Failure::invalid(message));
            }
            if global.iter().zip(local).any(|(items, group)| items.checked_rem(*group) != Some(0)) {
                return Err(Failure::invalid(format!(
                    "`local` {local:?} does not divide `global` {global:?}; a range is never \
                     rounded, so round `global` up yourself or leave `local` out"
                )));
            }
        }
        let local = local.map(|local| padded("local", local)).transpose()?;
        Ok(Self { dims: global.len() as u8, global: sizes, local })
    }

    /// `grid` work-groups of `block` work-items each, as CUDA counts.
    pub fn grid(grid: &[u64], block: &[u64]) -> Result<Self, Failure> {
        let dims = grid.len().max(block.len());
        let (groups, local) = (padded("grid", grid)?, padded("block", block)?);
        if local.contains(&0) {
            return Err(Failure::invalid(format!("`block` {block:?} has a size of 0")));
        }
        let global = pairwise(groups, local, u64::saturating_mul);
        Self::items(global.get(..dims).unwrap_or(&global), local.get(..dims))
    }

    /// The range to launch, with a work-group size that every lane allows.
    pub fn fit(&self, limits: &Limits) -> Result<Range, Failure> {
        let required = limits.required_group.map(|group| group.map(u64::from));
        let local = self.local.or(required).unwrap_or_else(|| self.choose_local(limits));
        let shown = |sizes: [u64; 3]| format!("{:?}", sizes.get(..self.dims.into()).unwrap_or(&[]));

        let divides = !pairwise(self.global, local, u64::checked_rem).iter().any(|r| *r != Some(0));
        if let Some(required) = required.filter(|required| *required != local || !divides) {
            return Err(Failure::invalid(format!(
                "the kernel requires work-groups of {required:?}, which does not fit this range"
            )));
        }
        let size = local.iter().fold(1u64, |n, &size| n.saturating_mul(size));
        let too_wide = pairwise(local, limits.group_dims, |size, most| size > most.into());
        if size > limits.group_size.into() || too_wide.contains(&true) {
            return Err(Failure::invalid(format!(
                "a work-group of {} is too large: the lanes allow {} work-items, and at most \
                 {:?} in each dimension",
                shown(local),
                limits.group_size,
                limits.group_dims
            )));
        }
        let range = Range { dims: self.dims, global: self.global, local: local.map(|n| n as u32) };
        if pairwise(range.groups(), limits.groups, |groups, most| groups > most).contains(&true) {
            return Err(Failure::invalid(format!(
                "{} work-groups are too many: the lanes allow {}",
                shown(range.groups()),
                shown(limits.groups)
            )));
        }
        Ok(range)
    }

    /// The largest divisors that fit, the first dimension first, since it is the contiguous one.
    fn choose_local(&self, limits: &Limits) -> [u64; 3] {
        let mut room = PREFERRED_GROUP.min(limits.group_size.into());
        let mut local = [1; 3];
        for ((size, items), most) in local.iter_mut().zip(self.global).zip(limits.group_dims) {
            let most = room.min(most.into()).min(items);
            // A GPU runs 32 work-items at a time, so multiples of 32 waste none.
            let divides = |size: &u64| items.is_multiple_of(*size);
            let whole_warps = (1..=most / 32).rev().map(|warps| warps * 32).find(divides);
            *size = whole_warps.or_else(|| (1..=most).rev().find(divides)).unwrap_or(1);
            room /= *size;
        }
        local
    }
}

impl Range {
    /// A single work-item, which stands in for the range that a function does not have.
    pub const ONE: Self = Self { dims: 1, global: [1; 3], local: [1; 3] };

    /// Work-groups in each dimension.
    pub fn groups(&self) -> [u64; 3] {
        pairwise(self.global, self.local, |items, group| items / u64::from(group.max(1)))
    }

    /// Whether a lane with these limits can launch it.
    pub fn fits(&self, limits: &Limits) -> bool {
        self.as_shape(true).fit(limits).is_ok()
    }

    /// The shape that asks for it, `with_groups` or leaving those open.
    pub fn as_shape(&self, with_groups: bool) -> Shape {
        let local = with_groups.then(|| self.local.map(u64::from));
        Shape { dims: self.dims, global: self.global, local }
    }

    /// Whether it has no work-items.
    pub fn is_empty(&self) -> bool {
        self.global.contains(&0)
    }
}
