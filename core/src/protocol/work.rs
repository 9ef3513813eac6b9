//! The one unit of work: a sequence of launches that commits or rolls back as a whole.

use super::dims::{Dims, len_of_shape};
use super::element::{Element, Scalar};
use super::failure::Failure;
use super::fields::Fields;
use super::ids::{KernelId, ValueId};
use super::layout::StructLayout;
use super::padding::Padding;
use super::range::{Limits, Range};
use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hash::{BuildHasher, Hash, Hasher};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tercet_voter::Digest;

/// How a kernel uses a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Access {
    /// Read only.
    In,
    /// Written; it starts as zeros.
    Out,
    /// Read and written.
    InOut,
}

/// One argument of a launch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arg {
    /// A buffer.
    Buffer {
        /// Its place in [`Work::operands`].
        operand: u32,
        /// How the kernel uses it.
        access: Access,
    },
    /// A number.
    Scalar(Scalar),
    /// The number of the current repeat, as this integer type.
    Iteration(Element),
    /// This many bytes of work-group memory.
    Local(u32),
    /// A struct by value, laid out as C does.
    Struct(Box<StructValue>),
}

/// The bytes of a struct that is passed by value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StructValue {
    bytes: SmallVec<[u8; 64]>,
    /// Only admission checks the layout, so no lane is sent it.
    #[serde(skip)]
    layout: Option<StructLayout>,
}

impl Arg {
    /// A struct by value, with its layout if the caller gave one.
    pub fn by_value(bytes: &[u8], layout: Option<&StructLayout>) -> Self {
        let (bytes, layout) = (SmallVec::from_slice(bytes), layout.cloned());
        Self::Struct(Box::new(StructValue { bytes, layout }))
    }
}

impl StructValue {
    pub(crate) fn layout(&self) -> Option<&StructLayout> {
        self.layout.as_ref()
    }
}

impl core::ops::Deref for StructValue {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// One launch of a sequence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// What runs.
    pub kernel: KernelId,
    /// Over which work-items.
    pub range: Range,
    /// The caller chose the work-group size. No lane needs to know.
    #[serde(skip)]
    pub has_given_groups: bool,
    /// With which arguments, in the kernel's order.
    pub args: SmallVec<[Arg; 10]>,
    /// Empty, or each argument's parameter by name, in which case their order is free.
    pub names: Vec<String>,
    /// The positions of the arguments that are bound to variables, with the variables' names.
    pub symbols: Vec<(usize, String)>,
}

impl Step {
    /// Whether the argument at this position is bound to a variable.
    pub fn is_symbol(&self, position: usize) -> bool {
        self.symbols.iter().any(|(at, _)| *at == position)
    }

    /// The other arguments, which are passed to the kernel, with their positions.
    pub fn passed(&self) -> impl Iterator<Item = (usize, &Arg)> {
        self.args.iter().enumerate().filter(|(at, _)| !self.is_symbol(*at))
    }

    /// What this step does to `operand`. A buffer passed twice and written is `InOut`.
    pub fn access(&self, operand: u32) -> Option<Access> {
        let uses = self.args.iter().filter_map(|arg| match *arg {
            Arg::Buffer { operand: used, access } if used == operand => Some(access),
            _ => None,
        });
        uses.reduce(|a, b| if (a, b) == (Access::In, Access::In) { a } else { Access::InOut })
    }

    /// Refuses a cooperative launch in which some work-groups would wait for others that cannot
    /// start.
    pub fn check_concurrency(&self, limits: &Limits) -> Result<(), Failure> {
        if !limits.cooperative {
            return Ok(());
        }
        let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
        let (groups, size) =
            (product(self.range.groups()), product(self.range.local.map(u64::from)));
        let asked = |arg: &Arg| if let Arg::Local(len) = arg { u64::from(*len) } else { 0 };
        let local_memory = self.args.iter().map(asked).sum();
        match limits.concurrent_groups(size, local_memory) {
            most if groups <= most => Ok(()),
            most => Err(Failure::invalid(format!(
                "its {groups} work-groups must all run at once, and a lane runs at most {most} \
                 groups that each have {size} work-items and {local_memory} bytes of work-group \
                 memory; launch fewer groups"
            ))),
        }
    }
}

