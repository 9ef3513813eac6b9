//! Running one sequence on a lane. Committed values are only read; all writes go to shadows.

use super::digest::{hash, overrun};
use super::kernels::{Body, Kernel, Kernels};
use super::operand::{OperandState, malformed};
use super::printing;
use super::values::{StoredValue, ValueCache};
use super::variables::{Contents, LoadedVariable, WatchedVariables};
use smallvec::SmallVec;
use std::time::Instant;
use tercet_backends::{Binding, CopyDirection, Hashing, Inspection, Lane, Memory};
use tercet_core::{Access, Answer, Arg, Dims, Failure, Reply, Run, Scalar, Step, encode_shapes};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Digest, Subject};

/// Runs a sequence, and gives the lane's ballot. If asked, it then sees whether that repeats.
pub(super) fn run(
    lane: &mut dyn Lane,
    values: &mut ValueCache,
    kernels: &Kernels,
    run: &Run,
    generation: u32,
) -> Result<Reply, Failure> {
    let mut run_once = |run: &Run| {
        printing::around(lane, run.prints, |it| {
            Runner::new(it, values, kernels, run).run(generation)
        })
    };
    let mut reply = run_once(run)?;
    if let (true, Reply::Ran(first)) = (run.repeats, &mut reply) {
        let again = Run { keep: false, prints: false, ..run.clone() };
        first.is_unsteady = match run_once(&again) {
            Ok(Reply::Ran(second)) => second.digests != first.digests,
            Err(failure) if failure.fatal => return Err(failure),
            Err(failure) => failure.kind == ErrorKind::KernelReported,
            Ok(_) => false,
        };
    }
    Ok(reply)
}

/// One run in progress.
struct Runner<'a> {
    lane: &'a mut dyn Lane,
    values: &'a mut ValueCache,
    kernels: &'a Kernels,
    run: &'a Run,
    operands: SmallVec<[OperandState; 4]>,
    /// Each operand's present shape, if a step is a function.
    shapes: Vec<Dims>,
    watched_variables: WatchedVariables<'a>,
}

impl<'a> Runner<'a> {
    fn new(
        lane: &'a mut dyn Lane,
        values: &'a mut ValueCache,
        kernels: &'a Kernels,
        run: &'a Run,
    ) -> Self {
        Self {
            lane,
            values,
            kernels,
            run,
            operands: SmallVec::new(),
            shapes: run.work.shapes.clone(),
            watched_variables: WatchedVariables::default(),
        }
    }

    /// Gives the lane's ballot, and recycles the buffers that did not become values.
    fn run(mut self, generation: u32) -> Result<Reply, Failure> {
        let reply = self.attempt(generation);
        if !reply.as_ref().is_err_and(|failure| failure.fatal) {
            self.watched_variables.give_back(self.lane, self.values);
            for OperandState { operand, shadow, .. } in &self.operands {
                shadow
                    .iter()
                    .for_each(|&memory| self.values.give_back(self.lane, memory, operand.len));
            }
        }
        reply
    }

    fn attempt(&mut self, generation: u32) -> Result<Reply, Failure> {
        let (began, work) = (Instant::now(), &*self.run.work);
        for step in &work.steps {
            let Some(kernel) = self.kernels.get(step.kernel) else { return Ok(Reply::Missing) };
            kernel.check(step, work)?;
        }
        self.lane.programs().run_on_half(self.run.on_half)?;
        for &operand in &work.operands {
            let Some(state) = OperandState::find(self.values, operand) else {
                return Ok(Reply::Missing);
            };
            self.operands.push(state);
        }
        for OperandState { operand, shadow, .. } in &mut self.operands {
            if operand.shadow.is_some() || operand.scratch {
                *shadow = Some(self.values.borrow(self.lane, operand.len)?);
            }
        }
        let static_memory = self.static_memory();
        for iteration in work.iterations.clone() {
            work.steps.iter().try_for_each(|step| self.launch(step, iteration))?;
        }
        let shapes = self.write_shapes()?;
        let digests = match self.check_and_hash()? {
            Ok(digests) => digests,
            Err(altered) => return Ok(Reply::Altered(altered)),
        };
        if self.static_memory() != static_memory {
            let message = "the library changed its static memory";
            return Err(Failure::new(ErrorKind::KernelFault, Blame::Kernel, message));
        }
        let status = self.status(&digests)?;
        if self.run.keep {
            self.store_outputs(&digests);
        }
        // Taken last, so that it covers the scalars and ranges as they were really launched.
        let work =
            work.digest(|id| self.kernels.get(id).map(|kernel| kernel.digest).unwrap_or_default());
        let subject = Subject { launch: self.run.launch, attempt: self.run.attempt, work };
        let (is_unsteady, elapsed) = (false, began.elapsed());
        Ok(Reply::Ran(Answer {
            subject,
            generation,
            digests,
            status,
            shapes,
            is_unsteady,
            elapsed,
        }))
    }

