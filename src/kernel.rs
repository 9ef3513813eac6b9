use crate::driver::{Handle, KernelCode, Operation, Owner};
use crate::{Launch, Rank, Result, Runtime, Source};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tercet_core::{Call, KernelId, Shape};
use tercet_voter::Digest;

/// A kernel that is built and ready on its lanes. Clones share it.
#[derive(Clone, Debug)]
pub struct Kernel(pub(crate) Arc<Loaded>);

#[derive(Debug)]
pub(crate) struct Loaded {
    pub owner: Arc<Owner>,
    pub id: KernelId,
    pub name: Arc<str>,
    /// The time that its launches are allowed.
    pub launch_limit: Duration,
    pub ranking: Vec<Rank>,
    digests: BTreeMap<String, Digest>,
}

/// The sizes of a range in one to three dimensions.
pub trait Sizes {
    /// The sizes. A negative one becomes too large for any range.
    fn sizes(self) -> smallvec::SmallVec<[u64; 3]>;
}

impl<T: TryInto<u64>, const N: usize> Sizes for [T; N] {
    fn sizes(self) -> smallvec::SmallVec<[u64; 3]> {
        self.into_iter().map(|size| size.try_into().unwrap_or(u64::MAX)).collect()
    }
}

impl Kernel {
    /// Registers the kernel. It can be launched once [`Self::loading`] has succeeded.
    pub(crate) fn register(runtime: &Runtime, source: Source) -> Result<Self> {
        let (owner, forms) = (Arc::clone(&runtime.0), source.forms()?);
        let digests: Vec<_> = forms.iter().map(|form| (form.name(), form.digest())).collect();
        let digest = Digest::of(&digests.iter().flat_map(|(_, it)| it.0).collect::<Vec<_>>());
        let name: Arc<str> = source.name.as_str().into();
        let layout = owner.shared.layout();
        let ranking = runtime.rank_forms(&name, &forms, false);
        let eligible = crate::selection::eligible(&ranking, &layout);
        let code = KernelCode { digest, forms, _closure: source.closure, images: BTreeMap::new() };
        let id = owner.shared.with(|driver, _| {
            let id = driver.engine.add_kernel(Arc::clone(&name), digest, eligible);
            driver.engine.set_numerics(id, source.numerics);
            driver.kernels.insert(id, code);
            driver.catch_up_from(&layout);
            id
        });
        let launch_limit = owner.shared.policy.rules_for(&name).deadline.limit();
        let digests = digests.into_iter().collect();
        Ok(Self(Arc::new(Loaded { owner, id, name, launch_limit, ranking, digests })))
    }

    pub(crate) fn loading(&self) -> Operation<'_> {
        let shared = &self.0.owner.shared;
        let allowed = shared.policy.rules_for(&self.0.name).deadline.build;
        Operation::new(shared, Call::Load(self.0.id).into(), shared.now(), allowed, None)
    }

    /// Its name in receipts and policies.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The digest of each form, by its language, or its format and architecture. It covers the
    /// code with its headers, entry point, defines and needs.
    pub fn digests(&self) -> &BTreeMap<String, Digest> {
        &self.0.digests
    }

    /// Begins a launch of `global` work-items. Every lane gets the same work-group size, which is
    /// chosen among the divisors.
    pub fn launch(&self, global: impl Sizes) -> Launch<'_> {
        Launch::new(self, Shape::items(&global.sizes(), None))
    }

    /// Begins a launch of `global` work-items in work-groups of `local`, which must divide it.
    pub fn launch_groups(&self, global: impl Sizes, local: impl Sizes) -> Launch<'_> {
        Launch::new(self, Shape::items(&global.sizes(), Some(&local.sizes())))
    }

    /// Begins a launch of `grid` work-groups of `block` work-items each, as CUDA counts.
    pub fn launch_grid(&self, grid: impl Sizes, block: impl Sizes) -> Launch<'_> {
        Launch::new(self, Shape::grid(&grid.sizes(), &block.sizes()))
    }

    /// Begins a launch whose number of dimensions is known only at run time.
    pub fn launch_shape(&self, shape: Shape) -> Launch<'_> {
        Launch::new(self, Ok(shape))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.owner.shared.drop_handle(Handle::Kernel(self.id));
    }
}
