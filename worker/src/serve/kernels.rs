//! The kernels that one lane has built.

use super::functions::{Files, LoadedFunction};
use super::image::LoadedImage;
use super::local_memory::{LocalFiller, may_leave_uncleared};
use super::variables::{self, LoadedVariable};
use crate::link::KernelSource;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet_backends::{Binding, Form, Function, Image, Lane, Program, WorkerSpec};
use tercet_core::{Built, Failure, KernelId, Limits, Padding, ParamKind, Signature, Step, Work};
use tercet_voter::Digest;

/// What runs when a kernel is launched.
pub(super) enum Body {
    Program(Program),
    Function(LoadedFunction),
}

/// A kernel that is ready to launch.
pub(super) struct Kernel {
    pub body: Body,
    /// What ballots call it.
    pub digest: Digest,
    limits: Limits,
    pub signature: Option<Signature>,
    may_discard_const: bool,
    /// It may have work-group memory that Tercet does not clear.
    pub uncleared_local: bool,
    pub variables: Vec<LoadedVariable>,
}

impl Kernel {
    fn unload(self, lane: &mut dyn Lane) {
        variables::unload(lane, &self.variables);
        match self.body {
            Body::Program(program) => lane.programs().unload(program),
            Body::Function(function) => function.unload(lane),
        }
    }

    /// Checks a step against this lane's build of the kernel, which the parent may not have seen.
    pub fn check(&self, step: &Step, work: &Work) -> Result<(), Failure> {
        match &self.signature {
            Some(signature) => signature.check(step, work).map_err(|(_, failure)| failure)?,
            None if step.symbols.is_empty() => {}
            None => return Err(Failure::invalid("Rust code has no variables to bind")),
        }
        if !step.range.is_empty() && !step.range.fits(&self.limits) {
            return Err(Failure::unsupported("the range is beyond this lane's limits"));
        }
        step.check_concurrency(&self.limits).map_err(|it| Failure::unsupported(it.message))
    }

    /// Reorders the bindings of a step that names its arguments, and drops those of variables.
    pub fn put_in_parameter_order(&self, step: &Step, bindings: &mut SmallVec<[Binding<'_>; 8]>) {
        let is_in_order = step.names.is_empty() && step.symbols.is_empty();
        if let Some(signature) = self.signature.as_ref().filter(|_| !is_in_order) {
            let mut order: Vec<_> = signature.bound(step).map(|(at, _)| at).collect();
            // Work-group memory that has no parameter comes last.
            let rest = step.passed().map(|(at, _)| at).filter(|at| !order.contains(at));
            order.extend(rest.collect::<Vec<_>>());
            *bindings = order.into_iter().filter_map(|at| bindings.get(at).copied()).collect();
        }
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
        files: Files,
    ) -> Result<(Built, Option<Image>), Failure> {
        let KernelSource { digest, forms, lane: lane_id, image } = source;
        if let Some(Form::Function(function)) = forms.first() {
            // An earlier copy goes first, since the two may not fit in memory together.
            self.unload(lane, id);
            let (function, signature) =
                LoadedFunction::load(lane, Function::clone(function), files)?;
            let limits = Limits { local_memory: 0, ..Limits::NONE };
            let kernel = Kernel {
                body: Body::Function(function),
                digest,
                limits: limits.clone(),
                signature: signature.clone(),
                may_discard_const: true,
                uncleared_local: false,
                variables: Vec::new(),
            };
            self.built.insert(id, kernel);
            let (uncleared_local, uses_atomics, may_race) = (false, false, true);
            let built = Built { signature, limits, uncleared_local, uses_atomics, may_race };
            return Ok((built, None));
        }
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
            body: Body::Program(program),
            digest,
            limits: limits.clone(),
            signature: signature.clone(),
            may_discard_const: image.may_discard_const,
            uncleared_local,
            variables,
        };
        self.built.insert(id, kernel).into_iter().for_each(|old| old.unload(lane));
        let uses_atomics = forms.iter().any(uses_atomics);
        let may_race = forms.iter().any(may_race);
        Ok((
            Built { signature, limits, uncleared_local, uses_atomics, may_race },
            is_new.then_some(image),
        ))
    }

    /// Fills the device's work-group memory with `byte`, if the lane has the kernel for that.
    pub fn fill_local_memory(&self, lane: &mut dyn Lane, byte: u8) -> Result<(), Failure> {
        self.filler.as_ref().map_or(Ok(()), |filler| filler.fill(lane, byte))
    }

    /// Gives work-group memory contents that depend on the lane. Otherwise all lanes would start
    /// with zeros there, and agree on the result of a kernel that reads before it writes.
    fn vary_local_memory(&mut self, lane: &mut dyn Lane, lane_id: &str) -> Result<(), Failure> {
        if self.filler.is_none() {
            self.filler = match LocalFiller::build(lane, lane_id, self.filler_threads) {
                Err(failure) if failure.fatal => return Err(failure),
                // Any other failure only weakens the evidence against such kernels.
                built => built.ok(),
            };
        }
        let Some(filler) = &self.filler else { return Ok(()) };
        filler.fill(lane, Padding::nth_byte(lane_id.bytes().fold(0, u8::wrapping_add) % 32))?;
        lane.inspect(&mut [])
    }
}

/// Compiled code cannot be looked into.
fn may_race(form: &Form) -> bool {
    !matches!(form, Form::Source(code) if !code.may_race())
}

fn uses_atomics(form: &Form) -> bool {
    let is_atomic = |word: &str| word.starts_with("atomic") || word.starts_with("atom_");
    matches!(form, Form::Source(code) if code.words().any(is_atomic))
}
