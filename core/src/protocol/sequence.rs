//! A sequence as its caller gives it, and the checksum that follows it to its commit.

use super::ids::{BufferId, KernelId, ValueId};
use super::range::Shape;
use super::work::{Access, Arg, Step};
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;
use smallvec::SmallVec;
use tercet_voter::{Digest, checksum};

/// One launch as the caller asks for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchRequest {
    /// What runs.
    pub kernel: KernelId,
    /// Over which work-items. A function has none.
    pub shape: Option<Shape>,
    /// The arguments. Buffers are named by their place in [`Sequence::buffers`].
    pub args: SmallVec<[Arg; 10]>,
    /// Empty, or the name of each argument's parameter.
    pub names: Vec<String>,
    /// The positions of the arguments that are bound to variables, with the variables' names.
    pub symbols: Vec<(usize, String)>,
}

/// Launches that commit or roll back together. Build it with its methods, which keep its checksum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequence {
    /// The launches, in order.
    pub requests: SmallVec<[LaunchRequest; 1]>,
    /// The buffers that they use, each once. `None` is the status word.
    pub buffers: SmallVec<[Option<BufferId>; 6]>,
    /// The launches run once for each of these numbers.
    pub iterations: Range<u64>,
    /// The caller inspects the outputs before they commit.
    pub review: bool,
    /// Only for a launch on one lane, since it would make the lanes of a vote err alike.
    pub probe: Option<crate::Probe>,
    /// The writes and reads that commit or roll back with the launches.
    pub transfers: Transfers,
    /// The launch's record keeps its work, which costs allocations.
    pub keeps_work: bool,
    /// The sum of one term for each thing that the caller has said, taken as it was said.
    pub checksum: u64,
}

/// What makes a sequence a transaction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transfers {
    /// Contents that the launches find in these buffers. The driver holds a host copy of each.
    pub writes: SmallVec<[(BufferId, ValueId); 4]>,
    /// Buffers whose final contents must be on the host, verified, before anything commits.
    pub reads: SmallVec<[BufferId; 4]>,
}

impl Transfers {
    /// The last value that is written to the buffer.
    pub(crate) fn written(&self, buffer: BufferId) -> Option<ValueId> {
        self.writes.iter().rfind(|(other, _)| *other == buffer).map(|&(_, value)| value)
    }
}

