//! The host's side of a portable kernel's checks: choosing its variant for a launch, and turning the
//! record of a check that failed into a [`Failure`]. [`tercet_lang::launch`] has the convention.

use crate::Image;
use crate::lane::{Binding, Memory};
use smallvec::SmallVec;
use std::sync::Arc;
use tercet_core::{Failure, Range};
use tercet_lang::launch::{Checks, Fault, Input, PROVED, Prover};
use tercet_policies::{Blame, ErrorKind};

/// What a kernel writes its first fault to.
pub(crate) type Record = [u8; Fault::LEN];

/// The checks of one loaded kernel.
pub(crate) struct KernelChecks {
    checks: Arc<Checks>,
    prover: Option<Prover>,
}

/// How to make one launch.
#[derive(Default)]
pub(crate) struct CheckedLaunch {
    pub is_proved: bool,
    /// The bytes in each buffer and `__local` argument. They follow the kernel's own arguments.
    pub sizes: SmallVec<[u64; 8]>,
}

impl Image {
    /// The symbol of the kernel's proved variant, if it has one.
    pub(crate) fn proved_symbol(&self) -> Option<String> {
        self.launch.checks.as_ref()?.proof.as_ref().map(|_| format!("{}{PROVED}", self.symbol))
    }

    /// How many parameters follow the kernel's own for the sake of its checks.
    #[cfg(any(feature = "cuda", feature = "opencl"))]
    pub(crate) fn check_parameters(&self) -> usize {
        let params = self.signature.iter().flat_map(|signature| &signature.params);
        let pointers = params.filter(|it| !matches!(it.kind, tercet_core::ParamKind::Value(_)));
        if self.launch.checks.is_some() { pointers.count() + 2 } else { 0 }
    }
}

impl KernelChecks {
    pub fn of(image: &Image) -> Option<Self> {
        let checks = image.launch.checks.clone()?;
        Some(Self { prover: checks.proof.clone().map(Prover::new), checks: Arc::new(checks) })
    }

    /// `len_of` gives a buffer's length without its guard.
    pub fn plan(
        &mut self,
        range: &Range,
        args: &[Binding<'_>],
        len_of: impl Fn(Memory) -> Result<u64, Failure>,
    ) -> Result<CheckedLaunch, Failure> {
        let size_of = |arg: &Binding<'_>| match *arg {
            Binding::Buffer { memory, .. } => Some(len_of(memory)),
            Binding::Local(len) => Some(Ok(len.into())),
            Binding::Scalar(_) | Binding::Struct(_) => None,
        };
        let value = |input| match input {
            Input::Argument(position, number) => {
                let Binding::Scalar(scalar) = args.get(position)? else { return None };
                tercet_core::Scalar::from_bytes(number, scalar.bytes())?.as_integer()
            }
            Input::Size(position) => size_of(args.get(position)?)?.ok().map(i128::from),
            Input::GlobalSize(dimension) => range.global.get(dimension).copied().map(i128::from),
            Input::LocalSize(dimension) => range.local.get(dimension).copied().map(i128::from),
        };
        let is_proved = self.prover.as_mut().is_some_and(|prover| prover.holds(value));
        Ok(CheckedLaunch {
            is_proved,
            sizes: args.iter().filter_map(size_of).collect::<Result<_, _>>()?,
        })
    }

    /// Fails if the record of a launch with these arguments holds a fault.
    #[cfg(feature = "native")]
    pub fn judge(&self, record: Record, args: &[Binding<'_>]) -> Result<(), Failure> {
        Fault::from_bytes(record)
            .map_or(Ok(()), |fault| Err(failure(&self.checks, fault, &operands(args))))
    }
}

/// For each argument that is a buffer, its place among the launch's operands.
type Operands = SmallVec<[Option<u32>; 8]>;

fn operands(args: &[Binding<'_>]) -> Operands {
    let operand = |arg: &Binding<'_>| {
        if let Binding::Buffer { operand, .. } = *arg { Some(operand) } else { None }
    };
    args.iter().map(operand).collect()
}

/// The blame is left open, since a fault of the hardware can also make an index wrong.
fn failure(checks: &Checks, fault: Fault, operands: &Operands) -> Failure {
    let (message, parameter) = checks.explain(fault);
    let operand = parameter.and_then(|position| *operands.get(position)?);
    Failure { operand, ..Failure::new(ErrorKind::KernelFault, Blame::Unknown, message) }
}

/// The queued launches that may write to a queue's one record. Like launches share an entry, so a
/// sequence that repeats has the same arguments each time, and needs no more room.
#[cfg(any(feature = "cuda", feature = "opencl"))]
#[derive(Default)]
pub(crate) struct QueuedChecks(Vec<(Arc<Checks>, Operands)>);

#[cfg(any(feature = "cuda", feature = "opencl"))]
impl QueuedChecks {
    /// Notes a launch, and gives the number by which it signs the record.
    pub fn add(
        &mut self,
        kernel: &KernelChecks,
        launch: &CheckedLaunch,
        args: &[Binding<'_>],
    ) -> u32 {
        if launch.is_proved && !kernel.checks.proved_can_fault {
            return 0;
        }
        let own = operands(args);
        let is_like =
            |(checks, operands): &(_, _)| Arc::ptr_eq(checks, &kernel.checks) && *operands == own;
        let place = self.0.iter().position(is_like).unwrap_or_else(|| {
            self.0.push((Arc::clone(&kernel.checks), own));
            self.0.len() - 1
        });
        place as u32
    }

    /// Whether the record must be read.
    pub fn can_fault(&self) -> bool {
        !self.0.is_empty()
    }

    /// Fails if the record holds a fault, and forgets the launches. They must all have ended.
    pub fn judge(&mut self, record: Record) -> Result<(), Failure> {
        let found =
            Fault::from_bytes(record).map(|fault| match self.0.get(fault.launch as usize) {
                Some((checks, operands)) => failure(checks, fault, operands),
                None => Failure::new(
                    ErrorKind::KernelFault,
                    Blame::Unknown,
                    "the record of the kernels' checks is damaged",
                ),
            });
        self.0.clear();
        found.map_or(Ok(()), Err)
    }
}