    /// Gives the shapes of the resizable operands, and puts them in the output that is theirs.
    fn write_shapes(&mut self) -> Result<Vec<Dims>, Failure> {
        let resized = self.run.work.resizable().filter_map(|(at, _)| self.shapes.get(at).cloned());
        let shapes: Vec<_> = resized.collect();
        if let Some(state) = self.operands.last_mut().filter(|_| !shapes.is_empty()) {
            let memory = state.prepare(self.lane, Access::Out)?;
            self.lane.write(memory, 0, &encode_shapes(&shapes))?;
        }
        Ok(shapes)
    }

    /// Makes each output's shadow a value.
    fn store_outputs(&mut self, digests: &[Digest]) {
        let outputs = self.operands.iter_mut().filter(|state| state.output().is_some());
        for (OperandState { operand, shadow, .. }, &digest) in outputs.zip(digests) {
            if let (Some(value), Some(memory)) = (operand.shadow, shadow.take()) {
                self.values.put(self.lane, value, StoredValue { memory, len: operand.len, digest });
            }
        }
    }

    /// The digest of each step's static memory, if the scheduler is probing for hidden state.
    fn static_memory(&mut self) -> Option<Vec<Option<Digest>>> {
        self.run.padding.probe.as_ref().filter(|probe| probe.checks_state)?;
        let state = |step: &Step| match self.kernels.get(step.kernel)?.body {
            Body::Program(program) => self.lane.programs().state(program),
            Body::Function(_) => None,
        };
        Some(self.run.work.steps.iter().map(state).collect())
    }