/// One thing that a caller can say. Each number is a position among its kind.
#[derive(Hash)]
enum Term<'a> {
    Launch(KernelId, Shape),
    Buffer(usize, Option<BufferId>, Access),
    Scalar(usize, super::Scalar),
    Iteration(usize, super::Element),
    Local(usize, u32),
    Struct(usize, &'a [u8]),
    Name(usize, &'a str),
    Symbol(usize, &'a str),
    Iterations(&'a Range<u64>),
    Review,
    Write(usize, BufferId, Digest),
    Read(usize, BufferId),
}

/// `buffers` are those that the argument's operand counts among.
fn arg_term<'a>(at: usize, arg: &'a Arg, buffers: &[Option<BufferId>]) -> Term<'a> {
    match *arg {
        Arg::Buffer { operand, access } => {
            Term::Buffer(at, buffers.get(operand as usize).copied().flatten(), access)
        }
        Arg::Scalar(scalar) => Term::Scalar(at, scalar),
        Arg::Iteration(element) => Term::Iteration(at, element),
        Arg::Local(len) => Term::Local(at, len),
        Arg::Struct(ref bytes) => Term::Struct(at, bytes),
    }
}

/// What a launch's terms count as in this step. An odd factor loses no bit.
fn in_step(step: usize, sum: u64) -> u64 {
    sum.wrapping_mul(2 * step as u64 + 1)
}

/// It is 0 for a single run, so that a launch has no term to lose when it joins a sequence.
fn of_iterations(iterations: &Range<u64>) -> u64 {
    checksum(Term::Iterations(iterations)).wrapping_sub(checksum(Term::Iterations(&(0..1))))
}

impl Default for Sequence {
    #[inline]
    fn default() -> Self {
        let (requests, buffers, transfers) = Default::default();
        let (review, probe, keeps_work, checksum) = Default::default();
        Self { requests, buffers, iterations: 0..1, review, probe, transfers, keeps_work, checksum }
    }
}

// These are for a sequence of one launch, which `append` can then add to a longer one.
impl Sequence {
    /// Begins its launch.
    #[inline]
    pub fn begin(&mut self, kernel: KernelId, shape: Option<Shape>) {
        self.add(Term::Launch(kernel, shape.unwrap_or(Shape::ONE)));
        let (args, names, symbols) = Default::default();
        self.requests.push(LaunchRequest { kernel, shape, args, names, symbols });
    }

    /// Adds an argument that is no buffer.
    pub fn push(&mut self, arg: Arg) {
        self.add(arg_term(self.next_position(), &arg, &[]));
        if let Some(request) = self.requests.last_mut() {
            request.args.push(arg);
        }
    }

    /// Adds a buffer as an argument, or with `None` the status word.
    pub fn push_buffer(&mut self, buffer: Option<BufferId>, access: Access) {
        self.add(Term::Buffer(self.next_position(), buffer, access));
        let operand = self.operand(buffer);
        if let Some(request) = self.requests.last_mut() {
            request.args.push(Arg::Buffer { operand, access });
        }
    }

    /// Names the parameter that the next argument is for.
    pub fn name_next(&mut self, name: &str) {
        let at = self.next_position();
        if let Some(request) = self.requests.last_mut() {
            let replaced = request.names.drain(at.min(request.names.len())..).next();
            request.names.resize(at, String::new());
            request.names.push(name.into());
            let sum = of_name(at, name).wrapping_sub(of_name(at, &replaced.unwrap_or_default()));
            self.checksum = self.checksum.wrapping_add(sum);
        }
    }

    /// Binds the next argument to the variable of this name.
    pub fn bind_next(&mut self, name: &str) {
        let at = self.next_position();
        self.add(Term::Symbol(at, name));
        if let Some(request) = self.requests.last_mut() {
            request.symbols.push((at, name.into()));
        }
    }

    fn next_position(&self) -> usize {
        self.requests.last().map_or(0, |request| request.args.len())
    }
}

fn of_name(at: usize, name: &str) -> u64 {
    if name.is_empty() { 0 } else { checksum(Term::Name(at, name)) }
}

impl Sequence {
    /// Adds a sequence of one launch, which has nothing but its arguments.
    pub fn append(&mut self, launch: Self) {
        self.checksum = self.checksum.wrapping_add(in_step(self.requests.len(), launch.checksum));
        for mut request in launch.requests {
            for arg in &mut request.args {
                if let Arg::Buffer { operand, .. } = arg {
                    *operand =
                        self.operand(launch.buffers.get(*operand as usize).copied().flatten());
                }
            }
            self.requests.push(request);
        }
    }

    /// Has the launches run once for each of these numbers.
    pub fn set_iterations(&mut self, iterations: Range<u64>) {
        let change = of_iterations(&iterations).wrapping_sub(of_iterations(&self.iterations));
        (self.checksum, self.iterations) = (self.checksum.wrapping_add(change), iterations);
    }

    /// Has the caller inspect the outputs before they commit.
    pub fn require_review(&mut self) {
        if !core::mem::replace(&mut self.review, true) {
            self.add(Term::Review);
        }
    }

    /// Says what the write at this place among [`Transfers::writes`] will be.
    pub fn expect_write(&mut self, at: usize, buffer: BufferId, digest: Digest) {
        self.add(Term::Write(at, buffer, digest));
    }

    /// Has a buffer's final contents brought to the host before anything commits.
    pub fn add_read(&mut self, buffer: BufferId) {
        self.add(Term::Read(self.transfers.reads.len(), buffer));
        self.transfers.reads.push(buffer);
    }

    fn operand(&mut self, buffer: Option<BufferId>) -> u32 {
        let known = self.buffers.iter().position(|known| *known == buffer);
        self.buffers.extend(known.is_none().then_some(buffer));
        known.unwrap_or(self.buffers.len() - 1) as u32
    }

    #[inline]
    fn add(&mut self, term: Term<'_>) {
        self.checksum = self.checksum.wrapping_add(checksum(term));
    }
}

/// The checksum of the sequence that would have asked for these steps and the rest.
pub(crate) fn checksum_of_call(
    (steps, iterations): (&[Step], &Range<u64>),
    buffers: &[Option<BufferId>],
    review: bool,
    writes: &[(BufferId, Digest)],
    reads: &[BufferId],
) -> u64 {
    let of_step = |(number, step): (usize, &Step)| {
        let launch = Term::Launch(step.kernel, step.range.as_shape(step.has_given_groups));
        let args = step.args.iter().enumerate().map(|(at, arg)| arg_term(at, arg, buffers));
        let symbols = step.symbols.iter().map(|(at, name)| Term::Symbol(*at, name));
        let names = step.names.iter().enumerate().map(|(at, name)| of_name(at, name));
        let terms = args.chain(symbols).map(checksum).chain(names);
        in_step(number, terms.fold(checksum(launch), u64::wrapping_add))
    };
    let writes = writes.iter().enumerate().map(|(at, &(to, digest))| Term::Write(at, to, digest));
    let reads = reads.iter().enumerate().map(|(at, &buffer)| Term::Read(at, buffer));
    let rest = writes.chain(reads).chain(review.then_some(Term::Review)).map(checksum);
    let sums = steps.iter().enumerate().map(of_step).chain(rest);
    sums.fold(of_iterations(iterations), u64::wrapping_add)
}
