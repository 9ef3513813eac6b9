//! Builds the known-answer test's kernel, with the parts whose results the device promises.

use super::floats::Floats;
use super::objects::Program;
use super::options::{OPTION_VARIABLES, usual_options};
use super::resources::{Resources, SharedContext};
use crate::capability::Unsupported;
use crate::lane::TestKernel;
use crate::offload::dialect;
use crate::test_kernel::{ITEMS, SYMBOL, source};
use opencl3::device::CL_DEVICE_MAX_COMPUTE_UNITS;
use opencl3::kernel::CL_KERNEL_WORK_GROUP_SIZE;
use std::sync::Arc;
use tercet_core::Failure;

/// The built kernel, which the lanes of one worker share.
pub(super) struct TestProgram {
    program: Arc<Program>,
    parts: usize,
    units: u32,
}

impl TestProgram {
    pub fn new(
        SharedContext { compiler, context, offer, .. }: &SharedContext,
    ) -> Result<Self, Failure> {
        offer.compiler.clone().map_err(Unsupported::Compiler)?;
        // A user's option may change how floats round, which is no fault of the hardware.
        let is_set = |name| std::env::var_os(name).is_some_and(|options| !options.is_empty());
        let floats = Floats::of(context.device);
        let parts = match floats.are_strict() && !OPTION_VARIABLES.iter().any(is_set) {
            true => 2 + usize::from(floats.has_fp64),
            false => 1,
        };
        let text = ["#pragma OPENCL FP_CONTRACT OFF\n", &dialect(), &source(parts)].concat();
        let program = compiler.build_internal(context, &text, usual_options(context))?;
        if program.kernel(SYMBOL)?.group_info(CL_KERNEL_WORK_GROUP_SIZE)?.value::<usize>() < ITEMS {
            return Err(Failure::unsupported("the device's work-groups are too small"));
        }
        let units = context.device.info(CL_DEVICE_MAX_COMPUTE_UNITS)?.value();
        Ok(Self { program: Arc::new(program), parts, units })
    }

    pub fn add_to(&self, resources: &mut Resources) -> Result<(), Failure> {
        let program = resources.add_kernel(self.program.kernel(SYMBOL)?, self.program.clone());
        resources.test_kernels.push(TestKernel::for_units(program, self.parts, self.units));
        Ok(())
    }
}