/// A committed value, and the digest that a lane's copy must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// The value.
    pub value: ValueId,
    /// Its digest.
    pub digest: Digest,
}

/// A buffer as one sequence sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operand {
    /// Its length in bytes.
    pub len: u64,
    /// What it holds.
    pub element: Element,
    /// The committed value that the sequence reads. `None` if it starts from zeros.
    pub base: Option<Version>,
    /// The new value that the sequence writes. `None` if it only reads.
    pub shadow: Option<ValueId>,
    /// The buffer is written, but is no output: it has no base and no shadow, and ends with the
    /// run.
    pub scratch: bool,
    /// A function gives the shadow its shape, and so perhaps another length than `len`.
    pub resizable: bool,
}

/// A sequence, bound to the values that it reads and writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// The launches, in order.
    pub steps: SmallVec<[Step; 1]>,
    /// The buffers that they use.
    pub operands: SmallVec<[Operand; 6]>,
    /// The operand in which kernels report errors: one `u32` with a shadow and no base.
    pub status: Option<u32>,
    /// Each operand's shape at the start, if a step is a function. If any operand is resizable, a
    /// last one takes their final shapes, so that those are voted on like any output.
    pub shapes: Vec<Dims>,
    /// The steps run once for each of these numbers.
    pub iterations: core::ops::Range<u64>,
}

impl Work {
    /// The values read.
    pub fn inputs(&self) -> impl Iterator<Item = Version> {
        self.operands.iter().filter_map(|operand| operand.base)
    }

    /// The values written, in the order of a ballot's digests.
    pub fn outputs(&self) -> impl Iterator<Item = (ValueId, &Operand)> {
        self.operands.iter().filter_map(|operand| Some((operand.shadow?, operand)))
    }

    /// For each of the first `operands`, how it is first used and whether it is ever written.
    pub fn uses(&self, operands: usize) -> SmallVec<[(Option<Access>, bool); 6]> {
        let mut uses = SmallVec::<[(Option<Access>, bool); 6]>::from_elem((None, false), operands);
        for step in &self.steps {
            for arg in &step.args {
                if let &Arg::Buffer { operand, access } = arg
                    && let Some((first, written)) = uses.get_mut(operand as usize)
                {
                    *first = first.or_else(|| step.access(operand));
                    *written |= access != Access::In;
                }
            }
        }
        uses
    }

    /// How many times a lane launches a kernel or calls a function for it.
    pub fn launches(&self) -> u64 {
        let launched = self.steps.iter().filter(|step| !step.range.is_empty()).count();
        self.iterations.end.saturating_sub(self.iterations.start).saturating_mul(launched as u64)
    }

    /// The operands whose shapes a ballot reports, with their places.
    pub fn resizable(&self) -> impl Iterator<Item = (usize, &Operand)> {
        self.operands.iter().enumerate().filter(|(_, operand)| operand.resizable)
    }

