//! The queue of a lane that resets and hashes with helper kernels, as a GPU should.

use super::objects;
use super::resources::{Resources, SharedContext};
use crate::lane::{Binding, Memory, Program, Programs};
use crate::offload::{GROUP, Helper, LenOf, Queue, RESULTS_LEN, helper_source, wide_padding};
use opencl3::kernel::CL_KERNEL_WORK_GROUP_SIZE;
use std::sync::Arc;
use tercet_core::{Failure, Range};

/// Builds the helpers. `None` if the device's work-groups are too small for them.
pub(super) fn helpers(shared: &SharedContext) -> Result<Option<Arc<objects::Program>>, Failure> {
    let program = shared.compiler.build_internal(&shared.context, &helper_source(), c"")?;
    for helper in Helper::ALL {
        let most = program.kernel(helper.symbol())?.group_info(CL_KERNEL_WORK_GROUP_SIZE)?;
        if most.value::<usize>() < GROUP as usize {
            return Ok(None);
        }
    }
    Ok(Some(Arc::new(program)))
}

pub(super) struct OnDevice {
    resources: Resources,
    reset: Program,
    inspect: Program,
    compare: Program,
    results: Memory,
    /// The host's copy of the result buffer.
    host_results: Vec<u8>,
    tag: u32,
}

impl OnDevice {
    pub fn new(mut resources: Resources, helpers: &Arc<objects::Program>) -> Result<Self, Failure> {
        let reset = resources.add_kernel(helpers.kernel(Helper::Reset.symbol())?, helpers.clone());
        let inspect =
            resources.add_kernel(helpers.kernel(Helper::Inspect.symbol())?, helpers.clone());
        let compare =
            resources.add_kernel(helpers.kernel(Helper::Compare.symbol())?, helpers.clone());
        let (results, host_results) =
            (resources.allocate(RESULTS_LEN as u64)?, vec![0; RESULTS_LEN]);
        resources.write(results, 0, &host_results)?;
        Ok(Self { resources, reset, inspect, compare, results, host_results, tag: 0 })
    }
}

impl Queue for OnDevice {
    fn programs(&mut self) -> &mut dyn Programs {
        &mut self.resources
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        self.resources.allocate(len)
    }

    fn allocate_isolated(&mut self, len: u64) -> Result<Memory, Failure> {
        self.resources.allocate_padded(len, wide_padding())
    }

    fn pad(&mut self, memory: Memory, len: u64, padding: u8) -> Result<(), Failure> {
        self.resources.pad(memory, len, padding)
    }

    fn free(&mut self, memory: Memory) {
        self.resources.free(memory);
    }

    fn swap(&mut self, pair: [Memory; 2]) -> Result<(), Failure> {
        self.resources.swap(pair)
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.resources.write(memory, offset, bytes)
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.resources.read(memory, offset, bytes)
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
        len_of: LenOf<'_>,
    ) -> Result<(), Failure> {
        self.resources.launch(program, range, args, len_of)
    }

    fn judge_checks(&mut self) -> Result<(), Failure> {
        self.resources.judge_checks()
    }

    fn protects_inputs(&self) -> bool {
        false
    }

    fn launch_helper(
        &mut self,
        helper: Helper,
        groups: u32,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        let program = match helper {
            Helper::Reset => self.reset,
            Helper::Inspect => self.inspect,
            Helper::Compare => self.compare,
        };
        let global = [u64::from(groups) * u64::from(GROUP), 1, 1];
        let range = Range { dims: 1, global, local: [GROUP, 1, 1] };
        // A helper has no checks, so no length is asked for.
        self.resources.launch(program, &range, args, &|_| Ok(0))
    }

    fn result_buffer(&self) -> Memory {
        self.results
    }

    fn next_tag(&mut self) -> u32 {
        self.tag = self.tag.checked_add(1).unwrap_or(1);
        self.tag
    }

    fn wait_for_results(&mut self, _records: u32, len: usize) -> Result<&[u8], Failure> {
        let host_results = self.host_results.get_mut(..len).unwrap_or_default();
        self.resources.read(self.results, 0, host_results)?;
        Ok(host_results)
    }
}
