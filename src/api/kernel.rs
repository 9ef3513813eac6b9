//! Loading a kernel, and how the devices rank for it.

use super::inner::RuntimeInner;
use super::operation::{CallOptions, Operation};
use super::runtime::Runtime;
use super::source::Source;
use crate::devices::{Rank, ranking, unused_gpus};
use crate::driver::{Handle, KernelCode};
use crate::error::Result;
use crate::telemetry::Event;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tercet_backends::DeviceKind;
use tercet_core::{Call, KernelId};
use tercet_voter::Digest;

/// A kernel that is built and ready on its lanes. Clones share it.
#[derive(Clone, Debug)]
pub struct Kernel(pub(crate) Arc<Loaded>, KernelId);

#[derive(Debug)]
pub(crate) struct Loaded {
    pub runtime: Arc<RuntimeInner>,
    id: KernelId,
    pub name: Arc<str>,
    /// The time that its launches are allowed.
    pub launch_limit: Duration,
    is_function: bool,
    is_for_gpus: bool,
    fallback: OnceLock<String>,
    ranking: Vec<Rank>,
    digests: BTreeMap<String, Digest>,
}

impl Runtime {
    /// Places a kernel, starts its workers and builds it, so that no launch pays for that.
    pub fn kernel(&self, source: Source) -> Result<Kernel> {
        let kernel = Kernel::register(self, source)?;
        kernel.loading().wait().map_err(|error| error.with_ranking(kernel.ranking()))?;
        kernel.announce_fallback();
        Ok(kernel)
    }

    /// [`kernel`](Self::kernel), for async code.
    pub async fn kernel_async(&self, source: Source) -> Result<Kernel> {
        let kernel = Kernel::register(self, source)?;
        kernel.loading().await.map_err(|error| error.with_ranking(kernel.ranking()))?;
        kernel.announce_fallback();
        Ok(kernel)
    }

    /// Every device and backend, in the order in which this kernel would take them, without
    /// building it. What only a compiler can find is in [`Kernel::ranking`].
    pub fn rank(&self, source: &Source) -> Result<Vec<Rank>> {
        let mut ranks =
            ranking::candidates(&self.0.shared.layout(), &source.name, &source.forms()?);
        self.add_health(&mut ranks);
        Ok(ranking::sorted(ranks))
    }

    fn add_health(&self, ranks: &mut [Rank]) {
        ranking::add_health(ranks, self.inventory().devices, &self.0.shared.layout());
    }
}

impl Kernel {
    /// The handle has its own copy, since a flip in its pointer could lead to another kernel.
    pub(crate) fn id(&self) -> KernelId {
        self.1
    }

    /// Registers the kernel. It can be launched once [`Self::loading`] has succeeded.
    fn register(runtime: &Runtime, source: Source) -> Result<Self> {
        let (shared, forms) = (&runtime.0.shared, source.forms()?);
        let (name, layout) = (Arc::<str>::from(source.name), shared.layout());
        let mut ranks = ranking::candidates(&layout, &name, &forms);
        if ranking::has_choice(&ranks) {
            runtime.add_health(&mut ranks);
        }
        let ranking = ranking::sorted(ranks);
        let eligible = ranking::eligible(&ranking, &layout);
        let digests: Vec<_> = forms.iter().map(|form| (form.name(), form.digest())).collect();
        let digest = Digest::of(&digests.iter().flat_map(|(_, it)| it.0).collect::<Vec<_>>());
        let is_for_gpus = forms.iter().any(unused_gpus::is_for_gpus);
        let code = KernelCode::new(Arc::clone(&name), digest, forms, source.closure);
        let is_function = code.is_function();
        let id =
            shared.with(|driver, _| driver.add_kernel(code, source.numerics, eligible, &layout));
        let launch_limit = shared.policy().rules_for(&name).deadline.limit();
        let (runtime, digests) = (Arc::clone(&runtime.0), digests.into_iter().collect());
        Ok(Self(
            Arc::new(Loaded {
                runtime,
                id,
                name,
                launch_limit,
                is_function,
                is_for_gpus,
                fallback: OnceLock::new(),
                ranking,
                digests,
            }),
            id,
        ))
    }

    fn loading(&self) -> Operation<'_> {
        let shared = &self.0.runtime.shared;
        let allowed = shared.policy().rules_for(&self.0.name).deadline.build;
        Operation::new(
            shared,
            Call::Load(self.id()).into(),
            shared.now(),
            allowed,
            CallOptions::default(),
        )
        .in_span(tracing::info_span!("build", kernel = self.name()))
    }

    fn announce_fallback(&self) {
        let Loaded { runtime, id, name, is_for_gpus, fallback, ranking, .. } = &*self.0;
        let (shared, layout) = (&runtime.shared, runtime.shared.layout());
        let has_gpu = ranking.iter().any(|rank| rank.kind != DeviceKind::Cpu)
            || !layout.unlisted_gpus.is_empty();
        if !(*is_for_gpus
            && has_gpu
            && shared.with(|driver, _| unused_gpus::is_on_cpu(*id, &layout, driver.engine())))
        {
            return;
        }
        let ranks = self.ranking();
        shared.with(|driver, _| {
            let reasons = unused_gpus::unable(&ranks, &layout, driver.engine()).join(", and ");
            if !reasons.is_empty() {
                let message =
                    fallback.get_or_init(|| format!("`{name}` runs on the CPU, since {reasons}"));
                driver.announce(Event::CpuFallback {
                    kernel: name.to_string(),
                    message: message.clone(),
                });
            }
        });
    }

    /// Says why, if it was loaded on a CPU while a GPU is present that cannot run it. A device
    /// filter that leaves the GPU out makes this `None`.
    pub fn cpu_fallback(&self) -> Option<&str> {
        self.0.fallback.get().map(String::as_str)
    }

    /// How the devices rank for it, less those that turned out to be unable to build it.
    pub fn ranking(&self) -> Vec<Rank> {
        let (runtime, mut ranks) = (Runtime(Arc::clone(&self.0.runtime)), self.0.ranking.clone());
        if !ranking::has_choice(&ranks) {
            runtime.add_health(&mut ranks);
        }
        runtime
            .0
            .shared
            .with(|driver, _| ranking::add_refusals(&mut ranks, self.id(), driver.engine()));
        ranking::sorted(ranks)
    }

    /// Its name in receipts and policies.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether it is a function or a model, which is [called](Self::call) with no range.
    pub fn is_function(&self) -> bool {
        self.0.is_function
    }

    /// The digest of each form, by its language, or its format and architecture. It covers the
    /// code with its headers, entry point, defines and needs.
    pub fn digests(&self) -> &BTreeMap<String, Digest> {
        &self.0.digests
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.runtime.shared.drop_handle(Handle::Kernel(self.id));
    }
}