    /// Binds one step's arguments, and launches its kernel.
    fn launch(&mut self, step: &Step, iteration: u64) -> Result<(), Failure> {
        let kernel = self.kernels.get(step.kernel).ok_or_else(malformed)?;
        let mut bindings = SmallVec::<[Binding<'_>; 8]>::new();
        // Shadows that this step should only read, and that nothing stops it from writing.
        let mut watched = SmallVec::<[(u32, Memory, Digest); 2]>::new();
        for (position, arg) in step.args.iter().enumerate() {
            bindings.push(match *arg {
                Arg::Scalar(scalar) => Binding::Scalar(scalar),
                Arg::Iteration(element) => Binding::Scalar(
                    Scalar::integer(element, iteration.into()).ok_or_else(malformed)?,
                ),
                Arg::Local(len) => Binding::Local(len),
                Arg::Struct(ref bytes) => Binding::Struct(bytes),
                Arg::Buffer { operand, .. } => {
                    let access = step.access(operand).ok_or_else(malformed)?;
                    let state = self.operands.get_mut(operand as usize).ok_or_else(malformed)?;
                    let memory = state.prepare(self.lane, access)?;
                    if access == Access::In
                        && !step.is_symbol(position)
                        && !self.lane.protects_inputs()
                        && !kernel.cannot_write(step, position)
                    {
                        match state.is_shadowed() {
                            true => watched.push((
                                operand,
                                memory,
                                hash_operand(self.lane, operand, memory)?,
                            )),
                            false => state.exposed = true,
                        }
                    }
                    Binding::Buffer {
                        memory,
                        element: state.operand.element,
                        writable: access != Access::In,
                        operand,
                        padding: self.run.padding.of(operand),
                    }
                }
            });
        }
        let written = self.fill_variables(kernel, step, &bindings)?;
        kernel.put_in_parameter_order(step, &mut bindings);
        // Later iterations see what the kernel itself left in work-group memory.
        let is_probed =
            self.run.padding.probe.is_some() && iteration == self.run.work.iterations.start;
        if is_probed && kernel.uncleared_local {
            self.kernels
                .fill_local_memory(self.lane, self.run.padding.of(self.operands.len() as u32))?;
        }
        match &kernel.body {
            Body::Program(_) if step.range.is_empty() => {}
            &Body::Program(program) => self.lane.launch(program, &step.range, &bindings)?,
            Body::Function(function) => {
                let operands = (&mut *self.operands, &mut *self.shapes);
                function.call((self.lane, self.values), operands, step, &bindings)?;
            }
        }
        for (variable, memory) in written {
            variable.copy(self.lane, memory, CopyDirection::ToBuffer)?;
        }
        for (operand, memory, before) in watched {
            if hash_operand(self.lane, operand, memory)? != before {
                let message = "the kernel wrote to an `in` buffer";
                let failure = Failure::new(ErrorKind::KernelFault, Blame::Unknown, message);
                return Err(Failure { operand: Some(operand), ..failure });
            }
        }
        Ok(())
    }

    /// Gives the kernel's variables their contents, and lists those that are to be copied back.
    fn fill_variables(
        &mut self,
        kernel: &'a Kernel,
        step: &Step,
        bindings: &[Binding<'_>],
    ) -> Result<Vec<(&'a LoadedVariable, Memory)>, Failure> {
        let mut written = Vec::new();
        for variable in &kernel.variables {
            let at = kernel.signature.as_ref().and_then(|it| it.binding_of(variable.index, step));
            let contents = match at.and_then(|at| bindings.get(at)) {
                Some(&Binding::Buffer { memory, writable, operand, .. }) => {
                    let state = self.operands.get(operand as usize).ok_or_else(malformed)?;
                    match state.base.filter(|_| !state.is_shadowed()) {
                        Some(base) => Contents::Input(operand, memory, base.digest),
                        None if !variable.may_change() => Contents::Unchecked(memory),
                        None if writable => {
                            written.push((variable, memory));
                            Contents::Unchecked(memory)
                        }
                        None => Contents::Input(
                            operand,
                            memory,
                            hash_operand(self.lane, operand, memory)?,
                        ),
                    }
                }
                _ => Contents::Initial,
            };
            self.watched_variables.fill(self.lane, self.values, variable, contents)?;
        }
        Ok(written)
    }

    /// Waits for the kernels, and checks that they wrote only what they should. Gives the outputs'
    /// digests, or else the operands whose committed values were changed.
    fn check_and_hash(&mut self) -> Result<Result<tercet_core::Digests, Vec<u32>>, Failure> {
        let mut inspections = SmallVec::<[Inspection; 8]>::new();
        let written = self.operands.iter().filter_map(OperandState::output);
        inspections.extend(written.map(|memory| Inspection::new(memory, Hashing::AsIs)));
        let outputs = inspections.len();
        let inputs =
            || (0..).zip(&self.operands).filter_map(|(at, state)| Some((at, state, state.base?)));
        for (_, state, base) in inputs() {
            inspections.push(Inspection::new(
                base.memory,
                if state.exposed { Hashing::AsIs } else { Hashing::Skip },
            ));
        }
        let scratch = self
            .operands
            .iter()
            .filter(|state| state.operand.scratch)
            .filter_map(|state| state.shadow);
        inspections.extend(scratch.map(|memory| Inspection::new(memory, Hashing::Skip)));
        let buffers = inspections.len();
        inspections.extend(self.watched_variables.copy_out(self.lane, self.values)?);
        self.lane.inspect(&mut inspections)?;
        if let Some(&Inspection { memory, .. }) =
            inspections.iter().find(|inspection| !inspection.guard_intact)
        {
            let has = |state: &OperandState| {
                [state.shadow, state.base.map(|it| it.memory)].contains(&Some(memory))
            };
            let operand = self.operands.iter().position(has).map(|at| at as u32);
            return Err(Failure { operand, ..overrun() });
        }
        let mut altered = Vec::new();
        for ((at, state, base), inspection) in inputs().zip(inspections.iter().skip(outputs)) {
            if let Some(version) =
                state.operand.base.filter(|_| state.exposed && inspection.digest != base.digest)
            {
                self.values.discard(self.lane, version.value);
                altered.push(at);
            }
        }
        if !altered.is_empty() {
            return Ok(Err(altered));
        }
        self.watched_variables.check(inspections.get(buffers..).unwrap_or_default())?;
        Ok(Ok(inspections.iter().take(outputs).map(|inspection| inspection.digest).collect()))
    }

    /// The kernel's error code. The usual one, 0, is known from its digest and costs no copy.
    fn status(&mut self, digests: &[Digest]) -> Result<u32, Failure> {
        let mut code = [0; 4];
        let outputs =
            (0..).zip(&self.operands).filter_map(|(at, state)| Some((at, state.output()?)));
        let status = outputs.zip(digests).find(|((at, _), _)| Some(*at) == self.run.work.status);
        if let Some(((_, memory), _)) = status.filter(|(_, digest)| **digest != Digest::of(&code)) {
            self.lane.read(memory, 0, &mut code)?;
        }
        Ok(u32::from_le_bytes(code))
    }
}

/// As [`hash`], and names the operand if its guard is damaged.
fn hash_operand(lane: &mut dyn Lane, operand: u32, memory: Memory) -> Result<Digest, Failure> {
    hash(lane, memory).map_err(|failure| Failure {
        operand: (failure == overrun()).then_some(operand),
        ..failure
    })
}
