//! The `opencl` backend: any device that the system's ICD loader offers.
//!
//! A lane takes one of two forms. A GPU hashes its buffers itself (`on_device`). A CPU, or a device
//! that cannot build the helper kernels, has them hashed by the host (`on_host`).
//!
//! | File | Job |
//! |---|---|
//! | **Running** | |
//! | `on_device`, `on_host` | The two forms of a lane |
//! | `resources`, `limits` | The queue, buffers and kernels of either form, and a kernel's limits |
//! | `commands`, `objects`, `errors` | Calls into the driver, and what its error codes mean |
//! | `devices`, `capabilities` | Finds the devices, and what each can do |
//! | `test_kernel` | Builds the known-answer test's kernel |
//! | **Compiling** | |
//! | `compiler` | From source to an image, and from an image to a program |
//! | `build`, `options`, `log`, `compile_lock` | One run of the driver's compiler |
//! | `floats`, `float_use` | What a device lacks of strict floats, and whether a kernel uses that |
//! | `signature`, `layout`, `types` | Asks the compiler for parameter types and struct members |
//! | `declarations`, `structs`, `constness` | What is read from the source's text |
//! | `variables/` | Program-scope variables |
//! | `pocl`, `rusticl` | What is special about those drivers |

mod build;
mod capabilities;
mod commands;
mod compile_lock;
mod compiler;
mod constness;
mod declarations;
mod devices;
mod errors;
mod float_use;
mod floats;
mod layout;
mod limits;
mod log;
mod objects;
mod on_device;
mod on_host;
mod options;
mod pocl;
mod resources;
mod rusticl;
mod signature;
mod structs;
mod test_kernel;
#[cfg(test)]
pub(crate) mod tests;
mod types;
mod variables;

use crate::compile::{CompileChecker, CompileFor};
use crate::cpu::Cores;
use crate::host::or_host_limit;
use crate::lane::{Backend, Lane};
use crate::offload::Offload;
use crate::{Code, DeviceKind, Format, Image, Offer, WorkerSpec};
use objects::Context;
use on_device::OnDevice;
use on_host::{OnHost, Storage, works_in_place};
use resources::{Resources, SharedContext};
use std::sync::Arc;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

pub(crate) struct OpenCl;

impl Backend for OpenCl {
    fn name(&self) -> &'static str {
        "opencl"
    }

    fn probe(&self) -> Result<Vec<Offer>, String> {
        Ok(devices::find(None)?.into_iter().map(|found| found.offer).collect())
    }

    fn probe_environment(&self) -> Vec<(&'static str, String)> {
        pocl::thread_settings(1).into()
    }

    fn environment(&self, spec: &WorkerSpec) -> Vec<(&'static str, String)> {
        // Otherwise PoCL compiles a kernel again, inside a launch, for each work-group size.
        let mut settings = vec![("POCL_WORK_GROUP_SPECIALIZATION", "0".into())];
        settings.extend(pocl::thread_settings(spec.driver_threads()));
        settings.extend((!spec.cores.is_empty()).then(|| ("POCL_AFFINITY", "0".into())));
        settings
    }

    fn prebuild(
        &self,
        code: &Code,
        _: &str,
        present: Option<&WorkerSpec>,
    ) -> Result<(Format, Image), Failure> {
        let mut lanes = present.map_or(Ok(Vec::new()), |spec| open(spec, false))?;
        let lane = lanes.first_mut().ok_or_else(|| {
            Failure::invalid("OpenCL can build an image only for a device that is present")
        })?;
        Ok((Format::OpenClBinary, lane.programs().compile(code, CompileFor::Image)?))
    }

    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
        open(spec, spec.offer.kind != DeviceKind::Cpu && spec.offer.compiler.is_ok())
    }
}

fn open(spec: &WorkerSpec, hash_on_device: bool) -> Result<Vec<Box<dyn Lane>>, Failure> {
    let Offer { id, locator, .. } = &spec.offer;
    if spec.partitioned && spec.lanes > 1 {
        return Err(Failure::unsupported(format!("OpenCL cannot partition {id}")));
    }
    let found = devices::find(Some(locator)).and_then(|found| {
        let found = found.into_iter().find(|found| found.is(&spec.offer));
        found.ok_or_else(|| format!("{locator} no longer lists it"))
    });
    let found = found.map_err(|reason| {
        let message = format!("{id} is gone: {reason}");
        or_host_limit(Failure::fatal(ErrorKind::DeviceLost, Blame::Driver, message))
    })?;
    let shared = Arc::new(SharedContext {
        compiler: compiler::Compiler::new(
            &found.offer,
            CompileChecker::new(spec.cache.clone(), spec.lanes),
        ),
        context: Context::new(found.device)?,
        offer: found.offer,
        fault: Default::default(),
    });
    let helpers = if hash_on_device { on_device::helpers(&shared)? } else { None };
    // Without this kernel the known-answer test is weaker, but the lane can still run images.
    let test = match test_kernel::TestProgram::new(&shared) {
        Err(failure) if failure.fatal => return Err(failure),
        built => built.ok(),
    };
    let lane = |_| -> Result<Box<dyn Lane>, Failure> {
        let mut resources = Resources::new(shared.clone())?;
        test.iter().try_for_each(|test| test.add_to(&mut resources))?;
        Ok(match &helpers {
            Some(helpers) => Box::new(Offload::new(OnDevice::new(resources, helpers)?, spec)?),
            None => {
                let storage = match spec.offer.kind {
                    DeviceKind::Cpu
                        if pocl::is_pocl(locator) && works_in_place(&mut resources)? =>
                    {
                        Storage::Direct
                    }
                    DeviceKind::Cpu => Storage::Host,
                    _ => Storage::Device,
                };
                Box::new(OnHost::new(resources, Cores::new(spec)?, storage))
            }
        })
    };
    (0..spec.lanes).map(lane).collect()
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(first: &str, rest: &str) {
    let _ = (constness::may_discard_const(rest), log::relocate(first, rest));
    signature::fuzz(first);
    float_use::spirv_has_floats(rest.as_bytes());
    variables::source::candidates(rest, rest, first);
    layout::Probe::new(rest, &[first]).layouts();
}
