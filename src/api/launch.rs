//! Building a launch, or a sequence of them, and running it.

use super::buffer::{Operand, RawBuffer};
use super::inner::RuntimeInner;
use super::kernel::Kernel;
use super::operation::{CallOptions, Operation, Outcome, refusing_calls};
use super::runtime::Runtime;
use super::typed_buffer::Buffer;
use crate::driver::Submission;
use crate::error::{Error, Result};
use crate::memory::Bytes;
use crate::receipt::Receipt;
use smallvec::SmallVec;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tercet_backends::Number;
use tercet_core::{
    self as core, Access, Arg, BufferId, Call, Element, Failure, Scalar, Shape, StructLayout,
};
use tercet_policies::Priority;
use tracing::{Instrument, Span};

/// The sizes of a range in one to three dimensions.
pub trait Sizes {
    /// The sizes. A negative one becomes too large for any range.
    fn sizes(self) -> SmallVec<[u64; 3]>;
}

impl<T: TryInto<u64>, const N: usize> Sizes for [T; N] {
    fn sizes(self) -> SmallVec<[u64; 3]> {
        self.into_iter().map(|size| size.try_into().unwrap_or(u64::MAX)).collect()
    }
}

impl Kernel {
    /// Begins a launch of `global` work-items. Every lane gets the same work-group size, which is
    /// chosen among the divisors.
    pub fn launch(&self, global: impl Sizes) -> Launch<'_> {
        Launch::new(self, Shape::items(&global.sizes(), None).map(Some))
    }

    /// Begins a launch of `global` work-items in work-groups of `local`, which must divide it.
    pub fn launch_groups(&self, global: impl Sizes, local: impl Sizes) -> Launch<'_> {
        Launch::new(self, Shape::items(&global.sizes(), Some(&local.sizes())).map(Some))
    }

    /// Begins a launch of `grid` work-groups of `block` work-items each, as CUDA counts.
    pub fn launch_grid(&self, grid: impl Sizes, block: impl Sizes) -> Launch<'_> {
        Launch::new(self, Shape::grid(&grid.sizes(), &block.sizes()).map(Some))
    }

    /// Begins a launch whose number of dimensions is known only at run time.
    pub fn launch_shape(&self, shape: impl Into<Option<Shape>>) -> Launch<'_> {
        Launch::new(self, Ok(shape.into()))
    }

    /// Begins a launch of a function or a model, which has no range.
    pub fn call(&self) -> Launch<'_> {
        Launch::new(self, Ok(None))
    }
}

impl Runtime {
    /// Begins a sequence: many launches, one vote, one commit or rollback.
    pub fn sequence(&self) -> Sequence<'_> {
        Sequence::new(&self.0)
    }
}

/// What [`Launch::probe`] does. A sound kernel gives its usual answer.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Probe<'a> {
    /// Fills work-group memory, and what lies around every buffer, with this byte.
    Everywhere(u8),
    /// Fills work-group memory alone.
    LocalMemory(u8),
    /// Fills what lies around this buffer alone.
    Around(&'a dyn Operand, u8),
    /// Fails the launch with `kernel_fault` if it changes a native library's static memory.
    State,
}

/// What a launch wrote, verified on the host and not yet committed.
#[derive(Clone, Debug)]
pub struct Outputs(Vec<(BufferId, Bytes)>);

type AcceptanceCheck = Box<dyn FnOnce(&Outputs) -> Result<(), String> + Send>;

impl Outputs {
    /// What `buffer` will hold if the launch commits. `None` if the launch does not write it.
    pub fn of<T: Number>(&self, buffer: &Buffer<T>) -> Option<&[T]> {
        bytemuck::try_cast_slice(self.bytes_of(buffer)?).ok()
    }

    /// The same, as bytes.
    pub fn bytes_of(&self, buffer: &RawBuffer) -> Option<&[u8]> {
        self.contents_of(buffer).map(|bytes| &**bytes)
    }

    /// The same, with their digest.
    pub fn contents_of(&self, buffer: &RawBuffer) -> Option<&Bytes> {
        self.0.iter().find(|(id, _)| *id == buffer.id()).map(|(_, bytes)| bytes)
    }
}

