//! The kernels that one lane has built.

use super::image::LoadedImage;
use super::local_memory::{LocalFiller, may_leave_uncleared};
use super::variables::{self, LoadedVariable};
use crate::link::KernelSource;
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet_backends::{Form, Image, Lane, Program, WorkerSpec};
use tercet_core::{Built, Failure, KernelId, Limits, Padding, ParamKind, Signature, Step};
use tercet_voter::Digest;

/// A kernel that is ready to launch.
#[derive(Debug)]
pub(super) struct Kernel {
    pub program: Program,
    /// What ballots call it.
    pub digest: Digest,
    pub limits: Limits,
    pub signature: Option<Signature>,
    may_discard_const: bool,
    /// It may have work-group memory that Tercet does not clear.
    pub uncleared_local: bool,
    pub variables: Vec<LoadedVariable>,
}

impl Kernel {
    fn unload(self, lane: &mut dyn Lane) {
        variables::unload(lane, &self.variables);
        lane.programs().unload(self.program);
    }

    /// Whether the compiler vouches that nothing is written through the argument at `position`.
    pub fn cannot_write(&self, step: &Step, position: usize) -> bool {
        let Some(signature) = self.signature.as_ref().filter(|_| !self.may_discard_const) else {
            return false;
        };
        let mut params = signature.bound(step).zip(&signature.params);
        params.any(|((at, _), param)| {
            at == position && matches!(param.kind, ParamKind::Buffer { constant: true, .. })
        })
    }
}

pub(super) struct Kernels {
    built: BTreeMap<KernelId, Kernel>,
    /// Built with the first kernel that may need it, since a run has no time to compile.
    filler: Option<LocalFiller>,
    filler_threads: u32,
}

impl Kernels {
    pub fn new(spec: &WorkerSpec) -> Self {
        Self { built: BTreeMap::new(), filler: None, filler_threads: LocalFiller::threads_of(spec) }
    }

    pub fn get(&self, id: KernelId) -> Option<&Kernel> {
        self.built.get(&id)
    }

    pub fn unload(&mut self, lane: &mut dyn Lane, id: KernelId) {
        self.built.remove(&id).into_iter().for_each(|kernel| kernel.unload(lane));
    }

    /// Gives the kernel's description, and its image unless the parent has that already.
    pub fn build(
        &mut self,
        lane: &mut dyn Lane,
        id: KernelId,
        source: KernelSource,
    ) -> Result<(Built, Option<Image>), Failure> {
        let KernelSource { digest, forms, lane: lane_id, image } = source;
        let is_new = image.is_none();
        let LoadedImage { image, program, limits } = match image {
            Some(image) => LoadedImage::new(lane, Arc::unwrap_or_clone(image))?,
            None => LoadedImage::first_of(lane, &lane_id, &forms)?,
        };
        let uncleared_local = forms.iter().any(may_leave_uncleared);
        let mut signature = image.signature.clone();
        let declared = signature.as_mut().and_then(|it| it.variables.as_mut());
        let filled = if uncleared_local { self.vary_local_memory(lane, &lane_id) } else { Ok(()) };
        let variables = filled
            .and_then(|()| declared.map_or(Ok(Vec::new()), |it| variables::load(lane, program, it)))
            .inspect_err(|_| lane.programs().unload(program))?;
        let kernel = Kernel {
            program,
            digest,
            limits: limits.clone(),
            signature: signature.clone(),
            may_discard_const: image.may_discard_const,
            uncleared_local,
            variables,
        };
        self.built.insert(id, kernel).into_iter().for_each(|old| old.unload(lane));
        let uses_atomics = forms.iter().any(uses_atomics);
        Ok((Built { signature, limits, uncleared_local, uses_atomics }, is_new.then_some(image)))
    }

    /// Fills the device's work-group memory with `byte`, if the lane has the kernel for that.
    pub fn fill_local_memory(&self, lane: &mut dyn Lane, byte: u8) -> Result<(), Failure> {
        self.filler.as_ref().map_or(Ok(()), |filler| filler.fill(lane, byte))
    }

    /// Gives work-group memory contents that depend on the lane. Otherwise all lanes would start
    /// with zeros there, and agree on the result of a kernel that reads before it writes.
    fn vary_local_memory(&mut self, lane: &mut dyn Lane, lane_id: &str) -> Result<(), Failure> {
        if self.filler.is_none() {
            // A failure here only weakens the evidence against such kernels.
            self.filler = LocalFiller::build(lane, lane_id, self.filler_threads).ok();
        }
        let Some(filler) = &self.filler else { return Ok(()) };
        filler.fill(lane, Padding::nth_byte(lane_id.bytes().fold(0, u8::wrapping_add) % 32))?;
        lane.seal(&mut [])
    }
}

fn uses_atomics(form: &Form) -> bool {
    let is_atomic = |word: &str| word.starts_with("atomic") || word.starts_with("atom_");
    matches!(form, Form::Source(code) if code.words().any(is_atomic))
}
