//! The code of the registered kernels, kept so that a new worker can load them again.

use crate::devices::LaneLayout;
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet_backends::{Closure, Form, FunctionFile, Image};
use tercet_core::{Failure, KernelId, Lane, LaneId, Unit};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;
use tercet_worker::{KernelSource, LinkedLibrary};

/// The most libraries that are noted for one kernel.
const MOST_LIBRARIES: usize = 4096;

/// A kernel's forms, and what each lane compiled them to.
pub(crate) struct KernelCode {
    digest: Digest,
    pub name: Arc<str>,
    pub forms: Vec<Form>,
    /// Held so that it stays registered.
    closure: Option<Closure>,
    /// That of `digest` and `forms`.
    checksum: Digest,
    /// Each with its checksum.
    images: BTreeMap<LaneId, (Arc<Image>, Digest)>,
    /// Each file that some lane has loaded for it, as the first such lane found that file.
    libraries: Vec<LinkedLibrary>,
}

impl KernelCode {
    /// `digest` covers all the forms.
    pub fn new(name: Arc<str>, digest: Digest, forms: Vec<Form>, closure: Option<Closure>) -> Self {
        let checksum = checksum_of(&(digest, &forms));
        Self {
            digest,
            name,
            forms,
            closure,
            checksum,
            images: BTreeMap::new(),
            libraries: Vec::new(),
        }
    }

    pub fn is_function(&self) -> bool {
        matches!(self.forms.first(), Some(Form::Function(_)))
    }

    pub fn is_all_source(&self) -> bool {
        self.closure.is_none() && self.forms.iter().all(|form| matches!(form, Form::Source(_)))
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Each form's digest, by its name.
    pub fn digests(&self) -> BTreeMap<String, Digest> {
        self.forms.iter().map(|form| (form.name(), form.digest())).collect()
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

    /// Forgets the lane's image if that has changed, so that the lane builds it again. False if the
    /// kernel's forms have changed.
    pub fn check(&mut self, id: KernelId, lane: LaneId) -> bool {
        let Some(KernelCode { digest, forms, checksum, images, .. }) = self.0.get_mut(&id) else {
            return false;
        };
        images.retain(|&of, (image, checksum)| of != lane || checksum_of(image) == *checksum);
        checksum_of(&(digest, forms)) == *checksum
    }

    /// The files of all functions, which no checksum covers: each has its digest.
    pub fn files(&self) -> Vec<FunctionFile> {
        self.0.values().flat_map(|code| &code.forms).flat_map(Form::files).cloned().collect()
    }

    /// What the lane needs to build the kernel. `None` if no form suits it.
    pub fn source(&self, id: KernelId, lane: LaneId, layout: &LaneLayout) -> Option<KernelSource> {
        let code = self.0.get(&id)?;
        Some(KernelSource {
            digest: code.digest,
            forms: Form::suiting(&code.forms, layout.offer(lane)?).ok()?,
            lane: layout.topology.name(Unit::Lane(lane)).into(),
            image: code.images.get(&lane).map(|(image, _)| Arc::clone(image)),
        })
    }

    pub fn keep_image(&mut self, id: KernelId, lane: LaneId, image: Image) {
        let (checksum, image) = (checksum_of(&image), Arc::new(image));
        self.0.entry(id).and_modify(|code| drop(code.images.insert(lane, (image, checksum))));
    }

    pub fn libraries(&self, id: KernelId) -> &[LinkedLibrary] {
        self.0.get(&id).map_or(&[], |code| &code.libraries)
    }

    /// Notes the libraries that a lane has loaded. A lane that starts later copies the same shared
    /// pages as the others did, so this refuses a file that has changed since.
    pub fn note_libraries(
        &mut self,
        id: KernelId,
        found: Vec<LinkedLibrary>,
    ) -> Result<(), Failure> {
        let Some(KernelCode { name, libraries, .. }) = self.0.get_mut(&id) else { return Ok(()) };
        for library in found {
            let is_same =
                |it: &&LinkedLibrary| (&it.path, it.file) == (&library.path, library.file);
            match libraries.iter().find(is_same).map(|first| first.blake3.zip(library.blake3)) {
                None if libraries.len() < MOST_LIBRARIES => libraries.push(library),
                Some(Some((first, now))) if first != now => {
                    let path = library.path.unwrap_or_default();
                    let message = format!(
                        "{} has changed since `{name}` was loaded; if it was written on purpose, \
                         load the kernel again, and if not, restart this host",
                        path.display()
                    );
                    return Err(Failure::fatal(ErrorKind::Resources, Blame::Host, message));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn forget_images(&mut self, of: impl Fn(LaneId) -> bool) {
        self.0.values_mut().for_each(|code| code.images.retain(|&lane, _| !of(lane)));
    }
}

fn checksum_of(code: &impl serde::Serialize) -> Digest {
    Digest::of(&postcard::to_stdvec(code).unwrap_or_default())
}