/// One launch. Add its arguments in the kernel's order, then [`run`](Self::run) or await it.
/// A mistake is reported then, before anything runs.
#[must_use = "a launch does nothing until it is run or awaited"]
pub struct Launch<'a>(Sequence<'a>);

/// Launches that are voted on once, at the end, and commit or roll back together.
#[must_use = "a sequence does nothing until it is run or awaited"]
pub struct Sequence<'a> {
    pub(super) runtime: &'a Arc<RuntimeInner>,
    pub(super) sequence: core::Sequence,
    /// The first kernel's name, for the trace.
    name: &'a str,
    allowed: Duration,
    options: CallOptions,
    checks: Vec<AcceptanceCheck>,
    mistake: Option<core::Error>,
}

impl<'a> Launch<'a> {
    fn new(kernel: &'a Kernel, shape: Result<Option<Shape>, Failure>) -> Self {
        let mut sequence = Sequence::new(&kernel.0.runtime);
        (sequence.name, sequence.allowed) = (&kernel.0.name, kernel.0.launch_limit);
        match shape {
            Ok(shape) => sequence.sequence.begin(kernel.id(), shape),
            Err(failure) => {
                sequence.mistake = Some(core::Error { place: Some((0, None)), ..failure.into() })
            }
        }
        Self(sequence)
    }

    // A launch is large, so these change it in place, and what passes it on by value is inlined.
    pub(crate) fn push(&mut self, arg: Arg) {
        self.0.sequence.push(arg);
    }

    pub(crate) fn push_buffer(&mut self, buffer: &'a (impl Operand + ?Sized), access: Access) {
        let buffer = buffer.identity().0;
        self.0.check_runtime(&buffer.0.runtime, "buffer");
        self.0.sequence.push_buffer(Some(buffer.id()), access);
    }

    pub(crate) fn push_status(&mut self) {
        self.0.sequence.push_buffer(None, Access::InOut);
    }

    pub(crate) fn name_next(&mut self, name: &str) {
        self.0.sequence.name_next(name);
    }

    #[inline]
    fn arg(mut self, arg: Arg) -> Self {
        self.push(arg);
        self
    }

    #[inline]
    fn buffer(mut self, buffer: &'a (impl Operand + ?Sized), access: Access) -> Self {
        self.push_buffer(buffer, access);
        self
    }

    /// Names the parameter that the next argument is for. If one argument is named, all must be,
    /// and each form of the kernel may then order its parameters as it likes.
    pub fn param(mut self, name: &str) -> Self {
        self.name_next(name);
        self
    }

    /// Binds the next argument, a buffer, to the kernel's `__constant__`, `__device__` or
    /// program-scope variable of this name. It is then no argument for a parameter.
    pub fn symbol(mut self, name: &str) -> Self {
        self.0.sequence.bind_next(name);
        self
    }

    /// A number, by value.
    pub fn scalar(self, value: impl Into<Scalar>) -> Self {
        self.arg(Arg::Scalar(value.into()))
    }

    /// A buffer that the kernel only reads.
    pub fn input(self, buffer: &'a (impl Operand + ?Sized)) -> Self {
        self.buffer(buffer, Access::In)
    }

    /// A buffer that the kernel writes. It starts as zeros in every attempt.
    pub fn output(self, buffer: &'a (impl Operand + ?Sized)) -> Self {
        self.buffer(buffer, Access::Out)
    }

    /// A buffer that the kernel reads and writes.
    pub fn in_out(self, buffer: &'a (impl Operand + ?Sized)) -> Self {
        self.buffer(buffer, Access::InOut)
    }

    /// This many bytes of work-group memory.
    pub fn local_memory(self, bytes: u32) -> Self {
        self.arg(Arg::Local(bytes))
    }

    /// A struct by value, laid out as C does.
    pub fn struct_bytes(self, bytes: &[u8]) -> Self {
        self.arg(Arg::by_value(bytes, None))
    }

    /// The same, with its fields to be checked against the kernel's.
    pub fn struct_with_layout(self, bytes: &[u8], layout: &StructLayout) -> Self {
        self.arg(Arg::by_value(bytes, Some(layout)))
    }