    /// Each output's length and, if it is resizable, its shape, given the `shapes` of an answer.
    pub(crate) fn output_sizes<'a>(
        &self,
        shapes: &'a [Dims],
    ) -> impl Iterator<Item = (u64, Option<&'a Dims>)> {
        let mut shapes = shapes.iter();
        self.outputs().map(move |(_, operand)| {
            let shape = if operand.resizable { shapes.next() } else { None };
            let len = shape.and_then(|shape| len_of_shape(shape, operand.element).ok());
            (len.unwrap_or(operand.len), shape)
        })
    }

    /// Whether the resizable operands can have these shapes.
    pub(crate) fn allows_shapes(&self, shapes: &[Dims]) -> bool {
        let fits =
            |((_, it), shape): ((_, &Operand), &Dims)| len_of_shape(shape, it.element).is_ok();
        self.resizable().count() == shapes.len() && self.resizable().zip(shapes).all(fits)
    }

    /// The number by which a [`Probe`](super::Probe) names work-group memory.
    pub(crate) fn local_region(&self) -> u32 {
        self.operands.len() as u32
    }

    /// Equal for work that should take equally long: all that decides it but the buffers' contents.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        hasher.write_u64(self.iterations.end.wrapping_sub(self.iterations.start));
        self.operands.iter().for_each(|operand| hasher.write_u64(operand.len));
        for step in &self.steps {
            (step.kernel, step.range.global, step.range.local).hash(&mut hasher);
            for arg in &step.args {
                match arg {
                    Arg::Scalar(scalar) => hasher.write(scalar.bytes()),
                    Arg::Struct(fields) => hasher.write(fields),
                    _ => {}
                }
            }
        }
        hasher.finish()
    }

    /// Binds a ballot to everything that decides the result. `source` gives the digest of a
    /// kernel's source.
    pub fn digest(&self, source: impl Fn(KernelId) -> Digest) -> Digest {
        let mut fields = Fields::default();
        let counts = [self.operands.len() as u64, self.steps.len() as u64];
        let status = self.status.map_or(u64::MAX, u64::from);
        for number in counts.into_iter().chain([self.iterations.start, self.iterations.end, status])
        {
            fields.push(&number.to_le_bytes());
        }
        for operand in &self.operands {
            fields.push(&operand.len.to_le_bytes());
            fields.push(&[u8::from(operand.scratch) | u8::from(operand.resizable) << 1]);
            fields.push(operand.element.name().as_bytes());
            fields.push(operand.base.as_ref().map_or(&[], |base| &base.digest.0));
        }
        for shape in &self.shapes {
            fields.push(b"#shape");
            shape.iter().for_each(|size| fields.push(&size.to_le_bytes()));
        }
        for step in &self.steps {
            fields.push(&source(step.kernel).0);
            fields.push(&[step.range.dims]);
            step.range.global.iter().for_each(|size| fields.push(&size.to_le_bytes()));
            step.range.local.iter().for_each(|size| fields.push(&size.to_le_bytes()));
            fields.push(&(step.args.len() as u32).to_le_bytes());
            step.names.iter().for_each(|name| fields.push(name.as_bytes()));
            for (at, name) in &step.symbols {
                fields.push(b"#symbol");
                fields.push(&(*at as u64).to_le_bytes());
                fields.push(name.as_bytes());
            }
            for arg in &step.args {
                let (tag, value): (&[u8], &[u8]) = match arg {
                    Arg::Buffer { operand, access } => (&[*access as u8], &operand.to_le_bytes()),
                    Arg::Scalar(scalar) => (scalar.element().name().as_bytes(), scalar.bytes()),
                    Arg::Iteration(element) => (b"iteration", element.name().as_bytes()),
                    Arg::Local(len) => (b"local", &len.to_le_bytes()),
                    Arg::Struct(bytes) => (b"struct", bytes),
                };
                fields.push(tag);
                fields.push(value);
            }
        }
        fields.digest()
    }
}

/// An order to run a sequence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The launch's number, to be repeated in the answer.
    pub launch: u64,
    /// The attempt, to be repeated in the answer. 0 for a run that does not vote.
    pub attempt: u32,
    /// Whether the lane keeps the outputs. A diagnostic rerun only hashes them.
    pub keep: bool,
    /// Whether the lane runs it a second time, to see if a function is random or keeps state.
    pub repeats: bool,
    /// Whether the lane runs on its half of the device, not on its own partition.
    pub on_half: bool,
    /// Whether this is the first lane of its attempt, whose `printf` the user may ask to see.
    pub prints: bool,
    /// What lies around its buffers.
    pub padding: Padding,
    /// The sequence.
    pub work: Arc<Work>,
}
