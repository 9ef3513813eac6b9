//! The code of the registered kernels, kept so that a new worker can load them again.

use crate::devices::LaneLayout;
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet_backends::{Closure, Form, Image};
use tercet_core::{KernelId, Lane, LaneId, Unit};
use tercet_voter::Digest;
use tercet_worker::KernelSource;

/// A kernel's forms, and what each lane compiled them to.
pub(crate) struct KernelCode {
    digest: Digest,
    pub name: Arc<str>,
    pub forms: Vec<Form>,
    /// Held so that it stays registered.
    _closure: Option<Closure>,
    images: BTreeMap<LaneId, Arc<Image>>,
}

impl KernelCode {
    /// `digest` covers all the forms.
    pub fn new(name: Arc<str>, digest: Digest, forms: Vec<Form>, closure: Option<Closure>) -> Self {
        Self { digest, name, forms, _closure: closure, images: BTreeMap::new() }
    }

    pub fn is_function(&self) -> bool {
        matches!(self.forms.first(), Some(Form::Function(_)))
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// An image goes back only to the lane that compiled it, so lanes share no run of a compiler.
#[derive(Default)]
pub(super) struct Kernels(BTreeMap<KernelId, KernelCode>);

impl Kernels {
    pub fn insert(&mut self, id: KernelId, code: KernelCode) {
        self.0.insert(id, code);
    }

    #[cfg(feature = "inject")]
    pub fn iter(&self) -> impl Iterator<Item = &KernelCode> {
        self.0.values()
    }

    pub fn remove(&mut self, id: KernelId) -> Option<KernelCode> {
        self.0.remove(&id)
    }

    /// Whether the lane's device can take some form of the kernel.
    pub fn suits(&self, id: KernelId, lane: &Lane, layout: &LaneLayout) -> bool {
        let found = self.0.get(&id).zip(layout.offer(lane.id));
        found.is_some_and(|(code, offer)| Form::suiting(&code.forms, offer).is_ok())
    }

    /// What the lane needs to build the kernel. `None` if no form suits it.
    pub fn source(&self, id: KernelId, lane: LaneId, layout: &LaneLayout) -> Option<KernelSource> {
        let code = self.0.get(&id)?;
        Some(KernelSource {
            digest: code.digest,
            forms: Form::suiting(&code.forms, layout.offer(lane)?).ok()?,
            lane: layout.topology.name(Unit::Lane(lane)).into(),
            image: code.images.get(&lane).cloned(),
        })
    }

    pub fn keep_image(&mut self, id: KernelId, lane: LaneId, image: Image) {
        self.0.entry(id).and_modify(|code| drop(code.images.insert(lane, Arc::new(image))));
    }

    pub fn forget_images(&mut self, of: impl Fn(LaneId) -> bool) {
        self.0.values_mut().for_each(|code| code.images.retain(|&lane, _| !of(lane)));
    }
}