    /// A `uint` in global memory that starts as 0. A kernel that writes a code there fails the
    /// launch with `kernel_reported`, and every buffer stays as it was.
    pub fn status(mut self) -> Self {
        self.push_status();
        self
    }

    /// The number of the current iteration, as this integer type.
    pub fn iteration(self, element: Element) -> Self {
        self.arg(Arg::Iteration(element))
    }

    /// Sets the number that an [`iteration`](Self::iteration) argument gives.
    pub fn at_iteration(self, iteration: u64) -> Self {
        Self(self.0.iterations(iteration..iteration.saturating_add(1)))
    }

    /// See [`Sequence::by`].
    pub fn by(self, deadline: Instant) -> Self {
        Self(self.0.by(deadline))
    }

    /// See [`Sequence::priority`].
    pub fn priority(self, priority: Priority) -> Self {
        Self(self.0.priority(priority))
    }

    /// See [`Sequence::accept`].
    pub fn accept(
        self,
        check: impl FnOnce(&Outputs) -> Result<(), String> + Send + 'static,
    ) -> Self {
        Self(self.0.accept(check))
    }

    /// Makes it an experiment, on a [solo](crate::Runtime::solo) runtime. Give the arguments first.
    pub fn probe(mut self, probe: Probe<'a>) -> Self {
        let operands = self.0.sequence.buffers.len() as u32;
        let (byte, regions) = match probe {
            Probe::Everywhere(byte) => (byte, 0..operands + 1),
            Probe::LocalMemory(byte) => (byte, operands..operands + 1),
            Probe::Around(buffer, byte) => {
                let id = Some(buffer.identity().0.id());
                let at = self.0.sequence.buffers.iter().position(|it| *it == id);
                (byte, at.map_or(0..0, |at| at as u32..at as u32 + 1))
            }
            Probe::State => (0, 0..0),
        };
        let checks_state = matches!(probe, Probe::State);
        self.0.sequence.probe = Some(core::Probe { byte, regions, checks_state });
        self
    }

    /// Checks its range and arguments as [`run`](Self::run) would, and runs nothing.
    pub fn check(self) -> Result<()> {
        let Sequence { runtime, sequence, mistake, .. } = self.0;
        let check = || runtime.shared.with(|driver, _| driver.engine_mut().check(sequence));
        Ok(mistake.map_or_else(check, Err)?)
    }

    /// Runs it, and returns as soon as a quorum agrees.
    pub fn run(self) -> Result<Receipt> {
        self.0.run()
    }
}

impl<'a> From<Launch<'a>> for Sequence<'a> {
    fn from(launch: Launch<'a>) -> Self {
        launch.0
    }
}

impl<'a> Sequence<'a> {
    fn new(runtime: &'a Arc<RuntimeInner>) -> Self {
        Self {
            runtime,
            sequence: core::Sequence::default(),
            name: "",
            allowed: Duration::ZERO,
            options: CallOptions::default(),
            checks: Vec::new(),
            mistake: None,
        }
    }

    /// These launches in order, on the runtime of the first.
    pub fn of(launches: impl IntoIterator<Item = Launch<'a>>) -> Result<Self> {
        let mut launches = launches.into_iter().peekable();
        let runtime = launches.peek().ok_or_else(empty)?.0.runtime;
        Ok(launches.fold(Self::new(runtime), Self::then))
    }

    pub(super) fn check_runtime(&mut self, runtime: &Arc<RuntimeInner>, what: &str) {
        if !Arc::ptr_eq(runtime, self.runtime) {
            self.mistake.get_or_insert_with(|| {
                Failure::invalid(format!("the {what} belongs to another runtime")).into()
            });
        }
    }

