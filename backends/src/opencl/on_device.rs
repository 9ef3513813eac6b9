//! The queue of a lane that resets and hashes with helper kernels, as a GPU should.

use super::objects;
use super::stream::{Shared, Stream};
use crate::lane::{Binding, Memory, Program, Programs};
use crate::offload::{BOARD_LEN, GROUP, Helper, Queue, helper_source, wide_margin};
use opencl3::kernel::CL_KERNEL_WORK_GROUP_SIZE;
use std::sync::Arc;
use tercet_core::{Failure, Range};

/// Builds the helpers. `None` if the device's work-groups are too small for them.
pub(super) fn helpers(shared: &Shared) -> Result<Option<Arc<objects::Program>>, Failure> {
    let program = shared.compiler.own(&shared.context, &helper_source(), c"")?;
    for helper in Helper::ALL {
        let most = program.kernel(helper.symbol())?.group_info(CL_KERNEL_WORK_GROUP_SIZE)?;
        if most.value::<usize>() < GROUP as usize {
            return Ok(None);
        }
    }
    Ok(Some(Arc::new(program)))
}

pub(super) struct OnDevice {
    stream: Stream,
    reset: Program,
    seal: Program,
    compare: Program,
    board: Memory,
    /// The host's copy of the board.
    collected: Vec<u8>,
    mark: u32,
}

impl OnDevice {
    pub fn new(mut stream: Stream, helpers: &Arc<objects::Program>) -> Result<Self, Failure> {
        let reset = stream.adopt(helpers.kernel(Helper::Reset.symbol())?, helpers.clone());
        let seal = stream.adopt(helpers.kernel(Helper::Seal.symbol())?, helpers.clone());
        let compare = stream.adopt(helpers.kernel(Helper::Compare.symbol())?, helpers.clone());
        let (board, collected) = (stream.allocate(BOARD_LEN as u64)?, vec![0; BOARD_LEN]);
        stream.write(board, 0, &collected)?;
        Ok(Self { stream, reset, seal, compare, board, collected, mark: 0 })
    }
}

impl Queue for OnDevice {
    fn programs(&mut self) -> &mut dyn Programs {
        &mut self.stream
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        self.stream.allocate(len)
    }

    fn allocate_apart(&mut self, len: u64) -> Result<Memory, Failure> {
        self.stream.allocate_between(len, wide_margin())
    }

    fn pad(&mut self, memory: Memory, len: u64, padding: u8) -> Result<(), Failure> {
        self.stream.pad(memory, len, padding)
    }

    fn free(&mut self, memory: Memory) {
        self.stream.free(memory);
    }

    fn exchange(&mut self, pair: [Memory; 2]) -> Result<(), Failure> {
        self.stream.exchange(pair)
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.stream.write(memory, offset, bytes)
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.stream.read(memory, offset, bytes)
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        self.stream.launch(program, range, args)
    }

    fn protects_inputs(&self) -> bool {
        false
    }

    fn help(&mut self, helper: Helper, groups: u32, args: &[Binding<'_>]) -> Result<(), Failure> {
        let program = match helper {
            Helper::Reset => self.reset,
            Helper::Seal => self.seal,
            Helper::Compare => self.compare,
        };
        let global = [u64::from(groups) * u64::from(GROUP), 1, 1];
        self.stream.launch(program, &Range { dims: 1, global, local: [GROUP, 1, 1] }, args)
    }

    fn board(&self) -> Memory {
        self.board
    }

    fn fresh_mark(&mut self) -> u32 {
        self.mark = self.mark.checked_add(1).unwrap_or(1);
        self.mark
    }

    fn collect(&mut self, _records: u32, len: usize) -> Result<&[u8], Failure> {
        let collected = self.collected.get_mut(..len).unwrap_or_default();
        self.stream.read(self.board, 0, collected)?;
        Ok(collected)
    }
}
