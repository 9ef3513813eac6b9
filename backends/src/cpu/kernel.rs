//! What a CPU lane needs of a kernel, whether that is a shared library or a closure.

use super::buffer_table::BufferTable;
use super::cores::Cores;
use super::misuse::misuse;
use crate::compile::CompileFor;
use crate::lane::Binding;
use crate::{Code, Image, WorkerSpec};
use tercet_core::{Failure, Limits, Range};
use tercet_voter::Digest;

/// A loaded kernel.
pub(super) trait CpuKernel: Send + Sync + Sized + 'static {
    fn compile(code: &Code, consumer: CompileFor<'_>, spec: &WorkerSpec) -> Result<Image, Failure>;

    fn load(image: &Image) -> Result<Self, Failure>;

    /// What a launch of the image may ask for.
    fn limits(image: &Image) -> Limits;

    /// Makes ready for a launch, which comes before the next call of this.
    fn prepare(&mut self, _: &Range, _: &[Binding<'_>], _: &BufferTable) -> Result<(), Failure> {
        Ok(())
    }

    /// Runs the whole launch, and returns when it is done.
    fn run(
        &mut self,
        range: &Range,
        args: &[Binding<'_>],
        buffers: &mut BufferTable,
        cores: &Cores,
    ) -> Result<(), Failure>;

    /// The digest of the kernel's static memory, if that is known.
    fn state(&self) -> Option<Digest> {
        None
    }

    /// `Some` if, in a 1-D launch, each work-item touches only item `id` of the buffer at this
    /// position among the arguments. The value is the size of an item, a power of two.
    fn own_item_size(&self, _position: usize) -> Option<usize> {
        None
    }

    /// Runs some of a launch's work-items on this thread. The lane calls this only for a kernel
    /// that has an [`own_item_size`](Self::own_item_size).
    fn run_items(
        &self,
        _range: &Range,
        _args: &[Binding<'_>],
        _buffers: &BufferTable,
        _items: std::ops::Range<u64>,
    ) -> Result<(), Failure> {
        Err(misuse("a part of a launch"))
    }
}