    /// Adds a launch, which sees what the earlier ones wrote.
    pub fn then(mut self, launch: Launch<'a>) -> Self {
        let Sequence { runtime, sequence, name, allowed, options, checks, mistake } = launch.0;
        self.check_runtime(runtime, "kernel");
        let step = self.sequence.requests.len();
        let has_own_settings = sequence.probe.is_some() || sequence.iterations != (0..1);
        let misplaced = || {
            Failure::invalid("give the iterations to the sequence, not to one of its launches")
                .into()
        };
        if let Some(mistake) = mistake.or_else(|| has_own_settings.then(misplaced)) {
            self.mistake.get_or_insert(core::Error { place: Some((step, None)), ..mistake });
        }
        self.sequence.append(sequence);
        self.checks.extend(checks);
        self.name = if step == 0 { name } else { self.name };
        self.allowed = self.allowed.max(allowed);
        self.options.priority = self.options.priority.max(options.priority);
        options.by.into_iter().fold(self, Self::by)
    }

    /// Runs all the launches once for each of these numbers.
    pub fn iterations(mut self, iterations: Range<u64>) -> Self {
        self.sequence.set_iterations(iterations);
        self
    }

    /// Fails with `timeout` at this moment, if that is before the policy's deadline.
    pub fn by(mut self, deadline: Instant) -> Self {
        self.options.by = Some(self.options.by.map_or(deadline, |earlier| earlier.min(deadline)));
        self
    }

    /// Gives it this priority, whatever the policy says of its kernels.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.options.priority = Some(priority);
        self
    }

    /// Has its report give the [`details`](crate::report::Report::details) of what the lanes ran.
    pub fn with_details(mut self) -> Self {
        self.sequence.keeps_work = true;
        self
    }

    /// Shows the outputs to `check` after the vote and before the commit. If it refuses them, the
    /// launch fails with `kernel_reported` and every buffer stays as it was. This catches what no
    /// vote can: a wrong answer that all lanes share. It runs on another thread, within the
    /// launch's deadline, and its blocking calls on the runtime are refused. If a sequence and its
    /// launches have several checks, each sees the outputs of the whole sequence, and all must
    /// accept them.
    pub fn accept(
        mut self,
        check: impl FnOnce(&Outputs) -> Result<(), String> + Send + 'static,
    ) -> Self {
        self.checks.push(Box::new(check));
        self
    }

    /// Runs it, and returns as soon as a quorum agrees.
    pub fn run(self) -> Result<Receipt> {
        let span = self.span();
        conclude(&span, span.in_scope(|| self.operation()?.wait()))
    }

    pub(super) fn span(&self) -> Span {
        let steps = self.sequence.requests.len();
        tracing::info_span!("launch", kernel = self.name, steps, error = tracing::field::Empty)
    }

    #[inline]
    pub(super) fn operation(mut self) -> Result<Operation<'a>> {
        if let Some(mistake) =
            self.mistake.or_else(|| self.sequence.requests.is_empty().then(empty))
        {
            return Err(mistake.into());
        }
        let check = (!self.checks.is_empty()).then(|| {
            self.sequence.require_review();
            refusing_calls(&self.runtime.shared, |written| {
                let outputs = Outputs(written);
                self.checks.into_iter().try_for_each(|check| check(&outputs))
            })
        });
        let (shared, launch) =
            (&self.runtime.shared, Submission::Call(Call::Launch(self.sequence), check));
        Ok(Operation::new(shared, launch, shared.now(), self.allowed, self.options))
    }
}

fn empty() -> core::Error {
    Failure::invalid("a sequence needs at least one launch").into()
}

pub(super) fn receipt_of(outcome: Result<Outcome>) -> Result<Receipt> {
    let missing = || Error::internal("a launch gave no receipt");
    outcome.and_then(|outcome| outcome.receipt.ok_or_else(missing))
}

pub(super) fn conclude(span: &Span, outcome: Result<Outcome>) -> Result<Receipt> {
    receipt_of(outcome).inspect_err(|error| _ = span.record("error", error.kind().name()))
}

/// Dropping the future cancels the sequence, which has then committed wholly or not at all.
impl<'a> IntoFuture for Sequence<'a> {
    type Output = Result<Receipt>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let span = self.span();
        Box::pin(async move {
            conclude(&span, async { self.operation()?.await }.instrument(span.clone()).await)
        })
    }
}

impl<'a> IntoFuture for Launch<'a> {
    type Output = Result<Receipt>;
    type IntoFuture = <Sequence<'a> as IntoFuture>::IntoFuture;

    fn into_future(self) -> Self::IntoFuture {
        self.0.into_future()
    }
}
